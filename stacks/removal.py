"""Says what the resources that have left the program take with them. Pulumi previews a deletion without
asking its provider."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pulumi

from metalfleet.base.consequence import lines
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.resources.declared import end_of_declarations
from metalfleet.kube.resources.engine import Engine, running_engine, stack_name
from metalfleet.kube.resources.provider import Resource, program_error
from metalfleet.kube.resources.state import OURS, ResourceRecord


class RemovalCheck:
    """Declare every resource of the program inside `with RemovalCheck():`."""

    def __init__(self) -> None:
        self._resources: list[pulumi.Resource] = []
        self._stack = stack_name()
        engine = running_engine()
        # A review judges the engine's own list of deletions.
        self._engine = (
            engine if engine and engine.command.verb == "up" and not consequence_report.is_review() else None
        )
        if self._engine:
            self._before = ThreadPoolExecutor(1).submit(self._engine.state, self._stack)
            pulumi.runtime.register_stack_transformation(lambda args: self._resources.append(args.resource))

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Failure):
            raise program_error(error) from None
        if error is None and (engine := self._engine):
            # Pulumi deletes nothing until the program has ended, which it does not while an output is open.
            self._verdict: pulumi.Output[None] = pulumi.Output.from_input(self._judge(engine))

    async def _judge(self, engine: Engine) -> None:
        await end_of_declarations()
        try:
            state = await asyncio.wrap_future(self._before)
            if not (urns := {each.urn for each in await self._gone(engine, state)}):
                return
            from metalfleet.kube.resources.removal import require_removable

            gone = [each for each in engine.state(self._stack, secrets=True) if each.urn in urns]
            staying = [each.declared for each in self._resources if isinstance(each, Resource)]
            for line in lines(require_removable(gone, staying, applied=not pulumi.runtime.is_dry_run())):
                say(line)
        except Failure as failure:
            raise pulumi.RunError(f"{failure}\nNothing was deleted.") from None

    async def _gone(self, engine: Engine, state: list[ResourceRecord]) -> list[ResourceRecord]:
        before = {each.urn for each in state}
        kept, renamed = set(), set()
        for resource in self._resources:
            kept.add(urn := await resource.urn.future())
            if urn not in before and isinstance(resource, pulumi.CustomResource):
                # Under an alias a resource keeps its id.
                renamed.add((_sort(resource.pulumi_resource_type), await resource.id.future()))
        return [
            each
            for each in engine.command.may_delete(state)
            if each.id and not each.type.startswith("pulumi:")
            if each.urn not in kept and (_sort(each.type), each.id) not in renamed
        ]


def _sort(type_: str) -> str:
    """A Hook takes over from a Wait, and our own ids are random."""
    return OURS if type_.startswith(OURS) else type_
