"""Rancher's controllers for the quotas and container defaults of projects, on every cluster that it manages.

As in pkg/controllers/managementuser/resourcequota, a namespace is stamped with its project's defaults, and from
then on the stamp wins. `asleep("Namespace")` on the namespace's cluster holds them back.
"""

import json
from collections.abc import Iterator
from decimal import Decimal

from lightkube.utils.quantity import parse_quantity

from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import NAMESPACE, Kind, Object, Ref, annotation, dig
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.rancher_kinds import LOCAL, PROJECT, PROJECT_ID
from metalfleet.sandbox.systems.rancher_tunnels import linked

_QUOTA, _RANGE = Kind("v1", "ResourceQuota"), Kind("v1", "LimitRange")
_QUOTA_STAMP, _RANGE_STAMP = "field.cattle.io/resourceQuota", "field.cattle.io/containerDefaultResourceLimit"
_COUNTED_IN, _STATUS = "field.cattle.io/resourceQuotaProjectId", "cattle.io/status"
_NAME, _LABELS = "default-1", {"resourcequota.management.cattle.io/default-resource-quota": "true"}
_PREFIXES = ("limits", "requests", "services")
Amounts = dict[str, Decimal]


def _amounts(limit: Object) -> Amounts:
    return {key: parse_quantity(value) or Decimal() for key, value in limit.items()}


def _hard(limit: Object) -> Object:
    dotted = {
        key: next((f"{p}.{key[len(p) :]}" for p in _PREFIXES if key.startswith(p)), key) for key in limit
    }
    return {dotted[key].lower().rstrip("."): value for key, value in limit.items()}


def _stamp(namespace: Object, key: str) -> Object:
    stamp = json.loads(annotation(namespace, key) or "null") or {}
    return dict(stamp.get("limit", stamp))


def _members(sim: Simulator, id_: str) -> Iterator[Object]:
    return (each for each in sim.api.list(NAMESPACE) if annotation(each, PROJECT_ID) == id_)


def _annotate(sim: Simulator, namespace: Object, annotations: Object) -> None:
    metadata = {"annotations": annotations, "resourceVersion": namespace["metadata"]["resourceVersion"]}
    try:
        namespace.update(sim.patch(namespace, {"metadata": metadata}) or {})
    except ApiError as error:
        raise Pending(str(error)) from None


def _sync_quota(sim: Simulator, namespace: Object, project: Object | None) -> None:
    ref, stamp = _QUOTA.ref(_NAME, namespace["metadata"]["name"]), _stamp(namespace, _QUOTA_STAMP)
    default = dig(project, "spec", "namespaceDefaultResourceQuota", "limit", default={})
    wanted, existing = {key: stamp.get(key, value) for key, value in default.items()}, sim.api.get(ref)
    if _amounts(_hard(wanted)) == _amounts(dig(existing, "spec", "hard", default={})):
        return
    if not wanted:
        _annotate(sim, namespace, {_QUOTA_STAMP: None})
        sim.api.delete(ref)
        return
    others = [
        each
        for each in _members(sim, annotation(namespace, PROJECT_ID))
        if Ref.of(each).name != ref.namespace
    ]
    total = _sum([wanted, *(_stamp(each, _QUOTA_STAMP) for each in others)])
    limit = _amounts(dig(project, "spec", "resourceQuota", "limit"))
    exceeded = [key for key in limit if total.get(key, 0) > limit[key]]
    status = {"Conditions": [{"Type": "ResourceQuotaValidated", "Status": str(not exceeded)}]}
    _annotate(sim, namespace, {_QUOTA_STAMP: json.dumps({"limit": wanted}), _STATUS: json.dumps(status)})
    if not (exceeded and existing):
        hard = _hard(wanted | dict.fromkeys(exceeded, "0"))
        sim.apply(_QUOTA.new(_NAME, ref.namespace, labels=_LABELS, spec={"hard": hard}))


def _sync_range(sim: Simulator, namespace: Object, project: Object | None) -> None:
    ref = _RANGE.ref(_NAME, namespace["metadata"]["name"])
    wanted = dig(project, "spec", "containerDefaultResourceLimit", default={}) | _stamp(
        namespace, _RANGE_STAMP
    )
    existing = sim.api.get(ref)
    if wanted == json.loads(annotation(existing, _RANGE_STAMP) or "{}"):
        return
    _annotate(sim, namespace, {_RANGE_STAMP: json.dumps(wanted) if wanted else None})
    if not wanted:
        sim.api.delete(ref)
        return
    item = {
        field: {key.removeprefix(prefix).lower(): wanted[key] for key in wanted if key.startswith(prefix)}
        for field, prefix in (("default", "limits"), ("defaultRequest", "requests"))
    }
    marks = {"labels": _LABELS, "annotations": {_RANGE_STAMP: json.dumps(wanted)}}
    sim.apply(_RANGE.new(_NAME, ref.namespace, **marks, spec={"limits": [{"type": "Container", **item}]}))


def _sum(limits: list[Object]) -> Amounts:
    amounts = [*map(_amounts, limits)]
    return {
        key: sum((each.get(key, Decimal()) for each in amounts), Decimal()) for one in amounts for key in one
    }


def _project(sim: Simulator, id_: str | None) -> tuple[Simulator | None, Object | None]:
    cluster, _, name = (id_ or "").partition(":")
    rancher = (sim if cluster == LOCAL else linked(sim, "rancher")) if name else None
    return rancher, rancher.api.get(PROJECT.ref(name, cluster)) if rancher else None


def _count(sim: Simulator, id_: str) -> None:
    rancher, project = _project(sim, id_)
    if rancher and project and (quota := dig(project, "spec", "resourceQuota")):
        fitting = [each for each in _members(sim, id_) if '"True"' in (annotation(each, _STATUS) or "")]
        used = _sum([_stamp(each, _QUOTA_STAMP) for each in fitting])
        if used != _amounts(quota.get("usedLimit", {})):
            quota["usedLimit"] = {key: f"{value.normalize():f}" for key, value in used.items()}
            try:
                rancher.api.update(project, manager="simulator")
            except ApiError as error:
                raise Pending(str(error)) from None


def sync_namespace(sim: Simulator, namespace: Object) -> None:
    id_, before = annotation(namespace, PROJECT_ID), annotation(namespace, _COUNTED_IN)
    if not (id_ or before) or "deletionTimestamp" in namespace["metadata"]:
        return
    if sim.cluster.is_asleep(NAMESPACE.kind):
        raise Pending("asleep")
    _, project = _project(sim, id_)
    _sync_quota(sim, namespace, project)
    _sync_range(sim, namespace, project)
    for each in filter(None, {id_, before}):
        _count(sim, each)
    if id_ != before:
        _annotate(sim, namespace, {_COUNTED_IN: id_})


def sync_project(sim: Simulator, project: Object) -> None:
    _, _, name, cluster = Ref.of(project)
    if managed := sim if cluster == LOCAL else linked(sim, f"cluster/{cluster}"):
        for namespace in _members(managed, f"{cluster}:{name}"):
            sync_namespace(managed, namespace)


SYSTEM = System(controllers={NAMESPACE: sync_namespace, PROJECT: sync_project})
