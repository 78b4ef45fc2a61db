"""Refuses a component's rename without an alias. Pulumi would build a second one, and tear the first down."""

from typing import Any

import pulumi

from metalfleet.base.consequence import RefusalError, abbreviate, refusal
from metalfleet.kube.resources.declared import declared, end_of_declarations
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.provider import program_error


class Names:
    """The name of one component, and those that it had."""

    def __init__(self, type_: str, name: str, opts: pulumi.ResourceOptions) -> None:
        self._type, self._name, self._opts = type_, name, opts

    async def claimed(self, saved: dict[str, str]) -> set[str]:
        """Those URNs of the state that are this component's. `saved` has the name for each."""
        parent = self._opts.parent
        urns: set[Any] = {await pulumi.create_urn(self._name, self._type, parent).future()}
        # Pulumi hands a parent's aliases down, and has no public way to ask for them.
        if getattr(parent, "_aliases", None):
            urns |= {urn for urn, name in saved.items() if self._is_inherited(name)}
        for alias in self._opts.aliases or ():
            if not isinstance(alias, pulumi.Alias):
                given: Any = alias
                urns.add(await pulumi.Output.from_input(given).future())
                continue
            former = alias.name if isinstance(alias.name, str) else self._name
            urns |= {urn for urn, name in saved.items() if name == former}
        return urns & saved.keys()

    def _is_inherited(self, former: str) -> bool:
        """A name that starts with the parent's follows the parent's rename."""
        prefix = self._opts.parent.pulumi_resource_name if self._opts.parent else ""
        is_prefixed = self._name.startswith(prefix)
        return former.endswith(self._name.removeprefix(prefix)) if is_prefixed else former == self._name

    def check(self) -> pulumi.Output[list[pulumi.Resource]] | None:
        """A dependency that fails if this component is new while another of its type leaves the program."""
        saved = {each.urn: each.name for each in saved_resources() if each.type == self._type}
        if not saved:
            return None
        program = declared()

        async def verify() -> list[pulumi.Resource]:
            if await self.claimed(saved):
                return []
            await end_of_declarations()
            gone = set(saved)
            for each in program.components:
                if each.pulumi_resource_type == self._type:
                    gone -= await vars(each)["_names"].claimed(saved)
            if gone:
                raise program_error(self._refusal(sorted(saved[urn] for urn in gone)))
            return []

        return pulumi.Output.from_input(verify())

    def _refusal(self, gone: list[str]) -> RefusalError:
        alias = "parent=<its former parent>" if self._name in gone else f'name="{gone[0]}"'
        reason = (
            f"would be built while {abbreviate(gone)} is torn down. If it is the same one, give it "
            f"`aliases=[pulumi.Alias({alias})]`; if not, remove with one `up` and add with the next"
        )
        return RefusalError(refusal(f"{self._type.rpartition(':')[2]} {self._name}", reason))
