"""rancher-backup. Its buckets are folders under the sandbox's `s3/`, which every cluster shares.

A file holds the objects as JSON, with the key that would have encrypted them. The store takes any `secretKey` but
`wrong`. A fault `Backup/<name>` fails the upload, and `Restore/<name>` fails a restore half-way. A schedule is
always due a day later.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import yaml

from metalfleet.catalog import artifacts, versions
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import CRD, NAMESPACE, SECRET, Kind, Object, Ref, dig, label, secret_text
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import StandInChart, System, deployment
from metalfleet.sandbox.systems.rancher_imports import redial
from metalfleet.sandbox.systems.rancher_kinds import MANAGEMENT_CLUSTER, SERVER

BACKUP, RESTORE, RESOURCE_SET = (
    Kind("resources.cattle.io/v1", each) for each in ("Backup", "Restore", "ResourceSet")
)
_NAMESPACE = "cattle-resources-system"
_RANCHERS = "^cattle-|^p-|^c-|^local$|^user-|^u-"
_GROUPS = (
    "management.cattle.io/v3",
    "provisioning.cattle.io/v1",
    "fleet.cattle.io/v1alpha1",
    "rke.cattle.io/v1",
)
_SELECTORS = [
    {"apiVersion": "v1", "kindsRegexp": "^namespaces$", "resourceNameRegexp": f"{_RANCHERS}|^fleet-"},
    {"apiVersion": "v1", "kindsRegexp": "^configmaps$", "namespaces": ["cattle-system"]},
    {
        "apiVersion": "v1",
        "kindsRegexp": "^secrets$",
        "namespaceRegexp": _RANCHERS,
        "labelSelectors": {"matchExpressions": [{"key": "owner", "operator": "NotIn", "values": ["helm"]}]},
        "excludeResourceNameRegexp": "^bootstrap-secret$",
    },
    {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kindsRegexp": ".",
        "resourceNameRegexp": "(management|provisioning|fleet|rke).cattle.io$|cluster.x-k8s.io$",
    },
    {"apiVersion": "resources.cattle.io/v1", "kindsRegexp": "^ResourceSet$"},
    *({"apiVersion": each, "kindsRegexp": "."} for each in (*_GROUPS, "cluster.x-k8s.io/v1beta2")),
]
_SERVER = {
    "apiVersion": "apps/v1",
    "resource": "deployments",
    "name": "rancher",
    "namespace": "cattle-system",
}


class _OperatorError(Exception):
    pass


def crd_chart(version: str) -> StandInChart:
    served = [Served(BACKUP, "backups", namespaced=False), Served(RESTORE, "restores", namespaced=False)]
    served.append(Served(RESOURCE_SET, "resourcesets", namespaced=False, status=False))
    return StandInChart(objects=[each.crd() for each in served])


def chart(version: str) -> StandInChart:
    registry = '{{ with dig "global" "cattle" "systemDefaultRegistry" "" .Values.AsMap }}{{ . }}/{{ end }}'
    operator = deployment("rancher-backup", _NAMESPACE, "IMAGE")
    image = f"{registry}rancher/backup-restore-operator:v{version.partition('+up')[2]}"
    full = RESOURCE_SET.new(
        "rancher-resource-set-full", resourceSelectors=_SELECTORS, controllerReferences=[_SERVER]
    )
    return StandInChart(objects=[full], template=yaml.safe_dump(operator).replace("IMAGE", image))


def _gather(sim: Simulator, selectors: list[Object]) -> Iterator[Object]:
    for selector in selectors:
        group = selector["apiVersion"]
        listed = sim.api.request(
            "GET", f"/apis/{group}" if "/" in group else "/api/v1", absent=lambda _: True
        )
        for each in dig(listed, "resources", default=[]):
            names = (each["name"], each["kind"])
            if "/" not in each["name"] and any(re.search(selector["kindsRegexp"], name) for name in names):
                yield from (obj for obj in sim.api.list(Kind(group, each["kind"])) if _matches(selector, obj))


def _matches(selector: Object, obj: Object) -> bool:
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace", "")
    return bool(
        re.search(selector.get("resourceNameRegexp", ""), name)
        and not re.search(selector.get("excludeResourceNameRegexp", "^$"), name)
        and re.search(selector.get("namespaceRegexp", ""), namespace)
        and namespace in selector.get("namespaces", [namespace])
        and not ("labelSelectors" in selector and label(obj, "owner") == "helm")
    )


def _folder(sim: Simulator, spec: Object) -> Path:
    s3 = spec["storageLocation"]["s3"]
    if name := s3.get("credentialSecretName"):
        login = sim.api.get(SECRET.ref(name, s3["credentialSecretNamespace"]))
        if secret_text(login, "secretKey") in (None, "wrong") or not secret_text(login, "accessKey"):
            raise _OperatorError("failed to check if s3 bucket exists, error: Access Denied.")
    return sim.cluster.sandbox / "s3" / str(s3["bucketName"]) / str(s3.get("folder", ""))


def _keys(sim: Simulator, spec: Object) -> list[Any]:
    secret = sim.api.get(SECRET.ref(spec["encryptionConfigSecretName"], _NAMESPACE))
    if not (text := secret_text(secret, "encryption-provider-config.yaml")):
        raise _OperatorError("no encryptionConfig provided")
    return list(yaml.safe_load(text)["resources"][0]["providers"][0]["secretbox"]["keys"])


def _stamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def _retry(sim: Simulator, obj: Object, error: Exception) -> Pending:
    failed = {"type": "Reconciling", "status": "False", "reason": "Error", "message": str(error)}
    sim.set_status(obj, conditions=[failed, {"type": "Ready", "status": "Unknown", "message": "Retrying"}])
    return Pending(str(error))


def _complete(sim: Simulator, obj: Object, **status: Any) -> None:
    ready = {"type": "Ready", "status": "True", "message": "Completed"}
    sim.set_status(obj, conditions=[ready], observedGeneration=obj["metadata"]["generation"], **status)


def run_backup(sim: Simulator, seen: Object) -> None:
    """An edit takes no backup. Only the first sight of a Backup does, and its schedule."""
    if (backup := sim.api.get(Ref.of(seen))) is None:
        return
    sim.require("rancher-backup", _NAMESPACE)
    spec, now, due = backup["spec"], datetime.now(UTC), dig(backup, "status", "nextSnapshotAt")
    if dig(backup, "status", "lastSnapshotTs") and not (due and datetime.fromisoformat(due) <= now):
        sim.set_status(backup, observedGeneration=backup["metadata"]["generation"])
        return
    prefix = (
        f"{backup['metadata']['name']}-{dig(sim.api.get(NAMESPACE.ref('kube-system')), 'metadata', 'uid')}"
    )
    name = f"{prefix}-{_stamp(now).replace(':', '-')}.tar.gz.enc"
    try:
        if fault := sim.fault(backup):
            raise _OperatorError(fault)
        folder, key = _folder(sim, spec), _keys(sim, spec)[0]
    except _OperatorError as error:
        raise _retry(sim, backup, error) from None
    selectors = dig(sim.api.get(RESOURCE_SET.ref(spec["resourceSetName"])), "resourceSelectors")
    folder.mkdir(parents=True, exist_ok=True)
    content = {"key": key, "selectors": selectors, "objects": [*_gather(sim, selectors)]}
    (folder / name).write_text(json.dumps(content))
    sim.cluster.record("backups", f"{name} by {_operator(sim)}")
    if schedule := spec.get("schedule"):
        for file in sorted(folder.glob(f"{prefix}-*"))[: -spec.get("retentionCount", 10)]:
            file.unlink()
    following = {"nextSnapshotAt": _stamp(now + timedelta(days=1))} if schedule else {}
    _complete(sim, backup, filename=name, lastSnapshotTs=_stamp(datetime.now(UTC)), **following)


def _operator(sim: Simulator) -> str:
    pod = sim.require("rancher-backup", _NAMESPACE)["spec"]["template"]["spec"]
    return str(pod["containers"][0]["image"].rpartition(":")[2])


def run_restore(sim: Simulator, seen: Object) -> None:
    restore = sim.api.get(Ref.of(seen))
    if restore is None or dig(restore, "status", "restoreCompletionTs"):
        return
    sim.require("rancher-backup", _NAMESPACE)
    spec = restore["spec"]
    try:
        file = _folder(sim, spec) / spec["backupFilename"]
        if not file.is_file():
            raise _OperatorError(f"failed to download s3 backup: no backups found for {file.name}")
        content = json.loads(file.read_text())
        if content["key"] not in _keys(sim, spec):
            raise _OperatorError("error decrypting encrypted resource, provide same encryption config")
        _put_back(sim, restore, content)
    except _OperatorError as error:
        raise _retry(sim, restore, error) from None
    finally:
        if sim.api.get(SERVER):
            redial(sim)
    sim.cluster.record("restores", file.name)
    _complete(sim, restore, restoreCompletionTs=_stamp(datetime.now(UTC)))


def _put_back(sim: Simulator, restore: Object, content: Object) -> None:
    """Rancher is not scaled down, as its simulated controllers would not notice."""
    fault, objects = sim.fault(restore), content["objects"]
    for obj in sorted(objects, key=lambda each: (each["kind"] != CRD.kind, "namespace" in each["metadata"])):
        if fault and "namespace" in obj["metadata"]:
            raise _OperatorError("error restoring namespaced resources, check logs for exact error")
        if Ref.of(obj).type == MANAGEMENT_CLUSTER and dig(obj, "status", "driver") == "imported":
            obj["status"]["conditions"] = []  # Rancher soon finds that it has no tunnel.
        _write(sim, obj)
    held = {*map(Ref.of, objects)}
    for ref in map(
        Ref.of, [*_gather(sim, content["selectors"])] if restore["spec"].get("prune", True) else ()
    ):
        if ref not in held:
            sim.api.patch(ref, {"metadata": {"finalizers": None}})
            sim.api.delete(ref)


def _write(sim: Simulator, obj: Object) -> None:
    """As an update of the whole object, so its labels and field managers are those of the backup."""
    ref, dropped = Ref.of(obj), ("uid", "creationTimestamp", "resourceVersion", "ownerReferences")
    metadata = {key: value for key, value in obj["metadata"].items() if key not in dropped}

    def served() -> None:
        if not sim.api.serves(ref.type):
            raise Pending("its CRD is not established")

    until(ref.kind, 60, served)
    live = sim.api.get(ref) or sim.apply(obj | {"metadata": metadata | {"managedFields": None}})
    version = {"resourceVersion": live["metadata"]["resourceVersion"]}
    if ref.kind != CRD.kind:
        sim.api.update(obj | {"metadata": metadata | version}, manager="backup-restore-operator")
    if "status" in obj and ref.kind not in (CRD.kind, NAMESPACE.kind):
        sim.api.patch(ref, {"status": obj["status"]}, status=True, manager="backup-restore-operator")


SYSTEM = System(
    stand_ins={
        artifact.at(version): maker
        for version in versions.RANCHER_BACKUP.values()
        for artifact, maker in ((artifacts.RANCHER_BACKUP, chart), (artifacts.RANCHER_BACKUP_CRD, crd_chart))
    },
    controllers={BACKUP: run_backup, RESTORE: run_restore},
)
