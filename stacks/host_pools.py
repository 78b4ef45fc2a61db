"""The hosts that the Cluster API clusters of a stack may take, from its `bareMetal` components."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from metalfleet.components.cluster_api.args import Rke2ClusterArgs
from metalfleet.components.cluster_api.host_plan import HostPlan
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.host_pool import PooledHost
from metalfleet.components.common.metal3 import FAILURE_DOMAIN
from metalfleet.stacks.component_config import ComponentConfig, E, Topology

if TYPE_CHECKING:
    from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
    from metalfleet.components.bare_metal.hosts.args import Host

Place = tuple[str, str]
"""A management cluster, and a namespace on it."""


class HostPools:
    """Get it with `Topology.derived`."""

    def __init__(self, environment: Topology) -> None:
        self._clusters: dict[Place, list[Rke2ClusterArgs]] = {}
        for entry in environment.components:
            if isinstance(entry, Rke2ClusterArgs) and isinstance(entry.infrastructure, Metal3):
                self._clusters.setdefault((entry.runs_on(environment), entry.namespace), []).append(entry)
        self.suppliers: dict[Place, list[ComponentConfig]] = {}
        self.hosts: dict[Place, dict[str, PooledHost]] = {}
        self.plans: dict[Place, HostPlan] = {}
        self._labelled: dict[str, list[Host]] = {}
        for metal in environment.of_key("bareMetal"):
            self.suppliers.setdefault((metal.runs_on(environment), _args(metal).namespace), []).append(metal)
        for place in self._clusters.keys() & self.suppliers.keys():
            self._plan(place)
            if racks := self._racks(place):
                for metal in self.suppliers[place]:
                    self._labelled[metal.name] = [_with_rack(host, racks) for host in _args(metal).hosts]
                self._plan(place)

    def labelled(self, metal: E) -> E:
        """A `bareMetal` with the label by which the Metal3 provider spreads a control plane."""
        hosts = self._labelled.get(metal.name)
        return metal.model_copy(update={"hosts": hosts}) if hosts else metal

    def takers(self, metal: ComponentConfig) -> Iterator[str]:
        """The clusters that may take hosts of a `bareMetal`."""
        names = {host.name for host in _args(metal).hosts}
        for place, plan in self.plans.items():
            for cluster in (
                self._clusters[place] if any(each is metal for each in self.suppliers[place]) else ()
            ):
                if not all(map(names.isdisjoint, plan.candidates(cluster).values())):
                    yield cluster.cluster_name

    def _plan(self, place: Place) -> None:
        from metalfleet.components.bare_metal.pool import pooled

        self.hosts[place] = pooled(
            host for metal in self.suppliers[place] for host in _args(self.labelled(metal)).hosts
        )
        self.plans[place] = HostPlan(self.hosts[place])
        for cluster in self._clusters[place]:
            self.plans[place].add(cluster)

    def _racks(self, place: Place) -> dict[str, str]:
        spread = (self.plans[place].racks(cluster) for cluster in self._clusters[place])
        return {host: rack for racks in spread for rack, hosts in racks.items() if rack for host in hosts}


def _args(metal: ComponentConfig) -> "BareMetalOperatorArgs":
    return cast("BareMetalOperatorArgs", metal)


def _with_rack(host: "Host", racks: dict[str, str]) -> "Host":
    if host.name not in racks:
        return host
    return host.model_copy(update={"labels": {FAILURE_DOMAIN: racks[host.name], **host.labels}})
