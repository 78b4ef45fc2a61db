"""What stands in the way of removing a spoke or the hub."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.components.ocm_fleet.kinds import (
    AVAILABLE,
    CLUSTER_ADD_ON,
    DRAIN_TAINT,
    MANAGED_CLUSTER,
    MANIFEST_WORK,
    PLACED_BY,
    PLACEMENT,
    SPOKE,
    WORK_REPLICA_SET,
)
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import Object, Ref, condition, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def cluster_name(spoke: Object | None) -> str:
    """That of its ManagedCluster, and of that one's namespace. Empty before the join."""
    return str(dig(spoke, "status", "managedClusterName", default=""))


def drains(spoke: Object | None) -> bool:
    return bool(dig(spoke, "spec", "cleanupConfig", "forceClusterDrain"))


def workloads(api: "Api", spoke: Object) -> list[str]:
    return [str(Ref.of(work)) for work in _works(api, spoke)]


def _works(api: "Api", spoke: Object) -> list[Object]:
    """The controller waits without limit for every ManifestWork that no add-on owns."""
    name = cluster_name(spoke)
    return [
        work
        for work in (api.list(MANIFEST_WORK, name, metadata_only=True) if name else ())
        if all(each["kind"] != CLUSTER_ADD_ON.kind for each in work["metadata"].get("ownerReferences", ()))
    ]


def _is_drained(api: "Api", work: Object) -> bool:
    """A drain only taints the cluster. A work goes if the Placements that put it there then choose others."""
    namespace, _, name = (label(work, PLACED_BY) or "").partition(".")
    if not name or (maker := api.get(WORK_REPLICA_SET.ref(name, namespace))) is None:
        return False
    placements = (api.get(PLACEMENT.ref(each["name"], namespace)) for each in maker["spec"]["placementRefs"])
    tolerations = (each for found in placements for each in dig(found, "spec", "tolerations", default=[]))
    return not any(map(_outlasts_drain, tolerations))


def _outlasts_drain(toleration: Object) -> bool:
    return (
        toleration.get("key", "") in ("", DRAIN_TAINT)
        and toleration.get("effect", "") in ("", "NoSelect")
        and (toleration.get("operator") == "Exists" or not toleration.get("value"))
        and toleration.get("tolerationSeconds") is None
    )


def blockers(api: "Api", spokes: Sequence[Object], forced: Collection[str]) -> list[Consequence]:
    """Refusals for the spokes whose deletion would hang. Once begun, it cannot be called off."""

    def blocker(spoke: Object) -> Consequence | None:
        name = spoke["metadata"]["name"]
        if name in forced or not cluster_name(spoke):
            return None
        available = condition(api.get(MANAGED_CLUSTER.ref(cluster_name(spoke))), AVAILABLE)
        unjoining = dig(spoke, "metadata", "deletionTimestamp")
        if available.get("status", "True") != "True" and not unjoining:
            return refusal(
                name, "is offline, so it cannot unjoin; bring it back, or name it in `forceRemove`"
            )
        if drains(spoke):
            if left := [str(Ref.of(work)) for work in _works(api, spoke) if not _is_drained(api, work)]:
                return refusal(
                    name,
                    f"still runs {abbreviate(left, 50)}, which a drain would leave: no Placement made them, or theirs "
                    f"tolerates {DRAIN_TAINT}; delete these first",
                )
        elif works := workloads(api, spoke):
            return refusal(
                name,
                f"still runs {abbreviate(works, 50)}; delete these or, for those that Placements made, "
                "apply `cleanupConfig.forceClusterDrain: true` first",
            )
        return None

    return [each for each in concurrently(blocker, spokes) if each]


def spokes_of(api: "Api", hub: Ref) -> list[Object]:
    reference = {"name": hub.name, "namespace": hub.namespace}
    return [spoke for spoke in api.list(SPOKE) if spoke["spec"]["hubRef"] == reference]


def unmanaged_spokes(spokes: Sequence[Object]) -> Iterator[Consequence]:
    for spoke in spokes:
        yield refusal(
            str(Ref.of(spoke)),
            "would be deleted with the Hub, but this stack did not make it; delete it first",
        )
