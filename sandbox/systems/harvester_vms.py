"""Harvester's images, networks and load-balancer pools. None of these kinds has a status subresource."""

import json
from ipaddress import ip_address, ip_network

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    NODE,
    VOLUME_CLAIM,
    Object,
    Ref,
    annotation,
    dig,
    is_true,
    label,
    merge,
)
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems import harvester as kinds

_PREFIX = "network.harvesterhci.io"
_ROLES = {
    "harvesterhci.io:edit": {"kubevirt.io": ["virtualmachines"]},
    "harvesterhci.io:cloudprovider": {
        "loadbalancer.harvesterhci.io": ["loadbalancers"],
        "": ["persistentvolumeclaims"],
    },
    "harvesterhci.io:csi-driver": {"storage.k8s.io": ["storageclasses"]},
}


def furnish(sim: Simulator) -> None:
    sim.serve([Served(kinds.VM, "virtualmachines", status=False)])
    sim.apply(kinds.CLUSTER_NETWORK.new("mgmt", status=_conditions(ready=True)))
    for name, grants in _ROLES.items():
        rules = [{"apiGroups": [group], "resources": each, "verbs": ["*"]} for group, each in grants.items()]
        labels = {"rbac.authorization.k8s.io/aggregate-to-edit": str(name.endswith(":edit")).lower()}
        sim.apply(CLUSTER_ROLE.new(name, labels=labels, rules=rules))


def _conditions(message: str | None = None, **holds: bool) -> Object:
    rows = [{"type": name, "status": str(value), "message": message or ""} for name, value in holds.items()]
    return {"conditions": rows}


def _update(sim: Simulator, obj: Object, changes: Object) -> None:
    if merge(obj, changes) != obj:
        sim.patch(obj, changes)


def import_image(sim: Simulator, image: Object) -> None:
    if failure := sim.fault(image):
        _update(sim, image, {"status": _conditions(failure, Imported=False, RetryLimitExceeded=True)})
        raise Pending(failure)
    if not is_true(image, "Imported"):
        sim.cluster.record("images", f"imported {image['metadata']['name']}")
    target = annotation(image, "harvesterhci.io/storageClassName") or "harvester-longhorn"
    # A backing image is in Longhorn, whichever class it names.
    stored = target if image["spec"].get("backend") == "cdi" else f"lh-{image['metadata']['uid']}"
    status = {**_conditions(Imported=True), "storageClassName": stored}
    _update(sim, image, {"spec": {"targetStorageClassName": target}, "status": status})


def forget_image(sim: Simulator, image: Object) -> None:
    sim.cluster.record("images", f"deleted {image['metadata']['name']}")


def set_up_uplink(sim: Simulator, config: Object) -> None:
    name, network, failure = config["metadata"]["name"], config["spec"]["clusterNetwork"], sim.fault(config)
    selector = ",".join(f"{key}={value}" for key, value in config["spec"].get("nodeSelector", {}).items())
    for node in (each["metadata"]["name"] for each in sim.api.list(NODE, labels=selector)):
        status = {"clusterNetwork": network, "vlanConfig": name, "node": node, "linkMonitor": network}
        sim.apply(
            kinds.VLAN_STATUS.new(f"{name}-{node}", status=status | _conditions(failure, ready=not failure))
        )
        if failure:
            raise Pending(failure)
        mtu = {
            f"{_PREFIX}/uplink-mtu": str(dig(config, "spec", "uplink", "linkAttributes", "mtu", default=1500))
        }
        changes = {"metadata": {"annotations": mtu}, "status": _conditions(ready=True)}
        sim.patch(kinds.CLUSTER_NETWORK.new(network), changes)


def tear_down_uplink(sim: Simulator, config: Object) -> None:
    for status in sim.api.list(kinds.VLAN_STATUS):
        if status["status"]["vlanConfig"] == config["metadata"]["name"]:
            sim.api.delete(Ref.of(status))


def ready_network(sim: Simulator, network: Object) -> None:
    bridge = json.loads(network["spec"]["config"])["bridge"].removesuffix("-br")
    if not is_true(sim.api.get(kinds.CLUSTER_NETWORK.ref(bridge)), "ready"):
        raise Pending("its cluster network is not ready")
    if label(network, f"{_PREFIX}/ready") != "true":
        route = json.loads(annotation(network, f"{_PREFIX}/route") or "{}") | {"connectivity": "true"}
        labels = {f"{_PREFIX}/ready": "true", f"{_PREFIX}/clusternetwork": bridge}
        sim.patch(
            network, {"metadata": {"labels": labels, "annotations": {f"{_PREFIX}/route": json.dumps(route)}}}
        )


def ready_pool(sim: Simulator, pool: Object) -> None:
    total = 0
    for each in pool["spec"]["ranges"]:
        hosts = [*ip_network(each["subnet"]).hosts()]
        defaults = {"rangeStart": hosts[0], "rangeEnd": hosts[-1], "gateway": hosts[0]}
        start, end, gateway = (ip_address(each.get(key, default)) for key, default in defaults.items())
        total += len(hosts) == 1 or sum(start <= host <= end and host != gateway for host in hosts)
    status = {**_conditions(Ready=True), "available": total, "total": total, "lastAllocated": ""}
    _update(sim, pool, {"status": status})


def bind_volume(sim: Simulator, claim: Object) -> None:
    if dig(claim, "spec", "storageClassName") == "harvester-longhorn":
        sim.set_status(claim, phase="Bound", capacity=claim["spec"]["resources"]["requests"])


SYSTEM = System(
    controllers={
        kinds.IMAGE: import_image,
        kinds.VLAN_CONFIG: set_up_uplink,
        kinds.NETWORK: ready_network,
        kinds.IP_POOL: ready_pool,
        VOLUME_CLAIM: bind_volume,
    },
    written_back={
        kinds.IMAGE: GoType(
            keeps=["spec.retry", "spec.storageClassParameters"],
            adds={f"spec.{each}": "" for each in ("pvcName", "pvcNamespace", "url", "checksum")},
        ),
        kinds.VLAN_CONFIG: GoType(keeps=["spec.nodeSelector"]),
        kinds.IP_POOL: GoType(adds={"spec.selector": {}}),
        kinds.NETWORK: GoType(keeps=["spec.config"]),
        kinds.CLUSTER_NETWORK: GoType(),
    },
    on_delete={kinds.IMAGE: forget_image, kinds.VLAN_CONFIG: tear_down_uplink},
    flavours={"harvester": furnish},
)
