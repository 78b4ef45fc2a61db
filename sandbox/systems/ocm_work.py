"""OCM's placement and ManifestWorkReplicaSet controllers, and the spokes' work agents, as the hub sees them.

Nothing is applied on a spoke. The fault `ManifestWork/CLUSTER` keeps that cluster's workloads from starting.
"""

from metalfleet.catalog import artifacts
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import Kind, Object, Ref, condition, dig, label
from metalfleet.kube.selectors import selects
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import StandInChart, System, deployment
from metalfleet.sandbox.systems.ocm_spokes import HUB, MANAGED_CLUSTER, MANIFEST_WORK

_CLUSTER, _WORK = "cluster.open-cluster-management.io", "work.open-cluster-management.io"
REPLICA_SET = Kind(f"{_WORK}/v1alpha1", "ManifestWorkReplicaSet")
PLACEMENT, DECISION = (Kind(f"{_CLUSTER}/v1beta1", each) for each in ("Placement", "PlacementDecision"))
_SET = Kind(f"{_CLUSTER}/v1beta2", "ManagedClusterSet")
_MADE_BY, _PLACED_BY = f"{_WORK}/manifestworkreplicaset", f"{_WORK}/placementname"
_CLEANUP, _AGENTS_CLEANUP = f"{_WORK}/manifest-work-cleanup", f"{_CLUSTER}/manifest-work-cleanup"
_PER_DECISION = 100
_ADD_ON = """
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata: {name: {{ .Chart.Name }} }
spec: {installStrategy: {type: Placements, placements: [{name: global, namespace: {{ .Release.Namespace }} }]}}
"""


def _is_online(cluster: Object) -> bool:
    return condition(cluster, "ManagedClusterConditionAvailable").get("status") == "True"


def _decide(sim: Simulator, placement: Object, clusters: dict[str, Object]) -> list[str]:
    """The hub taints a cluster that has stopped reporting."""
    spec, ref = placement["spec"], Ref.of(placement)
    tolerates = any(each.get("key") == f"{_CLUSTER}/unreachable" for each in spec.get("tolerations", ()))
    sets: list[Object] = [
        {}
        if name in ("global", "spokes")
        else dig(
            sim.api.get(_SET.ref(name)),
            "spec",
            "clusterSelector",
            "labelSelector",
            default={"matchLabels": {f"{_CLUSTER}/clusterset": name}},
        )
        for name in spec["clusterSets"]
    ]
    predicates = [
        dig(each, "requiredClusterSelector", "labelSelector") for each in spec.get("predicates", [{}])
    ]
    chosen = [
        name
        for name, cluster in sorted(clusters.items())
        for labels in [{f"{_CLUSTER}/clusterset": "default"} | dig(cluster, "metadata", "labels", default={})]
        if (tolerates or _is_online(cluster))
        and all(any(selects(each, labels) for each in either) for either in (sets, predicates))
    ][: spec.get("numberOfClusters")]
    for index in range(len(clusters) // _PER_DECISION + 1):
        name, part = f"{ref.name}-decision-{index + 1}", chosen[index * _PER_DECISION :][:_PER_DECISION]
        found = sim.api.get(DECISION.ref(name, ref.namespace)) or sim.apply(
            DECISION.new(name, ref.namespace, labels={f"{_CLUSTER}/placement": ref.name}), placement
        )
        sim.set_status(found, decisions=[{"clusterName": each, "reason": ""} for each in part])
    return chosen


def _run_agent(sim: Simulator, work: Object) -> None:
    """It reports `Progressing` only where a rule asks for that."""
    cluster, name = work["metadata"]["namespace"], work["metadata"]["name"]
    if dig(work, "metadata", "deletionTimestamp"):
        sim.cluster.record(f"ManagedCluster/{cluster}", f"lost {name}")
        return sim.set_finalizer(work, _AGENTS_CLEANUP, False)
    is_new = condition(work, "Applied").get("observedGeneration") != work["metadata"]["generation"]
    is_slow = is_new or f"ManifestWork/{cluster}" in sim.cluster.faults()
    conditions = [status_condition(work, each, True, each) for each in ("Applied", "Available")]
    rules = (
        rule for each in work["spec"].get("manifestConfigs", ()) for rule in each.get("conditionRules", ())
    )
    if any(rule["condition"] == "Progressing" for rule in rules):
        conditions.append(status_condition(work, "Progressing", is_slow, "ConditionRulesAggregated"))
    return sim.set_status(work, conditions=conditions)


def _has_succeeded(work: Object) -> bool:
    progressing = condition(work, "Progressing")
    return (progressing.get("observedGeneration"), progressing.get("status")) == (
        work["metadata"]["generation"],
        "False",
    )


def _deploy(sim: Simulator, found: Object, works: dict[str, Object], clusters: dict[str, Object]) -> None:
    ref, (reference,), template = (
        Ref.of(found),
        found["spec"]["placementRefs"],
        found["spec"]["manifestWorkTemplate"],
    )
    if strays := [each for each in works.values() if label(each, _PLACED_BY) != reference["name"]]:
        for work in strays:
            sim.api.delete(Ref.of(work))
        return
    if (placement := sim.api.get(PLACEMENT.ref(reference["name"], ref.namespace))) is None:
        return
    chosen = _decide(sim, placement, clusters)
    # Upstream passes over a work that has an earlier template, even on a cluster that is no longer chosen.
    current = {name: each for name, each in works.items() if each["spec"]["workload"] == template["workload"]}
    for name in current.keys() - chosen:
        sim.api.delete(Ref.of(current[name]))
    size = dig(reference, "rolloutStrategy", "progressive", "maxConcurrency", default="100%")
    size = size if isinstance(size, int) else -(-int(size[:-1]) * len(chosen) // 100)
    busy = [name for name in chosen if name in current and not _has_succeeded(current[name])]
    for name in [name for name in chosen if name not in current][: max(size - len(busy), 0)]:
        labels = {_MADE_BY: f"{ref.namespace}.{ref.name}", _PLACED_BY: reference["name"]}
        work = MANIFEST_WORK.new(ref.name, name, labels=labels, spec=template)
        work["metadata"]["finalizers"] = [_AGENTS_CLEANUP]
        sim.apply(work)
        busy.append(name)
        at_once = sum(_is_online(clusters[each]) for each in busy)
        sim.cluster.record(f"ManagedCluster/{name}", f"got {ref.name} as one of {at_once}")


def run_replica_set(sim: Simulator, seen: Object) -> None:
    """It looks again for as long as the object exists, in place of watching all that the object depends on."""
    if (found := sim.api.get(ref := Ref.of(seen))) is None:
        return
    gates = (dig(hub, "spec", "clusterManager", "featureGates", default="") for hub in sim.api.list(HUB))
    if any("ManifestWorkReplicaSet=true" in each for each in gates):
        clusters = {each["metadata"]["name"]: each for each in sim.api.list(MANAGED_CLUSTER)}
        made = sim.api.list(MANIFEST_WORK, labels=f"{_MADE_BY}={ref.namespace}.{ref.name}")
        works = {each["metadata"]["namespace"]: each for each in made}
        for name, work in works.items():
            if name not in clusters or _is_online(clusters[name]):
                _run_agent(sim, work)
        if dig(found, "metadata", "deletionTimestamp"):
            for work in made:
                sim.api.delete(Ref.of(work))
            sim.set_finalizer(
                found, _CLEANUP, bool(made) and found["spec"].get("cascadeDeletionPolicy") == "Foreground"
            )
        else:
            sim.set_finalizer(found, _CLEANUP, True)
            _deploy(sim, found, works, clusters)
    raise Pending("it may change")


def _add_on_chart(name: str, image: str) -> StandInChart:
    return StandInChart([deployment(f"{name}-addon-manager", "{{ .Release.Namespace }}", image)], _ADD_ON)


def cluster_proxy(version: str) -> StandInChart:
    registry = '{{ .Values.registry | default "quay.io/open-cluster-management" }}'
    return _add_on_chart("cluster-proxy", f"{registry}/cluster-proxy:v{version}")


def managed_serviceaccount(version: str) -> StandInChart:
    image = '{{ .Values.image | default "quay.io/open-cluster-management/managed-serviceaccount" }}'
    return _add_on_chart("managed-serviceaccount", f"{image}:v{version}")


SYSTEM = System(
    stand_ins={
        artifacts.CLUSTER_PROXY: cluster_proxy,
        artifacts.MANAGED_SERVICEACCOUNT: managed_serviceaccount,
    },
    controllers={REPLICA_SET: run_replica_set},
)
