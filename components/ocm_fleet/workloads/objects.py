"""A workload as a ManifestWorkReplicaSet."""

from collections.abc import Sequence
from typing import Any

from metalfleet.components.ocm_fleet.kinds import WORK_REPLICA_SET
from metalfleet.components.ocm_fleet.placements import PlacementArgs
from metalfleet.components.ocm_fleet.workloads.args import PlacedWorkloadArgs
from metalfleet.kube.manifests import KEPT
from metalfleet.kube.objects import NAMESPACE, VOLUME_CLAIM, Object, Ref, without_none


def _status(field: str) -> str:
    """In CEL. OCM takes an error for "false", and so a missing count for success."""
    return f"(has(object.status) && has(object.status.{field}) ? object.status.{field} : 0)"


def _unless_all(wanted: str, *counts: str) -> str:
    differences = (f"{_status(each)} != {wanted}" for each in counts)
    return " || ".join([f"{_status('observedGeneration')} != object.metadata.generation", *differences])


_REPLICAS = _unless_all("object.spec.replicas", "replicas", "updatedReplicas", "availableReplicas")
_PROGRESSING = {
    ("", NAMESPACE.kind): "false",
    ("apps", "Deployment"): _REPLICAS,
    ("apps", "StatefulSet"): _REPLICAS,
    ("apps", "DaemonSet"): _unless_all(
        _status("desiredNumberScheduled"), "updatedNumberScheduled", "numberAvailable"
    ),
    ("batch", "Job"): "!(has(object.status) && has(object.status.completionTime))",
}
"""OCM's rollout goes on from a spoke once its work says `Progressing: False`, and only such rules make it say so.

Every workload has a namespace, so every work has the condition.
"""
_COMPLETED_ON_THE_SPOKE = {
    *(key for key in _PROGRESSING if key != ("", NAMESPACE.kind)),
    ("", VOLUME_CLAIM.kind),
    ("", "PersistentVolume"),
}
"""By default the agent replaces an object whole. The API server refuses that for a Job, which has gained a selector,
and for a bound claim. A volume would lose its claim, and a Deployment the replicas that an autoscaler gave it.
"""
_APPLY = {"type": "ServerSideApply", "serverSideApply": {"force": True}}


def _identifier(ref: Ref) -> Object:
    """For the built-in kinds that are named here, whose plurals are regular."""
    group, resource = ref.api_version.rpartition("/")[0], f"{ref.kind.lower()}s"
    return without_none(
        {"group": group or None, "resource": resource, "namespace": ref.namespace, "name": ref.name}
    )


def _config(ref: Ref) -> Object | None:
    sort, config = (ref.api_version.rpartition("/")[0], ref.kind), dict[str, Any]()
    if expression := _PROGRESSING.get(sort):
        config["conditionRules"] = [
            {"condition": "Progressing", "type": "CEL", "celExpressions": [expression]}
        ]
    if sort in _COMPLETED_ON_THE_SPOKE:
        config["updateStrategy"] = _APPLY
    return {"resourceIdentifier": _identifier(ref), **config} if config else None


def replica_set(args: PlacedWorkloadArgs, placement: PlacementArgs, objects: Sequence[Object]) -> Object:
    refs = [Ref.of(obj) for obj in objects]
    configs = [each for each in map(_config, refs) if each]
    kept = {"orphaningRules": [_identifier(ref) for ref in refs if ref.kind in KEPT]}
    progressive = {
        "maxConcurrency": args.rollout.max_unavailable,
        "maxFailures": args.rollout.stop_after_failures - 1,
        "minSuccessTime": f"{args.rollout.min_success_seconds}s",
        "progressDeadline": f"{args.timeout_seconds}s",
    }
    spec = {
        "cascadeDeletionPolicy": "Foreground",
        "placementRefs": [
            {"name": placement.name, "rolloutStrategy": {"type": "Progressive", "progressive": progressive}}
        ],
        "manifestWorkTemplate": {
            "workload": {"manifests": [*objects]},
            "manifestConfigs": configs,
            "deleteOption": {"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": kept},
        },
    }
    return WORK_REPLICA_SET.new(args.name, placement.namespace, spec=spec)
