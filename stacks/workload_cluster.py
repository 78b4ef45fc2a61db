"""`metalfleet:workloadCluster`"""

from collections.abc import Iterator, Mapping
from typing import Any

import pulumi
from pydantic import model_validator

from metalfleet.base.model import Problem
from metalfleet.components.cluster_api import addresses, compatibility
from metalfleet.components.cluster_api.args import ProviderArgs, ProvidersArgs, Rke2ClusterArgs
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.components.common.host_pool import HostPool
from metalfleet.components.common.rollout import RolloutArgs
from metalfleet.components.rancher.content.args import ImportArgs
from metalfleet.components.workload_cluster.args import WorkloadClusterArgs
from metalfleet.components.workload_cluster.component import WorkloadCluster, import_workload
from metalfleet.stacks.claims import Claim, ManagedCluster
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, Topology
from metalfleet.stacks.host_pools import HostPools


class WorkloadClusterConfig(WorkloadClusterArgs, ComponentConfig):
    """An RKE2 cluster that another cluster manages. Other components can name it by its `clusterName`."""

    key = "workloadCluster"
    is_named_early = True

    name: Name = "workload"
    manager: Name | None = None
    """The cluster with Rancher's Turtles. By default the stack's `selfManagedRancher`, or its only cluster."""

    @model_validator(mode="before")
    @classmethod
    def _one_name_will_do(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        if own := data.get("clusterName", data.get("cluster_name")):
            return {"name": own, **data}
        return {"clusterName": data["name"], **data} if "name" in data and "clusterName" not in data else data

    def uses(self) -> Mapping[str, str | None]:
        return {"manager": self.manager} if self.manager else {}

    def provides(self) -> list[str]:
        return [self.cluster_name]

    def cluster_labels(self) -> Mapping[str, Mapping[str, str]]:
        return {self.cluster_name: self.labels}

    def runs_on(self, environment: Topology) -> str:
        return self.manager or environment.derived(_default_manager)

    def links(self, environment: Topology) -> Iterator[Link]:
        yield Link("provisions", self.cluster_name)

    def claims(self, environment: Topology) -> Iterator[Claim]:
        if self.cluster_name not in environment.derived(_Managers)[self.runs_on(environment)].listed:
            yield ManagedCluster(self.cluster_name, "provisions")

    def address_plans(self, environment: Topology) -> list[Plan]:
        return addresses.plans(self)

    def unworkable(self) -> list[Problem]:
        return [*self.upstream_problems(), *addresses.sizes(self)]

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        if not (name := self.runs_on(environment)):
            yield Problem(
                "manager", "is required unless the stack has one selfManagedRancher, or one cluster"
            )
            return
        manager = environment.derived(_Managers)[name]
        if self.cluster_name in manager.stands_on:
            yield Problem("manager", f"{name} needs {self.cluster_name} itself; name a cluster that does not")
        yield from manager.problems(self)
        if isinstance(self.infrastructure, Metal3):
            yield from self._host_problems(name, environment.derived(HostPools))

    def _host_problems(self, manager: str, pools: HostPools) -> Iterator[Problem]:
        if plan := pools.plans.get((manager, self.namespace)):
            yield from dict.fromkeys(plan.problems(self))
        elif others := [namespace for cluster, namespace in pools.suppliers if cluster == manager]:
            yield Problem(
                "namespace", f"Cluster API claims only hosts in its own namespace; set it to {others[0]}"
            )
        else:
            yield Problem(
                "infrastructure", f"Metal3 needs hosts; add metalfleet:bareMetal with `cluster: {manager}`"
            )

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        environment, hosts = site.environment, None
        on = site.cluster(self.runs_on(environment))
        manager = environment.derived(_Managers)[on.name]
        if isinstance(self.infrastructure, Metal3):
            pools, place = environment.derived(HostPools), (on.name, self.namespace)
            enrolled = [site.component(each).hosts for each in pools.suppliers[place]]
            hosts = HostPool(self.namespace, pools.hosts[place], enrolled)
        rancher = site.component(manager.rancher).rancher if manager.rancher else None
        made = WorkloadCluster(
            self.name,
            manager.shared_with(self),
            manager=rancher or on,
            hosts=hosts,
            is_imported=False,
            opts=opts,
        )
        cluster = site.cluster(self.cluster_name)
        # Its machines are about to be deleted, with whatever stays on them.
        cluster.may_be_dropped |= not self.deletion_protection
        if not manager.rancher:
            import_workload(self.name, self, made.rancher, cluster, made)
        return Built(made.outputs, {self.cluster_name: cluster})


def _default_manager(environment: Topology) -> str:
    """Empty if there is no one obvious choice."""
    own = [each.runs_on(environment) for each in environment.of_key("selfManagedRancher")]
    choices = own or [*environment.clusters]
    return choices[0] if len(choices) == 1 else ""


def _provider_keys(args: Rke2ClusterArgs) -> dict[str, str]:
    """By key of `providers`, what tells which clusters share that provider."""
    return {
        key: key if key == "rke2" else f"{args.infrastructure.provider} {key}"
        for key in ProvidersArgs.model_fields
    }


class _Manager:
    """What one manager's clusters share. The first that gives a setting gives it for all."""

    def __init__(self, name: str, clusters: list[WorkloadClusterConfig], environment: Topology) -> None:
        self.name, self.clusters, self.rancher = name, clusters, environment.rancher_on(name)
        self._use = self.rancher.rancher_use() if self.rancher else None
        self.listed = {each.cluster for each in self._use.content.imports} if self._use else set()
        self.stands_on = _foundations(name, environment)
        self._rolled_by = next((each for each in clusters if each.rollout != RolloutArgs()), clusters[0])
        self._providers: dict[str, tuple[str, ProviderArgs]] = {}
        for each in [self.rancher] * isinstance(self.rancher, Rke2ClusterArgs) + clusters:
            assert isinstance(each, Rke2ClusterArgs)
            for key, shared in _provider_keys(each).items():
                given = getattr(each.providers, key)
                if given != ProviderArgs() or (
                    each.manages_itself and (key != "ipam" or each.infrastructure.ipam)
                ):
                    self._providers.setdefault(shared, (each.cluster_name, given))

    def shared_with(self, entry: WorkloadClusterConfig) -> WorkloadClusterConfig:
        given = {
            key: self._providers[shared][1]
            for key, shared in _provider_keys(entry).items()
            if shared in self._providers
        }
        return entry.model_copy(
            update={"rollout": self._rolled_by.rollout, "providers": ProvidersArgs(**given)}
        )

    def problems(self, entry: WorkloadClusterConfig) -> Iterator[Problem]:
        if entry is self._rolled_by:
            yield from entry.rollout.misfits({each.cluster_name: each.labels for each in self.clusters})
        elif entry.rollout not in (RolloutArgs(), self._rolled_by.rollout):
            yield Problem(
                "rollout",
                f"{self._rolled_by.cluster_name} gives it for all clusters of {self.name}; keep one",
            )
        for key, shared in _provider_keys(entry).items():
            giver, given = self._providers.get(shared, ("", None))
            if getattr(entry.providers, key) not in (ProviderArgs(), given):
                yield Problem(f"providers.{key}", f"{giver} shares that provider; set it there alone")
        if self._use and self._use.features.get("turtles") is False:
            yield Problem("manager", f"the Rancher on {self.name} has `turtles` turned off; leave it on")
        if self.rancher and self.rancher.key == "harvesterMcm":
            yield Problem(
                "manager", f"the Rancher inside {self.name} has no Turtles; name another Rancher's cluster"
            )
        if self._use and self._use.version:
            yield from compatibility.workload_problems(self._use.version, entry.kubernetes)


class _Managers(dict[str, _Manager]):
    def __init__(self, environment: Topology) -> None:
        by_manager: dict[str, list[WorkloadClusterConfig]] = {}
        for each in environment.of_type(WorkloadClusterConfig):
            by_manager.setdefault(each.runs_on(environment), []).append(each)
        super().__init__(
            {name: _Manager(name, clusters, environment) for name, clusters in by_manager.items()}
        )


def _foundations(cluster: str, environment: Topology) -> set[str]:
    """A cluster, and those without which the stack could not make it."""
    found, todo = set(), [cluster]
    while todo:
        if (name := todo.pop()) not in found:
            found.add(name)
            if maker := environment.maker(name):
                named = {environment.cluster_name(each) for each in maker.connects_to()} - {*maker.sites()}
                todo += [maker.runs_on(environment), *named]
    return found


def with_workloads(entry: ComponentConfig, environment: Topology) -> Any:
    """A component with a Rancher, whose `content` also imports the workload clusters that it manages."""
    manager, use = (
        environment.derived(_Managers).get(entry.rancher_cluster(environment) or ""),
        entry.rancher_use(),
    )
    if not (manager and use):
        return entry
    imports = {each.cluster: each for each in use.content.imports}
    for each in manager.clusters:
        listed = imports.get(each.cluster_name, ImportArgs(cluster=each.cluster_name))
        imports[each.cluster_name] = listed.model_copy(update={"labels": each.labels | listed.labels})
    return entry.model_copy(
        update={"content": use.content.model_copy(update={"imports": (*imports.values(),)})}
    )
