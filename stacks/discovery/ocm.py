"""An OCM hub with its spokes. Each spoke's kubeconfig stays in the Secret that has it."""

from collections.abc import Iterator

from metalfleet.components.ocm_fleet import kinds
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.fields import gate_text
from metalfleet.components.ocm_fleet.objects import hub_objects, spoke_objects
from metalfleet.components.ocm_fleet.placements import ClusterSetArgs, PlacementArgs, placement_objects
from metalfleet.components.ocm_fleet.spokes.lifecycle import SpokeLifecycle
from metalfleet.components.ocm_fleet.workloads.selection import managed_clusters
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP, SECRET, Object, dig, label
from metalfleet.stacks.discovery.survey import (
    Data,
    Survey,
    filled,
    has_secret_url,
    name_of,
    picked,
    users_labels,
)

_OCM = "open-cluster-management.io"


def fleet(survey: Survey) -> Data | None:
    hubs = survey.all(kinds.HUB)
    if not hubs:
        if manager := survey.api.get(kinds.CLUSTER_MANAGER):
            survey.leave(
                manager, "has no Hub of fleetconfig-controller; `ocmFleet.adopt` installs that over it"
            )
        return None
    source = dig(hubs[0], "spec", "clusterManager", "source", default={})
    found: Data = {"adopt": True, **_controller(survey), **picked(source, "bundleVersion registry")}
    if found.get("bundleVersion") in ("default", "latest"):
        del found["bundleVersion"]
    found["hub"] = _hub(survey, hubs[0])
    if not survey.adopts(hubs[0], OcmFleetArgs, found, hub_objects):
        survey.leave_all(kinds.SPOKE, "is of a hub that is left out")
        return None
    survey.leave_all(kinds.WORK_REPLICA_SET, "stays as it is; declare it under `workloads` to manage it")
    found |= filled({"clusterSets": [*_cluster_sets(survey)]})
    found |= filled({"placements": [*_placements(survey, found)]})
    spokes = [*_spokes(survey, found)]
    has_itself = any(each["name"] == kinds.HUB_AS_SPOKE for each in spokes)
    return found | filled({"hubAsSpoke": has_itself or None, "spokes": spokes})


def _controller(survey: Survey) -> Data:
    """Only the two values that the Hub and the Spokes must agree with."""
    releases = survey.api.list(SECRET, labels=f"owner=helm,name={kinds.RELEASE}", metadata_only=True)
    if not releases:
        return {"controller": {"existing": True}}
    namespace = releases[0]["metadata"]["namespace"]
    content = history(survey.api, namespace, kinds.RELEASE)[-1].content()
    values = {**(content["chart"].get("values") or {}), **(content.get("config") or {})}
    return {
        "controller": {"existing": True, "namespace": namespace},
        **picked(values, "addonMode kubernetesProvider"),
    }


def _gates(text: str | None) -> dict[str, bool]:
    return {
        name: on == "true"
        for name, _, on in (each.strip().partition("=") for each in (text or "").split(","))
        if name
    }


def _hub(survey: Survey, live: Object) -> Data:
    spec, namespace = live["spec"], live["metadata"]["namespace"]
    hub = picked(live["metadata"], "name namespace") | picked(spec, "apiServer")
    auth = filled(spec.get("registrationAuth") or {})
    gates, configs = dig(spec, "clusterManager", "featureGates"), []
    for each in spec.get("addOnConfigs") or ():
        held = survey.api.get(CONFIG_MAP.ref(f"fleet-addon-{each['name']}-{each.get('version')}", namespace))
        # Manifests in place may hold Secrets, which a stack file would show.
        url = dig(held, "data", "manifestsURL")
        configs.append(
            picked(each, "name version clusterRoleBinding hubRegistration") | filled({"manifestsURL": url})
        )
    is_whole = all("manifestsURL" in each for each in configs) and not has_secret_url(configs)
    if not is_whole:
        survey.leave(
            f"The addOnConfigs of Hub {namespace}/{hub['name']}",
            "stay as they are; add their `manifests` by hand",
        )
    hub |= filled(
        {
            # The same gates in another order would restart the hub. Left out, they stay as they are.
            "featureGates": _gates(gates) if gate_text(_gates(gates)) == gates else None,
            "registrationAuth": None if auth.get("driver", "csr") == "csr" else auth,
            "hubAddOns": [
                picked(each, "name installNamespace") | {"createNamespace": bool(each.get("createNamespace"))}
                for each in spec.get("hubAddOns") or ()
            ],
            "addOnConfigs": configs if is_whole else None,
        }
    )
    enabled = {
        add_on["configName"]
        for each in survey.all(kinds.SPOKE)
        for add_on in each["spec"].get("addOns") or ()
    }
    declared = {each["name"] for each in hub.get("addOnConfigs", ())}
    return hub | filled({"otherAddOns": sorted(enabled - declared - {kinds.AGENT})})


def _cluster_sets(survey: Survey) -> Iterator[Data]:
    for each in (each for each in survey.all(kinds.CLUSTER_SET) if name_of(each) not in kinds.BUILT_IN_SETS):
        found = {
            "name": name_of(each),
            **picked(dig(each, "spec", "clusterSelector", "labelSelector"), "matchLabels"),
        }
        if survey.adopts(each, ClusterSetArgs, found, lambda args: placement_objects([args], [], [])):
            yield found


def _placements(survey: Survey, fleet: Data) -> Iterator[Data]:
    known = {*kinds.BUILT_IN_SETS, *(each["name"] for each in fleet.get("clusterSets", ()))}
    for each in survey.all(kinds.PLACEMENT):
        if each["metadata"]["namespace"].startswith("managed-cluster-set-"):
            continue  # The controller's own.
        spec = filled(each.get("spec") or {})
        found = picked(each["metadata"], "name namespace") | picked(spec, "clusterSets numberOfClusters")
        found |= filled({"spec": {key: value for key, value in spec.items() if key not in found}})
        if not {*found.get("clusterSets", ())} <= known:
            survey.leave(each, "selects from a cluster set that is left out")
        elif survey.adopts(each, PlacementArgs, found, lambda args: placement_objects([], [args], [])):
            yield found


def _spokes(survey: Survey, fleet: Data) -> Iterator[Data]:
    by_spoke = managed_clusters(survey.api)
    joinable = {each["name"] for each in fleet.get("clusterSets", ()) if "matchLabels" not in each}
    for each in survey.all(kinds.SPOKE):
        spoke = _spoke(each)
        if cluster := by_spoke.pop(spoke["name"], None):
            member = label(cluster, kinds.SET_LABEL)
            spoke |= filled(
                {"labels": users_labels(cluster, _OCM), "clusterSet": member if member in joinable else None}
            )
        alone = fleet | {
            "spokes": [spoke],
            "hubAsSpoke": spoke["name"] == kinds.HUB_AS_SPOKE,
            "placements": [],
        }
        args = survey.valid(each, OcmFleetArgs, alone)
        if args and survey.matches(
            each,
            spoke_objects(args, args.resolved_spokes.spokes[0]),
            SpokeLifecycle,
            addon_mode=args.has_agents,
        ):
            yield spoke
    for each in by_spoke.values():
        survey.leave(
            each, "has joined without a Spoke; add it under `spokes` with a kubeconfig and `adopt: true`"
        )


def _spoke(live: Object) -> Data:
    spec = live["spec"]
    klusterlet = spec.get("klusterlet") or {}
    own = picked(klusterlet, "singleton forceInternalEndpointLookup annotations")
    own |= filled({"featureGates": _gates(klusterlet.get("featureGates"))})
    cleanup = {
        key: bool(dig(spec, "cleanupConfig", key)) for key in ("forceClusterDrain", "purgeAgentNamespace")
    }
    cleanup = {key: True for key, on in cleanup.items() if on}
    if not dig(spec, "cleanupConfig", "purgeKlusterletOperator"):
        cleanup["purgeKlusterletOperator"] = False
    return filled(
        {
            **picked(live["metadata"], "name namespace"),
            "adopt": True,
            "kubeconfigSecret": dig(spec, "kubeconfig", "secretReference", "name"),
            "klusterlet": {key: value for key, value in own.items() if value},
            "addOns": [
                picked(each, "configName annotations deploymentConfig")
                for each in spec.get("addOns") or ()
                if each["configName"] != kinds.AGENT
            ],
            "cleanupConfig": cleanup,
            "syncLabels": spec.get("syncLabels") or None,
        }
    )
