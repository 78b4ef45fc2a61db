"""What the running program has declared so far, and the transforms that it has registered."""

import asyncio
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.kube.objects import Object, Ref

ObjectTransform = Callable[[Object, str], Object | None]
"""Gets a copy of an object and the name of its cluster. It changes the copy, or returns another object."""
_PATIENCE = 15.0
"""Seconds to wait for a program that has paused. It may itself be waiting for the resource that waits for it."""


@dataclass
class Declared:
    ended: asyncio.Future[bool]
    """Whether the program returned without an error."""
    components: list[pulumi.ComponentResource] = field(default_factory=list)
    resources: list[pulumi.Resource] = field(default_factory=list)
    transforms: list[ObjectTransform] = field(default_factory=list)
    has_objects: bool = False
    guards_names: bool = False
    """True while a stack file's components are declared, whose names have a Guard of their own."""


def declared() -> Declared:
    """It lives on the stack's resource, since one process can run many programs."""
    stack = pulumi.runtime.get_root_resource()
    if "_metalfleet" not in vars(stack):
        vars(stack)["_metalfleet"] = Declared(_ending(stack))
    found: Declared = vars(stack)["_metalfleet"]
    return found


def _ending(stack: Any) -> asyncio.Future[bool]:
    """Pulumi registers the stack's outputs in a `finally` around the program, and gives no other sign of its end."""
    ended: asyncio.Future[bool] = asyncio.get_event_loop().create_future()
    register = stack.register_outputs

    def register_outputs(outputs: pulumi.Inputs) -> None:
        if not ended.done():
            ended.set_result(sys.exc_info()[0] is None)
        if pulumi.runtime.is_dry_run() and ended.result():
            outputs = {**outputs, "metalfleet:registered": _registered(declared().resources)}
        register(outputs)

    if vars(stack).get("_outputs_registered", True):  # Mocks do it before the program starts.
        ended.set_result(True)
    else:
        stack.register_outputs = register_outputs
    return ended


async def _registered(resources: Sequence[pulumi.Resource]) -> None:
    """An output that Pulumi waits for and then drops, since it is None.

    Once the stack's outputs are in, the SDK looks at every pending Output whenever one resolves, which is quadratic.
    """
    with suppress(Exception):  # The SDK reports it.
        await asyncio.gather(*(each.urn.future() for each in resources))


def register_object_transform(transform: ObjectTransform) -> None:
    """Have a function see, and change, each Kubernetes object that the program declares through metalfleet."""
    if declared().has_objects:
        raise Failure("register each object transform before the first component, or it would miss objects")
    declared().transforms.append(transform)


def transformed(members: Mapping[str, Sequence[Object]], cluster: str) -> Mapping[str, Sequence[Object]]:
    program = declared()
    program.has_objects = True
    for transform in program.transforms:
        members = {key: [_through(transform, obj, cluster) for obj in each] for key, each in members.items()}
    return members


def _through(transform: ObjectTransform, obj: Object, cluster: str) -> Object:
    result = transform(copy := _copied(obj), cluster)
    result = copy if result is None else result
    try:
        is_same = Ref.of(result) == Ref.of(obj)
    except (KeyError, TypeError):
        is_same = False
    if not is_same:
        raise Failure(
            f"{Ref.of(obj)}: a transform must keep an object's apiVersion, kind, name and namespace, "
            "by which waits and other objects find it"
        )
    return result


def _copied(value: Any) -> Any:
    """Objects share parts with each other and with the settings. An Output cannot be copied."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value


async def end_of_declarations() -> bool:
    """Waits for the program to return, since a blocking invoke or an `await` lets other tasks run before that.

    False if more may have been meant to follow: the program failed, or its pause outlasted `_PATIENCE`.
    """
    ended = declared().ended
    if not ended.done():
        await asyncio.wait([ended], timeout=_PATIENCE)
    return ended.done() and ended.result()
