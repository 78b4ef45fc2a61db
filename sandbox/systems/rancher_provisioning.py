"""What Rancher makes from a guest's Cluster: its RKEControlPlane, and a MachineDeployment for each pool.

See pkg/controllers/provisioningv2/provisioningcluster/template.go. Neither is written while its kind is asleep.
The fault `stall` keeps the planner from `RKEControlPlane/<guest>`, and Cluster API from
`MachineDeployment/<guest>-<pool>`.
"""

import base64
import gzip
import hashlib
import json
from copy import deepcopy

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import Kind, Object, Ref, annotation, merge
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.cluster_api import MACHINE_DEPLOYMENT
from metalfleet.sandbox.systems.rancher_kinds import CHOSEN_ID, CONTROL_PLANE, FLEET_DEFAULT

MACHINE_CONFIG = Kind("rke-machine-config.cattle.io/v1", "HarvesterConfig")
_TEMPLATE = Kind("rke-machine.cattle.io/v1", "HarvesterMachineTemplate")
_KINDS = (Served(_TEMPLATE, "harvestermachinetemplates"), Served(MACHINE_DEPLOYMENT, "machinedeployments"))
_OPERATIONS = ("etcdSnapshotCreate", "etcdSnapshotRestore", "rotateCertificates", "rotateEncryptionKeys")
_CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"


def write_control_plane(sim: Simulator, guest: Object) -> Object:
    if sim.cluster.is_asleep(CONTROL_PLANE.kind):
        raise Pending("asleep")
    config = guest["spec"]["rkeConfig"]
    filtered = guest["spec"] | {"rkeConfig": {key: config[key] for key in config if key not in _OPERATIONS}}
    packed = gzip.compress(json.dumps(_respelt(filtered)).encode(), mtime=0)
    spec = {key: value for key, value in config.items() if not key.startswith("machinePool")}
    plane = CONTROL_PLANE.new(
        guest["metadata"]["name"],
        FLEET_DEFAULT,
        annotations={"rke.cattle.io/cluster-spec": base64.b64encode(packed).decode()},
        spec=spec | {"kubernetesVersion": guest["spec"]["kubernetesVersion"]},
    )
    return sim.apply(plane, guest)


def _respelt(spec: Object) -> Object:
    """Go writes a quantity in its own way. Here that is only a number's becoming text."""
    spec = deepcopy(spec)
    for agent in ("cluster", "fleet"):
        needs = spec.get(f"{agent}AgentDeploymentCustomization", {}).get("overrideResourceRequirements", {})
        for amounts in (needs.get(key, {}) for key in ("limits", "requests")):
            amounts.update({name: str(amount) for name, amount in amounts.items()})
    return spec


def mark_planned(sim: Simulator, guest: Object, plane: Object) -> None:
    """The planner adds to each chart's values in place, and then saves that spec: see its `addChartConfigs`."""
    added = {"global": {"cattle": {"clusterId": annotation(guest, CHOSEN_ID)}}}
    applied = merge(
        plane["spec"], {"chartValues": dict.fromkeys(plane["spec"].get("chartValues", ()), added)}
    )
    sim.api.request(
        "PATCH",
        f"/apis/rke.cattle.io/v1/namespaces/{FLEET_DEFAULT}/rkecontrolplanes/{Ref.of(plane).name}/status",
        body=[{"op": "add", "path": "/status", "value": {"appliedSpec": applied}}],
        headers={"Content-Type": "application/json-patch+json"},
    )


def write_pools(sim: Simulator, guest: Object) -> list[Object]:
    if sim.cluster.is_asleep(MACHINE_DEPLOYMENT.kind):
        raise Pending("asleep")
    sim.serve(each for each in _KINDS if not sim.api.serves(each.kind))
    pools = [_write_pool(sim, guest, pool) for pool in guest["spec"]["rkeConfig"]["machinePools"]]
    there = sim.api.list(MACHINE_DEPLOYMENT, FLEET_DEFAULT, labels=f"{_CLUSTER_NAME}={Ref.of(guest).name}")
    for ref in {*map(Ref.of, there)} - {*map(Ref.of, pools)}:
        sim.api.delete(ref)
    return pools


def config_of(sim: Simulator, pool: Object) -> Object:
    if config := sim.api.get(MACHINE_CONFIG.ref(pool["machineConfigRef"]["name"], FLEET_DEFAULT)):
        return config
    raise Pending(f"the machine config of {pool['name']} is missing")


def _write_pool(sim: Simulator, guest: Object, pool: Object) -> Object:
    cluster, config = guest["metadata"]["name"], config_of(sim, pool)
    fields = {key: value for key, value in config.items() if key not in ("apiVersion", "kind", "metadata")}
    name = f"{cluster}-{pool['name']}"
    template = _TEMPLATE.new(
        f"{name}-{hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:8]}",
        FLEET_DEFAULT,
        annotations={"rke.cattle.io/cloned-from-name": config["metadata"]["name"]},
        spec={"template": {"spec": fields}},
    )
    sim.apply(template, guest)
    bootstrap = {
        "apiGroup": "rke.cattle.io",
        "kind": "RKEBootstrapTemplate",
        "name": f"{cluster}-bootstrap-template",
    }
    source = {"apiGroup": "rke-machine.cattle.io", "kind": _TEMPLATE.kind, "name": Ref.of(template).name}
    labels = {_CLUSTER_NAME: cluster, "rke.cattle.io/rke-machine-pool-name": pool["name"]}
    machine = {"clusterName": cluster, "bootstrap": {"configRef": bootstrap}, "infrastructureRef": source}
    spec = {
        "clusterName": cluster,
        "replicas": pool["quantity"],
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": machine},
    }
    return sim.apply(
        MACHINE_DEPLOYMENT.new(name, FLEET_DEFAULT, labels={_CLUSTER_NAME: cluster}, spec=spec), guest
    )


def mark_rolled_out(sim: Simulator, pool: Object) -> None:
    counts = dict.fromkeys(("replicas", "upToDateReplicas", "readyReplicas"), pool["spec"]["replicas"])
    sim.set_status(pool, observedGeneration=pool["metadata"]["generation"], **counts)


SYSTEM = System()
