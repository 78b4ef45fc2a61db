"""A cluster whose name starts with `harvester`: its kinds, settings, VIP and embedded Rancher.

Its VIP is the API server's own address. Patch the `value` of the Setting `server-version` to be another
release. Registration takes the manifest straight from the simulated Rancher, after comparing that Rancher's
CA with `additional-ca` as TLS would, and notes `verified` or `unverified` under the subject `registration`.
"""

import hashlib
import json
from urllib.parse import urlsplit

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, NAMESPACE, Kind, Object, annotation, dig
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, has_rolled_out
from metalfleet.sandbox.system import System, deployment
from metalfleet.sandbox.systems import rancher, rancher_imports
from metalfleet.sandbox.systems import rancher_kinds as kinds

VERSION, EMBEDDED_RANCHER = "v1.8.2", "2.14.2"
_CORE, _NETWORK = "harvesterhci.io/v1beta1", "network.harvesterhci.io/v1beta1"
SETTING, ADDON, IMAGE = (Kind(_CORE, each) for each in ("Setting", "Addon", "VirtualMachineImage"))
CLUSTER_NETWORK, VLAN_CONFIG, VLAN_STATUS = (
    Kind(_NETWORK, each) for each in ("ClusterNetwork", "VlanConfig", "VlanStatus")
)
IP_POOL = Kind("loadbalancer.harvesterhci.io/v1beta1", "IPPool")
NETWORK = Kind("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition")
VM = Kind("kubevirt.io/v1", "VirtualMachine")
SYSTEM_NAMESPACE = "harvester-system"
VIP, _SERVER = CONFIG_MAP.ref("vip", SYSTEM_NAMESPACE), DEPLOYMENT.ref("harvester", SYSTEM_NAMESPACE)
_KINDS = (
    Served(SETTING, "settings", namespaced=False, status=False),
    Served(Kind(_CORE, "Upgrade"), "upgrades", status=False),
    Served(ADDON, "addons"),
    Served(Kind(_CORE, "KeyPair"), "keypairs", status=False),
    Served(IMAGE, "virtualmachineimages", status=False),
    Served(CLUSTER_NETWORK, "clusternetworks", namespaced=False, status=False),
    Served(VLAN_CONFIG, "vlanconfigs", namespaced=False, status=False),
    Served(VLAN_STATUS, "vlanstatuses", namespaced=False, status=False),
    Served(IP_POOL, "ippools", namespaced=False, status=False),
    Served(NETWORK, "network-attachment-definitions", status=False),
)
_HANDLED = {
    "additional-ca": "",
    "cluster-registration-url": '{"url":"","insecureSkipTLSVerify":false}',
    "http-proxy": "{}",
}
_BACKUP_TARGET = "backup-target"
_RESTARTED, _HASH = "harvesterhci.io/timestamp", "harvesterhci.io/hash"


def furnish(sim: Simulator) -> None:
    sim.serve(_KINDS)
    for name in (SYSTEM_NAMESPACE, "harvester-public", "longhorn-system", kinds.SYSTEM_NAMESPACE):
        sim.apply(NAMESPACE.new(name))
    sim.apply(SETTING.new("server-version", default="dev", value=VERSION))
    for name, default in (_HANDLED | {_BACKUP_TARGET: ""}).items():
        sim.apply(SETTING.new(name, default=default))
    vip = {"ip": urlsplit(sim.api.server).hostname, "mode": "static"}
    sim.apply(CONFIG_MAP.new(VIP.name, SYSTEM_NAMESPACE, data=vip))
    sim.apply(deployment(_SERVER.name, SYSTEM_NAMESPACE, f"rancher/harvester:{VERSION}"))
    embedded = rancher.server(
        EMBEDDED_RANCHER, f"{kinds.MULTI_CLUSTER}=false,multi-cluster-management-agent=false"
    )
    # Started here, so that it is whole by the time that the cluster is handed over.
    rancher.start(sim, embedded)
    sim.apply(embedded)


def _set_backup_target(sim: Simulator, setting: Object) -> None:
    """Its controller keeps no hash. It takes S3's login out of the value once it has passed that on."""
    target, failure = json.loads(setting.get("value") or "{}"), sim.fault(setting)
    configured = {"type": "configured", "status": str(not failure), "message": failure or ""}
    changes: Object = {"status": {"conditions": [configured]}}
    if target.get("secretAccessKey") and not failure:
        sim.cluster.record(f"Setting/{_BACKUP_TARGET}", f"logs in with {target['secretAccessKey']}")
        changes["value"] = json.dumps({"endpoint": ""} | target | {"accessKeyId": "", "secretAccessKey": ""})
    if target and any(setting.get(key) != value for key, value in changes.items()):
        sim.patch(setting, changes)


def handle_setting(sim: Simulator, setting: Object) -> None:
    if setting["metadata"]["name"] == _BACKUP_TARGET:
        _set_backup_target(sim, setting)
    hashed = setting.get("value", "") + (annotation(setting, "harvesterhci.io/upgrade-patched") or "")
    name, digest = setting["metadata"]["name"], hashlib.sha224(hashed.encode()).hexdigest()
    if name not in _HANDLED or annotation(setting, _HASH) == digest:
        return
    failure = sim.fault(setting)
    if name == "additional-ca" and not failure and (setting.get("value") or setting.get("status")):
        sim.api.patch(_SERVER, {"spec": {"template": {"metadata": {"annotations": {_RESTARTED: digest}}}}})
    elif name == "cluster-registration-url" and not failure:
        failure = _register(sim, setting.get("value", ""))
    configured = {"type": "configured", "status": str(bool(setting.get("value")) and not failure)}
    status = {"conditions": [{**configured, "message": failure or ""}]}
    if not failure:
        sim.patch(setting, {"metadata": {"annotations": {_HASH: digest}}, "status": status})
        return
    if setting.get("status") != status:
        sim.patch(setting, {"status": status})
    raise Pending(failure)


def _register(sim: Simulator, value: str) -> str | None:
    """Why it failed, if it did."""
    form: Object = (
        json.loads(value) if value.startswith("{") else {"url": value, "insecureSkipTLSVerify": True}
    )
    url, verified = form["url"], not form.get("insecureSkipTLSVerify")
    if not url:
        sim.api.delete(kinds.AGENT)
        return None
    server = sim.api.get(_SERVER)
    trusted = (
        dig(sim.api.get(SETTING.ref("additional-ca")), "value", default="")
        if server and has_rolled_out(server)
        else ""
    )
    for manager in rancher_imports.ranchers_at(sim, url):
        if verified and kinds.setting(manager.api, "cacerts").strip() not in trusted:
            return f'Get "{url}": tls: failed to verify certificate: x509: certificate signed by unknown authority'
        if objects := rancher_imports.manifest(manager, urlsplit(url).path):
            for obj in objects:
                sim.apply(obj)
            sim.cluster.record("registration", "verified" if verified else "unverified")
            return None
    return f'Get "{url}": no such host, or no such token'


SYSTEM = System(
    controllers={SETTING: handle_setting}, written_back={SETTING: GoType()}, flavours={"harvester": furnish}
)
