"""The Cluster API operator and Turtles: a provider object brings its CRDs and a Deployment.

With `asleep("Turtles")`, Rancher does not get round to installing or upgrading it. With
`asleep("ClusterctlConfig")`, Turtles waits for its own configuration, and reports each generation all the same.
"""

import base64
import gzip
import json

from metalfleet.base.versions import numbers
from metalfleet.catalog import artifacts
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Kind,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    label,
    merge,
    secret_text,
)
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, has_rolled_out, status_condition
from metalfleet.sandbox.system import StandInChart, System, deployment

WORKLOAD = "capi-"
"""Starts the name of a cluster that Cluster API made. Only there does Rancher bring Turtles, which is slow."""
CLUSTER, MACHINE, MACHINE_SET, MACHINE_DEPLOYMENT, HEALTH_CHECK = (
    Kind("cluster.x-k8s.io/v1beta2", kind)
    for kind in ("Cluster", "Machine", "MachineSet", "MachineDeployment", "MachineHealthCheck")
)
CONTROL_PLANE = Kind("controlplane.cluster.x-k8s.io/v1beta2", "RKE2ControlPlane")
CONFIG_TEMPLATE = Kind("bootstrap.cluster.x-k8s.io/v1beta2", "RKE2ConfigTemplate")
HOST = Kind("metal3.io/v1alpha1", "BareMetalHost")
_CAPI_PROVIDER = Kind("turtles-capi.cattle.io/v1alpha1", "CAPIProvider")
_SETTING = Kind("management.cattle.io/v3", "Setting")
_OPERATOR_KINDS = [
    Kind("operator.cluster.x-k8s.io/v1alpha2", f"{type_}Provider")
    for type_ in ("Core", "Bootstrap", "ControlPlane", "Infrastructure", "IPAM")
]
_CORE = _CAPI_PROVIDER.ref("cluster-api", "cattle-capi-system")
_VERSION = "provider.cluster.x-k8s.io/version"
_APPLIED = "operator.cluster.x-k8s.io/applied-spec-hash"
_GATES = {"ClusterTopology": "CLUSTER_TOPOLOGY", "MachinePool": "EXP_MACHINE_POOL"}
_PREFIXES = {
    "aws": "AWS",
    "docker": "Dev",
    "harvester-harvester": "Harvester",
    "metal3": "Metal3",
    "vsphere": "VSphere",
}


def infrastructure_kind(kind: str) -> Kind:
    return Kind(f"infrastructure.cluster.x-k8s.io/v1beta{1 if kind.startswith('Harvester') else 2}", kind)


def _served(kind: Kind) -> Served:
    return Served(kind, f"{kind.kind.lower()}s")


class _Movable(Served):
    def crd(self) -> Object:
        return merge(super().crd(), {"metadata": {"labels": {"clusterctl.cluster.x-k8s.io": ""}}})


def _kinds(type_: str, name: str) -> list[Kind]:
    if type_ == "infrastructure":
        suffixes = ["Cluster", "Machine", "MachineTemplate"]
        suffixes += ["DataTemplate", "Remediation", "RemediationTemplate"] * (name == "metal3")
        return [infrastructure_kind(_PREFIXES[name] + suffix) for suffix in suffixes]
    return {
        "core": [CLUSTER, MACHINE, MACHINE_SET, MACHINE_DEPLOYMENT, HEALTH_CHECK],
        "bootstrap": [CONFIG_TEMPLATE],
        "controlplane": [CONTROL_PLANE],
        "ipam": [Kind("ipam.metal3.io/v1alpha1", "IPPool")],
    }[type_]


def operator_chart(version: str) -> StandInChart:
    image = f"registry.k8s.io/capi-operator/cluster-api-operator:v{version}"
    return StandInChart(
        [deployment("cluster-api-operator", "capi-operator-system", image)],
        crds=[_served(kind) for kind in _OPERATOR_KINDS],
        real_values="cluster-api/charts/cluster-api-operator",
    )


def run_turtles(sim: Simulator, obj: Object) -> None:
    """A new Rancher names its Turtles as it starts, and installs that chart once it is ready."""
    ref = DEPLOYMENT.ref("rancher", "cattle-system")
    if not (sim.cluster.name.startswith(WORKLOAD) and Ref.of(obj) == ref and (rancher := sim.api.get(ref))):
        return
    if not sim.api.serves(_SETTING):
        raise Pending("Rancher is starting")
    release = numbers(rancher["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")[2])
    chart = "{}.{}.{}+up".format(*release)
    sim.apply(_SETTING.new("rancher-turtles-version", value=chart))
    content = json.dumps({"chart": {"metadata": {"version": chart}}}).encode()
    packed = base64.b64encode(gzip.compress(content, mtime=0)).decode()
    record = SECRET.ref("sh.helm.release.v1.rancher-turtles.v1", "cattle-turtles-system")
    if secret_text(sim.api.get(record), "release") == packed:
        return
    if sim.cluster.is_asleep("Turtles") or not has_rolled_out(rancher):
        raise Pending("Rancher has not got to its system charts")
    sim.serve([_served(_CAPI_PROVIDER)])
    for namespace in (_CORE.namespace, record.namespace):
        sim.apply(NAMESPACE.new(str(namespace)))
    core = "v1.12.2" if release < (2, 14, 2) else "v1.12.7" if release < (2, 15) else "v1.13.3"
    labels = {"managed-by.turtles.cattle.io": "true", "provider.cluster.x-k8s.io/type": "core"}
    sim.apply(CONFIG_MAP.new("core-cluster-api", _CORE.namespace, labels=labels | {_VERSION: core}))
    # The provider is a Helm hook, so each upgrade makes it anew.
    sim.api.delete(_CORE)
    spec = {"type": "core", "fetchConfig": {"selector": {"matchLabels": labels}}}
    sim.apply(_CAPI_PROVIDER.new(_CORE.name, _CORE.namespace, spec=spec))
    labels = {"owner": "helm", "name": "rancher-turtles", "version": "1", "status": "deployed"}
    sim.apply(SECRET.new(record.name, record.namespace, labels=labels, stringData={"release": packed}))


def _report(sim: Simulator, provider: Object, *conditions: Object, **status: object) -> None:
    by_type = {
        each["type"]: each for each in (*dig(provider, "status", "conditions", default=[]), *conditions)
    }
    sim.set_status(provider, conditions=[*by_type.values()], **status)


def _load(sim: Simulator, provider: Object) -> None:
    """Find the provider's version in the one ConfigMap that it selects, if it selects any."""
    if not (labels := dig(provider, "spec", "fetchConfig", "selector", "matchLabels")):
        return
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    found = sim.api.list(CONFIG_MAP, provider["metadata"]["namespace"], labels=selector)
    if len(found) != 1:
        raise Pending("only one ConfigMap is allowed")
    held, wanted = str(label(found[0], _VERSION)), provider["spec"].get("version")
    if not wanted or (Ref.of(provider) == _CORE and numbers(wanted) > numbers(held)):
        sim.patch(provider, {"spec": {"version": held}})
    elif wanted != held:
        reason, message = "CAPIVersionIncompatibility", 'failed to read "metadata.yaml" from the repository'
        _report(sim, provider, status_condition(provider, "ProviderInstalled", False, reason, message))
    if wanted != held:
        raise Pending("it has another version")


def install(sim: Simulator, seen: Object) -> None:
    """The fault `CAPIProvider/<name>` fails its preflight check. A failure leaves `observedGeneration` alone."""
    if (provider := sim.api.get(Ref.of(seen))) is None:
        return
    spec, namespace = provider["spec"], provider["metadata"]["namespace"]
    name = spec.get("name", provider["metadata"]["name"])
    type_ = spec.get("type", provider["kind"].removesuffix("Provider")).lower()
    gates = dict.fromkeys(_GATES, "true")
    if provider["kind"] != _CAPI_PROVIDER.kind:
        sim.require("cluster-api-operator", "capi-operator-system")
        secret = sim.api.get(SECRET.ref(spec["configSecret"]["name"], namespace))
        gates = {gate: secret_text(secret, key) or "false" for gate, key in _GATES.items()}
    elif sim.cluster.is_asleep("ClusterctlConfig"):
        sim.set_status(provider, observedGeneration=provider["metadata"]["generation"])
        raise Pending("its configuration is not mounted yet")
    if failure := sim.fault(provider):
        _report(sim, provider, status_condition(provider, "PreflightCheckPassed", False, "Failed", failure))
        raise Pending(failure)
    _load(sim, provider)
    table = [_Movable(*_served(kind)) for kind in _kinds(type_, name)]
    sim.serve(each for each in table if not sim.api.serves(each.kind))
    if (type_, name) == ("infrastructure", "metal3") and not sim.api.serves(HOST):
        sim.cluster.record("crashes", "the Metal3 provider cannot watch hosts")
    gates |= dig(spec, "manager", "featureGates", default={})
    flag = f"--feature-gates={','.join(f'{gate}={str(on).lower()}' for gate, on in gates.items())}"
    labels = {"cluster.x-k8s.io/provider": name if type_ == "core" else f"{type_}-{name}"}
    controller = deployment("controller-manager", namespace, f"{name}:{spec['version']}", labels, args=[flag])
    running = has_rolled_out(sim.apply(controller, None if Ref.of(provider) == _CORE else provider))
    if dig(provider, "status", "installedVersion") != spec["version"]:
        sim.cluster.record("upgrades", f"{type_} provider {spec['version']}")
    if annotation(provider, _APPLIED) != str(generation := provider["metadata"]["generation"]):
        sim.patch(provider, {"metadata": {"annotations": {_APPLIED: str(generation)}}})
    # It mirrors the Deployment's `Available`, which a rollout does not take away, and is written only when that moves.
    ready = condition(provider, "Ready")
    _report(
        sim,
        provider,
        *(
            status_condition(provider, each, True, each)
            for each in ("PreflightCheckPassed", "ProviderInstalled")
        ),
        status_condition(provider, "CheckLatestVersionTime", type_ == "core", "UpdateAvailable"),
        ready
        if ready.get("status") == "True"
        else status_condition(provider, "Ready", running, "Deployment"),
        observedGeneration=generation,
        installedVersion=spec["version"],
    )
    if not running:
        raise Pending("its controller is starting")


SYSTEM = System(
    stand_ins={artifacts.CLUSTER_API_OPERATOR: operator_chart},
    controllers={DEPLOYMENT: run_turtles, **dict.fromkeys((_CAPI_PROVIDER, *_OPERATOR_KINDS), install)},
)
