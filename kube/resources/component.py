"""The base of metalfleet's components, and the options that their children get."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, Self, TypeVar, overload

import pulumi

from metalfleet.base.computed import UNKNOWN, sources_in
from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem, stand_ins
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.resources import computed
from metalfleet.kube.resources.declared import declared
from metalfleet.kube.resources.provider import program_error
from metalfleet.kube.resources.renames import Names

T = TypeVar("T")
M = TypeVar("M", bound=Model)

After = Sequence[pulumi.Resource | None]
"""What must be done first. An ObjectSet counts once it is ready, and a Guard once it has had its say."""

_checks: ContextVar[tuple[pulumi.Output[Any], ...]] = ContextVar("checks", default=())
"""Those of the components that are being declared. What they share with others is not their child, and waits too."""


class Component(pulumi.ComponentResource):
    """Passes `retain_on_delete` on to its children, which Pulumi itself does only from 3.158."""

    def __init__(self, type_: str, name: str, opts: pulumi.ResourceOptions | None) -> None:
        if opts and opts.depends_on:
            opts = opts.merge(pulumi.ResourceOptions(depends_on=_until_ready(opts.depends_on)))
        super().__init__(type_, name, None, opts)
        self.retained: bool = opts is not None and bool(options(opts.parent, (), opts).retain_on_delete)


def _until_ready(given: Any) -> Any:
    """What `after` adds to these dependencies. A component counts with all its children anyway."""
    if isinstance(given, pulumi.Output):
        return given.apply(_until_ready)
    resources = given if isinstance(given, Sequence) else [given]
    return [gate for each in resources for gate in vars(each).get("extra_dependencies", ())]


class ConfiguredComponent(Component):
    """One that users declare, with settings. Nothing of it is written until the Outputs in those are checked.

    Its constructor ends with `register_outputs(self.outputs)`.
    """

    outputs: dict[str, Any]
    """What a stack file's program exports. Each is also a typed attribute."""

    def __init__(self, type_: str, name: str, args: Model, opts: pulumi.ResourceOptions | None) -> None:
        opts, program = opts or pulumi.ResourceOptions(), declared()
        self._names = Names(type_, name, opts)
        self._rechecks: list[tuple[Any, Callable[[Any], Iterable[Problem]]]] = []
        program.components.append(self)
        checks = [] if program.guards_names or (renamed := self._names.check()) is None else [renamed]
        if outputs := computed.outputs_in(args):
            checked = asyncio.ensure_future(self._check(name, args))
            for each in outputs:
                each.checked = each.checked or checked
            checks.append(pulumi.Output.from_input(checked))
        for check in checks:
            opts = opts.merge(pulumi.ResourceOptions(depends_on=check))
        super().__init__(type_, name, opts)
        self._outer_checks = _checks.get()
        _checks.set((*self._outer_checks, *(check.apply(lambda _: []) for check in checks)))

    def objections(self, args: M, find: Callable[[M], Iterable[Problem]]) -> list[Problem]:
        """What the component's Guard is to refuse. `find` is asked again once the Outputs in `args` are known."""
        self._rechecks.append((args, find))
        return args.certain(find(args))

    async def _check(self, name: str, args: Model) -> list[pulumi.Resource]:
        """Returns the resources that the Outputs come from."""
        try:
            await computed.read(args)
            known = computed.with_values(args)
            found = known.certain(getattr(known, "unworkable", tuple)())
            for given, find in self._rechecks:
                known = computed.with_values(given)
                found += known.certain(find(known))
        except computed.MistakesError as error:
            raise program_error(Failure("\n".join(f"{name}: {each}" for each in error.problems))) from None
        if found:
            refused = (refusal(f"{name}: {each.path}", each.message) for each in dict.fromkeys(found))
            raise program_error(RefusalError(*refused))
        unknown = {source: path for path, source in stand_ins(args) if source.value is UNKNOWN}
        for path in unknown.values():
            consequence_report.report_unknown(f"{name}: {path} is not known yet. `up` checks it first.")
        return [each for source in computed.outputs_in(args) for each in await source.output.resources()]

    def register_outputs(self, outputs: pulumi.Inputs) -> None:
        _checks.set(self._outer_checks)
        if sources_in(outputs):
            self.outputs.update(outputs := computed.with_outputs(outputs))
        super().register_outputs(outputs)


class Exported(Generic[T]):
    """One of a component's `outputs`, as a typed attribute. It holds None where the component has no such output."""

    def __init__(self, key: str) -> None:
        self._key = key

    @overload
    def __get__(self, component: None, owner: type) -> Self: ...

    @overload
    def __get__(self, component: ConfiguredComponent, owner: type) -> pulumi.Output[T]: ...

    def __get__(self, component: ConfiguredComponent | None, owner: type) -> Any:
        return self if component is None else pulumi.Output.from_input(component.outputs.get(self._key))


def options(
    parent: pulumi.Resource | None, after: After, extra: pulumi.ResourceOptions | None = None
) -> pulumi.ResourceOptions:
    resources = [each for each in after if each is not None]
    extra_dependencies = [gate for each in resources for gate in getattr(each, "extra_dependencies", ())]
    retained = (isinstance(parent, Component) and parent.retained) or None
    own = pulumi.ResourceOptions(
        parent=parent, depends_on=[*resources, *extra_dependencies], retain_on_delete=retained
    )
    for check in _checks.get():
        own = own.merge(pulumi.ResourceOptions(depends_on=check))
    return pulumi.ResourceOptions.merge(own, extra)
