"""OpenShift's lists of hosts: install-config.yaml, agent-config.yaml, and the ClusterInstance and SiteConfig of ZTP."""

from functools import partial
from typing import Any

from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.metal3 import ALIKE, cleaning, held
from metalfleet.components.bare_metal.inventory.nmstate import read_nmstate
from metalfleet.components.bare_metal.inventory.reading import NO_BMC, Reader, Reading, name_of, new_record
from metalfleet.components.bare_metal.inventory.record import Record

_ZTP_KEYS = {
    "name": "hostName",
    "bmc.address": "bmcAddress",
    "labels": "role",
    "architecture": "cpuArchitecture",
    "networkData": "nodeNetwork",
    "spec.inspectionMode": "ironicInspect",
}
_VERIFIED = (
    "ZTP trusts any certificate of a BMC, and metalfleet does not; set bmc.disableCertificateVerification "
    "in hostDefaults to say which is right for"
)


def _installed_host(host: Fields, reading: Reading) -> Record:
    # An unknown key goes through, to be reported as a slip.
    data = {
        key: host.take(key) for key in host.peek() if key not in ("role", "networkConfig", "hardwareProfile")
    }
    data = {"labels": {"role": host.take("role")}} | data
    record = new_record(data, {"labels": "role", "networkData": "networkConfig"})
    host.take_if(("hardwareProfile",), "default", "unknown")
    if "rootDeviceHints" in record.data:  # A profile only stands for hints.
        host.only_note("hardwareProfile")
    # Other hosts boot from the provisioning network, and their NMState is for the cluster's.
    has_media = "virtualmedia" in str(host.peek("bmc", "address"))
    state = host.within("networkConfig")
    read_nmstate(state, record, reading.options, reading.inventory, macs={}, may_be_boot=has_media)
    return record


def _agent_host(host: Fields, reading: Reading) -> Record:
    first = host.take("interfaces", 0, "macAddress")
    data = {"bootMACAddress": first, "rootDeviceHints": host.take("rootDeviceHints")}
    keys = {
        "name": "hostname",
        "bootMACAddress": "interfaces",
        "labels": "role",
        "networkData": "networkConfig",
    }
    record = new_record(data | {"labels": {"role": host.take("role")}}, keys)
    record.data["bmc"], record.needs["bmc.address"] = {}, NO_BMC
    name_of(record, host.take("hostname"), reading.options.name_prefix)
    if len(host.items("interfaces")) > 1:
        reading.inventory.note("The first of a host's `interfaces` is taken for the one that it boots from")
    _network(host, "networkConfig", record, reading)
    return record


def _ztp_node(namespace: Any, architecture: Any, state: str | None, node: Fields, reading: Reading) -> Record:
    inspection = node.take("ironicInspect")
    data = {key: node.take(key) for key in ALIKE} | {
        "name": node.take("hostName"),
        "bmc": {"address": node.take("bmcAddress")},
        "architecture": node.take("cpuArchitecture") or architecture,
        "labels": {"role": node.take("role")},
        "state": state,
        "spec": {"inspectionMode": None if state or inspection == "enabled" else inspection},
    }
    record = new_record(data, _ZTP_KEYS)
    record.assumed["bmc.disableCertificateVerification"] = _VERIFIED
    reading.secrets.log_in(record, namespace, node.text("bmcCredentialsName", "name"), reading.inventory)
    cleaning(node, reading)
    held(node.within("extraAnnotations", "BareMetalHost"), record)
    held(node.within("crAnnotations", "add", "BareMetalHost"), record)
    _network(node.within("nodeNetwork"), "config", record, reading)
    return record


def _network(holder: Fields, key: str, record: Record, reading: Reading) -> None:
    """NMState beside a list that gives each interface's MAC address."""
    macs: dict[str, str] = {}
    if holder.peek(key) and reading.options.nmstate == "translate":
        for each in holder.items("interfaces"):
            name, mac = each.peek("name"), each.peek("macAddress")
            if isinstance(name, str) and isinstance(mac, str) and name not in macs:
                macs[each.take("name")] = each.take("macAddress")
    read_nmstate(holder.within(key), record, reading.options, reading.inventory, macs=macs)


def ztp_nodes(manifest: Fields, cluster: Fields) -> Reader:
    """For the nodes of one of an object's clusters."""
    namespace, name = manifest.peek("metadata", "namespace"), cluster.peek("clusterName")
    if name and (manifest.peek("kind") == "SiteConfig" or not namespace):
        namespace = name  # Each of its clusters has its hosts and Secrets in a namespace of that name.
    is_installed = any(
        each.peek("type") == "Provisioned" and str(each.peek("status")).lower() == "true"
        for each in manifest.items("status", "conditions")
    )
    cluster.take_if(("cpuArchitecture",), "x86_64", "aarch64", "multi")
    architecture = cluster.peek("cpuArchitecture")
    shared = architecture if architecture in ("x86_64", "aarch64") else None
    return Reader(
        partial(_ztp_node, namespace, shared, "running" if is_installed else None), ("templateRefs",)
    )


INSTALL_CONFIG, AGENT_CONFIG = Reader(_installed_host), Reader(_agent_host)
