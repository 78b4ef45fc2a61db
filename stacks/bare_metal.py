"""`metalfleet:bareMetal`"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import pulumi

from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.component import BareMetalOperator
from metalfleet.components.bare_metal.host import Host
from metalfleet.components.bare_metal.identity import Machines
from metalfleet.components.bare_metal.networking import shared_network
from metalfleet.components.common.fields import Name
from metalfleet.components.common.model import Problem
from metalfleet.kube.consequence import some
from metalfleet.stacks.entry import Entry, Link

if TYPE_CHECKING:
    from metalfleet.stacks.environment import Environment
    from metalfleet.stacks.self_managed_rancher import SelfManagedRancherEntry
    from metalfleet.stacks.site import Site


class BareMetalEntry(BareMetalOperatorArgs, Entry):
    """Metal3 on a cluster, and the hosts that it manages."""

    key = "bareMetal"

    name: Name = "bare-metal"
    cluster: Name | None = None
    """Where it runs. It may be left out when the stack has one cluster."""

    def uses(self) -> Mapping[str, str | None]:
        return {"cluster": self.cluster}

    def links(self, environment: "Environment") -> Iterator[Link]:
        if self.hosts:
            yield Link("manages", f"{len(self.hosts)} host{'s' * (len(self.hosts) > 1)}")
        if self.mode == "external":
            yield Link("uses", "an Ironic elsewhere")

    def conflicts(self, environment: "Environment") -> Iterator[Problem]:
        for other in environment.of_type(BareMetalEntry):
            if other is self:
                return
            both_install = "existing" not in (self.mode, other.mode)
            if both_install and self.runs_on(environment) == other.runs_on(environment):
                yield Problem("mode", f"{other.name} installs Metal3 on this cluster already; use `existing`")
            if network := shared_network(self.dhcp_networks, other.dhcp_networks):
                yield Problem(
                    "ironic.networking.dhcp", f"{other.name} serves DHCP on {network} too; keep one"
                )
            if twice := _in_both(self.hosts, other.hosts):
                yield Problem("hosts", f"{some(twice)}: {other.name} has the same boot MAC or BMC; keep one")

    def build(self, site: "Site", opts: pulumi.ResourceOptions) -> BareMetalOperator:
        for maker in cast("list[SelfManagedRancherEntry]", site.environment.of_key("selfManagedRancher")):
            if maker.supplier(site.environment) is self:
                # The pivot comes between its Ironic and its hosts, so the two are declared together.
                return cast(BareMetalOperator, site.component(maker).bare_metal)
        installers = [
            site.component(other).hosts
            for other in site.environment.of_type(BareMetalEntry)
            if self.mode == "existing" != other.mode
            and self.runs_on(site.environment) == other.runs_on(site.environment)
        ]
        return BareMetalOperator(
            self.name, self, cluster=site.cluster(self.cluster), after=installers, opts=opts
        )


def _in_both(ours: Sequence[Host], theirs: Sequence[Host]) -> list[str]:
    machines = Machines[str]()
    for host in theirs:
        machines.add(host.name, mac=host.boot_mac_address, bmc=host.bmc.address)
    return [
        host.name
        for host in ours
        if machines.with_mac(host.boot_mac_address) or machines.with_bmc(host.bmc.address)
    ]
