"""Bonds, VLANs and routes from a table's columns, and the long form."""

import json

import pytest
import yaml

from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.hosts.network_fleet import network_problems
from metalfleet.kube.objects import merge

DEFAULTS = {"state": "new", "bmc": {"username": "metal", "password": "shared-secret"}}
MACS = ["52:54:00:aa:b2:11", "52:54:00:aa:b2:12"]
LINK = {"id": "a", "type": "phy", "ethernet_mac_address": MACS[0]}
BOND = LINK | {"id": "b", "type": "bond", "bond_mode": "802.3ad", "bond_links": ["a"]}
VLAN = {"id": "v", "type": "vlan", "vlan_link": "b", "vlan_id": 7, "vlan_mac_address": MACS[0]}
STATIC = {"id": "n", "network_id": "n", "type": "ipv4", "link": "v", "ip_address": "198.51.100.7", "netmask": "255.255.255.0"}  # fmt: skip


@pytest.fixture
def racks(load, examples):
    """The example, with a change to its table or its settings."""
    written = yaml.safe_load((examples.parent / "bare-metal-racks.yaml").read_text())["config"]
    settings = written["metalfleet:bareMetal"]

    def run(old="", new="", network=None, **more):
        defaults = merge(settings["hostDefaults"], DEFAULTS | {"networkData": network or {}})
        text = (examples / "bonded.csv").read_text().replace(old, new)
        return load(text, **{"hostDefaults": defaults, "hostGroups": settings["hostGroups"], **more})

    return run


def test_a_row_fills_in_the_shared_network(racks):
    document = json.loads(racks().hosts[2].network_data_json())
    tagged = {"type": "vlan", "vlan_link": "bond0", "vlan_mac_address": MACS[0]}
    assert document["links"] == [
        {"id": "eno1", "type": "phy", "mtu": 9000, "ethernet_mac_address": MACS[0]},
        {"id": "eno2", "type": "phy", "mtu": 9000, "ethernet_mac_address": MACS[1]},
        {"id": "bond0", "type": "bond", "mtu": 9000, "ethernet_mac_address": MACS[0]}
        | {"bond_links": ["eno1", "eno2"], "bond_mode": "802.3ad", "bond_miimon": 100}
        | {"bond_xmit_hash_policy": "layer3+4"},
        {"id": "bond0.100", "mtu": 1500, "vlan_id": 100, **tagged},
        {"id": "bond0.200", "mtu": 9000, "vlan_id": 200, **tagged},
    ]
    assert [(each["link"], each["ip_address"], each["netmask"], each["routes"]) for each in document["networks"]] == [
        ("bond0.100", "198.51.100.141", "255.255.255.128", [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "198.51.100.129"}]),
        ("bond0.200", "203.0.113.21", "255.255.255.0", [{"network": "10.20.0.0", "netmask": "255.255.0.0", "gateway": "203.0.113.1"}]),
    ]  # fmt: skip
    assert document["services"] == [{"type": "dns", "address": "192.0.2.53"}]


def test_a_cell_holds_both_families_and_dhcp_is_the_default(load):
    interfaces = [
        {"interface": "eno1", "prefix": 24, "gateway": "fe80::1"},
        {"interface": "eno2", "ipv6": "slaac"},
    ]
    network = {"interfaces": interfaces, "gateway": "198.51.100.1"}
    text = f"name,bmc,mac.eno1,MAC.ENO2,ip.eno1\nn1,ipmi://a,{MACS[0]},5254.00AA.B212,198.51.100.7|2001:DB8::7/64\n"
    (host,) = load(text, hostDefaults=DEFAULTS | {"networkData": network}).hosts
    assert [
        (each["link"], each["type"], [route["gateway"] for route in each.get("routes", ())])
        for each in json.loads(host.network_data_json())["networks"]
    ] == [
        ("eno1", "ipv4", ["198.51.100.1"]),
        ("eno1", "ipv6", ["fe80::1"]),
        ("eno2", "ipv4_dhcp", []),
        ("eno2", "ipv6_slaac", []),
    ]
    assert host.network_data.addresses == ["198.51.100.7", "2001:db8::7"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (",198.51.100.12,", ",,", 'row 3, column "ip.bond0.100": is required'),
        (",52:54:00:aa:b1:22,", ",,", 'row 3, column "mac.eno2": is required'),
        (",52:54:00:aa:b1:21,", ",,", 'row 3, column "bootMACAddress": is required'),
        ("198.51.100.12,", "198.51.100.999,", "'198.51.100.999' is not an IP address"),
        ("198.51.100.12,", "198.51.100.127,", "is the first or last address of 198.51.100.0/25"),
        ("198.51.100.12,", "198.51.100.12/32,", "no prefix of /32"),
        ("198.51.100.12,", "2001:db8::1,", "needs its own prefix"),
        ("198.51.100.12,", "198.51.100.1,", "is the host's own address (set in hostGroups[0].settings)"),
        ("198.51.100.141", "198.51.100.41", "row 4, networkData.gateway: 198.51.100.129 is outside"),
        (
            "203.0.113.12",
            "10.0.0.12",
            "row 3, networkData.interfaces[2].routes[0].via: 203.0.113.1 is outside",
        ),
        ("52:54:00:aa:b1:22", "52:54:00:aa:b1:21", "52:54:00:aa:b1:21 already belongs to eno1"),
    ],
)
def test_a_wrong_or_empty_cell_is_named_and_never_means_dhcp(racks, mistakes, old, new, expected):
    (line,) = mistakes(racks, old, new)
    assert expected in line


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ({"bootInterface": "bond0"}, "hostDefaults.networkData.bootInterface: bond0 is no physical interface"),
        ({"vlan": 3}, "hostDefaults.networkData.vlan: cannot be combined with interfaces"),
        ({"ipAddresses": {"bond0": "192.0.2.9"}}, "hostDefaults.networkData.ipAddresses: belongs to one host"),
        ({"interfaces": None, "bootInterface": None}, "networkData.interfaces: is required, in hostDefaults or a group"),
        ({"interfaces": [{"interface": "eno1", "mtu": 1}]}, "hostDefaults.networkData.interfaces[0].mtu"),
        ({"interfaces": [{"interface": "eno1"}]}, "the host has no such interface"),
        ({"interfaces": [{"interface": "bond0.100", "vlan": {"id": 1, "link": "x"}}]}, "interfaces[0].vlan.link"),
    ],
)  # fmt: skip
def test_a_wrong_description_is_named(racks, mistakes, network, expected):
    assert expected in "\n".join(mistakes(racks, network=network))


def test_a_lone_address_undoes_a_bond_only_on_purpose(racks, mistakes):
    lone = {"address": "198.51.100.99/25"}
    (line,) = mistakes(racks, hostOverrides={"r1-n1": {"networkData": lone}})
    assert "address: cannot be combined with interfaces; give it in ipAddresses, or set" in line
    host = racks(hostOverrides={"r1-n1": {"networkData": lone | {"interfaces": None}}}).hosts[0]
    document = json.loads(host.network_data_json())
    assert [link["id"] for link in document["links"]] == ["boot"]
    assert document["networks"][0]["routes"][0]["gateway"] == "198.51.100.1"


def test_macs_alone_make_no_network(load, racks):
    fleet = load(f"name,bmc,mac.eno1\nn1,ipmi://a,{MACS[0]}\n")
    assert fleet.hosts[0].network_data is None
    assert "MAC addresses of interfaces are left out" in fleet.notes[0]
    running = racks("198.51.100.12,203.0.113.12", ",", hostOverrides={"r1-n2": {"state": "running"}}).hosts[1]
    assert running.network_data is None


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("203.0.113.22", "203.0.113.11", "r2-db: networkData: 203.0.113.11 already belongs to r1-n1"),
        ("b2:22", "b1:12", "r2-db: networkData: 52:54:00:aa:b1:12 already belongs to r1-n1"),
        ("b1:12", "b2:21", "r1-n1: networkData: 52:54:00:aa:b2:21 already belongs to r2-db"),
        (
            "192.0.2.22",
            "203.0.113.11",
            "r1-n1: networkData: 203.0.113.11 already belongs to the BMC of r2-db",
        ),
    ],
)
def test_duplicates_are_found_across_the_fleet(racks, old, new, expected):
    (problem,) = network_problems(racks(old, new).hosts)
    assert problem.message.startswith(expected)


def long_form(*documents):
    hosts = [
        {"name": f"n{number}", "bmc": {"address": f"ipmi://b{number}"}, "networkData": document}
        for number, document in enumerate(documents)
    ]
    args = BareMetalOperatorArgs(mode="existing", hosts=hosts, host_defaults=DEFAULTS)
    return [each.message for each in args.unworkable()]


@pytest.mark.parametrize(
    ("links", "network", "path"),
    [
        ([LINK, BOND, VLAN], {}, None),
        ([LINK, BOND | {"bond_links": ["nope"]}, VLAN], {}, "links[1].bond_links"),
        ([LINK, BOND | {"bond_links": []}, VLAN], {}, "links[1].bond_links"),
        ([LINK, BOND, VLAN, BOND | {"id": "c"}], {}, "links[3].bond_links"),
        ([LINK, BOND | {"type": "bnod"}, VLAN], {}, "links[1].type"),
        ([LINK, BOND, VLAN | {"vlan_id": 99999}], {}, "links[2].vlan_id"),
        ([LINK, BOND, VLAN | {"vlan_link": "nope"}], {}, "links[2].vlan_link"),
        ([LINK, BOND, VLAN, LINK], {}, "links[3].id"),
        ([LINK, BOND, VLAN], {"ip_address": "10.10.1.999"}, "networks[0].ip_address"),
        ([LINK, BOND, VLAN], {"netmask": "banana"}, "networks[0].netmask"),
        ([LINK, BOND, VLAN], {"netmask": None}, "networks[0].netmask"),
        ([LINK, BOND, VLAN], {"routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1", "services": [{}]}]}, "networks[0].routes[0].services[0]"),
    ],
)  # fmt: skip
def test_a_long_form_that_cannot_work_loads_and_is_refused(links, network, path):
    network = {key: value for key, value in (STATIC | network).items() if value}
    found = long_form({"links": links, "networks": [network]})
    assert bool(found) == bool(path)
    assert all(line.startswith(f"n0: networkData.{path}") for line in found)


def test_duplicates_are_found_between_forms():
    first = {"links": [LINK, BOND, VLAN], "networks": [STATIC]}
    nmstate = f"interfaces: [{{name: a, mac-address: '{MACS[0].upper()}', ipv4: {{address: [{{ip: 198.51.100.7}}]}}}}]"
    for second in (first, {"nmstate": nmstate, "nmstateKey": "nmstate"}):
        assert [line.partition(";")[0] for line in long_form(first, second)] == [
            "n1: networkData: 198.51.100.7 already belongs to n0",
            f"n1: networkData: {MACS[0]} already belongs to n0",
        ]
