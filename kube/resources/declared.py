"""What the running program has declared so far, and the transforms that it has registered."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.kube.objects import Object, Ref

ObjectTransform = Callable[[Object, str], Object | None]
"""Gets a copy of an object and the name of its cluster. It changes the copy, or returns another object."""


@dataclass
class Declared:
    components: list[pulumi.ComponentResource] = field(default_factory=list)
    transforms: list[ObjectTransform] = field(default_factory=list)
    has_objects: bool = False
    guards_names: bool = False
    """True while a stack file's components are declared, whose names have a Guard of their own."""


def declared() -> Declared:
    """It lives on the stack's resource, since one process can run many programs."""
    found: Declared = vars(pulumi.runtime.get_root_resource()).setdefault("_metalfleet", Declared())
    return found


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


def end_of_declarations() -> Awaitable[None]:
    """Call it while the program runs. A blocking invoke lets other tasks run before the program has ended."""
    task = asyncio.current_task(asyncio.get_event_loop())

    async def wait() -> None:
        while task and getattr(task.get_coro(), "cr_running", False):
            await asyncio.sleep(0.05)

    return asyncio.ensure_future(wait())
