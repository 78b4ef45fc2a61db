"""Objects as people and charts write them: in YAML documents, often with no namespace."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.yaml_reading import Limits, load_all
from metalfleet.kube.objects import CRD, NAMESPACE, VOLUME_CLAIM, Object, Ref, dig, merge, without_none

KEPT: tuple[str, ...] = (CRD.kind, NAMESPACE.kind, VOLUME_CLAIM.kind, "PersistentVolume")
"""The kinds that stay when a workload is removed, as they hold data."""
_CLUSTER_SCOPED = """
    APIService CSIDriver ClusterRole ClusterRoleBinding
    CustomResourceDefinition GatewayClass IngressClass MutatingWebhookConfiguration
    Namespace Node PersistentVolume PriorityClass RuntimeClass StorageClass ValidatingAdmissionPolicy
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeSnapshotClass
"""


def documents(text: bytes | str, limits: Limits) -> list[Any]:
    """The objects in YAML text, with each `List` unpacked and dates as text."""
    found = json.loads(json.dumps(load_all(text, limits), default=str))
    return [obj for each in found for obj in (each["items"] if dig(each, "kind") == "List" else [each])]


def placed(objects: Sequence[Object], namespace: str | None) -> list[Object]:
    """The objects, with `namespace` on those that need one and have none."""
    everywhere = {*_CLUSTER_SCOPED.split()} | {
        str(dig(obj, "spec", "names", "kind"))
        for obj in objects
        if obj["kind"] == CRD.kind and dig(obj, "spec", "scope") == "Cluster"
    }
    result = []
    for obj in objects:
        # Other kinds such as ClusterIssuer are cluster-scoped by convention, but a plain `Cluster` is not.
        default = None if obj["kind"].startswith("Cluster") and obj["kind"] != "Cluster" else namespace
        where = None if obj["kind"] in everywhere else obj["metadata"].get("namespace") or default
        result.append(obj | {"metadata": without_none(merge(obj["metadata"], {"namespace": where}))})
    return result


def claims_lost_with(obj: Object, subject: str, new: Object | None = None) -> Iterator[Consequence]:
    """For an object that is deleted, or that gets the fields of `new`."""
    policy = dig(merge(obj, new or {}), "spec", "persistentVolumeClaimRetentionPolicy", default={})
    was, now = (dig(each, "spec", "replicas") for each in (obj, new))
    if new is None and policy.get("whenDeleted") == "Delete":
        which = "the volumes"
    elif policy.get("whenScaled") == "Delete" and isinstance(was, int) and isinstance(now, int) and now < was:
        which = f"the volumes of {was - now} of the pods"
    else:
        return
    effect = f"deletes {which} of {Ref.of(obj)}, whose `persistentVolumeClaimRetentionPolicy` says so"
    yield Consequence(Level.DESTRUCTIVE, effect, subject)


def helm_objects(manifest: str, namespace: str) -> list[Object]:
    """What Helm has rendered, less the hooks that have only a `generateName`."""
    return placed(
        [each for each in documents(manifest, Limits()) if dig(each, "metadata", "name")], namespace
    )
