"""Harvester."""

from metalfleet.catalog import versions
from support.key_examples.base import CLUSTERS, SECRET, Example
from support.key_examples.rancher import REPO, harvester

POOL = {"image": "ubuntu", "network": "vlan100", "sshUser": "ubuntu"}
GUEST = {"name": "shop", "kubernetesVersion": "v1.34.3+rke2r1", "protect": False, "labels": {"tier": "shop"}, "pools": [
    {"name": "servers", **POOL},
    {"name": "workers", "roles": ["worker"], "quantity": 2, "taints": [{"key": "gpu"}], "extraDisks": [{"sizeGib": 50}], "rollingUpdate": {"maxSurge": 2}, **POOL},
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
            adoptedGuests=[{"name": "old", "id": "c-m-x7k2m9qp", "kubernetesVersion": "v1.34.3+rke2r1", "quantities": {"workers": 2}, "pools": {"workers": {"cpuCount": 2, "image": "default/x", "network": "default/x"}}}],
            workloads=[
                {"name": "page", "namespace": "page", "manifest": [DEPLOYMENT]},
                {"name": "podinfo", "namespace": "podinfo", "chart": {"name": "podinfo", "repository": "https://charts.example.com", "version": "6.9.0"}},
            ],
        ),
        MCM,
        ({f"{MCM}/adoptedGuests/0/pools/workers/image": "default/y"}, {f"{MCM}/adoptedGuests/0/pools/workers/network": "default/y"},
         {f"{MCM}/cluster": "spare"}, {f"{MCM}/manager": "spare"}, {f"{MCM}/uiExtension/existing": True, f"{MCM}/uiExtension": {"existing": True}}),
    ),
    "the embedded Rancher": Example(harvester(manager="embedded", containerWorkloads=True, embedded={"serverUrl": "https://harvester.example.com", "forceUnsupported": True}), (f"{MCM}.embedded", f"{MCM}.containerWorkloads"),
        ({f"{MCM}/embedded": None, f"{MCM}/manager": "mgmt"},)),
    "the installer": Example(
        {"clusters": {"mgmt": {"kubeconfig": "mgmt"}}, MCM: {"cluster": "harvester", "installed": False, "installer": INSTALLER}},
        f"{MCM}.installer",
        ({f"{MCM}/installer/subnet": "192.0.2.0/25"}, {f"{MCM}/installed": True, "clusters": CLUSTERS, f"{MCM}/manager": "mgmt"}, {f"{MCM}/installer": None, f"{MCM}/installed": True, "clusters": CLUSTERS, f"{MCM}/manager": "mgmt"}),
    ),
}  # fmt: skip
