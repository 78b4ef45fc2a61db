"""What metalfleet refuses for Ironic's sake is what real Ironic cannot work with."""

import copy

import pytest
import trustme
from pydantic import ValidationError

from metalfleet.components.bare_metal.hosts.network_data import NetworkData
from metalfleet.components.bare_metal.ironic.args import IronicArgs
from metalfleet.components.bare_metal.ironic.objects import prerequisites
from metalfleet.components.common.fields import leaves
from metalfleet.sandbox.processes import free_port
from support.real_ironic.server import ironic

pytestmark = pytest.mark.long

MAC = "52:54:00:00:00:01"
LINK = {"id": "eth0", "type": "phy", "ethernet_mac_address": MAC}
BOND = LINK | {"id": "bond0", "type": "bond", "bond_mode": "802.3ad", "bond_links": ["eth0"]}
DHCP = {"id": "n", "network_id": "n", "type": "ipv4_dhcp", "link": "eth0"}
STATIC = DHCP | {"type": "ipv4", "ip_address": "192.0.2.10", "netmask": "255.255.255.0"}
NETWORKS = {
    "IPv4": ({"address": "192.0.2.10/24"}, True),
    "gateway, DNS and VLAN": ({"address": "192.0.2.10/24", "gateway": "192.0.2.1", "nameservers": ["192.0.2.2", "2001:db8::2"], "vlan": 7}, True),
    "IPv6": ({"address": "2001:db8::10/64", "gateway": "fe80::1"}, True),
    "IPv6 /128": ({"address": "2001:db8::10/128"}, True),
    "/31": ({"address": "192.0.2.10/31"}, True),
    "/32": ({"address": "192.0.2.10/32"}, False),
    "DHCP": ({"links": [LINK], "networks": [DHCP]}, True),
    "no routes": ({"links": [LINK], "networks": [STATIC]}, True),
    "bond": ({"links": [LINK, BOND], "networks": [STATIC | {"link": "bond0", "routes": []}]}, True),
    "interfaces": ({
        "interfaces": [
            {"interface": "bond0", "bond": {"interfaces": ["eno1", "eno2"], "mode": "802.3ad", "hashPolicy": "layer3+4", "lacpRate": "fast"}, "mtu": 9000},
            {"interface": "data", "vlan": {"id": 7, "link": "bond0"}, "prefix": 24, "gateway": "fe80::1", "routes": [{"to": "10.0.0.0/8", "via": "192.0.2.2"}]},
            {"interface": "eno3", "ipv6": "slaac"},
        ],
        "bootInterface": "eno1", "macAddresses": {"eno2": "52:54:00:00:01:02", "eno3": "52:54:00:00:01:03"},
        "ipAddresses": {"data": "192.0.2.10 2001:db8::10/64"}, "gateway": "192.0.2.1", "nameservers": ["2001:db8::2"],
    }, True),
    "a route's DNS without a type": ({"links": [LINK], "networks": [STATIC | {"routes": [
        {"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1", "services": [{"address": "192.0.2.2"}]},
    ]}]}, False),
    "unknown bond mode": ({"links": [LINK, BOND | {"bond_mode": "lacp"}], "networks": [DHCP]}, False),
    "no network_id": ({"links": [LINK], "networks": [{"id": "n", "type": "ipv4_dhcp", "link": "eth0"}]}, False),
    "no MAC": ({"links": [{"id": "eth0", "type": "phy"}], "networks": [DHCP]}, False),
    "half a route": ({"links": [LINK], "networks": [STATIC | {"routes": [{"gateway": "192.0.2.1"}]}]}, False),
}  # fmt: skip


def enrol(client, **fields):
    return client.post("nodes", json={"driver": "redfish", **fields})


@pytest.fixture(scope="module")
def client(sandbox):
    with ironic(sandbox) as started:
        yield started


@pytest.mark.parametrize(("given", "works"), NETWORKS.values(), ids=NETWORKS)
def test_network_data_is_refused_exactly_where_ironic_refuses_it(client, given, works):
    data = NetworkData.model_validate(given)
    answer = enrol(client, network_data=data.document(MAC))
    assert (answer.status_code, not any(data.unworkable())) == (201 if works else 400, works), answer.text


def test_no_slip_in_a_document_passes_that_ironic_refuses(client):
    whole = NetworkData.model_validate(NETWORKS["interfaces"][0]).document(MAC)
    passed = 0
    for *parents, last in [path for path, _ in leaves(whole)]:
        for value in (
            ...,
            None,
            7,
            True,
            "x",
            "192.0.2.9",
            "::ffff:192.0.2.9",
            "fe80::1%eth0",
            "2001:db8::9/112",
        ):
            holder = document = copy.deepcopy(whole)
            for key in parents:
                holder = holder[key]
            holder[last] = value
            if value is ...:
                del holder[last]
            try:
                data = NetworkData.model_validate(document)
            except ValidationError:
                continue
            if not any(data.unworkable()):
                answer, passed = enrol(client, network_data=data.document(MAC)), passed + 1
                assert answer.status_code == 201, (parents, last, value)
    assert passed > 50


@pytest.mark.parametrize("way_out", [None, "insecureRPC", "certificate"])
def test_high_availability_is_refused_exactly_where_no_host_could_be_enrolled(sandbox, tmp_path, way_out):
    """Its replicas call each other over TLS, by their node's address."""
    [ours] = [each["spec"] for each in prerequisites(IronicArgs()) if each["kind"] == "Certificate"]
    authority = trustme.CA()
    issued = authority.issue_cert(*ours["dnsNames"], *["127.0.0.1"] * (way_out == "certificate"))
    pems = {
        "cafile": authority.cert_pem,
        "cert_file": issued.cert_chain_pems[0],
        "key_file": issued.private_key_pem,
    }
    for key, pem in pems.items():
        pem.write_to_path(tmp_path / key)
    own = {"certificate": (tmp_path / "cert_file").read_text(), "key": (tmp_path / "key_file").read_text()}
    tls = {None: {}, "insecureRPC": {"insecureRPC": True}, "certificate": own}[way_out]
    database = {"host": "db.example.com", "name": "ironic", "username": "ironic", "password": "a-password"}
    args = IronicArgs.model_validate({"highAvailability": True, "database": database, "tls": tls})
    rpc = {"port": free_port(), "use_ssl": True, "insecure": way_out == "insecureRPC"}
    rpc |= {key: tmp_path / key for key in pems}
    with ironic(sandbox, DEFAULT={"rpc_transport": "json-rpc"}, json_rpc=rpc) as replica:
        answer = enrol(replica)
    if way_out:
        assert (answer.status_code, [*args.unworkable()]) == (201, [])
    else:
        assert "IP address mismatch" in answer.text
        assert any(args.unworkable())
