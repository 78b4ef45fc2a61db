"""A component as a stack file holds it: its settings, its name, and how it is wired to the rest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from metalfleet.base.model import Model, Problem
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.stacks.claims import Claim
from metalfleet.stacks.shared_config import ClusterArgs

if TYPE_CHECKING:
    import pulumi

    from metalfleet.catalog.sources import Sources
    from metalfleet.components.rancher.content.args import RancherContentArgs
    from metalfleet.components.rancher.handle import Managed, RunningRancher
    from metalfleet.kube.resources.cluster import Cluster, Credentials

COMPONENTS = {
    "bareMetal": "metalfleet.stacks.bare_metal:BareMetalConfig",
    "harvesterMcm": "metalfleet.stacks.harvester_mcm:HarvesterMcmConfig",
    "rancher": "metalfleet.stacks.rancher:RancherConfig",
    "rancherVcluster": "metalfleet.stacks.rancher_vcluster:RancherVclusterConfig",
    "selfManagedRancher": "metalfleet.stacks.self_managed_rancher:SelfManagedRancherConfig",
    "workloadCluster": "metalfleet.stacks.workload_cluster:WorkloadClusterConfig",
    "ocmFleet": "metalfleet.stacks.ocm_fleet:OcmFleetConfig",
    "apps": "metalfleet.stacks.apps:AppsConfig",
}
"""By configuration key. A class is imported only when a stack has its key."""


class Link(NamedTuple):
    """An arrow in the graph of an environment, from a component to a cluster or to something outside."""

    verb: str
    """Such as `imports`, `manages` or `pivots from`."""
    target: str
    """A cluster's name, or a few words such as `12 hosts`."""
    source: str = ""
    """The target of an earlier link of the component, for an arrow that starts there."""


class RancherUse(NamedTuple):
    """What a component sets in the Rancher that it brings or uses."""

    content: "RancherContentArgs"
    features: Mapping[str, bool]
    """Those of the server, and those of `content`."""
    imports_host: bool = False
    """Whether it imports the Harvester that it runs on."""
    version: str | None = None
    """That of the server, if the component installs it."""


class Built(NamedTuple):
    """What the stack and its other components may use of a component that has been declared."""

    outputs: Mapping[str, Any]
    clusters: "Mapping[str, Cluster]" = {}
    rancher: "RunningRancher | None" = None
    harvester: "Managed | None" = None
    """The Harvester that its Rancher has imported."""
    hosts: "pulumi.Resource | None" = None
    companion: "Built | None" = None
    """See `ComponentConfig.companion`."""


class ComponentConfig(Model):
    """Subclass this and the component's `...Args`, and give `name` a default."""

    key: ClassVar[str]
    is_named_early: ClassVar[bool] = False
    """Others may use its cluster before it is declared. The cluster then waits for its output `kubeconfig`."""

    name: Name
    """Tells instances apart, and prefixes the names of their resources and outputs."""
    renamed_from: Name | None = None
    """Its last `name`, so that a rename replaces nothing. It can stay in the file."""

    def uses(self) -> Mapping[str, str | None]:
        """The clusters that it names, by the setting that names each. None is the stack's only cluster."""
        return {}

    def connects_to(self) -> Iterable[str | None]:
        """Those of them that metalfleet itself talks to."""
        return self.uses().values()

    def sites(self) -> Iterable[str]:
        """Those of them that it can do without for a while."""
        return ()

    def provides(self) -> Iterable[str]:
        """The names of the clusters that it makes."""
        return ()

    def cluster_labels(self) -> Mapping[str, Mapping[str, str]]:
        """By cluster, the labels that it gives that cluster: by default, those of its Rancher's imports."""
        use = self.rancher_use()
        return {each.cluster: each.labels for each in use.content.imports} if use else {}

    def runs_on(self, environment: "Topology") -> str:
        """The cluster in which the graph draws it; empty for one that has no cluster of its own."""
        return environment.cluster_name(self.uses()["cluster"])

    def links(self, environment: "Topology") -> Iterable[Link]:
        return ()

    def claims(self, environment: "Topology") -> Iterable[Claim]:
        return ()

    def address_plans(self, environment: "Topology") -> Iterable[Plan]:
        return ()

    def warnings(self) -> Iterable[Problem]:
        """What is valid, but will give trouble."""
        return ()

    def proxy_url(self, environment: "Topology") -> str | None:
        """That of the Rancher through which the clusters that it provides are reached, if the settings tell."""
        return None

    def rancher_use(self) -> RancherUse | None:
        return None

    def rancher_cluster(self, environment: "Topology") -> str | None:
        """Where the Rancher runs that it brings up or stands for, which is then its `Built.rancher`."""
        return None

    def companion(self, environment: "Topology") -> "ComponentConfig | None":
        """Another component that this one declares along with itself, as their resources interleave."""
        return None

    def conflicts(self, environment: "Topology") -> Iterable[Problem]:
        """What is wrong between this and the rest of the environment. Every name in `uses` is known."""
        return ()

    def unworkable(self) -> Iterable[Problem]:
        """What `check` refuses although it loads, so that a stack that has it can be refreshed and destroyed."""
        return ()

    def unworkable_conflicts(self, environment: "Topology") -> Iterable[Problem]:
        """Like `unworkable`, for what lies between this and the rest of the environment."""
        return ()

    def build(self, site: "Builder", opts: "pulumi.ResourceOptions") -> Built:
        raise NotImplementedError


T = TypeVar("T")
E = TypeVar("E", bound=ComponentConfig)


class Topology:
    """The components and clusters of a stack, as each component sees the others."""

    components: Sequence[ComponentConfig]
    clusters: Mapping[str, ClusterArgs]
    base: Path

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    def derived(self, work_out: "Callable[[Topology], T]") -> T:
        """What many components ask of the whole stack, worked out once."""
        if work_out not in self._derived:
            self._derived[work_out] = work_out(self)
        found: T = self._derived[work_out]
        return found

    def needed(self) -> set[str]:
        """The clusters that some component cannot do without."""
        return {
            name
            for entry in self.components
            for name in {*map(self.cluster_name, entry.connects_to())}
            - ({*entry.sites()} - {entry.runs_on(self)})
        } | {entry.runs_on(self) for entry in self.of_key("workloadCluster")}

    def sites(self) -> set[str]:
        """The clusters that exist, and that the stack goes on without while they are down."""
        return {*self.clusters} - self.needed()

    def of_type(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.components if isinstance(entry, kind)]

    def of_key(self, key: str) -> list[ComponentConfig]:
        """The instances of a component, without importing it."""
        return [entry for entry in self.components if entry.key == key]

    def path(self, entry: ComponentConfig) -> str:
        """Where the stack file has it."""
        return self.derived(_paths)[id(entry)]

    def cluster_name(self, name: str | None) -> str:
        """The name, or for None that of the stack's only cluster."""
        return name or next(iter(self.clusters))

    def maker(self, cluster: str) -> ComponentConfig | None:
        """The component that makes a cluster; None for one that exists."""
        return self.derived(_makers).get(cluster)

    def rancher_on(self, cluster: str) -> ComponentConfig | None:
        """The component that brings up, or stands for, the Rancher on a cluster; None if the stack has none."""
        return next((entry for entry in self.components if entry.rancher_cluster(self) == cluster), None)

    def unmanaged(self, entry: ComponentConfig, known: Iterable[str] = ()) -> Iterable[Problem]:
        """For the clusters that the content of a component's Rancher names, and that it does not manage."""
        use, home = entry.rancher_use(), entry.rancher_cluster(self)
        workloads = (each for each in self.of_key("workloadCluster") if each.runs_on(self) == home)
        names = [*known, *(name for each in workloads for name in each.provides())]
        return [each.under("content") for each in use.content.unmanaged(names)] if use else ()


def _paths(environment: Topology) -> dict[int, str]:
    instances = map(environment.of_key, {entry.key for entry in environment.components})
    return {
        id(entry): entry.key if len(peers) == 1 else f"{entry.key}[{index}]"
        for peers in instances
        for index, entry in enumerate(peers)
    }


def _makers(environment: Topology) -> dict[str, ComponentConfig]:
    return {name: entry for entry in reversed(environment.components) for name in entry.provides()}


class Builder(Protocol):
    """What a component may ask of the stack while it is declared. Each thing is declared on first use."""

    @property
    def environment(self) -> Topology: ...

    @property
    def sources(self) -> "Sources": ...

    def cluster(self, name: str | None) -> "Cluster": ...

    def kubeconfig(self, name: str) -> Any: ...

    def credentials(self, names: Iterable[str]) -> dict[str, "Credentials"]: ...

    def component(self, entry: ComponentConfig) -> Built: ...

    def options(self, entry: ComponentConfig) -> "pulumi.ResourceOptions": ...
