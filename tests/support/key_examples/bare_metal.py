"""Bare metal."""

from metalfleet.catalog import versions
from metalfleet.kube.objects import merge
from support.key_examples.base import CLUSTERS, MGMT, ROOT_PEM, SECRET, Example, certificate, under

LOGIN = {"bmc": {"username": "metal", "password": SECRET}}
IMAGE = {"url": "https://images.example.com/os-1.qcow2", "checksum": "https://images.example.com/os-1.sha256", "checksumType": "sha256", "format": "qcow2"}  # fmt: skip
HINTS = {"wwn": "0x5000c500a1b2c3d1"}


def host(number, **settings):
    address = f"redfish-virtualmedia://192.0.2.{number}/redfish/v1/Systems/1"
    return {
        "name": f"n{number}",
        "bootMACAddress": f"52:54:00:aa:10:0{number}",
        "bmc": {"address": address},
        **settings,
    }


def metal(**settings):
    return {**MGMT, "bareMetal": {"hostDefaults": {"state": "new", **LOGIN}, **settings}}


def hosts(*listed, edits=(), **settings):
    return Example(metal(mode="existing", hosts=[*listed], **settings), "bareMetal.hosts[0]", tuple(edits))


def inventory(file, *edits, **options):
    return Example(
        metal(mode="existing", hosts=file, inventory=options, removingHosts=1), "bareMetal.inventory", edits
    )


HOST = "bareMetal/hosts/0"
DHCP = {"networkCIDR": "172.22.0.0/24", "rangeBegin": "172.22.0.100", "rangeEnd": "172.22.0.200"}
ON_A_NODE = {
    "nodeSelector": {"provisioning": "true"},
    "networking": {"interface": "eno2", "ipAddress": "172.22.0.2"},
}
DATABASE = {"host": "db.example.com", "name": "ironic", "username": "ironic", "password": SECRET}
AGENT = {
    "kernel": "https://images.example.com/ipa-1.kernel",
    "initramfs": "https://images.example.com/ipa-1.initramfs",
}
NETWORKING = "bareMetal/ironic/networking"
BARE_METAL = {
    "a provisioned host": hosts(
        merge(host(1, state="new", image=IMAGE, reimage=IMAGE["url"], rootDeviceHints=HINTS, cleaning=True, online=True, labels={"rack": "r1"}, userData=SECRET), LOGIN),
        edits=[
            {f"{HOST}/bootMACAddress": "52:54:00:aa:10:09", f"{HOST}/replacesMAC": "52:54:00:aa:10:01"},
            {f"{HOST}/name": "n9", f"{HOST}/renamedFrom": "n1"},
            {f"{HOST}/image/ociAuthSecretName": "pull", f"{HOST}/image/url": "oci://registry.example.com/os:1"},
        ],
    ),
    "a login on the cluster": Example(
        metal(mode="existing", hostDefaults={"state": "new"}, hosts=[merge(host(1), {"bmc": {"credentialsName": "theirs"}})]),
        "bareMetal.hosts[0].bmc.credentialsName",
    ),
    "a rollout of nodes": Example(
        metal(
            cluster="mgmt", hostDefaults={"state": "new", **LOGIN}, rollout={"maxUnavailable": 2},
            hosts=[host(1, labels={"rack": "r1"}, nodeOf="edge", kubernetesNode="n1.example.com")],
        ) | {"clusters": CLUSTERS},
        ("bareMetal.rollout", "bareMetal.hosts[0].node", "bareMetal.hosts[0].kubernetesNode"),
        ({"bareMetal/rollout/by": "rack"}, {"bareMetal/rollout/down": ["n1"]}, {f"{HOST}/nodeOf": "spare"}),
    ),
    "an idle host": hosts(
        host(1, cleaning=True, inspection=1, networkData={"address": "198.51.100.31/24", "gateway": "198.51.100.1"}, raid={
            "hardwareRAIDVolumes": [{"level": "1", "controller": "RAID.1", "physicalDisks": ["d1", "d2"]}],
        }),
    ),
    "software RAID": hosts(
        host(1, cleaning=True, raid={"softwareRAIDVolumes": [{"level": "1"}, {"level": "0", "physicalDisks": [{"deviceName": "/dev/sda"}, HINTS]}]}, networkData={
            "links": [{"id": "eno1", "type": "phy", "ethernet_mac_address": "52:54:00:aa:10:01"}],
            "networks": [{"id": "eno1", "network_id": "eno1", "link": "eno1", "type": "ipv4_dhcp"}],
            "services": [{"type": "dns", "address": "192.0.2.53"}],
        }),
    ),
    "a host that is off": hosts(host(1, image=IMAGE, rootDeviceHints=HINTS, cleaning=True, online=False)),
    "a host with firmware": Example(
        metal(mode="existing", hosts=[host(1, image=IMAGE, rootDeviceHints=HINTS, maintenance=False, reboot=1, allowQuorumLoss=False, firmware={
            "settings": {"ProcTurboMode": "Disabled"}, "servicing": "reboot",
            "updates": {"bios": {"url": "https://firmware.example.com/bios-2.exe", "version": "2.1.0"}},
        })]),
        tuple(f"bareMetal.hosts[0].{key}" for key in ("firmware", "maintenance", "reboot", "allowQuorumLoss")),
    ),
    "a spare host": hosts(host(1, cleaning=False)),
    "a running host": hosts(host(1, state="running", attach=False)),
    "a fleet": Example(
        metal(mode="existing", hosts=[host(1, image=IMAGE, rootDeviceHints=HINTS, onRemove="deprovision", cleaning=True)], removingHosts=1, hostOverrides={"n1": {"reimage": IMAGE["url"]}}),
        edits=(
            {"bareMetal/hostDefaults": {"state": "new", "raid": {"hardwareRAIDVolumes": []}, **LOGIN}},
            {"bareMetal/hostOverrides": {"n1": {"reimage": IMAGE["url"], "image": {"url": "https://images.example.com/other.qcow2"}}}},
            {"bareMetal/hosts": [], "bareMetal/hostOverrides": None},
        ),
    ),
    "an inventory": inventory(
        "hosts.csv",
        {"bareMetal/inventory/columns": {"Rack": "labels.rack", "Wipe": "cleaning"}},
        {"bareMetal/inventory/bmcScheme": "ipmi"},
        {"bareMetal/inventory/format": "yaml", "bareMetal/hosts": "hosts.json", "bareMetal/inventory/columns": None},
        {"bareMetal/inventory": None, "bareMetal/hosts": "hosts.json"},
        bmcScheme="redfish", columns={"Rack": "labels.rack", "Wipe": "ignore"},
    ),
    "NetBox": inventory("devices.csv", bmcScheme="redfish", interfaces="interfaces1.csv", bootInterface="eno1"),
    "nodes without names": inventory("instackenv.json", namePrefix="node-"),
    "Ironic": Example(
        metal(
            mode="production",
            operator={"version": versions.BARE_METAL_OPERATOR, "deployKernelUrl": AGENT["kernel"], "deployRamdiskUrl": AGENT["initramfs"]},
            certManager={"version": versions.CERT_MANAGER},
            ironic=merge(ON_A_NODE, {
                "version": "37.0", "username": "metal", "password": SECRET, "tls": certificate(), "agentImages": [AGENT],
                "operator": {"version": versions.IRONIC_OPERATOR},
                "prometheusExporter": {},
                "networkingService": {"providerNetworks": [{"type": "idle", "mode": "trunk", "nativeVLAN": 10, "allowedVLANs": ["20"]}]},
                "networking": {
                    "dhcp": DHCP | {"gatewayAddress": "172.22.0.1", "extraRanges": [{"networkCIDR": "172.23.0.0/24", "rangeBegin": "172.23.0.100", "rangeEnd": "172.23.0.200", "gatewayAddress": "172.23.0.1"}]},
                    "keepalived": {"additionalVIPs": [{"ipAddress": "192.0.2.9", "interface": "eno1"}]},
                },
            }),
        ),
        ("bareMetal.ironic", "bareMetal.operator", "bareMetal.certManager", "bareMetal.mode", "bareMetal.adopt"),
        ({f"{NETWORKING}/dhcp/networkCIDR": "172.22.0.0/23"}, {f"{NETWORKING}/dhcp/extraRanges/0/networkCIDR": "172.23.0.0/23"}),
    ),
    "Ironic on a node": Example(metal(mode="production", ironic=ON_A_NODE), "bareMetal.mode"),
    "Ironic with a database": Example(
        metal(ironic={"highAvailability": True, "database": DATABASE, "tls": {"insecureRPC": True}, "networking": {"ingress": {"host": "ironic.example.com"}}}, certManager={}),
        ("bareMetal.ironic", "bareMetal.certManager"),
        (
            {"bareMetal/ironic/highAvailability": False, "bareMetal/ironic/tls": None},
            under("bareMetal/ironic/tls", {"insecureRPC": False, **certificate(name="192.0.2.2")}),
        ),
    ),
    "an external Ironic": Example(metal(mode="external", ironic={"url": "https://ironic.example.com:6385/v1/", "ca": ROOT_PEM}), "bareMetal.ironic"),
}  # fmt: skip
