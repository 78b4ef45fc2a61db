"""Stacks that between them use every key of the configuration, for `keys`.

Each is set up so that an edit does its worst: hosts are cleaned, consents are given, and repositories prune.
"""

import json
from typing import NamedTuple

import trustme
from pydantic import SecretStr

from metalfleet.catalog import versions
from metalfleet.kube.objects import merge
from support.ocm_fleet import HUB_ARN, kubeconfig
from support.self_managed_rancher import INFRASTRUCTURE


class Example(NamedTuple):
    config: dict
    within: str | tuple[str, ...] = ""
    """How the paths of the keys start that are edited here. The others only support those."""
    edits: tuple[dict, ...] = ()
    """Those that the walk would not think of, as values by path. The first path is the key; None removes."""
    mistakes: tuple[str, ...] = ()
    """The paths of keys to which no edit is valid."""


def pem(blob):
    return blob.bytes().decode()


CA, OTHER_CA = trustme.CA(), trustme.CA()
ROOT_PEM, PEM = pem(CA.cert_pem), pem(OTHER_CA.cert_pem)
HOSTNAME = "rancher.example.com"
SECRET = SecretStr("0123456789abcdef-1")
CLUSTERS = {name: {"kubeconfig": name} for name in ("mgmt", "harvester", "edge", "spare", "other")}
MGMT = {"clusters": {"mgmt": {"kubeconfig": "mgmt"}}}
FILES = {
    "hosts.csv": "name,bootMACAddress,bmc.address,online,Wipe,Rack\nn1,52:54:00:aa:10:01,192.0.2.11,false,true,r1\n",
    "hosts.json": '[{"name": "n2", "cleaning": true, "bootMACAddress": "52:54:00:aa:10:02", "bmc": {"address": "redfish://192.0.2.12"}}]',
    "devices.csv": "Name,Status,Site,Rack,Role,Manufacturer,Type,IP Address,OOB IP\nn1,Staged,S,R1,Server,Dell,R660,,192.0.2.61/24\n",
    **{
        f"interfaces{n}.csv": "Device,Name,Primary MAC,MAC Addresses,Management Only\n"
        f"n1,eno1,52:54:00:AA:6{n}:01,52:54:00:AA:6{n}:01,False\nn1,eno2,52:54:00:AA:6{n}:02,52:54:00:AA:6{n}:02,False\n"
        for n in (1, 2)
    },
    "instackenv.json": '{"nodes": [{"pm_type": "ipmi", "pm_addr": "192.0.2.5", "mac": ["52:54:00:aa:10:05"]}]}',
    **{f"{name}.kubeconfig": kubeconfig(name) for name in "abcd"},
    **{f"spokes{n}/{name}.kubeconfig": kubeconfig(name) for n, names in ((1, "efg"), (2, "ef")) for name in names},
    "two.kubeconfig": json.dumps({part: [json.loads(kubeconfig(name))[part][0] for name in ("h", "other")] for part in ("clusters", "users", "contexts")}),
}  # fmt: skip


def certificate(ca=CA, name=HOSTNAME):
    issued = ca.issue_cert(name)
    return {"certificate": pem(issued.cert_chain_pems[0]), "key": SecretStr(pem(issued.private_key_pem))}


def under(prefix, changes):
    return {f"{prefix}/{key}": value for key, value in changes.items()}


def renewed(prefix):
    """A new certificate and its key, as an edit of each."""
    changes = under(prefix, certificate())
    return changes, dict(reversed(changes.items()))


def paired(prefix, changes):
    """An edit that takes all of these keys, counted for each."""
    return [under(prefix, {key: changes[key], **changes}) for key in changes]


# Bare metal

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

# Rancher and what is inside

SERVER = {"hostname": HOSTNAME, "bootstrapPassword": SECRET}
FULL_SERVER = SERVER | {
    "version": versions.RANCHER, "tls": {"source": "secret", "ca": ROOT_PEM, **certificate()}, "features": {"uiextension": True},
    "proxy": {"url": SecretStr("http://proxy.example.com:3128")}, "registry": {"host": "registry.example.com", "username": "u", "password": SECRET},
}  # fmt: skip
VCLUSTER = "rancherVcluster"
DIRECTORY = {
    "servers": ["ldap.example.com"],
    "serviceAccountPassword": SECRET,
    "userSearchBase": "dc=example",
}
LOGINS = {
    "genericoidc": {"issuer": "https://id.example.com", "clientId": "rancher", "clientSecret": SECRET},
    "keycloak": {"idpMetadataContent": "<xml/>", "spCert": ROOT_PEM, "spKey": SECRET, "uidField": "uid", "userNameField": "user", "displayNameField": "name", "groupsField": "groups"},
    "github": {"clientId": "rancher", "clientSecret": SECRET},
    "openldap": {**DIRECTORY, "serviceAccountDistinguishedName": "cn=rancher"},
    "activedirectory": {**DIRECTORY, "serviceAccountUsername": "rancher"},
}  # fmt: skip


def vcluster(**settings):
    return {"clusters": CLUSTERS, VCLUSTER: {"cluster": "mgmt", **SERVER, **settings}}


def harvester(**settings):
    return {"clusters": CLUSTERS, "harvesterMcm": {"cluster": "harvester", "manager": "mgmt", **settings}}


def content(*edits, **settings):
    config = harvester(content=settings, uiExtension={"existing": True})
    return Example(
        config, "harvesterMcm.content", tuple(under("harvesterMcm/content", each) for each in edits)
    )


def login(provider):
    other = "github" if provider != "github" else "genericoidc"
    allowed = {"allowedPrincipalIds": ["local://u-1"]}
    edit = {"login/provider": other, "login": {"provider": other, **LOGINS[other]}}
    return content(edit, login={"provider": provider, **LOGINS[provider], **allowed})


REPO = {"name": "apps", "repo": "https://git.example.com/apps", "keepResources": False}
RANCHER = {
    "a virtual cluster": Example(
        vcluster(
            **FULL_SERVER, storage={"deleteOnRemoval": True}, content={"features": {"token-hashing": True}},
            vcluster={"version": versions.VCLUSTER, "kubernetesVersion": versions.VCLUSTER_KUBERNETES},
        ),
        VCLUSTER,
        (
            *renewed(f"{VCLUSTER}/tls"),
            {f"{VCLUSTER}/hostname": "other.example.com", **under(f"{VCLUSTER}/tls", certificate(name="other.example.com"))},
            {f"{VCLUSTER}/tls/ca": PEM, **under(f"{VCLUSTER}/tls", certificate(OTHER_CA))},
            {f"{VCLUSTER}/tls/source": "rancher", f"{VCLUSTER}/tls": {}},
        ),
    ),
    "Let's Encrypt": Example(vcluster(tls={"source": "letsEncrypt", "email": "ops@example.com", "ca": ROOT_PEM}), f"{VCLUSTER}.tls"),
    "cert-manager in a virtual cluster": Example(vcluster(certManager={"version": versions.CERT_MANAGER}), f"{VCLUSTER}.certManager"),
    "the addon": Example(
        vcluster(route="addon", harvesterVersion="1.8", splitDns=True, ingressAddress="192.0.2.10", importHarvester=True, vcluster={"repository": "https://charts.example.com"}),
        VCLUSTER,
        ({f"{VCLUSTER}/cluster": "spare"}, {f"{VCLUSTER}/route": "chart", f"{VCLUSTER}/harvesterVersion": None}, {f"{VCLUSTER}/harvesterVersion": "1.7"}),
    ),
    **{f"login by {provider}": login(provider) for provider in LOGINS},
    "access": content(
        {"settings": {"ui-pl": "Example", "delete-inactive-user-after": "720h"}},
        {"features": {"uiextension": True}},
        {"users/0/id": "u-x7k2m"},
        {"projects/0/id": "p-x7k2m"},
        {"projects/0/backingNamespace": "p-x7k2m", "projects/0/id": "p-x7k2m"},
        {"projects/0/cluster": "local"},
        {"clusterBindings/0/cluster": "local"},
        settings={"ui-pl": "Example"}, features={"uiextension": False},
        users=[{"username": "ana", "password": SECRET, "globalRoles": ["user"]}],
        roles=[{"name": "viewer", "context": "cluster", "inherits": ["view-1"], "rules": [{"resources": ["pods"], "verbs": ["get"]}]}],
        globalBindings=[{"role": "user", "subjects": ["local://u-1"]}],
        clusterBindings=[{"role": "cluster-member", "subjects": ["local://u-1"]}],
        projects=[{
            "name": "Shop", "namespaces": ["shop"], "quota": {"limitsCpu": "8"}, "namespaceQuota": {"limitsCpu": "2"},
            "containerDefaults": {"limitsCpu": "1"}, "bindings": [{"role": "project-member", "subjects": ["local://u-1"]}],
        }],
    ),
    "Fleet": content(
        {"imports/0/cluster": "spare"},
        imports=[{"cluster": "edge", "labels": {"tier": "shop"}}, {"cluster": "other", "harvester": False}],
        gitRepos=[
            REPO | {"selector": {"tier": "shop"}, "branch": "main", "paths": ["a"], "username": "git", "password": SECRET},
            REPO | {"name": "base", "clusters": ["edge"], "revision": "v1", "sshKey": SECRET},
        ],
    ),
}  # fmt: skip

# Harvester

POOL = {"image": "ubuntu", "network": "vlan100", "sshUser": "ubuntu"}
GUEST = {"name": "shop", "kubernetesVersion": "v1.34.3+rke2r1", "protect": False, "labels": {"tier": "shop"}, "pools": [
    {"name": "servers", **POOL},
    {"name": "workers", "roles": ["worker"], "quantity": 2, "taints": [{"key": "gpu"}], **POOL},
]}  # fmt: skip
IMAGES = [{"name": "ubuntu", "url": "https://images.example.com/noble-1.img"}]
NETWORKS = [{"name": "vlan100", "vlan": 100, "route": {"cidr": "198.51.100.0/24", "gateway": "198.51.100.1"}}]
MCM = "harvesterMcm"
DEPLOYMENT = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "page"},
    "spec": {"replicas": 2},
}
NODE = {"hostname": "node1", "ip": "192.0.2.11", "interfaces": ["eno1"], "device": "/dev/sda"}
INSTALLER = {
    "version": "v1.8.2", "token": SECRET, "password": SECRET, "vip": "192.0.2.20", "subnet": "192.0.2.0/24", "gateway": "192.0.2.1",
    "dnsNameservers": ["192.0.2.53"], "systemSettings": {"log-level": "info"}, "nodes": [NODE, NODE | {"hostname": "node5", "ip": "192.0.2.15", "role": "worker"}],
}  # fmt: skip
HARVESTER = {
    "guests": Example(
        harvester(guests=[GUEST], images=IMAGES, networks=NETWORKS, deleteNamespaces=True, uiExtension={"existing": True}, content={"gitRepos": [REPO | {"selector": {"tier": "shop"}}]}),
        (f"{MCM}.guests", f"{MCM}.images", f"{MCM}.deleteNamespaces"),
        (
            {f"{MCM}/images": [], f"{MCM}/guests": []},
            {f"{MCM}/images/0/name": "noble", **{f"{MCM}/guests/0/pools/{n}/image": "noble" for n in (0, 1)}},
            {f"{MCM}/networks/0/name": "vlan", **{f"{MCM}/guests/0/pools/{n}/network": "vlan" for n in (0, 1)}},
            {f"{MCM}/networks/0/namespace": "other"},
            {f"{MCM}/guests/0/spec": {"rkeConfig": {"etcdSnapshotRestore": {"name": "yesterday"}}}},
        ),
    ),
    "a rollout of guests": Example(
        harvester(guests=[GUEST, GUEST | {"name": "mail"}], images=IMAGES, networks=NETWORKS, uiExtension={"existing": True}, rollout={"maxUnavailable": 2}),
        f"{MCM}.rollout",
        ({f"{MCM}/rollout/by": "tier"}, {f"{MCM}/rollout/down": ["mail"]}),
    ),
    "networks": Example(
        harvester(
            guests=[GUEST | {"name": name, "pools": [{"name": "all", "image": "default/x", "network": "default/x", "sshUser": "u"}]} for name in ("shop", "mail")], uiExtension={"existing": True},
            clusterNetworks=[{"name": "data", "uplinks": [{"nics": ["eno3"], "nodeSelector": {"rack": "r1"}}, {"name": "b", "nics": ["eno3"], "nodeSelector": {"rack": "r5"}}]}],
            networks=NETWORKS,
            ipPools=[{"name": "shop", "network": "default/x", "guests": ["shop"], "ranges": [{"subnet": "192.0.2.0/24"}, {"subnet": "198.51.100.0/24"}]}],
        ),
        (f"{MCM}.clusterNetworks", f"{MCM}.networks", f"{MCM}.ipPools"),
        ({f"{MCM}/networks/0/route/cidr": "198.51.100.0/25"}, {f"{MCM}/ipPools/0/guests": ["mail"]}),
    ),
    "workloads": Example(
        harvester(
            uiExtension={"version": versions.HARVESTER_UI_EXTENSION},
            adoptedGuests=[{"name": "old", "id": "c-m-x7k2m9qp", "kubernetesVersion": "v1.34.3+rke2r1", "quantities": {"workers": 2}}],
            workloads=[
                {"name": "page", "namespace": "page", "manifest": [DEPLOYMENT]},
                {"name": "podinfo", "namespace": "podinfo", "chart": {"name": "podinfo", "repository": "https://charts.example.com", "version": "6.9.0"}},
            ],
        ),
        MCM,
        ({f"{MCM}/cluster": "spare"}, {f"{MCM}/manager": "spare"}, {f"{MCM}/uiExtension/existing": True, f"{MCM}/uiExtension": {"existing": True}}),
    ),
    "the embedded Rancher": Example(harvester(manager="embedded", containerWorkloads=True, embedded={"serverUrl": "https://harvester.example.com", "forceUnsupported": True}), (f"{MCM}.embedded", f"{MCM}.containerWorkloads"),
        ({f"{MCM}/embedded": None, f"{MCM}/manager": "mgmt"},)),
    "the installer": Example(
        {"clusters": {"mgmt": {"kubeconfig": "mgmt"}}, MCM: {"cluster": "harvester", "installed": False, "installer": INSTALLER}},
        f"{MCM}.installer",
        ({f"{MCM}/installer/subnet": "192.0.2.0/25"}, {f"{MCM}/installed": True, "clusters": CLUSTERS, f"{MCM}/manager": "mgmt"}, {f"{MCM}/installer": None, f"{MCM}/installed": True, "clusters": CLUSTERS, f"{MCM}/manager": "mgmt"}),
    ),
}  # fmt: skip

# Cluster API

SELF = "selfManagedRancher"


def self_managed(provider, **settings):
    infrastructure = {"provider": provider, **INFRASTRUCTURE[provider]}
    return {
        SELF: merge(
            {"infrastructure": infrastructure, "rancher": SERVER, "deletionProtection": False}, settings
        )
    }


def other_provider(provider):
    name = "docker" if provider != "docker" else "aws"
    return {f"{SELF}/infrastructure/provider": name, SELF: self_managed(name)[SELF]}


def infrastructure(provider, **settings):
    config = self_managed(provider, infrastructure=settings)
    return Example(config, f"{SELF}.infrastructure", (other_provider(provider),))


ON_METAL = self_managed(
    "metal3", namespace="metal3", bootstrap={"dockerNetwork": "provisioning", "provisioningInterface": "eth0", "nodeSelector": {"a": "b"}},
    controlPlane={"replicas": 1}, providers={"ipam": {"version": versions.METAL3_IPAM}}, infrastructure={"endpoint": {"kubeVipVersion": versions.KUBE_VIP}},
) | {"bareMetal": {
    "cluster": "rancher", "mode": "pivot", "ironic": merge(ON_A_NODE, {"networking": {"dhcp": DHCP}}),
    "hostDefaults": {"state": "new", "labels": {"role": "rancher", "rack": "r1"}, "rootDeviceHints": HINTS, **LOGIN},
    "hosts": [host(1), host(2), host(3, labels={"role": "spare"})],
}}  # fmt: skip
METAL3 = f"{SELF}/infrastructure"
CLUSTER_API = {
    "Docker": Example(
        self_managed(
            "docker", kubernetesVersion="v1.34.3+rke2r1", controlPlane={}, workers=[{"name": "apps", "replicas": 2}], infrastructure={"machine": {"image": "kindest/node:v1"}},
            snapshots={"s3": {"endpoint": "s3.example.com", "bucket": "snapshots", "accessKey": SECRET, "secretKey": SECRET}}, secrets={"login": {"token": SECRET}},
            providers={"core": {"version": versions.CLUSTER_API}, "rke2": {"version": versions.RKE2_PROVIDER}, "infrastructure": {"version": versions.CLUSTER_API}},
            bootstrap={}, rancher={"version": versions.RANCHER, "features": {"uiextension": True}}, content={"features": {"uiextension": False}},
        ),
        SELF,
        (
            other_provider("docker"), {f"{SELF}/infrastructure": self_managed("aws")[SELF]["infrastructure"]}, {f"{SELF}/rancher": SERVER | {"hostname": "other.example.com"}},
            {f"{SELF}/podCidr": "10.47.0.0/16"}, {f"{SELF}/snapshots/schedule": "0 * * * *"}, {f"{SELF}/controlPlane/machine": {"image": "other"}}, {f"{SELF}/workers/0/machine": {"image": "other"}},
            *({f"{SELF}/rancher/{key}": FULL_SERVER[key]} for key in ("tls", "proxy", "registry")), {f"{SELF}/rancher/certManager": {"repository": "https://charts.example.com"}},
        ),
        mistakes=(f"{SELF}/rancher/adopt",),
    ),
    "a temporary cluster that exists": Example(self_managed("docker", bootstrap={"kubeconfig": "desktop", "context": "one"}), f"{SELF}.bootstrap"),
    "AWS": infrastructure("aws", cloudControllerChartVersion=versions.AWS_CLOUD_CONTROLLER_CHART),
    "Harvester": Example(
        self_managed("harvester"),
        f"{SELF}.infrastructure",
        (other_provider("harvester"), *({f"{SELF}/infrastructure/{key}": SecretStr(kubeconfig("harvester"))} for key in ("kubeconfig", "cloudConfig"))),
    ),
    "vSphere": infrastructure("vsphere"),
    "Metal3": Example(
        ON_METAL,
        (f"{SELF}.infrastructure", f"{SELF}.bootstrap", f"{SELF}.providers.ipam"),
        (
            {f"{METAL3}/provider": "docker", SELF: self_managed("docker")[SELF], "bareMetal": None},
            {f"{METAL3}/machine/hostSelector": {"rack": "r1"}},
            {"bareMetal/hosts/2/labels": {"role": "rancher"}},
            {f"{METAL3}/networks/0/cidr": "192.0.2.0/25"},
            {f"{METAL3}/endpoint": {"address": "192.0.2.10", "interface": "eno1"}},
        ),
    ),
}  # fmt: skip

# Open Cluster Management

OCM = "ocmFleet"
HUB = {"apiServer": "https://hub.example.com:6443", "ca": ROOT_PEM, "protect": False}
SPOKE_SETTINGS = {
    "labels": {"region": "north"}, "clusterSet": "edge", "addOns": [{"configName": "probe"}], "cleanupConfig": {"forceClusterDrain": True},
    "klusterlet": {"featureGates": {"ClusterClaim": True}, "resources": {"limits": {"cpu": "1"}}, "annotations": {"a": "b"}},
}  # fmt: skip
NORTH = [
    {"name": "north", "namespace": "apps", "clusterSets": ["global"], "matchLabels": {"region": "north"}}
]
PROBE = {"name": "probe", "version": "v1", "manifests": "kind: ConfigMap\n"}


def fleet(**settings):
    return {"clusters": CLUSTERS, OCM: merge({"cluster": "mgmt", "hub": HUB}, settings)}


def spoke(name, **settings):
    return {"name": name, "kubeconfig": f"{name}.kubeconfig", **settings}


FLEETS = {
    "a hub": Example(
        fleet(
            bundleVersion="v1.2.1", controller={"version": versions.FLEETCONFIG_CONTROLLER}, certManager={"version": versions.CERT_MANAGER},
            hub={
                "featureGates": {"ClusterProfile": True}, "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "4"}}, "movedFrom": HUB["apiServer"],
                "hubAddOns": [{"name": "governance-policy-framework"}], "removeAddOns": ["governance-policy-framework"],
                "addOnConfigs": [{"name": "remote", "version": "v1", "manifestsURL": "https://git.example.com/a.yaml"}],
            },
            clusterSets=[{"name": "edge", "namespaces": ["a"]}, {"name": "north", "matchLabels": {"region": "north"}}],
            placements=[{"name": "north", "namespace": "apps", "clusterSets": ["global"], "matchLabels": {"a": "b"}}],
        ),
        OCM,
        (
            {f"{OCM}/cluster": "spare"}, {f"{OCM}/kubernetesProvider": "GKE"}, {f"{OCM}/hub": HUB}, {f"{OCM}/placements/0/clusterSets": ["edge"]},
            {f"{OCM}/hub/resources/bestEffort": True, f"{OCM}/hub/resources": {"bestEffort": True}},
        ),
    ),
    "spokes": Example(
        fleet(hub={"addOnConfigs": [PROBE], "otherAddOns": ["theirs"]}, clusterSets=[{"name": "edge"}], placements=NORTH, forceRemove=["a"], spokes=[
            spoke("a", **SPOKE_SETTINGS), {"name": "h", "kubeconfig": "two.kubeconfig", "context": "h", "adopt": True, "namespace": "theirs"}, {"name": "edge", "cluster": "edge"},
        ]),
        (f"{OCM}.spokes", f"{OCM}.hub.addOnConfigs", f"{OCM}.forceRemove"),
        (
            {f"{OCM}/spokes/0/kubeconfig": "b.kubeconfig"}, {f"{OCM}/spokes/2/cluster": "spare"}, {f"{OCM}/spokes/0/clusterSet": "default"},
            {f"{OCM}/spokes/0/addOns/0/configName": "theirs"}, {f"{OCM}/spokes/0/adopt": True},
            {f"{OCM}/spokes": [], f"{OCM}/removingSpokes": 3},
            {f"{OCM}/hub/addOnConfigs/0/manifests": "kind: Secret\n"},
        ),
    ),
    "a folder of spokes": Example(
        fleet(hub={"addOnConfigs": [PROBE]}, clusterSets=[{"name": "edge"}], placements=NORTH, spokesFrom="spokes1", spokeDefaults=SPOKE_SETTINGS),
        (f"{OCM}.spokesFrom", f"{OCM}.spokeDefaults"),
        ({f"{OCM}/spokeDefaults/namespace": "theirs", f"{OCM}/spokeDefaults/adopt": True},),
    ),
    "EKS": Example(
        fleet(kubernetesProvider="EKS", spokes=[spoke("a", clusterARN=HUB_ARN.replace("/hub", "/a"))], hub={
            "featureGates": {"ManagedClusterAutoApproval": True}, "registrationAuth": {"driver": "awsirsa", "hubClusterARN": HUB_ARN, "autoApprovedARNPatterns": ["arn:.*"]},
        }),
        (f"{OCM}.hub.registrationAuth", f"{OCM}.spokes[0].clusterARN"),
    ),
    "gRPC": Example(
        fleet(hub={"featureGates": {"ManagedClusterAutoApproval": True}, "registrationAuth": {"driver": "grpc", "grpc": {"server": "hub.example.com:8090"}}}),
        f"{OCM}.hub.registrationAuth",
        tuple(paired(f"{OCM}/hub/registrationAuth", {"driver": "csr", "grpc": None})),
    ),
}  # fmt: skip

# The stack as a whole

MIRROR = {
    "registry": {"host": "registry.example.com:5000", "ca": ROOT_PEM, "username": "puller", "password": SECRET},
    "bundle": "bundle", "bundleUrl": "http://files.example.com", "airGapped": True, "inside": ["example.com"],
}  # fmt: skip
SHARED = tuple(MIRROR)
STACK = {
    "clusters": Example(
        metal(mode="existing", cluster="mgmt") | {"clusters": {"mgmt": {"kubeconfig": "mgmt"}, "theirs": {"stack": "org/project/one"}}},
        ("clusters", "bareMetal.cluster"),
        ({"clusters": {"mgmt": {"kubeconfig": "other"}}}, {"bareMetal/cluster": "theirs"}),
    ),
    "a cluster of another stack": Example(metal(mode="existing") | {"clusters": {"mgmt": {"stack": "org/project/one", "output": "a"}}}, "clusters"),
    "bare metal behind an air gap": Example(metal() | MIRROR, SHARED),
    "Cluster API behind an air gap": Example(self_managed("docker") | MIRROR, SHARED),
    "a virtual cluster behind an air gap": Example(vcluster() | MIRROR, SHARED),
    "guests behind an air gap": Example(harvester(guests=[GUEST], images=IMAGES, networks=NETWORKS) | MIRROR, SHARED),
    "a hub behind an air gap": Example(
        fleet(registryLogin="nodes", spokes=[spoke("a")]) | MIRROR,
        SHARED,
        ({f"{OCM}/registryLogin": None, "registry/username": None, "registry/password": None},),
    ),
}  # fmt: skip

EXAMPLES = CLUSTER_API | RANCHER | HARVESTER | FLEETS | BARE_METAL | STACK
