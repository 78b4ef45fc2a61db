"""`metalfleet:selfManagedRancher`"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, cast

import pulumi

from metalfleet.base.model import Problem
from metalfleet.components.cluster_api.addresses import sizes
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.components.self_managed_rancher import addresses
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.components.self_managed_rancher.component import SelfManagedRancher
from metalfleet.stacks.claims import Claim, ManagedCluster, RancherUrl
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, RancherUse, Topology
from metalfleet.stacks.host_pools import HostPools

if TYPE_CHECKING:
    from metalfleet.stacks.bare_metal import BareMetalConfig


class SelfManagedRancherConfig(SelfManagedRancherArgs, ComponentConfig):
    """A Rancher cluster that manages itself. Other components can name it by its `clusterName`."""

    key = "selfManagedRancher"

    name: Name = "self-managed"

    def uses(self) -> Mapping[str, str | None]:
        return {f"content.{key}": name for key, name in self.content.uses().items()}

    def sites(self) -> Iterable[str]:
        return self.content.uses().values()

    def provides(self) -> list[str]:
        return [self.cluster_name]

    def runs_on(self, environment: Topology) -> str:
        return self.cluster_name

    def links(self, environment: Topology) -> Iterator[Link]:
        yield Link("pivots from", "a temporary cluster" if self.bootstrap.kubeconfig else "kind")
        count = sum(group.replicas for group in self.groups.values())
        if self.infrastructure.provider != "metal3":  # The hosts have an arrow of their own.
            yield Link("manages", f"{count} {self.infrastructure.provider} machine{'s' * (count > 1)}")
        for each in self.content.imports:
            yield Link("imports", each.cluster)

    def claims(self, environment: Topology) -> Iterator[Claim]:
        yield RancherUrl(self.rancher.url, "rancher.hostname")
        yield from (ManagedCluster(each.cluster, "imports") for each in self.content.imports)

    def address_plans(self, environment: Topology) -> list[Plan]:
        return addresses.plans(self)

    def rancher_use(self) -> RancherUse:
        return RancherUse(
            self.content,
            {**self.rancher.features, **self.content.features},
            version=self.rancher.chart_version,
        )

    def rancher_cluster(self, environment: Topology) -> str:
        return self.cluster_name

    def companion(self, environment: Topology) -> "BareMetalConfig | None":
        """For Metal3, the `bareMetal` that installs Ironic on this cluster."""
        entries = cast("list[BareMetalConfig]", environment.of_key("bareMetal"))
        found = (each for each in entries if each.cluster == self.cluster_name and each.mode != "existing")
        return next(found, None) if isinstance(self.infrastructure, Metal3) else None

    def unworkable(self) -> list[Problem]:
        return [*self.upstream_problems(), *sizes(self)]

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        yield from environment.unmanaged(self)
        if not isinstance(self.infrastructure, Metal3):
            return
        if supplier := self.companion(environment):
            from metalfleet.stacks.self_managed_metal3 import conflicts

            yield from conflicts(self, self.infrastructure, environment.path(supplier), supplier)
            if plan := environment.derived(HostPools).plans.get((self.cluster_name, self.namespace)):
                yield from dict.fromkeys(plan.problems(self))
        else:
            yield Problem(
                "infrastructure",
                f"Metal3 needs hosts; add metalfleet:bareMetal with `cluster: {self.cluster_name}` and `mode: pivot`",
            )

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        hosts = None
        if supplier := self.companion(site.environment):
            from metalfleet.stacks.self_managed_metal3 import host_supply

            hosts = host_supply(
                supplier.name,
                site.environment.derived(HostPools).labelled(supplier),
                site.sources,
                site.options(supplier),
                site.credentials(supplier.node_clusters),
            )
        imported = {name: site.cluster(name) for name in self.content.uses().values()}
        made = SelfManagedRancher(
            self.name, self, clusters=imported, hosts=hosts, sources=site.sources, opts=opts
        )
        metal = Built(made.bare_metal.outputs, hosts=made.bare_metal.hosts) if made.bare_metal else None
        return Built(made.outputs, made.clusters, made.rancher, companion=metal)
