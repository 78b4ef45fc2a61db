"""Stacks that are large in one way each. A site writes the files that it names, and returns its settings."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks.inventories import bonded_csv, own_csv, servers
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import CONFIG_MAP, merge

Settings = dict[str, Any]
STACK_FILE = "Pulumi.bench.yaml"
CHANGED, NOT_READY = 3, 4
"""Exit statuses of `review` and `status`."""
_CA = "x" * 1100
_BANNER: Settings = {
    "name": "banner",
    "namespace": "shop",
    "manifest": [CONFIG_MAP.new("banner", data={"text": "Open"})],
}


def write_project(folder: Path, program: Path = Path(__file__).parents[1] / "__main__.py") -> None:
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    (folder / "Pulumi.yaml").write_text(yaml.safe_dump({"name": "bench", "runtime": runtime}))
    (folder / "__main__.py").write_text(program.read_text())


def write_settings(folder: Path, settings: Settings) -> None:
    """Beside the salt that `pulumi stack init` may have written."""
    file = folder / STACK_FILE
    document = yaml.load(file.read_text(), yaml.CSafeLoader) if file.exists() else {}
    config = json.loads(json.dumps({f"metalfleet:{key}": value for key, value in settings.items()}))
    file.write_text(yaml.dump(document | {"config": config}, Dumper=yaml.CSafeDumper))


def hosts(folder: Path, size: int, edited: bool) -> Settings:
    (folder / "hosts.csv").write_text(own_csv(servers(size, edited=edited)))
    return {"bareMetal": {"mode": "existing", "hosts": "hosts.csv", "waitForHosts": False}}


def bonded_hosts(folder: Path, size: int, edited: bool) -> Settings:
    """With a VLAN on a bond, and a group for each rack."""
    (folder / "hosts.csv").write_text(bonded_csv(servers(size, edited=edited)))
    interfaces = [
        {"interface": "bond0", "bond": {"interfaces": ["eno1", "eno2"], "mode": "802.3ad"}},
        {"interface": "bond0.100", "vlan": {"id": 100, "link": "bond0"}, "prefix": 16},
    ]
    groups = [
        {
            "match": {"labels": {"rack": f"r{rack}"}},
            "settings": {"networkData": {"gateway": f"10.2.254.{rack + 1}"}},
        }
        for rack in range(size // 40)
    ]
    defaults = {"state": "new", "networkData": {"bootInterface": "eno1", "interfaces": interfaces}}
    return {
        "bareMetal": {
            "mode": "existing",
            "hosts": "hosts.csv",
            "hostDefaults": defaults,
            "hostGroups": groups,
        }
    }


def _kubeconfigs(size: int) -> dict[str, str]:
    return {
        f"edge-{number}": kubeconfig.for_token(f"https://edge-{number}.example.com", _CA, f"token-{number}")
        for number in range(size)
    }


def _fleet(source: str, edited: bool) -> Settings:
    first = {"name": "edge-0", "labels": {"region": "south" if edited else "north"}}
    hub = {"apiServer": "https://hub.example.com:6443", "ca": f"-----BEGIN CERTIFICATE-----\n{_CA}"}
    defaults = {"labels": {"tier": "edge"}}
    return {"ocmFleet": {"hub": hub, "spokesFrom": source, "spokes": [first], "spokeDefaults": defaults}}


def spokes(folder: Path, size: int, edited: bool) -> Settings:
    (folder / "spokes").mkdir(exist_ok=True)
    for name, text in _kubeconfigs(size).items():
        (folder / "spokes" / f"{name}.yaml").write_text(text)
    return _fleet("spokes", edited)


def contexts(folder: Path, size: int, edited: bool) -> Settings:
    each = [
        kubeconfig.single(*kubeconfig.select(text, None), name=name)
        for name, text in _kubeconfigs(size).items()
    ]
    merged = {part: [config[part][0] for config in each] for part in ("clusters", "users", "contexts")}
    (folder / "spokes.yaml").write_text(yaml.dump(merged, Dumper=yaml.CSafeDumper))
    return _fleet("spokes.yaml", edited)


def tenants(folder: Path, size: int, edited: bool) -> Settings:
    """Each is a user with a project and a namespace."""
    users: list[Settings] = [{"username": f"user-{n}", "password": f"password-of-{n}"} for n in range(size)]
    users[0]["displayName"] = "Edited" if edited else "First"
    projects = [
        {"name": f"team-{n}", "namespaces": [f"team-{n}"]}
        | {"bindings": [{"role": "project-owner", "subjects": [f"user-{n}"]}]}
        for n in range(size)
    ]
    server = {
        "hostname": "rancher.invalid",
        "splitDns": True,
        "verifyUrl": False,
        "bootstrapPassword": "x" * 12,
    }
    return {"rancherVcluster": server | {"content": {"users": users, "projects": projects}}}


def guests(folder: Path, size: int, edited: bool) -> Settings:
    pool = {"name": "all", "image": "default/ubuntu", "network": "default/vlan", "sshUser": "ubuntu"}
    listed = [
        {"name": f"guest-{n}", "kubernetesVersion": "v1.35.8+rke2r1"}
        | {"pools": [pool | {"quantity": 3 if edited and not n else 1}]}
        for n in range(size)
    ]
    embedded = {"serverUrl": "https://harvester.example.com"}
    return {"harvesterMcm": {"manager": "embedded", "embedded": embedded, "guests": listed}}


def deliveries(folder: Path, size: int, edited: bool) -> Settings:
    """Spokes with a workload, which the edit takes from one of them."""
    placement = {
        "name": "north",
        "namespace": "apps",
        "clusterSets": ["global"],
        "matchLabels": {"region": "north"},
    }
    own = {
        "hub": {"featureGates": {"ManifestWorkReplicaSet": True}},
        "spokeDefaults": {"labels": {"region": "north"}},
        "placements": [placement],
        "workloads": [_BANNER | {"placement": "north", "rollout": {"maxUnavailable": "100%"}}],
    }
    return merge(spokes(folder, size, edited), {"ocmFleet": own})


def clusters(folder: Path, size: int, edited: bool) -> Settings:
    """Each gets a chart and a manifest from `apps`."""
    chart = {"name": "shop", "repository": "https://charts.example.com", "version": f"1.{edited:d}.0"}
    return {
        "clusters": {f"edge-{n}": {"kubeconfig": f"edge-{n}.yaml"} for n in range(size)},
        "apps": {
            "selector": {},
            "workloads": [{"name": "shop", "namespace": "shop", "chart": chart}, _BANNER],
        },
    }


def workload_clusters(folder: Path, size: int, edited: bool) -> Settings:
    """Each has a rack of ten hosts. The edit replaces the machines of the first."""
    racks = [each._replace(rack=f"r{number // 10}") for number, each in enumerate(servers(10 * size))]
    (folder / "hosts.csv").write_text(own_csv(racks))
    image = {"url": "https://images.example.com/os.qcow2", "checksum": "0" * 64, "diskFormat": "qcow2"}
    listed = [
        {
            "name": f"cluster-{n}",
            "replaceMachines": int(edited and not n),
            "workers": [{"name": "apps", "replicas": 6}],
            "infrastructure": {
                "provider": "metal3",
                "endpoint": {"address": f"10.3.{n}.10"},
                "machine": {"image": image, "hostSelector": {"rack": f"r{n}"}},
                "networks": [
                    {
                        "interface": "eno1",
                        "cidr": f"10.3.{n}.0/24",
                        "start": f"10.3.{n}.20",
                        "end": f"10.3.{n}.39",
                    }
                ],
            },
        }
        for n in range(size)
    ]
    return {"bareMetal": {"mode": "existing", "hosts": "hosts.csv"}, "workloadCluster": listed}


class Site(NamedTuple):
    write: Callable[[Path, int, bool], Settings]
    usual: int
    kinds: str = ""
    """What kubectl is to read of it. Without any, it is timed only where no cluster is needed."""


SITES = {
    "hosts": Site(hosts, 100, "baremetalhosts,secrets"),
    "bonded-hosts": Site(bonded_hosts, 1000),
    "spokes": Site(spokes, 100, "namespaces,secrets,spokes"),
    "contexts": Site(contexts, 300),
    "tenants": Site(
        tenants, 30, "namespaces,secrets,users,projects,globalrolebindings,projectroletemplatebindings"
    ),
    "guests": Site(guests, 40),
    "workload-clusters": Site(workload_clusters, 10),
    "clusters": Site(clusters, 20),
    "deliveries": Site(deliveries, 100),
}
