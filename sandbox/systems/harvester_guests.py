"""Guest clusters: Rancher's provisioning and the Harvester node driver, and the UI extension's chart.

The driver makes VM and volume objects on the Harvester with the token of the guest's cloud credential, so
its permissions are really checked. Events go under `guest/<name>` on Rancher's cluster, and the fault is
`Cluster/<name>`.

An edit is marked as seen first, and the conditions stay true until the driver has something to say.
"""

import json
import secrets

import yaml

from metalfleet.catalog import artifacts
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    NAMESPACE,
    SECRET,
    VOLUME_CLAIM,
    Kind,
    Object,
    Ref,
    annotation,
    dig,
    encode,
    secret_text,
)
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import StandInChart, System
from metalfleet.sandbox.systems import rancher_kinds as kinds
from metalfleet.sandbox.systems import rancher_provisioning as provisioning
from metalfleet.sandbox.systems.harvester import IMAGE, NETWORK, VM
from metalfleet.sandbox.systems.rancher_kinds import MANAGEMENT_CLUSTER, PROVISIONING_CLUSTER
from metalfleet.sandbox.systems.rancher_tunnels import plane_name

UI_PLUGIN = Kind("catalog.cattle.io/v1", "UIPlugin")
_FINALIZER = "wrangler.cattle.io/harvester-machine-provision-cleanup"
_GUEST = "guestcluster.harvesterhci.io/name"


def ui_extension(version: str) -> StandInChart:
    plugin = UI_PLUGIN.new("harvester", spec={"plugin": {"name": "harvester", "version": version}})
    return StandInChart(objects=[plugin], crds=[Served(UI_PLUGIN, "uiplugins")])


def activate_driver(sim: Simulator, feature: Object) -> None:
    needed = ("harvester", kinds.MULTI_CLUSTER)
    if feature["metadata"]["name"] in needed and all(kinds.is_enabled(sim.api, each) for each in needed):
        sim.serve([Served(provisioning.MACHINE_CONFIG, "harvesterconfigs", status=False)])


def _driver(sim: Simulator, guest: Object) -> Api:
    """A client with the credential's token. Nothing listens on the VIP's port, so the CA finds the cluster."""
    namespace, _, name = guest["spec"]["cloudCredentialSecretName"].partition(":")
    text = secret_text(
        sim.api.get(SECRET.ref(name, namespace)), "harvestercredentialConfig-kubeconfigContent"
    )
    if text is None:
        raise Pending("its cloud credential is missing")
    cluster, user = kubeconfig.select(text, None)
    for file in sim.cluster.sandbox.glob("harvester*.kubeconfig"):
        plane = ControlPlane(sim.cluster.sandbox, file.stem)
        if encode(plane.ca) == cluster["certificate-authority-data"]:
            return Api({**cluster, "server": plane.api.server}, user)
    raise Pending("its cloud credential leads to no Harvester")


def _machines(sim: Simulator, driver: Api, guest: Object) -> list[Object]:
    """Each VM that the pools ask for, after its disk."""
    objects, labels = [], {_GUEST: guest["metadata"]["name"]}
    for pool in guest["spec"]["rkeConfig"]["machinePools"]:
        config = provisioning.config_of(sim, pool)
        disk, interfaces = (
            json.loads(config["diskInfo"])["disks"][0],
            json.loads(config["networkInfo"])["interfaces"],
        )
        image = driver.get(IMAGE.ref(*reversed(disk["imageName"].split("/"))))
        networks = [driver.get(NETWORK.ref(*reversed(each["networkName"].split("/")))) for each in interfaces]
        if not (all(networks) and (storage_class := dig(image, "status", "storageClassName"))):
            raise Pending(f"the image or a network of {pool['name']} is missing")
        claim = {
            "accessModes": ["ReadWriteMany"],
            "storageClassName": storage_class,
            "resources": {"requests": {"storage": f"{disk['size']}Gi"}},
        }
        template = {"spec": {"networks": [{"multus": each} for each in interfaces]}}
        for index in range(pool["quantity"]):
            where = f"{config['metadata']['name']}-{index}", config["vmNamespace"]
            objects.append(VOLUME_CLAIM.new(*where, labels=labels, spec=claim))
            objects.append(
                VM.new(*where, labels=labels, spec={"template": template}, status={"created": True})
            )
    return objects


def _converge(sim: Simulator, guest: Object, *, deleting: bool) -> int:
    """Make and delete VMs, and return how many there are."""
    name, driver = guest["metadata"]["name"], _driver(sim, guest)
    provider = secret_text(
        sim.api.get(SECRET.ref(f"{name}-cloud-provider", kinds.FLEET_DEFAULT)), "credential"
    )
    if provider is None:
        raise Pending("waiting for cluster agent to connect")
    namespace = yaml.safe_load(provider)["contexts"][0]["context"]["namespace"]
    wanted = {} if deleting else {Ref.of(obj): obj for obj in _machines(sim, driver, guest)}
    there = [
        Ref.of(obj)
        for kind in (VM, VOLUME_CLAIM)
        for obj in driver.list(kind, namespace, labels=f"{_GUEST}={name}")
    ]
    for ref in (ref for ref in wanted if ref not in there):
        driver.apply(wanted[ref])
        if ref.type == VM:
            sim.cluster.record(f"guest/{name}", f"created {ref.name}")
    stale = [ref for ref in there if ref not in wanted]
    for ref in stale:
        driver.delete(ref)
        if ref.type == VM:
            sim.cluster.record(f"guest/{name}", f"deleted {ref.name}")
    if stale:
        raise Pending("deleting machines")
    return len(wanted) // 2


def provision(sim: Simulator, seen: Object) -> None:
    guest = sim.api.get(Ref.of(seen))
    if guest is None or dig(guest, "spec", "rkeConfig", "machinePools") is None:
        return
    id_, deleting = annotation(guest, kinds.CHOSEN_ID), "deletionTimestamp" in guest["metadata"]
    if not deleting:
        sim.set_finalizer(guest, _FINALIZER, True)
        sim.set_status(guest, observedGeneration=guest["metadata"]["generation"])
        plane = provisioning.write_control_plane(sim, guest)
        pools = provisioning.write_pools(sim, guest)
        for each in (plane, *pools):
            sim.fault(each)
    try:
        if not deleting and (failure := sim.fault(guest)):
            raise Pending(failure)
        nodes = _converge(sim, guest, deleting=deleting)
    except (Pending, ApiError) as reason:
        _report(sim, guest, "Unknown", str(reason))
        raise Pending(str(reason)) from None
    name = guest["metadata"]["name"]
    login = SECRET.ref(f"{name}-kubeconfig", kinds.FLEET_DEFAULT)
    if deleting:
        Sandbox(sim.cluster.sandbox).remove(plane_name(guest))
        sim.api.delete(login)
        sim.api.delete(MANAGEMENT_CLUSTER.ref(id_))
        sim.set_finalizer(guest, _FINALIZER, False)
        return
    sim.apply(NAMESPACE.new(id_))
    record = sim.apply(
        MANAGEMENT_CLUSTER.new(id_, labels=guest["metadata"].get("labels"), spec={"displayName": name})
    )
    sim.set_status(
        record,
        conditions=[{"type": each, "status": "True"} for each in ("Connected", "Ready")],
        version={"gitVersion": guest["spec"]["kubernetesVersion"]},
        nodeCount=nodes,
    )
    if not sim.api.get(login):
        sim.apply(SECRET.new(login.name, login.namespace, stringData={"token": secrets.token_hex()}))
    for pool in pools:
        provisioning.mark_rolled_out(sim, pool)
    provisioning.mark_planned(sim, guest, plane)
    _report(sim, guest, "True", "", ready=True, clusterName=id_, clientSecretName=login.name)


def _report(sim: Simulator, guest: Object, status: str, message: str, **fields: object) -> None:
    conditions = [
        {"type": each, "status": status, "message": message} for each in ("Provisioned", "Updated", "Ready")
    ]
    sim.set_status(guest, conditions=conditions, **fields)


SYSTEM = System(
    stand_ins={artifacts.HARVESTER_UI_EXTENSION: ui_extension},
    controllers={PROVISIONING_CLUSTER: provision, kinds.FEATURE: activate_driver},
)
