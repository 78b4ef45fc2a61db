"""WorkloadCluster configurations, and every disruptive edit to one."""

from metalfleet.base.consequence import Level
from metalfleet.kube.objects import merge
from support.bare_metal import fleet, host
from support.self_managed_rancher import INFRASTRUCTURE, NEXT_KUBERNETES, OS_IMAGE

BONDED = [
    {"interface": "bond0", "bond": {"interfaces": ["ens1f0", "ens1f1"], "mode": "active-backup"}, "mtu": 9000},
    {"interface": "bond0.100", "vlan": {"id": 100, "link": "bond0"}, "cidr": "192.0.2.0/24", "start": "192.0.2.200", "end": "192.0.2.219", "gateway": "192.0.2.1"},
    {"interface": "bond0.200", "vlan": {"id": 200, "link": "bond0"}, "mtu": 9000, "cidr": "203.0.113.0/24", "start": "203.0.113.20", "end": "203.0.113.39",
     "routes": [{"to": "198.51.100.0/24", "via": "203.0.113.1"}]},
]  # fmt: skip


def on_metal(name, number=1, **settings):
    """One machine on the hosts labelled `pool: name`. Clusters with different numbers share no address."""
    network = {
        "interface": "eno1",
        "cidr": f"10.1.{number}.0/24",
        "start": f"10.1.{number}.20",
        "end": f"10.1.{number}.39",
    }
    infrastructure = {
        "provider": "metal3",
        "endpoint": {"address": f"10.1.{number}.10"},
        "machine": {"image": OS_IMAGE, "hostSelector": {"pool": name}},
        "networks": [network],
    }
    return merge(
        {
            "name": name,
            "infrastructure": infrastructure,
            "controlPlane": {"replicas": 1},
            "timeoutSeconds": 240,
        },
        settings,
    )


def virtual(name, provider="docker", **settings):
    infrastructure = {"provider": provider, **INFRASTRUCTURE[provider]}
    return merge(
        {
            "name": name,
            "infrastructure": infrastructure,
            "controlPlane": {"replicas": 1},
            "timeoutSeconds": 240,
        },
        settings,
    )


def pool(name, count, racks=(), **fields):
    """Hosts `name1` and so on, dealt out over the racks."""
    return [
        host(
            f"{name}{n + 1}",
            **merge({"labels": {"pool": name, **({"rack": racks[n % len(racks)]} if racks else {})}}, fields),
        )
        for n in range(count)
    ]


def site(clusters, hosts=None, **metal):
    return {"workloadCluster": clusters} | ({} if hosts is None else {"bareMetal": fleet(*hosts, **metal)})


def _edits():
    def shop(**settings):
        return site(
            virtual("shop", workers=[{"name": "apps", "replicas": 2}], deletionProtection=False) | settings
        )

    rows = [
        ("upgrade Kubernetes", shop(kubernetesVersion=NEXT_KUBERNETES), Level.IRREVERSIBLE, "Kubernetes goes from"),
        ("replace the machines", shop(replaceMachines=1), Level.DESTRUCTIVE, "replaced one at a time"),
        ("shrink a pool", shop(workers=[{"name": "apps", "replicas": 1}]), Level.DESTRUCTIVE, "deletes 1 of its machines"),
        ("replace dead nodes", shop(healthChecks={"replace": True}), Level.DESTRUCTIVE, "with no further `up`"),
        ("rotate the token", shop(tokenRotation=1), Level.DISRUPTIVE, "old token is revoked"),
        ("upgrade a provider", shop(providers={"rke2": {"version": "v0.26.0"}}), Level.IRREVERSIBLE, "from v0.25.0 to v0.26.0"),
        ("remove the cluster", {"workloadCluster": []}, Level.DESTRUCTIVE, "with all the data on them"),
    ]  # fmt: skip
    return [(title, shop(), after, level, phrase) for title, after, level, phrase in rows]


EDITS = _edits()
