"""NMState in manifests and in OpenShift's files: translated, or kept."""

import json

import pytest
import yaml

from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.hosts.objects import host_objects

MAC = "52:54:00:12:34:56"
ADDRESS = {"enabled": True, "dhcp": False, "address": [{"ip": "198.51.100.7", "prefix-length": 24}]}
ETHERNET = {"name": "eno1", "type": "ethernet", "state": "up", "ipv4": ADDRESS}
DEFAULT = {"destination": "0.0.0.0/0", "next-hop-address": "198.51.100.1", "next-hop-interface": "eno1"}
STATE = {
    "interfaces": [ETHERNET],
    "routes": {"config": [DEFAULT]},
    "dns-resolver": {"config": {"server": ["198.51.100.2"]}},
}
HOST = {"bootMACAddress": MAC, "bmc": {"address": "redfish-virtualmedia://bmc"}}


def manifests(state, key="nmstate"):
    text = state if isinstance(state, str) else yaml.dump(state)
    secret = {"kind": "Secret", "metadata": {"name": "net"}, "stringData": {key: text}}
    spec = HOST | {"preprovisioningNetworkDataName": "net"}
    return yaml.dump_all([secret, {"kind": "BareMetalHost", "metadata": {"name": "n1"}, "spec": spec}])


def install_config(state):
    return yaml.dump({"platform": {"baremetal": {"hosts": [HOST | {"name": "n1", "networkConfig": state}]}}})


def document(fleet):
    return json.loads(fleet.hosts[0].network_data_json())


@pytest.mark.parametrize("text", [manifests(STATE), manifests(STATE, "networkData"), install_config(STATE)])
def test_an_address_its_gateway_and_dns_are_translated(load, text):
    fleet = load(text, "hosts.yaml")
    links, (network,), services = (document(fleet)[key] for key in ("links", "networks", "services"))
    assert links == [{"id": "eno1", "type": "phy", "ethernet_mac_address": MAC}]
    assert (network["ip_address"], network["netmask"]) == ("198.51.100.7", "255.255.255.0")
    assert network["routes"] == [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "198.51.100.1"}]
    assert services == [{"type": "dns", "address": "198.51.100.2"}]
    translated, assumed = fleet.notes
    assert translated.startswith("NMState is translated")
    assert assumed.endswith("is taken for the boot interface: n1")


def test_a_cluster_instance_brings_its_bond_and_login(load, examples):
    fleet = load((examples / "clusterinstance.yaml").read_text(), "site.yaml")
    first, second = fleet.hosts
    assert (first.name, first.boot_mode, first.architecture) == (
        "edge-1.example.com",
        "UEFISecureBoot",
        "x86_64",
    )
    assert [host.bmc.password.get_secret_value() for host in fleet.hosts] == [
        "example-password",
        "shared-secret",
    ]
    assert (second.labels, second.network_data) == ({"role": "worker"}, None)
    one, two, bond, vlan = document(fleet)["links"]
    assert [each["ethernet_mac_address"][-2:] for each in (one, two, bond)] == ["01", "02", "01"]
    assert (two["mtu"], bond["bond_miimon"], vlan["vlan_link"], vlan["vlan_id"]) == (9000, 140, "bond0", 80)
    assert [each["link"] for each in document(fleet)["networks"]] == ["bond0.80"]


def test_a_site_config_reads_as_its_cluster_instance_does(load, examples):
    text = (examples / "clusterinstance.yaml").read_text()
    secret, instance = yaml.safe_load_all(text)
    site = instance | {"kind": "SiteConfig", "spec": {"clusters": [instance["spec"]]}}
    assert load(yaml.dump_all([secret, site]), "site.yaml").hosts == load(text, "site.yaml").hosts


ZTP_NODE = {"hostName": "n1", "bmcAddress": "ipmi://a", "bootMACAddress": MAC}


def test_each_cluster_of_a_site_config_has_the_secrets_of_its_own_namespace(load):
    node = ZTP_NODE | {"bmcCredentialsName": {"name": "s"}}
    clusters = [{"clusterName": "edge", "nodes": [node]}]
    site = {"kind": "SiteConfig", "metadata": {"namespace": "site"}, "spec": {"clusters": clusters}}
    secrets = [
        {"kind": "Secret", "metadata": {"name": "s", "namespace": each}, "stringData": {"password": each}}
        for each in ("site", "edge")
    ]
    (host,) = load(yaml.dump_all([site, *secrets]), "site.yaml").hosts
    assert host.bmc.password.get_secret_value() == "edge"


@pytest.mark.parametrize(("status", "state"), [("True", "running"), ("False", "new")])
def test_the_nodes_of_an_installed_cluster_are_not_rebooted(load, status, state):
    instance = {
        "kind": "ClusterInstance",
        "spec": {"nodes": [ZTP_NODE | {"ironicInspect": "enabled"}]},
        "status": {"conditions": [{"type": "Provisioned", "status": status}]},
    }
    fleet = load(yaml.dump(instance), "site.yaml")
    assert [(host.state, host.spec) for host in fleet.hosts] == [(state, {})]
    (note,) = fleet.notes
    assert note.startswith("ZTP trusts any certificate")


def test_an_agent_config_needs_its_bmcs_from_the_stack(load, mistakes, command, examples):
    text = (examples / "agent-config.yaml").read_text()
    (line,) = mistakes(load, text, "agent-config.yaml")
    assert line.endswith("bmc.address: is not in a file of this kind; give it in hostOverrides")
    (host,) = load(text, "agent-config.yaml", hostOverrides={"lab-1": {"bmc": HOST["bmc"]}}).hosts
    assert (host.boot_mac_address, host.network_data.addresses) == ("52:54:00:aa:90:01", ["198.51.100.91"])
    code, table, notes = command(examples / "agent-config.yaml")
    assert (code, table.splitlines()[-1]) == (0, "1 host, read as agent-config")
    assert "give it in hostOverrides" in notes


def test_both_families_and_a_vlan_on_an_interface_that_is_not_listed(load):
    six = {"enabled": True, "address": [{"ip": "2001:db8::7", "prefix-length": 64}]}
    vlan = ETHERNET | {"name": "v7", "type": "vlan", "vlan": {"id": 7, "base-iface": "eno1"}, "ipv6": six}
    routes = [
        DEFAULT | {"next-hop-interface": "v7"},
        {"destination": "::/0", "next-hop-address": "2001:db8::1", "next-hop-interface": "v7"},
    ]
    found = document(load(manifests({"interfaces": [vlan], "routes": {"config": routes}}), "hosts.yaml"))
    assert [link["id"] for link in found["links"]] == ["eno1", "v7"]
    assert [(each["link"], each["routes"][0]["gateway"]) for each in found["networks"]] == [
        ("v7", "198.51.100.1"),
        ("v7", "2001:db8::1"),
    ]


def test_the_mac_addresses_of_a_bond_are_asked_for_and_not_guessed(load, refusals):
    bond = ETHERNET | {
        "name": "b",
        "type": "bond",
        "link-aggregation": {"mode": "802.3ad", "port": ["x", "y"]},
    }
    text = install_config({"interfaces": [bond]})
    assert all("is required" in line for line in refusals(load, text, "install-config.yaml"))
    given = {"bootInterface": "x", "macAddresses": {"y": "52:54:00:12:34:57"}}
    fleet = load(text, "install-config.yaml", hostOverrides={"n1": {"networkData": given}})
    assert [link["ethernet_mac_address"][-2:] for link in document(fleet)["links"]] == ["56", "57", "56"]


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"interfaces": [ETHERNET | {"type": "linux-bridge"}]}, "the type linux-bridge"),
        ({"interfaces": [ETHERNET | {"ipv4": ADDRESS | {"dhcp": True}}]}, "both DHCP and a static address"),
        (STATE | {"routes": {"config": [DEFAULT, DEFAULT | {"metric": 9}]}}, "two default routes"),
        (STATE | {"routes": {"config": [DEFAULT | {"table-id": 9}]}}, "another table"),
        ({"interfaces": [{"name": "eno1", "mtu": 9000}]}, "neither an address nor DHCP"),
        (STATE | {"route-rules": {"config": [{"ip-from": "192.0.2.0/24"}]}}, "route rules"),
    ],
)
def test_what_cannot_be_translated_is_refused_until_an_override_takes_its_place(load, state, cause):
    for idle in ({}, {"networkData": {"macAddresses": {"eno1": MAC}}}):
        ((_, line),) = load(manifests(state), "hosts.yaml", hostOverrides={"n1": idle}).doubts
        assert cause in line
        assert "inventory.nmstate to keep" in line
    assert not load(manifests(state), "hosts.yaml", hostOverrides={"n1": {"networkData": None}}).doubts


def test_an_override_of_another_form_replaces_the_nmstate_and_keeps_the_defaults(load):
    defaults = {
        "state": "new",
        "bmc": {"username": "a", "password": "b"},
        "networkData": {"gateway": "203.0.113.1"},
    }
    text, address = manifests(STATE, "networkData"), {"address": "203.0.113.7/24"}
    assert document(load(text, "h.yaml", hostDefaults=defaults)) == document(load(text, "h.yaml"))
    (host,) = load(
        text, "h.yaml", hostDefaults=defaults, hostOverrides={"n1": {"networkData": address}}
    ).hosts
    assert host.network_data.to_dict() == address | {"gateway": "203.0.113.1"}


@pytest.mark.parametrize("key", ["nmstate", "networkData"])
def test_kept_nmstate_is_passed_on_unchanged_and_shows_no_password(load, key):
    text = "# as typed\ninterfaces:\n-   {name: br0, type: linux-bridge, 802.1x: {password: hunter2}}\n"
    fleet = load(manifests(text, key), "hosts.yaml", inventory={"nmstate": "keep"})
    _, secret, host = host_objects(fleet.hosts[0], "metal3", movable=False)
    assert host["spec"]["preprovisioningNetworkDataName"] == secret["metadata"]["name"]
    assert {name: value.get_secret_value() for name, value in secret["stringData"].items()} == {key: text}
    assert "linux-bridge" in (shown := json.dumps(secret["stringData"][key].shown))
    assert "hunter2" not in shown + repr(fleet)
    assert fleet.notes == ()


def test_nmstate_inside_a_file_is_kept_with_its_types(load):
    state = {"interfaces": [ETHERNET | {"mac-address": MAC, "mtu": 9000}]}
    (host,) = load(install_config(state), "install-config.yaml", inventory={"nmstate": "keep"}).hosts
    assert yaml.safe_load(host.network_data.nmstate.get_secret_value()) == state


def test_upstreams_ironic_is_not_given_nmstate(load):
    hosts = load(manifests(STATE), "hosts.yaml", inventory={"nmstate": "keep"}).hosts
    assert not [*BareMetalOperatorArgs(mode="existing", hosts=hosts).unworkable()]
    (problem,) = BareMetalOperatorArgs(hosts=hosts).unworkable()
    assert "do not read NMState" in problem.message
