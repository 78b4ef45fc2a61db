"""The settings of `WorkloadCluster`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, model_validator

from metalfleet.base.model import Problem
from metalfleet.components.cluster_api.args import Rke2ClusterArgs, ShortName
from metalfleet.components.cluster_api.infrastructure.docker import Docker
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.fields import Labels, Name, reserved
from metalfleet.components.common.marks import Identity, Recorded
from metalfleet.components.common.rollout import RolloutArgs
from metalfleet.components.rancher.kinds import LOCAL

_PLANNED = {
    "hostSelector": "use `hostSelector`, so that the hosts can be planned",
    "automatedCleaningMode": "set `cleaning` on the hosts",
}


class WorkloadClusterArgs(Rke2ClusterArgs):
    """An RKE2 cluster whose Cluster API objects live on a management cluster."""

    cluster_name: Annotated[ShortName, Identity()] = "workload"
    """Its name in Cluster API and Rancher, and for other components. Unless it is given, it is the instance's name."""
    namespace: Annotated[Name, Identity()] = "workload-clusters"
    """Of its objects on the manager. For Metal3 it must be that of the hosts, and is `metal3` unless it is given."""
    labels: Labels = Field(default_factory=dict)
    """In Rancher, for Fleet's selectors; also for `apps` and `rollout.by`."""
    rollout: Annotated[RolloutArgs, Recorded("rollout_settings")] = RolloutArgs()
    """How the clusters of one manager take turns. In a stack file, give it on one of them."""

    @model_validator(mode="before")
    @classmethod
    def _beside_the_hosts(cls, data: Any) -> Any:
        given = data.get("infrastructure") if isinstance(data, Mapping) else None
        is_metal3 = isinstance(given, Metal3) or (
            isinstance(given, Mapping) and given.get("provider") == "metal3"
        )
        return {"namespace": "metal3", **data} if is_metal3 else data

    @property
    def rollout_settings(self) -> dict[str, Any] | None:
        return self.rollout.to_dict() if self.rollout.changed_keys() else None

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.cluster_name == LOCAL:
            yield Problem("clusterName", "Rancher keeps the name `local` for its own cluster; choose another")
        if self.namespace.startswith(("kube-", "cattle-", "fleet-")):
            yield Problem("namespace", f"{self.namespace} is Kubernetes' or Rancher's own; choose another")
        if isinstance(self.infrastructure, Docker) and self.infrastructure.desktop:
            yield Problem("infrastructure.desktop", "a workload cluster cannot be reached there; remove it")
        yield from reserved(
            "infrastructure.spec",
            self.infrastructure.spec,
            {"controlPlaneEndpoint": "it comes from `endpoint` or the provider"},
        )
        if isinstance(self.infrastructure, Metal3):
            specs = {path: group.machine.get("spec") for path, group in self.groups.items()}
            for path, spec in {"infrastructure": self.infrastructure.machine.spec, **specs}.items():
                yield from reserved(f"{path}.machine.spec", spec if isinstance(spec, dict) else {}, _PLANNED)
