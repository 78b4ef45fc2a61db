"""What `check` refuses before anything is applied."""

import pytest
import trustme
import yaml

from metalfleet.cli.main import main
from metalfleet.kube.objects import merge
from support.bare_metal import DHCP, IMAGED, ON_A_NODE, fleet, host
from support.settings import environment, mistakes

DATABASE = {"host": "db", "name": "ironic", "username": "u", "password": "p"}
HA = {"highAvailability": True, "database": DATABASE}
RELAYED = {"networkCIDR": "10.1.0.0/24", "rangeBegin": "10.1.0.10", "rangeEnd": "10.1.0.20"}
AGENT = {"kernel": "http://example.com/k", "initramfs": "file:///r"}
TRUNK = {"type": "idle", "mode": "trunk", "nativeVLAN": 1, "allowedVLANs": ["10-20"]}


def network(**fields):
    return merge(ON_A_NODE, {"networking": fields})


def dhcp(**fields):
    return {**network(dhcp={**DHCP, **fields}), "version": "37.0"}


def switches(*networks):
    return {"networkingService": {"providerNetworks": list(networks)}}


@pytest.mark.parametrize(
    "ironic",
    [
        {},
        HA,
        {**HA, "tls": {"insecureRPC": False}, "prometheusExporter": {"disableServiceMonitor": True}},
        dhcp(gatewayAddress="172.22.0.1", extraRanges=[RELAYED]),
        {**network(dhcp={"extraRanges": [RELAYED]}), "version": "latest"},
        network(ipAddress="fd00::2", dhcp={"networkCIDR": "fd00::/64", "rangeBegin": "fd00::10", "rangeEnd": "fd00::ff"}),
        network(keepalived={"additionalVIPs": [{"ipAddress": "10.0.0.1", "interface": "eno3"}]}),
        {"networking": {"disableHostNetwork": True, "ingress": {"host": "ironic.example.com"}}},
        {"agentImages": [AGENT, {**AGENT, "architecture": "aarch64"}]},
        switches(TRUNK),
    ],
)  # fmt: skip
def test_what_ironics_webhook_accepts_is_accepted_unless_no_host_could_be_enrolled(ironic):
    said = mistakes({"bareMetal": fleet(ironic=ironic)})
    assert ["no host could be enrolled" in each for each in said] == [True] * ("highAvailability" in ironic)


@pytest.mark.parametrize(
    ("ironic", "expected"),
    [
        ({"highAvailability": True}, "database: is required with highAvailability"),
        ({**HA, **ON_A_NODE}, "networking.ipAddress: cannot be combined with highAvailability"),
        ({**HA, "prometheusExporter": {}}, "prometheusExporter.disableServiceMonitor: must be true"),
        ({"tls": {"insecureRPC": False}}, "tls.insecureRPC: applies only with highAvailability"),
        ({"database": {"host": "db", "username": "u", "password": "p"}}, "database.name: is required"),
        ({"networking": {"disableHostNetwork": True, "bindInterface": True}}, "networking.bindInterface: cannot be"),
        (network(ipAddress="172.22.0.256"), "networking.ipAddress: '172.22.0.256' is not an IP address"),
        (network(externalIP="10.0.0.1", ingress={"host": "a.example.com"}), "networking.ingress: cannot be combined"),
        (network(externalCallbackURL="https://a.example.com"), "networking.externalCallbackURL: needs its pair"),
        ({"networking": {"dhcp": DHCP}}, "networking.dhcp: needs ipAddress, interface or macAddresses"),
        (dhcp(serveDNS=True, dnsAddress="10.0.0.1"), "networking.dhcp.dnsAddress: cannot be combined with serveDNS"),
        (dhcp(rangeEnd=None), "networking.dhcp.rangeEnd: is required"),
        (dhcp(rangeEnd="172.22.1.5"), "networking.dhcp.rangeEnd: 172.22.1.5 is outside networkCIDR"),
        (dhcp(rangeEnd="172.22.0.50"), "networking.dhcp.rangeBegin: 172.22.0.100 comes after rangeEnd"),
        (network(ipAddress="10.0.0.1", dhcp=DHCP), "networking.ipAddress: 10.0.0.1 is outside dhcp.networkCIDR"),
        (dhcp(extraRanges=[DHCP]), "networking.dhcp.extraRanges[0]: overlaps the range"),
        (dhcp(extraRanges=[{**RELAYED, "networkCIDR": "0.0.0.0/0"}]), "networking.dhcp.extraRanges[0].networkCIDR"),
        (dhcp(extraRanges=[{**RELAYED, "gatewayAddress": "10.2.0.1"}]), "networking.dhcp.extraRanges[0].gatewayAddress"),
        (network(dhcp={**DHCP, "extraRanges": [RELAYED]}), "networking.dhcp.extraRanges: needs a newer Ironic"),
        (network(interface=None, keepalived={}), "networking.keepalived: needs both ipAddress and interface"),
        ({"prometheusExporter": {"bindAddress": "127.0.0.1"}}, "prometheusExporter.bindAddress: is loopback"),
        ({"version": "36.0"}, "version: must be '35.0', '37.0', '38.0' or 'latest', not '36.0'"),
        ({"agentImages": [{**AGENT, "kernel": "ftp://example.com/k"}]}, "agentImages[0].kernel: 'ftp://example.com/k'"),
        ({"agentImages": [AGENT, AGENT]}, "agentImages[1].architecture: is the same"),
        (switches(TRUNK, TRUNK), "networkingService.providerNetworks[1].type: is the same"),
        (switches({**TRUNK, "mode": "access"}), "networkingService.providerNetworks[0].allowedVLANs: is required in"),
        (switches({**TRUNK, "allowedVLANs": ["20-10"]}), "networkingService.providerNetworks[0].allowedVLANs[0]"),
        (switches({**TRUNK, "allowedVLANs": ["4095"]}), "networkingService.providerNetworks[0].allowedVLANs[0]"),
        # Upstream checks none of the rest.
        (network(ipAddress="172.22.0.150", dhcp=DHCP), "networking.ipAddress: 172.22.0.150 is in the DHCP range"),
        (dhcp(gatewayAddress="172.22.0.100"), "networking.dhcp.gatewayAddress: 172.22.0.100 is in the DHCP range"),
        (dhcp(gatewayAddress="10.0.0.1"), "networking.dhcp.gatewayAddress: 10.0.0.1 is outside"),
        ({"networking": {"interface": "eno2"}}, "nodeSelector: is required with networking.interface"),
        ({"username": "a:b", "password": "p"}, "username: may hold only"),
        ({"spec": {"networking": {"dhcp": DHCP}}}, "spec.networking: cannot be overridden here"),
        ({"inspectorUrl": "http://192.0.2.1:5050/v1/"}, "inspectorUrl: Ironic now inspects hosts by itself"),
        ({"url": "https://ironic.example.com"}, "url: is for an Ironic elsewhere"),
    ],
)  # fmt: skip
def test_a_bad_ironic_is_refused_at_its_path(ironic, expected):
    [mistake] = mistakes({"bareMetal": fleet(ironic=ironic)})
    assert mistake.startswith(f"bareMetal.ironic.{expected}")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (fleet(mode="external"), "ironic.url: is required"),
        (fleet(mode="external", ironic={"url": "https://u:hunter2@example.com"}), "ironic.url: holds a login"),
        (fleet(mode="existing", operator={"image": "x"}), "operator: has no effect in existing mode"),
        (fleet(mode="developer"), "ironic.networking.ipAddress: is required"),
        (fleet(mode="pivot"), "ironic.networking: needs ipAddress and interface"),
        (fleet(operator={"deployKernelUrl": "http://example.com/k"}), "operator.deployRamdiskUrl: is required"),
        (fleet(operator={"env": {"IRONIC_INSPECTOR_ENDPOINT": "x"}}), "operator.env.IRONIC_INSPECTOR_ENDPOINT: Ironic now"),
        (fleet(ironicInspectorUrl="http://example.com"), "ironicInspectorUrl: Ironic now inspects"),
        (fleet(host("pxe", bmc={"address": "ipmi://192.0.2.1"})), "ironic.networking.dhcp: is required, as these hosts"),
        (fleet(host("a", bmc={"address": "172.22.0.120"}), ironic=dhcp()), "hosts: a: bmc.address: 172.22.0.120 is in"),
        (fleet(host("a", networkData={"address": "172.22.0.120/24"}), ironic=dhcp()), "hosts: a: networkData: 172.22"),
    ],
)  # fmt: skip
def test_settings_that_cannot_work_together_are_refused(settings, expected):
    [mistake] = mistakes({"bareMetal": settings})
    assert mistake.startswith(f"bareMetal.{expected}")
    assert "hunter2" not in mistake


def test_two_instances_share_no_dhcp_network_cluster_or_machine():
    machine, clusters = host("twice"), {name: {"kubeconfig": name} for name in ("mgmt", "other")}
    first = fleet(machine, name="a", ironic=dhcp())
    assert mistakes(
        {"clusters": clusters, "bareMetal": [first, {**first, "name": "b", "cluster": "other"}]}
    ) == [
        "bareMetal[1].ironic.networking.dhcp: a serves DHCP on 172.22.0.0/24 too; keep one",
        "bareMetal[1].hosts: twice: a has the same boot MAC or BMC; keep one",
    ]
    assert mistakes({"bareMetal": [fleet(name="a"), fleet(name="b")]}) == [
        "bareMetal[1].mode: a installs Metal3 on this cluster already; use `existing`"
    ]


def certificate(*names):
    issued = trustme.CA().issue_cert("ironic.ironic.svc", *names)
    return {"tls": {"certificate": issued.cert_chain_pems[0].bytes().decode(), "key": "key"}}


LINK = {"id": "a", "type": "phy", "ethernet_mac_address": "52:54:00:00:00:01"}
BOND = LINK | {"id": "b", "type": "bond", "bond_mode": "802.3ad", "bond_links": ["a"], "mtu": 9000}
NETWORK = {"id": "n", "network_id": "n", "type": "ipv4_dhcp", "link": "a"}
ROUTE = {"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1"}
STATIC = NETWORK | {"type": "ipv4", "ip_address": "192.0.2.9", "netmask": "255.255.255.0", "routes": [ROUTE]}
ON_FILE = merge(IMAGED, {"image": {"url": "file:///images/os.raw"}})


def networked(*links, network=NETWORK, **more):
    return fleet(host("a", networkData={"links": [*links], "networks": [network], **more}))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (fleet(ironic=HA), "ironic.tls: with highAvailability"),
        (fleet(ironic=HA | certificate()), "ironic.tls: with highAvailability"),
        (fleet(ironic=HA | certificate("192.0.2.1")), None),
        (fleet(ironic=HA | {"tls": {"insecureRPC": True}}), None),
        (fleet(ironic=HA | {"tls": {"enabled": False}}), None),
        *((fleet(ironic={"database": DATABASE | {"password": f"p{each}ss"}}), "ironic.database.password") for each in "@%$"),
        (fleet(host("a", **ON_FILE)), None),
        (fleet(host("a", **ON_FILE), operator={"version": "v0.14.0"}), "hosts: a: image.url"),
        (networked(LINK, BOND, network=STATIC), None),
        (networked(LINK, network={"id": "n", "type": "ipv4_dhcp", "link": "a"}), "hosts: a: networkData.networks[0].network_id"),
        (networked({"id": "a", "type": "phy"}), "hosts: a: networkData.links[0].ethernet_mac_address"),
        (networked(LINK, BOND | {"bond_mode": "lacp"}), "hosts: a: networkData.links[1].bond_mode"),
        (networked(LINK, network=STATIC | {"ip_address": "192.0.2.9/24"}), "hosts: a: networkData.networks[0].ip_address"),
        (networked(LINK, network=STATIC | {"routes": [ROUTE | {"gateway": "::1"}]}), "hosts: a: networkData.networks[0].routes[0].gateway"),
        (networked(LINK, services=[{"type": "ntp", "address": "192.0.2.1"}]), "hosts: a: networkData.services[0].type"),
        (fleet(host("a", networkData={"address": "192.0.2.9/32"})), "hosts: a: networkData.address"),
    ],
)  # fmt: skip
def test_what_upstream_takes_and_cannot_do_still_loads_and_is_named(settings, expected):
    [component] = environment({"bareMetal": settings}).components
    assert [str(each)[: len(expected or "")] for each in component.unworkable()] == [expected] * bool(
        expected
    )


def test_check_refuses_it_too(tmp_path, capsys):
    config = {"clusters": {"mgmt": {"kubeconfig": "mgmt"}}, "bareMetal": {"ironic": HA}}
    file = tmp_path / "Pulumi.site.yaml"
    file.write_text(yaml.safe_dump({"config": {f"metalfleet:{key}": value for key, value in config.items()}}))
    assert main(["check", str(file)]) == 1
    assert "bareMetal.ironic.tls: with highAvailability" in capsys.readouterr().err
