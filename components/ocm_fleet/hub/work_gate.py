"""The feature gate that runs the controller of ManifestWorkReplicaSets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.components.ocm_fleet.fields import enabled_hub_gates
from metalfleet.components.ocm_fleet.kinds import WORK_REPLICA_SET
from metalfleet.kube.objects import Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def stranded(api: "Api", hub: Object, live: Object) -> Iterator[Consequence]:
    """Without the feature gate no controller runs, and a ManifestWorkReplicaSet could never be deleted."""
    gate = WORK_REPLICA_SET.kind
    was, now = (
        gate in enabled_hub_gates(dig(each, "spec", "clusterManager", "featureGates", default=""))
        for each in (live, hub)
    )
    if (
        was
        and not now
        and (left := [str(Ref.of(each)) for each in api.list(WORK_REPLICA_SET, metadata_only=True)])
    ):
        yield refusal(
            f"hub.featureGates.{gate}",
            f"is needed by {abbreviate(left, 3)}; remove the workloads with one `up`, and the gate with a later one",
        )
