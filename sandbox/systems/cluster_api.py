"""The Cluster API operator and Turtles: a provider object brings its CRDs and a Deployment."""

from metalfleet.base.versions import numbers
from metalfleet.catalog import artifacts, versions
from metalfleet.components.common.metal3 import CLUSTERCTL
from metalfleet.components.self_managed_rancher import kinds
from metalfleet.components.self_managed_rancher.providers import OPERATOR_KINDS, TURTLES_CORE, TURTLES_GATES
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, Kind, Object, Ref, dig, merge, secret_text
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, has_rolled_out, status_condition
from metalfleet.sandbox.system import StandInChart, System, deployment

WORKLOAD = "capi-"
"""Starts the name of a cluster that Cluster API made. Only there does Rancher bring Turtles, which is slow."""
_TYPES = {kind.kind: type_ for type_, kind in OPERATOR_KINDS.items()}
_GATES = {"ClusterTopology": "CLUSTER_TOPOLOGY", "MachinePool": "EXP_MACHINE_POOL"}


def _served(kind: Kind) -> Served:
    return Served(kind, f"{kind.kind.lower()}s")


class _Movable(Served):
    def crd(self) -> Object:
        return merge(super().crd(), {"metadata": {"labels": {CLUSTERCTL: ""}}})


def _kinds(type_: str, name: str) -> list[Kind]:
    from metalfleet.components.self_managed_rancher.infrastructure import PROVIDERS, metal3

    if type_ == "infrastructure":
        provider = next(each for each in PROVIDERS if each.release.name == name)
        suffixes = ["Cluster", "Machine", "MachineTemplate", *["DataTemplate"] * (provider is metal3.Metal3)]
        return [provider.kind(suffix) for suffix in suffixes]
    return {
        "core": [kinds.CLUSTER, kinds.MACHINE, kinds.MACHINE_DEPLOYMENT],
        "bootstrap": [kinds.CONFIG_TEMPLATE],
        "controlPlane": [kinds.CONTROL_PLANE],
        "ipam": [metal3.IP_POOL],
    }[type_]


def operator_chart(version: str) -> StandInChart:
    image = f"registry.k8s.io/capi-operator/cluster-api-operator:v{version}"
    return StandInChart(
        [deployment("cluster-api-operator", "capi-operator-system", image)],
        crds=[_served(kind) for kind in OPERATOR_KINDS.values()],
        real_values="cluster-api/charts/cluster-api-operator",
    )


def _pin(rancher: Object) -> str:
    tag = rancher["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")[2]
    return "v1.12.7" if numbers(tag) < (2, 15) else versions.CLUSTER_API


def run_turtles(sim: Simulator, obj: Object) -> None:
    if sim.cluster.name.startswith(WORKLOAD) and Ref.of(obj) == DEPLOYMENT.ref("rancher", "cattle-system"):
        rancher = sim.api.get(Ref.of(obj))
        if rancher and not sim.api.get(TURTLES_CORE):
            sim.serve([_served(kinds.CAPI_PROVIDER)])
            sim.apply(NAMESPACE.new(TURTLES_CORE.namespace))
            spec = {"type": "core", "version": _pin(rancher)}
            sim.apply(kinds.CAPI_PROVIDER.new(TURTLES_CORE.name, TURTLES_CORE.namespace, spec=spec))


def install(sim: Simulator, seen: Object) -> None:
    """The fault `CAPIProvider/<name>` fails its preflight check."""
    if (provider := sim.api.get(Ref.of(seen))) is None:
        return
    spec, namespace = provider["spec"], provider["metadata"]["namespace"]
    name, type_ = spec.get("name", provider["metadata"]["name"]), spec.get("type") or _TYPES[provider["kind"]]
    if provider["kind"] == kinds.CAPI_PROVIDER.kind:
        variables = TURTLES_GATES
        pin = _pin(sim.require("rancher", "cattle-system"))
        if type_ == "core" and numbers(spec["version"]) > numbers(pin):
            sim.patch(provider, {"spec": {"version": pin}})
            return
    else:
        sim.require("cluster-api-operator", "capi-operator-system")
        secret = sim.api.get(SECRET.ref(spec["configSecret"]["name"], namespace))
        variables = {key: secret_text(secret, key) or "false" for key in _GATES.values()}
    generation = provider["metadata"]["generation"]
    if failure := sim.fault(provider):
        failed = status_condition(provider, "PreflightCheckPassed", False, "Failed", failure)
        sim.set_status(provider, observedGeneration=generation, conditions=[failed])
        raise Pending(failure)
    table = [_Movable(*_served(kind)) for kind in _kinds(type_, name)]
    sim.serve(each for each in table if not sim.api.serves(each.kind))
    gates = {gate: variables[key] for gate, key in _GATES.items()} | dig(
        spec, "manager", "featureGates", default={}
    )
    flag = f"--feature-gates={','.join(f'{gate}={str(on).lower()}' for gate, on in gates.items())}"
    label = {"cluster.x-k8s.io/provider": name if type_ == "core" else f"{type_.lower()}-{name}"}
    controller = deployment("controller-manager", namespace, f"{name}:{spec['version']}", label, args=[flag])
    if not has_rolled_out(sim.apply(controller, provider)):
        raise Pending("its controller is starting")
    if dig(provider, "status", "installedVersion") != spec["version"]:
        sim.cluster.record("upgrades", f"{type_} provider {spec['version']}")
    ready = [status_condition(provider, "Ready", True, "Ready")]
    sim.set_status(
        provider, observedGeneration=generation, installedVersion=spec["version"], conditions=ready
    )


SYSTEM = System(
    stand_ins={artifacts.CLUSTER_API_OPERATOR: operator_chart},
    controllers={
        DEPLOYMENT: run_turtles,
        **dict.fromkeys((kinds.CAPI_PROVIDER, *OPERATOR_KINDS.values()), install),
    },
)
