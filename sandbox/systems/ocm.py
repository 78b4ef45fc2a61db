"""fleetconfig-controller: its chart and its Hub controller, with clusteradm and OCM's operator behind it."""

from metalfleet.catalog import artifacts
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    CRD,
    NAMESPACE,
    Kind,
    Object,
    Ref,
    condition,
    dig,
)
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import StandInChart, System, deployment
from metalfleet.sandbox.systems.ocm_spokes import (
    ADD_ON,
    AGENT,
    CLUSTER_ADD_ON,
    FINALIZER,
    HUB,
    MANAGED_BY,
    MANAGED_CLUSTER,
    MANAGER,
    MANIFEST_WORK,
    NO_VERSION,
    SPOKE,
    TEMPLATE,
    hashed,
    images,
    manager,
    report,
    run_add_on,
)
from metalfleet.sandbox.systems.ocm_work import DECISION, PLACEMENT, REPLICA_SET

_CLUSTER = "cluster.open-cluster-management.io"
_CLUSTER_MANAGER = Kind("operator.open-cluster-management.io/v1", "ClusterManager")
_THE_MANAGER = _CLUSTER_MANAGER.ref("cluster-manager")
_OWN = (Served(HUB, "hubs"), Served(SPOKE, "spokes"))
_IN_CHART = (
    Served(MANAGED_CLUSTER, "managedclusters", namespaced=False),
    Served(Kind(f"{_CLUSTER}/v1beta2", "ManagedClusterSet"), "managedclustersets", namespaced=False),
    Served(Kind(f"{_CLUSTER}/v1beta2", "ManagedClusterSetBinding"), "managedclustersetbindings"),
    Served(PLACEMENT, "placements"),
    Served(DECISION, "placementdecisions"),
    Served(ADD_ON, "clustermanagementaddons", namespaced=False),
    Served(CLUSTER_ADD_ON, "managedclusteraddons"),
    Served(TEMPLATE, "addontemplates", namespaced=False, status=False),
    Served(Kind(ADD_ON.api_version, "AddOnDeploymentConfig"), "addondeploymentconfigs", status=False),
)
_AT_INIT = (
    Served(MANIFEST_WORK, "manifestworks"),
    Served(REPLICA_SET, "manifestworkreplicasets"),
    Served(_CLUSTER_MANAGER, "clustermanagers", False),
)
_OFFERS = {"governance-policy-framework": ["config-policy-controller"], "argocd": []}
_GATES_ON = ("AddonManagement", "DefaultClusterSet", "ResourceCleanup")
_AGENT = f"""{{{{ if .Values.addonMode }}}}
apiVersion: {ADD_ON.api_version}
kind: AddOnTemplate
metadata: {{name: {AGENT}, annotations: {{helm.sh/resource-policy: keep}}}}
spec: {{addonName: {AGENT}, agentSpec: {{}}}}
---
apiVersion: {ADD_ON.api_version}
kind: ClusterManagementAddOn
metadata: {{name: {AGENT}, annotations: {{helm.sh/resource-policy: keep}}}}
spec: {{installStrategy: {{type: Manual}}}}
{{{{ end }}}}
"""


def chart(version: str) -> StandInChart:
    image = f"quay.io/open-cluster-management/fleetconfig-controller:v{version}"
    pods = deployment(MANAGER, "{{ .Release.Namespace }}", image, args=["agents={{ .Values.addonMode }}"])
    return StandInChart([pods], _AGENT, (*_OWN, *_IN_CHART), "ocm/charts/fleetconfig-controller")


def run_hub(sim: Simulator, hub: Object) -> None:
    """One pass, in upstream's order. It stops at the first step that fails, and writes the status at its end."""
    namespace = manager(sim)["metadata"]["namespace"]
    if dig(hub, "metadata", "deletionTimestamp"):
        return _clean(sim, hub)
    if "status" not in hub and sim.api.get(_THE_MANAGER) and not _may_bind(sim, namespace):
        raise Pending("the controller exits at its start, as OCM's webhook refuses its bindings")
    sim.set_finalizer(hub, FINALIZER, True)
    if "status" not in hub:
        return report(sim, hub, "Initializing", {"HubInitialized": ""})
    status: Object = {}
    steps = {"HubInitialized": _initialise, "AddonsConfigured": _add_ons, "HubUpgradeFailed": _upgrade}
    for type_, step in steps.items():
        if failure := step(sim, hub, status):
            report(sim, hub, "Unhealthy", {type_: failure}, **status)
            raise Pending(failure)
    report(sim, hub, "Running", {}, **status)
    if _is_rolling(sim.api.get(_THE_MANAGER)):
        raise Pending("the next pass finds what this one has started")
    return None


def _may_bind(sim: Simulator, namespace: str) -> bool:
    account = {"kind": "ServiceAccount", "name": MANAGER, "namespace": namespace}
    bindings = (each for each in sim.api.list(CLUSTER_ROLE_BINDING) if account in each.get("subjects", ()))
    return any(
        "managedclustersets/bind" in rule["resources"] and "create" in rule["verbs"]
        for each in bindings
        for rule in dig(sim.api.get(CLUSTER_ROLE.ref(each["roleRef"]["name"])), "rules", default=[])
    )


def _is_rolling(found: Object | None) -> bool:
    seen = dig(found, "status", "observedGeneration") == dig(found, "metadata", "generation")
    return not seen or condition(found, "Progressing").get("status") != "False"


def run_operator(sim: Simulator, found: Object) -> None:
    if _is_rolling(found):
        is_new = dig(found, "status", "observedGeneration") != (generation := found["metadata"]["generation"])
        progress = status_condition(found, "Progressing", is_new or bool(sim.fault(found)), "Rolling")
        sim.set_status(found, observedGeneration=generation, conditions=[progress])
        if sim.fault(found):
            raise Pending("its Deployments are not ready")


def _install(sim: Simulator, hub: Object) -> None:
    wanted = hub["spec"]["clusterManager"]
    spec = {"registrationImagePullSpec": images(hub, wanted.get("values"))}
    spec["settings"] = hashed(
        {"own": dig(wanted, "values", "clusterManager"), "gates": wanted.get("featureGates")}
    )
    sim.apply(_CLUSTER_MANAGER.new(_THE_MANAGER.name, spec=spec))


def _hash(hub: Object) -> str:
    wanted = hub["spec"]["clusterManager"]
    gates = dict(each.split("=") for each in wanted.get("featureGates", "").split(",") if each)
    changed = sorted(name for name, on in gates.items() if (on == "true") != (name in _GATES_ON))
    return hashed({"values": wanted.get("values"), "gates": changed})


def _initialise(sim: Simulator, hub: Object, _: Object) -> str | None:
    if failure := sim.fault(hub):
        return failure
    if (found := sim.api.get(_THE_MANAGER)) is None:
        sim.serve([each for each in (*_IN_CHART, *_AT_INIT) if not sim.api.serves(each.kind)])
        _install(sim, hub)
    return "hub pending/degraded" if condition(found, "Progressing").get("status") == "True" else None


def _add_ons(sim: Simulator, hub: Object, status: Object) -> str | None:
    configs = {f"{each['name']}-{each['version']}": each for each in hub["spec"].get("addOnConfigs", [])}
    made = {each["metadata"]["name"]: each for each in sim.api.list(TEMPLATE, labels=next(iter(MANAGED_BY)))}
    for name in made.keys() - configs.keys():
        sim.api.delete(TEMPLATE.ref(name))
        if (add_on := made[name]["spec"]["addonName"]) not in [each["name"] for each in configs.values()]:
            sim.api.delete(ADD_ON.ref(add_on))
    for name, config in ((name, each) for name, each in configs.items() if name not in made):
        if not sim.api.get(CONFIG_MAP.ref(f"fleet-addon-{name}", hub["metadata"]["namespace"])):
            return f"could not load configuration for add-on {name}"
        sim.apply(TEMPLATE.new(name, labels=MANAGED_BY, spec={"addonName": config["name"], "agentSpec": {}}))
        if config.get("overwrite") or not sim.api.get(ADD_ON.ref(config["name"])):
            sim.apply(ADD_ON.new(config["name"], labels={"template": name}, spec={}))
            for each in sim.api.list(CLUSTER_ADD_ON):
                run_add_on(sim, each)
    return _hub_add_ons(sim, hub, status)


def _hub_add_ons(sim: Simulator, hub: Object, status: Object) -> str | None:
    """One that was installed for another `bundleVersion` or namespace is uninstalled first."""
    bundle, listed = (
        hub["spec"]["clusterManager"]["source"]["bundleVersion"],
        hub["spec"].get("hubAddOns", []),
    )
    wanted = [
        {"name": each["name"], "namespace": each.get("installNamespace", ""), "bundleVersion": bundle}
        for each in listed
    ]
    for name in (each["name"] for each in hub["status"].get("installedHubAddOns", []) if each not in wanted):
        if any(each["metadata"]["name"] == name for each in sim.api.list(CLUSTER_ADD_ON)):
            return f"there are still addons for {name} enabled on some clusters"
        for each in (name, *_OFFERS[name]):
            sim.api.delete(ADD_ON.ref(each))
    for each in (each for each in listed if not sim.api.get(ADD_ON.ref(each["name"]))):
        namespace = "argocd" if each["name"] == "argocd" else each.get("installNamespace")
        if namespace and each.get("createNamespace"):
            sim.apply(NAMESPACE.new(namespace))
        if namespace and not sim.api.get(NAMESPACE.ref(namespace)):
            return f'namespaces "{namespace}" not found'
        if each["name"] == "argocd" and not _may_bind(sim, manager(sim)["metadata"]["namespace"]):
            return f"user {MANAGER} is not allowed to bind cluster set global"
        for name in (each["name"], *_OFFERS[each["name"]]):
            sim.apply(ADD_ON.new(name, spec={}))
    status["installedHubAddOns"] = wanted
    return None


def _upgrade(sim: Simulator, hub: Object, status: Object) -> str | None:
    image = dig(sim.api.get(_THE_MANAGER), "spec", "registrationImagePullSpec")
    is_pinned = hub["spec"]["clusterManager"]["source"]["bundleVersion"] != "default"
    if is_pinned and image.count(":") != 1:
        return NO_VERSION
    if (is_pinned and image != images(hub, None)) or hub["status"].get("clusterManagerHash") != _hash(hub):
        _install(sim, hub)
    status["clusterManagerHash"] = _hash(hub)
    return None


def _clean(sim: Simulator, hub: Object) -> None:
    """Deleting a Hub deletes its Spokes, whoever made them. OCM's operator then deletes the chart's CRDs too."""
    if sim.api.get(Ref.of(hub)) is None:
        return  # An event from before it went.
    if spokes := [each for each in sim.api.list(SPOKE) if HUB.ref(**each["spec"]["hubRef"]) == Ref.of(hub)]:
        for spoke in spokes:
            sim.api.delete(Ref.of(spoke))
        raise Pending("spokes are left")
    groups = {each.plural: each.kind.api_version.partition("/")[0] for each in (*_IN_CHART, *_AT_INIT)}
    if sum(sim.api.delete(CRD.ref(f"{plural}.{group}")) for plural, group in groups.items()):
        raise Pending("CRDs are left")
    sim.cluster.record(f"Hub/{hub['metadata']['name']}", "cleaned")
    sim.set_finalizer(hub, FINALIZER, False)


SYSTEM = System(
    stand_ins={artifacts.FLEETCONFIG_CONTROLLER: chart},
    controllers={HUB: run_hub, _CLUSTER_MANAGER: run_operator},
)
