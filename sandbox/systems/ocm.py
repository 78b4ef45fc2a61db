"""fleetconfig-controller: its chart, and what it and OCM write on the hub. No spoke is ever contacted."""

import hashlib
from typing import Any

from metalfleet.catalog import artifacts
from metalfleet.components.ocm_fleet import kinds
from metalfleet.components.ocm_fleet.hub.args import OFFERS
from metalfleet.components.ocm_fleet.kinds import FLEETCONFIG, HUB, MANAGED_CLUSTER, SPOKE
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    is_true,
)
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import StandInChart, System, deployment

_OWN = (Served(HUB, "hubs"), Served(SPOKE, "spokes"))
_IN_CHART = (
    Served(MANAGED_CLUSTER, "managedclusters", namespaced=False),
    Served(kinds.CLUSTER_SET, "managedclustersets", namespaced=False),
    Served(kinds.BINDING, "managedclustersetbindings"),
    Served(kinds.PLACEMENT, "placements"),
    Served(kinds.ADD_ON, "clustermanagementaddons", namespaced=False),
    Served(kinds.CLUSTER_ADD_ON, "managedclusteraddons"),
)
_AT_INIT = (
    Served(kinds.MANIFEST_WORK, "manifestworks"),
    Served(kinds.CLUSTER_MANAGER.type, "clustermanagers", namespaced=False),
)
_MANAGER, _FINALIZER = f"{kinds.RELEASE}-manager", f"{FLEETCONFIG}/hub-cleanup"
_JOIN = ("SpokeJoined", "PivotComplete", "KlusterletSynced")


def chart(version: str) -> StandInChart:
    image = f"quay.io/open-cluster-management/fleetconfig-controller:v{version}"
    manager = deployment(_MANAGER, "{{ .Release.Namespace }}", image)
    return StandInChart([manager], crds=(*_OWN, *_IN_CHART), real_values="ocm/charts/fleetconfig-controller")


def _report(sim: Simulator, obj: Object, phase: str, troubles: dict[str, str], **status: Any) -> None:
    """`troubles` holds a message for each condition that is not as the controller wants it."""
    conditions = []
    for type_ in (*(_JOIN if obj["kind"] == SPOKE.kind else ["HubInitialized"]), "CleanupFailed"):
        wanted = type_ != "CleanupFailed"
        each = status_condition(obj, type_, wanted != (type_ in troubles), type_, troubles.get(type_, ""))
        del each["observedGeneration"]
        conditions.append(each | {"wantStatus": str(wanted)})
    sim.set_status(obj, phase=phase, conditions=conditions, **status)


def _require_manager(sim: Simulator) -> None:
    if not sim.api.list(DEPLOYMENT, labels=f"app={_MANAGER}", metadata_only=True):
        raise Pending("the controller is not installed")


def run_hub(sim: Simulator, hub: Object) -> None:
    _require_manager(sim)
    if dig(hub, "metadata", "deletionTimestamp"):
        return _clean(sim, hub)
    sim.set_finalizer(hub, _FINALIZER, True)
    if "status" not in hub:
        return _report(sim, hub, "Initializing", {"HubInitialized": ""})
    configs = hub["spec"].get("addOnConfigs", [])
    names = [f"fleet-addon-{each['name']}-{each['version']}" for each in configs]
    missing = [name for name in names if not sim.api.get(CONFIG_MAP.ref(name, hub["metadata"]["namespace"]))]
    if failure := sim.fault(hub) or ", ".join(missing):
        _report(sim, hub, "Unhealthy", {"HubInitialized": failure})
        raise Pending(failure)
    if not is_true(hub, "HubInitialized"):
        sim.serve(_AT_INIT)
    image = f"registration:{dig(hub, 'spec', 'clusterManager', 'source', 'bundleVersion')}"
    sim.apply(kinds.CLUSTER_MANAGER.type.new("cluster-manager", spec={"registrationImagePullSpec": image}))
    built_in = [name for each in hub["spec"].get("hubAddOns", []) for name in OFFERS[each["name"]]]
    for name in {*built_in, *(each["name"] for each in configs)}:
        sim.apply(kinds.ADD_ON.new(name, spec={}))
    for spoke in _spokes_of(sim, hub) if configs else ():
        _enable_add_ons(sim, spoke, hub)
    return _report(sim, hub, "Running", {})


def _spokes_of(sim: Simulator, hub: Object) -> list[Object]:
    return [each for each in sim.api.list(SPOKE) if HUB.ref(**each["spec"]["hubRef"]) == Ref.of(hub)]


def _clean(sim: Simulator, hub: Object) -> None:
    """Deleting a Hub deletes its Spokes, whoever made them, and then OCM's CRDs."""
    if sim.api.get(Ref.of(hub)) is None:
        return  # An event from before it went.
    if spokes := _spokes_of(sim, hub):
        for spoke in spokes:
            sim.api.delete(Ref.of(spoke))
        raise Pending("spokes are left")
    groups = {each.plural: each.kind.api_version.partition("/")[0] for each in (*_IN_CHART, *_AT_INIT)}
    if sum(sim.api.delete(CRD.ref(f"{plural}.{group}")) for plural, group in groups.items()):
        raise Pending("CRDs are left")
    sim.cluster.record(f"Hub/{hub['metadata']['name']}", "cleaned")
    sim.set_finalizer(hub, _FINALIZER, False)


def run_spoke(sim: Simulator, spoke: Object) -> None:
    if dig(spoke, "metadata", "deletionTimestamp"):
        return _unjoin(sim, spoke)
    sim.set_finalizer(spoke, _FINALIZER, True)
    if "status" not in spoke:
        return _report(sim, spoke, "Joining", dict.fromkeys(_JOIN, ""))
    hub = sim.api.get(HUB.ref(**spoke["spec"]["hubRef"]))
    if not hub or not is_true(hub, "HubInitialized"):
        raise Pending("the hub is not initialised")
    if not is_true(spoke, "SpokeJoined"):
        return _join(sim, spoke)
    _enable_add_ons(sim, spoke, hub)
    if failure := sim.fault(spoke):
        _report(sim, spoke, "Unhealthy", {"KlusterletSynced": failure})
        raise Pending(failure)
    return _report(sim, spoke, "Running", {})


def _unreachable(sim: Simulator, spoke: Object) -> str | None:
    secret = dig(spoke, "spec", "kubeconfig", "secretReference", "name")
    if secret and not sim.api.get(SECRET.ref(secret, spoke["metadata"]["namespace"])):
        return f'secrets "{secret}" not found'
    return sim.fault(spoke)


def _join(sim: Simulator, spoke: Object) -> None:
    if failure := _unreachable(sim, spoke):
        _report(sim, spoke, "Unhealthy", dict.fromkeys(_JOIN, "") | {"SpokeJoined": failure})
        raise Pending(failure)
    ref = Ref.of(spoke)
    name = f"{ref.name[:54]}-{hashlib.sha256(str(ref).encode()).hexdigest()[:8]}"
    if sim.api.get(MANAGED_CLUSTER.ref(ref.name)):
        name = ref.name
    labels = {f"{FLEETCONFIG}/spoke-name": ref.name, f"{FLEETCONFIG}/spoke-namespace": ref.namespace}
    sim.apply(NAMESPACE.new(name))
    cluster = sim.apply(MANAGED_CLUSTER.new(name, labels=labels, spec={"hubAcceptsClient": True}))
    sim.set_status(cluster, conditions=[status_condition(cluster, kinds.AVAILABLE, True, "Available")])
    _report(sim, spoke, "Unhealthy", dict.fromkeys(_JOIN[1:], ""), managedClusterName=name)


def _enable_add_ons(sim: Simulator, spoke: Object, hub: Object) -> None:
    if not (namespace := dig(spoke, "status", "managedClusterName")):
        return
    configs = hub["spec"].get("addOnConfigs", [])
    templates = {each["name"]: f"{each['name']}-{each['version']}" for each in configs}
    wanted = [each["configName"] for each in spoke["spec"].get("addOns", [])]
    for add_on in sim.api.list(kinds.CLUSTER_ADD_ON, namespace):
        if add_on["metadata"]["name"] not in wanted:
            sim.api.delete(Ref.of(add_on))
    for name in wanted:
        add_on = sim.apply(kinds.CLUSTER_ADD_ON.new(name, namespace, spec={}))
        reference = {"group": "addon.open-cluster-management.io", "resource": "addontemplates"}
        sim.set_status(add_on, configReferences=[reference | {"name": templates.get(name, name)}])


def _drain(sim: Simulator, spoke: Object, namespace: str) -> None:
    """The taint makes Placements choose other clusters, so what ManifestWorkReplicaSets made goes at once."""
    placed = "work.open-cluster-management.io/manifestworkreplicaset"
    for work in sim.api.list(kinds.MANIFEST_WORK, namespace, labels=placed):
        sim.api.delete(Ref.of(work))
        sim.cluster.record(f"Spoke/{spoke['metadata']['name']}", f"lost {work['metadata']['name']}")


def _unjoin(sim: Simulator, spoke: Object) -> None:
    _require_manager(sim)
    name, forced = dig(spoke, "status", "managedClusterName"), annotation(spoke, kinds.FORCE_DELETE) == "true"
    if name and not forced:
        if dig(spoke, "spec", "cleanupConfig", "forceClusterDrain") and not sim.fault(spoke):
            _drain(sim, spoke, name)
        works = sim.api.list(kinds.MANIFEST_WORK, name)
        blocked = any("ownerReferences" not in work["metadata"] for work in works)
        offline = condition(sim.api.get(MANAGED_CLUSTER.ref(name)), kinds.AVAILABLE).get("status") == "False"
        if (
            failure := "ManifestWorks remain"
            if blocked
            else "offline"
            if offline
            else _unreachable(sim, spoke)
        ):
            _report(sim, spoke, "Deleting", {"CleanupFailed": failure})
            raise Pending(failure)
    if name:
        for add_on in sim.api.list(kinds.CLUSTER_ADD_ON, name):
            sim.api.delete(Ref.of(add_on))
        sim.api.delete(MANAGED_CLUSTER.ref(name))
        sim.api.delete(NAMESPACE.ref(name))
    sim.cluster.record(f"Spoke/{spoke['metadata']['name']}", "forced" if forced else "unjoined")
    sim.set_finalizer(spoke, _FINALIZER, False)


SYSTEM = System(
    stand_ins={artifacts.FLEETCONFIG_CONTROLLER: chart}, controllers={HUB: run_hub, SPOKE: run_spoke}
)
