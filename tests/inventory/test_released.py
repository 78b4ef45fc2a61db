"""An inventory that the release 72a83ca read still loads with the same hosts, so that its stack can be destroyed."""

import json

import pytest
import yaml

from metalfleet.components.bare_metal.args import BareMetalOperatorArgs

MAC = "52:54:00:12:34:56"
HOST = {"bootMACAddress": MAC, "bmc": {"address": "redfish-virtualmedia://bmc"}}
STATIC = {"enabled": True, "address": [{"ip": "198.51.100.7", "prefix-length": 24}]}
ETHERNET = {"name": "eno1", "type": "ethernet", "ipv4": STATIC}
PORTS = {"mode": "802.3ad", "port": ["eno1", "eno2"]}
BOND = {"name": "bond0", "type": "bond", "ipv4": STATIC, "link-aggregation": PORTS}
ELSEWHERE = {"destination": "0.0.0.0/0", "next-hop-address": "203.0.113.1", "next-hop-interface": "eno1"}
NODE = {"name": "n1", "driver": "ipmi", "driver_info": {"ipmi_address": "bmc"}}
SETTINGS = {
    "hostDefaults": {"state": "new", "bmc": {"username": "metal", "password": "secret"}},
    "ironic": {
        "nodeSelector": {"role": "ironic"},
        "networking": {
            "interface": "eth0",
            "ipAddress": "192.0.2.2",
            "dhcp": {"networkCIDR": "192.0.2.0/24", "rangeBegin": "192.0.2.100", "rangeEnd": "192.0.2.200"},
        },
    },
}


def install_config(*interfaces, host=HOST, **state):
    hosts = [host | {"name": "n1", "networkConfig": {"interfaces": [*interfaces], **state}}]
    return "install-config.yaml", yaml.dump({"platform": {"baremetal": {"hosts": hosts}}})


def manifests(*others, **spec):
    host = {"kind": "BareMetalHost", "metadata": {"name": "n1"}, "spec": HOST | spec}
    return "hosts.yaml", yaml.dump_all([*others, host])


def secret(**data):
    return {"kind": "Secret", "metadata": {"name": "s"}, "stringData": data}


def table(*lines, end="\n"):
    return "hosts.csv", "\n".join(lines) + end


def nodes(**fields):
    return "nodes.json", json.dumps({"nodes": [NODE | fields]})


LEASED = {"address": [{"ip": "192.0.2.150", "prefix-length": 24}]}
CASES = {
    "a bond without MAC addresses": (install_config(BOND), "networkData in hostOverrides"),
    "two interfaces": (install_config(ETHERNET, {"name": "eno2"}), "macAddresses.eno2"),
    "a small MTU": (install_config(ETHERNET | {"mtu": 576}), "mtu"),
    "a router elsewhere": (install_config(ETHERNET, routes={"config": [ELSEWHERE]}), "outside the host's network"),
    "no boot MAC address": (install_config(ETHERNET, host={"bmc": HOST["bmc"]}), "bootMACAddress"),
    "another interface than the one for PXE": (install_config(ETHERNET, host=HOST | {"bmc": {"address": "ipmi://b"}}), "macAddresses.eno1"),
    "an address that DHCP gives out": (install_config(ETHERNET | {"ipv4": LEASED}), "192.0.2.150"),
    "a bond in a Secret": (manifests(secret(nmstate=yaml.dump({"interfaces": [BOND]})), preprovisioningNetworkDataName="s"), "macAddresses.eno1"),
    "no NMState under its key": (manifests(secret(nmstate="a: b"), preprovisioningNetworkDataName="s"), "holds neither"),
    "a Secret with other keys": (manifests(secret(other="x"), userData={"name": "s"}), "has no key userData"),
    "a Secret twice": (manifests(secret(a="1"), secret(a="2")), "is there twice"),
    "secure boot over IPMI": (nodes(secure_boot=True), "give bootMode in hostOverrides"),
    "secure boot with BIOS": (nodes(driver="redfish", driver_info={"redfish_address": "https://b"}, ports=[{"address": MAC}], properties={"capabilities": "boot_mode:bios,secure_boot:true"}), "bios with secure_boot"),
    "a short last row": (table("name,bmc,description", "n1,ipmi://a", end=""), "as if cut off"),
    "a host above the header": (table("n0,ipmi://b", "name,bmc", "n1,ipmi://a"), "looks like a host"),
    "a narrower table above": (table("name,bmc", "n0,ipmi://b", "name,bmc,state", "n1,ipmi://a,new"), "second header"),
    "ditto marks": (table("name,bmc,description", 'n1,ipmi://a,"', 'n2,ipmi://b,"'), "its quotes enclose"),
    "a formula's error": (table("name,bmc", "n1,ipmi://a", "#REF!,ipmi://b"), "#REF!"),
    "thousands": (table("name,bmc,rootDeviceHints.minSizeGigabytes", "n1,ipmi://a,2.000"), "thousands separator"),
    "two columns of BMCs": (table("name,bmc,DRAC", "n1,ipmi://a,9"), "both give bmc.address"),
    "a column like a field": (table("name,bmc,Attached", "n1,ipmi://a,shelf 2"), "did you mean attach"),
    "a column of addresses": (table("name,bmc,IP: public", "n1,ipmi://a,203.0.113.7"), "map it to `ignore`"),
    "a column of owners": (table("name,bmc,Node of", "n1,ipmi://a,Team Blue"), "map it to `ignore`"),
}  # fmt: skip


def loaded(folder, name, text):
    (folder / name).write_text(text)
    return BareMetalOperatorArgs.model_validate({"hosts": name, **SETTINGS}, context={"base": folder})


@pytest.mark.parametrize("case", CASES)
def test_it_loads_and_the_edit_is_named(tmp_path, case):
    file, cause = CASES[case]
    args = loaded(tmp_path, *file)
    assert [host.name for host in args.hosts] == ["n1"]
    assert cause in "\n".join(map(str, args.unworkable()))


@pytest.mark.parametrize("name", ["n1", "n2"])
def test_a_cluster_instance_beside_manifests_enrols_no_further_host(tmp_path, name):
    instance = {"kind": "ClusterInstance", "spec": {"nodes": [{"hostName": name, "bmcAddress": "ipmi://b"}]}}
    args = loaded(tmp_path, *manifests(instance))
    assert [host.name for host in args.hosts] == ["n1"]
    assert args.notes == ("Left out of hosts.yaml, as it also has BareMetalHosts: ClusterInstance",)
