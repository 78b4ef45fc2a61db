"""What fleetconfig-controller, its agents and OCM write on the hub for a Spoke. No spoke is ever contacted.

While `Klusterlet` is asleep the agents do nothing, and the hub's controller goes on.
"""

import hashlib
import json
from typing import Any

from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Kind,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    is_true,
    label,
)
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import System

_FLEETCONFIG, _ADDON = "fleetconfig.open-cluster-management.io", "addon.open-cluster-management.io"
HUB, SPOKE = (Kind(f"{_FLEETCONFIG}/v1beta1", each) for each in ("Hub", "Spoke"))
ADD_ON, CLUSTER_ADD_ON, TEMPLATE, _CONFIG = (
    Kind(f"{_ADDON}/v1alpha1", each)
    for each in ("ClusterManagementAddOn", "ManagedClusterAddOn", "AddOnTemplate", "AddOnDeploymentConfig")
)
MANAGED_CLUSTER = Kind("cluster.open-cluster-management.io/v1", "ManagedCluster")
MANIFEST_WORK = Kind("work.open-cluster-management.io/v1", "ManifestWork")
MANAGER, AGENT = "fleetconfig-controller-manager", "fleetconfig-controller-agent"
FINALIZER, MANAGED_BY = f"{_FLEETCONFIG}/hub-cleanup", {f"{_ADDON}/managedBy": "fleetconfig-controller"}
NO_VERSION = "no valid bundle versions detected"
_AVAILABLE, _PREFIX = "ManagedClusterConditionAvailable", "agent.open-cluster-management.io"
_JOIN = ("SpokeJoined", "PivotComplete", "KlusterletSynced")


def report(sim: Simulator, obj: Object, phase: str, troubles: dict[str, str], **status: Any) -> None:
    """`troubles` holds a message for each condition that is not as the controller wants it."""
    conditions, own = [], _JOIN if obj["kind"] == SPOKE.kind else ("HubInitialized", "HubUpgradeFailed")
    for type_ in (*own, "AddonsConfigured", "CleanupFailed"):
        wanted = not type_.endswith("Failed")
        each = status_condition(obj, type_, wanted != (type_ in troubles), type_, troubles.get(type_, ""))
        del each["observedGeneration"]
        conditions.append(each | {"wantStatus": str(wanted)})
    sim.set_status(obj, phase=phase, conditions=conditions, **status)


def manager(sim: Simulator) -> Object:
    for found in sim.api.list(DEPLOYMENT, labels=f"app={MANAGER}"):
        return found
    raise Pending("the controller is not installed")


def images(hub: Object, values: Object | None) -> str:
    """The registration image, which stands for all."""
    source = hub["spec"]["clusterManager"]["source"]
    tag = "v1.3.1" if source["bundleVersion"] == "default" else source["bundleVersion"]
    usual = f"{source.get('registry', 'quay.io/open-cluster-management')}/registration:{tag}"
    return str(dig(values, "images", "overrides", "registrationImage", default=usual))


def hashed(values: Any) -> str:
    """Of a Go struct's exported fields: a zero is as good as absent, and a quantity shows no amount."""

    def seen(value: Any, key: str = "") -> Any:
        if not isinstance(value, dict):
            return value
        if key in ("limits", "requests"):
            return sorted(value)
        return {name: kept for name, item in value.items() if (kept := seen(item, name))}

    return hashlib.sha256(json.dumps(seen(values or {}), sort_keys=True).encode()).hexdigest()[:16]


def run_spoke(sim: Simulator, spoke: Object) -> None:
    has_agents = "agents=true" in manager(sim)["spec"]["template"]["spec"]["containers"][0]["args"]
    if dig(spoke, "metadata", "deletionTimestamp"):
        return _unjoin(sim, spoke)
    sim.set_finalizer(spoke, FINALIZER, True)
    if "status" not in spoke:
        return report(sim, spoke, "Joining", dict.fromkeys(_JOIN, ""))
    hub = sim.api.get(HUB.ref(**spoke["spec"]["hubRef"]))
    if not hub or not is_true(hub, "HubInitialized"):
        raise Pending("the hub is not initialised")
    if not is_true(spoke, "SpokeJoined"):
        return _join(sim, spoke)
    status = {"enabledAddons": [each["configName"] for each in spoke["spec"].get("addOns", [])]}
    troubles = _hub_work(sim, spoke) or _spoke_work(sim, spoke, hub, has_agents, status)
    report(sim, spoke, "Unhealthy" if troubles else "Running", troubles, **status)
    if troubles or sim.cluster.is_asleep("Klusterlet"):
        raise Pending("not in order")
    return None


def _spoke_work(sim: Simulator, spoke: Object, hub: Object, agents: bool, status: Object) -> dict[str, str]:
    """It acts on the klusterlet of the cluster where it runs. Without agents, that is the hub."""
    klusterlet, is_remote = (
        spoke["spec"].get("klusterlet", {}),
        "secretReference" in spoke["spec"]["kubeconfig"],
    )
    is_unbound = klusterlet.get("addonKubeClientRegistrationAuth") == "token"
    if agents and is_remote and (is_unbound or not sim.api.get(TEMPLATE.ref(AGENT))):
        return dict.fromkeys(_JOIN[1:], "")
    if sim.cluster.is_asleep("Klusterlet"):
        return {each: condition(spoke, each)["message"] for each in _JOIN if not is_true(spoke, each)}
    before, now = spoke["status"].get("klusterletHash") or None, hashed(klusterlet.get("values"))
    if failure := sim.fault(spoke):
        return {"KlusterletSynced": failure}
    if before in (None, now):
        is_pinned = hub["spec"]["clusterManager"]["source"]["bundleVersion"] != "default"
        if is_pinned and images(hub, klusterlet.get("values")).count(":") != 1:
            return {"KlusterletSynced": NO_VERSION}
    elif is_remote and not agents:
        sim.cluster.record("Klusterlet/hub", f"got the values of {spoke['metadata']['name']}")
    status["klusterletHash"] = now
    return {}


def _unreachable(sim: Simulator, spoke: Object) -> str | None:
    secret = dig(spoke, "spec", "kubeconfig", "secretReference", "name")
    if secret and not sim.api.get(SECRET.ref(secret, spoke["metadata"]["namespace"])):
        return f'secrets "{secret}" not found'
    return sim.fault(spoke)


def _join(sim: Simulator, spoke: Object) -> None:
    if failure := _unreachable(sim, spoke):
        report(sim, spoke, "Unhealthy", dict.fromkeys(_JOIN, "") | {"SpokeJoined": failure})
        raise Pending(failure)
    ref = Ref.of(spoke)
    name = f"{ref.name[:54]}-{hashlib.sha256(str(ref).encode()).hexdigest()[:8]}"
    if sim.api.get(MANAGED_CLUSTER.ref(ref.name)):
        name = ref.name
    labels = {f"{_FLEETCONFIG}/spoke-name": ref.name, f"{_FLEETCONFIG}/spoke-namespace": ref.namespace}
    sim.apply(NAMESPACE.new(name))
    cluster = sim.apply(MANAGED_CLUSTER.new(name, labels=labels, spec={"hubAcceptsClient": True}))
    sim.set_status(cluster, conditions=[status_condition(cluster, _AVAILABLE, True, "Available")])
    report(sim, spoke, "Unhealthy", dict.fromkeys(_JOIN[1:], ""), managedClusterName=name)


def _hub_work(sim: Simulator, spoke: Object) -> dict[str, str]:
    cluster = MANAGED_CLUSTER.ref(namespace := spoke["status"]["managedClusterName"])
    held = dig(sim.api.get(cluster), "metadata", "annotations", default={})
    notes = dict.fromkeys(key for key in held if key.startswith(f"{_PREFIX}/")) | {
        key if key.startswith(_PREFIX) else f"{_PREFIX}/{key}": value
        for key, value in dig(spoke, "spec", "klusterlet", "annotations", default={}).items()
    }
    try:
        if not notes.items() <= held.items():
            sim.api.patch(cluster, {"metadata": {"annotations": notes}}, manager="simulator")
    except ApiError as error:
        return {"SpokeJoined": str(error)}
    wanted = {each["configName"]: each for each in spoke["spec"].get("addOns", [])}
    enabled = {each["metadata"]["name"]: each for each in sim.api.list(CLUSTER_ADD_ON, namespace)}
    for name in enabled.keys() - wanted.keys():
        if label(enabled[name], next(iter(MANAGED_BY))):
            sim.api.delete(CLUSTER_ADD_ON.ref(name, namespace))
    for name, each in wanted.items():
        configs = []
        if "deploymentConfig" in each:
            sim.apply(_CONFIG.new(name, namespace, spec=each["deploymentConfig"]))
            configs = [{"group": _ADDON, "resource": "addondeploymentconfigs", "name": name}]
        # An annotation that the Spoke has dropped stays.
        notes = dig(enabled.get(name), "metadata", "annotations", default={}) | each.get("annotations", {})
        sim.apply(
            CLUSTER_ADD_ON.new(
                name, namespace, labels=MANAGED_BY, annotations=notes, spec={"configs": configs}
            )
        )
    return {}


def run_add_on(sim: Simulator, add_on: Object) -> None:
    name, failure = add_on["metadata"]["name"], sim.fault(add_on)
    template = label(sim.api.get(ADD_ON.ref(name)), "template")
    conditions = [
        status_condition(add_on, "ManifestApplied", True, "AddonManifestApplied"),
        status_condition(add_on, "Available", not failure, "Probed", failure or ""),
    ]
    templates = [{"group": _ADDON, "resource": "addontemplates", "name": template}] if template else []
    references = [*templates, *dig(add_on, "spec", "configs", default=[])]
    sim.set_status(add_on, configReferences=references, conditions=conditions)
    if failure:
        raise Pending(failure)


def _drain(sim: Simulator, spoke: Object, namespace: str) -> None:
    """The taint makes Placements choose other clusters, so what ManifestWorkReplicaSets made goes at once."""
    placed = "work.open-cluster-management.io/manifestworkreplicaset"
    for work in sim.api.list(MANIFEST_WORK, namespace, labels=placed):
        sim.api.delete(Ref.of(work))
        sim.cluster.record(f"Spoke/{spoke['metadata']['name']}", f"lost {work['metadata']['name']}")


def _unjoin(sim: Simulator, spoke: Object) -> None:
    name = dig(spoke, "status", "managedClusterName")
    forced = annotation(spoke, f"{_FLEETCONFIG}/force-delete") == "true"
    if name and not forced:
        if dig(spoke, "spec", "cleanupConfig", "forceClusterDrain") and not sim.fault(spoke):
            _drain(sim, spoke, name)
        failure = _unreachable(sim, spoke)
        if condition(sim.api.get(MANAGED_CLUSTER.ref(name)), _AVAILABLE).get("status") == "False":
            failure = "offline"
        if any("ownerReferences" not in work["metadata"] for work in sim.api.list(MANIFEST_WORK, name)):
            failure = "ManifestWorks remain"
        if failure:
            report(sim, spoke, "Deleting", {"CleanupFailed": failure})
            raise Pending(failure)
    if name:
        for add_on in sim.api.list(CLUSTER_ADD_ON, name):
            sim.api.delete(Ref.of(add_on))
        sim.api.delete(MANAGED_CLUSTER.ref(name))
        sim.api.delete(NAMESPACE.ref(name))
    sim.cluster.record(f"Spoke/{spoke['metadata']['name']}", "forced" if forced else "unjoined")
    sim.set_finalizer(spoke, FINALIZER, False)


SYSTEM = System(
    controllers={SPOKE: run_spoke, CLUSTER_ADD_ON: run_add_on},
    # Hubs and Spokes get only patches of what has changed.
    written_back={MANAGED_CLUSTER: GoType(adds={"spec": {}, "spec.hubAcceptsClient": False})},
)
