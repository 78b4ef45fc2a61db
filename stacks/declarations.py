"""What a program declares, from a run under Pulumi's mocks. `pulumi up` uses this, so it keeps to the public SDK."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

import pulumi
from pulumi import runtime
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.apply.pages import members_in
from metalfleet.kube.objects import Object, dig, mapped, without_none
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.kube.resources.provider import known
from metalfleet.kube.resources.release_lifecycle import HELM_RELEASE
from metalfleet.kube.resources.state import GUARD, HELM, HOOK, OBJECT_SET, RELEASE, ResourceRecord

COMPUTED = "[computed]"


class Recorder(runtime.Mocks):
    """Leaves every output unknown."""

    def __init__(self) -> None:
        self.declared: list[ResourceRecord] = []

    def new_resource(self, args: runtime.MockResourceArgs) -> tuple[str, dict[str, Any]]:
        self.declared.append(ResourceRecord("", args.typ, args.name, "", args.inputs, (), False, False, ()))
        return "", {}

    def call(self, args: runtime.MockCallArgs) -> tuple[dict[str, Any], None]:
        return {}, None


def declarations(program: Callable[[], object]) -> list[ResourceRecord]:
    """Each resource's type, name and inputs. Mocks are told no more."""

    def masked_program() -> None:
        runtime.register_stack_transformation(_masked_release)
        program()

    run_apart(masked_program, recorder := Recorder())
    return recorder.declared


def _masked_release(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
    """Mocks would get its values as one secret, with no sign of which of them are secret."""
    if args.type_ != RELEASE:
        return None
    return pulumi.ResourceTransformationResult(mapped(args.props, _masked_output), args.opts)


def _masked_output(given: Any) -> Any:
    async def resolved() -> Any:
        value = await given.future(with_unknowns=True)
        return MASK if isinstance(value, str) and await given.is_secret() else value

    return pulumi.Output.from_input(resolved()) if isinstance(given, pulumi.Output) else given


def run_apart(program: Callable[[], object], mocks: runtime.Mocks, **options: Any) -> None:
    """In a Pulumi runtime and an event loop of its own. `options` are those of `set_mocks`."""

    async def declare() -> None:
        try:
            program()
        finally:
            while tasks := _other_tasks():
                for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION))[0]:
                    task.result()

    async def run() -> None:
        # One failure reaches every output that depends on it, and asyncio would log each of them.
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        runtime.reset_options()
        runtime.set_mocks(mocks, "metalfleet", "mock", **{"preview": True, **options})
        try:
            await declare()
        finally:
            # Cancelled outputs start more tasks, which would otherwise be finalised during a later run.
            while left := _other_tasks():
                for task in left:
                    task.cancel()
                await asyncio.gather(*left, return_exceptions=True)

    try:
        contextvars.Context().run(asyncio.run, run())
    except pulumi.RunError as error:
        raise Failure(str(error)) from None


def _other_tasks() -> set[asyncio.Task[Any]]:
    return asyncio.all_tasks() - {asyncio.current_task()}


def objects_of(resource: ResourceRecord) -> list[Object]:
    inputs = resource.inputs
    if resource.type == OBJECT_SET:
        return [obj for text in members_in(inputs).values() for obj in unpack(text)]
    if resource.type in (GUARD, HOOK):
        return list(lifecycle_of(inputs, None).objects())
    if resource.type == HELM:
        return list(lifecycle_of(inputs | {"secrets": None}, None).objects())
    if resource.type != RELEASE:
        return []
    spec = {
        "chart": inputs["chart"],
        "repository": dig(inputs, "repositoryOpts", "repo"),
        "version": inputs["version"],
        "values": mapped(inputs.get("values", {}), _masked),
    }
    return [HELM_RELEASE.new(inputs["name"], inputs["namespace"], spec=without_none(spec))]


def _masked(value: Any) -> Any:
    return MASK if isinstance(value, SecretStr) else value if known(value) else COMPUTED
