"""The settings of `Apps`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, PositiveInt, SecretStr

from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.components.apps.workload_args import ChartArgs, Manifest, WorkloadName, repeated_objects
from metalfleet.components.common.fields import OPAQUE, Name, Values
from metalfleet.components.common.rollout import RolloutArgs
from metalfleet.kube.manifests import placed
from metalfleet.kube.objects import Object, Ref, mapped, merge

_ADDRESS = ("apiVersion", "kind", "metadata")


def _concealed(objects: tuple[Object, ...]) -> tuple[Object, ...]:
    """Where a secret is at an unknown place in the settings, any text that is set may be it."""

    def hidden(value: Any) -> Any:
        return SecretStr(value) if isinstance(value, str) else value

    if not OPAQUE.get():
        return objects
    return tuple(
        {key: value if key in _ADDRESS else mapped(value, hidden) for key, value in obj.items()}
        for obj in objects
    )


class AppArgs(Model):
    """A Helm release, a manifest, or a patch."""

    name: WorkloadName
    namespace: Name | None = None
    """Required for a chart. Objects that name no namespace get this one."""
    chart: ChartArgs | None = None
    values: Values = {}
    cluster_values: dict[Name, Values] = {}
    """By cluster, values that are merged over `values`."""
    manifest: Manifest | None = None
    """A list of objects, or the path of a YAML file."""
    patch: Annotated[Manifest, AfterValidator(_concealed)] | None = None
    """Like `manifest`, for objects that exist. Only the given fields are set, and removal takes them out."""
    adopt: bool = False
    """Manage the release or the objects that a cluster has already. They stay on removal."""

    @cached_property
    def objects(self) -> list[Object]:
        return placed(self.manifest or self.patch or (), self.namespace)

    def values_on(self, cluster: str) -> dict[str, Any]:
        return merge(self.values, self.cluster_values.get(cluster, {}))

    def problems(self) -> Iterator[Problem]:
        if sum(map(bool, (self.chart, self.manifest, self.patch))) != 1:
            yield Problem(
                "", "give one of `chart`, `manifest` and `patch`; the last two need at least one object"
            )
        if self.chart and not self.namespace:
            yield Problem("namespace", "is required for a chart")
        for key, given in {"values": self.values, "clusterValues": self.cluster_values}.items():
            if given and not self.chart:
                yield Problem(key, "are for a `chart`; write them into the objects")
        if self.patch and self.adopt:
            yield Problem("adopt", "is not needed, as a patch owns only its fields; take it out")
        yield from repeated_objects("patch" if self.patch else "manifest", self.objects)


class AppsArgs(Model):
    """Charts and manifests on any number of clusters."""

    workloads: tuple[AppArgs, ...] = ()
    """On each cluster, one is applied once the one before it works."""
    rollout: RolloutArgs = RolloutArgs()
    timeout_seconds: PositiveInt = 600
    """For one workload to work on one cluster."""
    force_remove: tuple[Name, ...] = ()
    """Sites that may be taken out of the stack while they do not answer. Their workloads stay on them."""

    def problems(self) -> Iterator[Problem]:
        for index, _ in repeats(each.name for each in self.workloads):
            yield Problem(
                f"workloads[{index}].name", f"{self.workloads[index].name} is taken; choose another"
            )
        owners: dict[str, str] = {}
        for index, workload in enumerate(self.workloads):
            for ref in map(Ref.of, workload.objects if workload.manifest else ()):
                if (
                    ref.kind != "Namespace"
                    and (other := owners.setdefault(ref.identity, workload.name)) != workload.name
                ):
                    yield Problem(f"workloads[{index}].manifest", f"{other} has {ref} too; keep one")

    def misfits(self, labels: Mapping[str, Mapping[str, str]]) -> Iterator[Problem]:
        """:param labels: Those of each cluster that gets the workloads, by its name."""
        yield from self.rollout.misfits(labels)
        for index, workload in enumerate(self.workloads):
            for name in (name for name in workload.cluster_values if name not in labels):
                yield Problem(
                    f"workloads[{index}].clusterValues.{name}",
                    f"does not get these workloads; {nearest(name, labels)}",
                )
