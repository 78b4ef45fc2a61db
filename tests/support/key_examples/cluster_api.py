"""Cluster API."""

from pydantic import SecretStr

from metalfleet.catalog import versions
from metalfleet.kube.objects import merge
from support.key_examples.bare_metal import DHCP, HINTS, LOGIN, ON_A_NODE, host
from support.key_examples.base import SECRET, Example, paired
from support.key_examples.rancher import FULL_SERVER, SERVER
from support.ocm_fleet import kubeconfig
from support.self_managed_rancher import INFRASTRUCTURE
from support.workload_cluster import BONDED, on_metal, pool, site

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
WORKLOAD = "workloadCluster"
SHOP = on_metal(
    "shop", clusterName="shop", manager="mgmt", deletionProtection=False, kubernetesVersion="v1.34.3+rke2r1", labels={"tier": "a"}, workers=[{"name": "apps", "replicas": 1}],
    healthChecks={"reboot": True}, snapshots={"retention": 3}, secrets={"login": {"token": SECRET}}, providers={"rke2": {"version": versions.RKE2_PROVIDER}, "infrastructure": {}, "ipam": {}}, rollout={"maxUnavailable": 1},
    infrastructure={"networks": [*BONDED, {"interface": "eno3"}], "endpoint": {"address": "192.0.2.11"}},
)  # fmt: skip
AT = f"{WORKLOAD}/infrastructure/networks"
CLUSTER_API = {
    "a workload cluster": Example(
        {"clusters": {name: {"kubeconfig": name} for name in ("mgmt", "other")}} | site(SHOP, pool("shop", 6, "ab"), mode="existing"),
        WORKLOAD,
        (
            {f"{WORKLOAD}/infrastructure": {"provider": "docker"}, f"{WORKLOAD}/healthChecks": None},
            {f"{WORKLOAD}/manager": "other", "bareMetal/cluster": "other"},
            {f"{WORKLOAD}/namespace": "other", "bareMetal/namespace": "other"},
            {f"{WORKLOAD}/controlPlane/spreadBy": "rack"},
            {f"{WORKLOAD}/podCidr": "10.47.0.0/16"}, {f"{WORKLOAD}/serviceCidr": "10.48.0.0/16"},
            {f"{WORKLOAD}/providers/infrastructure": {"version": "v1.13.9"}}, {f"{WORKLOAD}/providers/ipam": {"version": "v1.13.9"}},
            {f"{WORKLOAD}/controlPlane/leaving": ["shop1"]}, {f"{WORKLOAD}/workers/0/leaving": ["shop1"], f"{WORKLOAD}/workers/0/replicas": 0},
            *paired(f"{WORKLOAD}/healthChecks", {"reboot": False, "replace": True}),
            {f"{WORKLOAD}/workers/0/machine": {"networks": [{"interface": "eno9"}]}},
            {f"{AT}/1/vlan/id": 101, f"{AT}/1/interface": "bond0.101", f"{AT}/1/pool": "bond0.100"},
            {f"{AT}/1/vlan/link": "eno3", f"{AT}/1/interface": "eno3.100", f"{AT}/1/pool": "bond0.100"},
            {f"{AT}/2/routes/0/to": "198.51.100.0/25"},
        ),
        mistakes=(f"{WORKLOAD}/infrastructure/machine/networks",),
    ),
    "Docker": Example(
        self_managed(
            "docker", kubernetesVersion="v1.34.3+rke2r1", controlPlane={}, workers=[{"name": "apps", "replicas": 2}], infrastructure={"machine": {"image": "kindest/node:v1"}},
            snapshots={"s3": {"endpoint": "s3.example.com", "bucket": "snapshots", "accessKey": SECRET, "secretKey": SECRET}}, secrets={"login": {"token": SECRET}},
            providers={"core": {"version": versions.CLUSTER_API}, "rke2": {"version": versions.RKE2_PROVIDER}, "infrastructure": {"version": versions.CLUSTER_API}},
            healthChecks={"replace": True}, bootstrap={}, rancher={"version": versions.RANCHER, "features": {"uiextension": True}}, content={"features": {"uiextension": False}},
        ),
        SELF,
        (
            other_provider("docker"), {f"{SELF}/infrastructure": self_managed("aws")[SELF]["infrastructure"]}, {f"{SELF}/rancher": SERVER | {"hostname": "other.example.com"}},
            {f"{SELF}/podCidr": "10.47.0.0/16"}, {f"{SELF}/workers/0/leaving": ["rancher-apps-x"], f"{SELF}/workers/0/replicas": 1}, {f"{SELF}/snapshots/schedule": "0 * * * *"}, {f"{SELF}/controlPlane/machine": {"image": "other"}}, {f"{SELF}/workers/0/machine": {"image": "other"}},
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
