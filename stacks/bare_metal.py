"""`metalfleet:bareMetal`"""

from collections.abc import Iterator, Mapping

import pulumi

from metalfleet.base.model import Problem, nearest
from metalfleet.components.bare_metal import addresses
from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.component import BareMetalOperator
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.stacks.claims import Claim, DhcpNetworks, Hosts
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, Topology


class BareMetalConfig(BareMetalOperatorArgs, ComponentConfig):
    """Metal3 on a cluster, and the hosts that it manages."""

    key = "bareMetal"

    name: Name = "bare-metal"
    cluster: Name | None = None
    """Where it runs. It may be left out when the stack has one cluster."""

    def uses(self) -> Mapping[str, str | None]:
        return {"cluster": self.cluster}

    def links(self, environment: Topology) -> Iterator[Link]:
        if self.hosts:
            from metalfleet.stacks.host_pools import HostPools

            yield Link("manages", hosts := f"{len(self.hosts)} host{'s' * (len(self.hosts) > 1)}")
            for name in (*environment.derived(HostPools).takers(self), *self.node_clusters):
                yield Link("supply nodes to" if len(self.hosts) > 1 else "is a node of", name, source=hosts)
        if self.mode == "external":
            yield Link("uses", "an Ironic elsewhere")

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        for name, host in self.node_clusters.items():
            if environment.maker(name):
                yield Problem(
                    "hosts", f"{host}: nodeOf: {name} drains and replaces its own nodes; take it out"
                )
            elif name not in environment.clusters:
                yield Problem(
                    "hosts",
                    f"{host}: nodeOf: there is no cluster {name}; {nearest(name, environment.clusters)}",
                )
        for other in environment.of_type(BareMetalConfig):
            if other is self:
                return
            both_install = "existing" not in (self.mode, other.mode)
            if both_install and self.runs_on(environment) == other.runs_on(environment):
                yield Problem("mode", f"{other.name} installs Metal3 on this cluster already; use `existing`")

    def claims(self, environment: Topology) -> list[Claim]:
        return [Hosts(self.hosts), DhcpNetworks(self.dhcp_networks)]

    def address_plans(self, environment: Topology) -> Iterator[Plan]:
        # Only those have ranges of their own, and a large fleet's addresses take time to read.
        if any(map(environment.of_key, ("selfManagedRancher", "workloadCluster", "harvesterMcm"))):
            yield addresses.plan(self, self.runs_on(environment))

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        environment = site.environment
        for other in environment.components:
            if other.companion(environment) is self and (built := site.component(other).companion):
                return built
        installers = [
            site.component(other).hosts
            for other in environment.of_type(BareMetalConfig)
            if self.mode == "existing" != other.mode
            and self.runs_on(environment) == other.runs_on(environment)
        ]
        args = self
        if environment.of_key("workloadCluster") or environment.of_key("selfManagedRancher"):
            from metalfleet.stacks.host_pools import HostPools

            args = environment.derived(HostPools).labelled(self)
        metal = BareMetalOperator(
            self.name,
            args,
            cluster=site.cluster(self.cluster),
            node_clusters=site.credentials(self.node_clusters),
            after=installers,
            opts=opts,
        )
        return Built(metal.outputs, hosts=metal.hosts)
