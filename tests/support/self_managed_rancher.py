"""SelfManagedRancher configurations, every disruptive edit to one, and ways to watch a pivot."""

import threading

from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.settling import is_paused
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api
from metalfleet.kube.objects import POD, SECRET, merge
from support import ocm_fleet
from support.bare_metal import DHCP, ON_A_NODE, fleet, host
from support.direct import DirectStack

PASSWORD = "s3cret-rancher-pw"
CLOUD_SECRET = "s3cret-cloud-login"
NAME, NAMESPACE = "rancher", "self-managed"
CLUSTER = kinds.CLUSTER.ref(NAME, NAMESPACE)
NEXT_KUBERNETES = "v1.36.0+rke2r1"
OS_IMAGE = {"url": "https://images.example.com/node.qcow2", "checksum": "0" * 64, "diskFormat": "qcow2"}
HARVESTER_LOGINS = dict.fromkeys(
    ("kubeconfig", "cloudConfig"), SecretStr(ocm_fleet.kubeconfig("harvester", {"token": CLOUD_SECRET}))
)

INFRASTRUCTURE = {
    "docker": {},
    "metal3": {
        "machine": {"image": OS_IMAGE, "hostSelector": {"role": "rancher"}},
        "endpoint": {"address": "192.0.2.10"},
        "networks": [
            {"interface": "eno1", "cidr": "192.0.2.0/24", "start": "192.0.2.20", "end": "192.0.2.40", "gateway": "192.0.2.1"},
            {"interface": "eno2", "cidr": "172.22.0.0/24", "start": "172.22.0.20", "end": "172.22.0.40"},
        ],
        "dnsServers": ["192.0.2.53"],
    },
    "harvester": {
        "server": "https://harvester.example.com:6443",
        **HARVESTER_LOGINS,
        "machine": {"image": "default/leap", "networks": ["default/vlan10"], "sshUser": "opensuse", "sshKeyPair": "default/ops"},
    },
    "vsphere": {
        "server": "vcenter.example.com",
        "thumbprint": "AA:BB",
        "datacenter": "dc1",
        "username": SecretStr("capv@vsphere.local"),
        "password": SecretStr(CLOUD_SECRET),
        "endpoint": {"address": "192.0.2.10"},
        "machine": {"template": "ubuntu-2404", "network": "VM Network"},
    },
    "aws": {
        "region": "eu-west-1",
        "credentials": SecretStr(CLOUD_SECRET),
        "allowedCidrs": ["198.51.100.0/24"],
        "machine": {"ami": "ami-0123456789abcdef0"},
    },
}  # fmt: skip


def config(provider="docker", hosts=None, **settings):
    """A stack's configuration, without `bundle`."""
    base = {
        "infrastructure": {"provider": provider, **INFRASTRUCTURE[provider]},
        "rancher": {"hostname": "rancher.invalid", "bootstrapPassword": SecretStr(PASSWORD), "replicas": 1, "verifyUrl": False},
        "timeoutSeconds": 300,
    }  # fmt: skip
    if provider != "metal3":
        return {"selfManagedRancher": merge(base, settings)}
    base["bootstrap"] = {"dockerNetwork": "provisioning", "provisioningInterface": "eth0"}
    if hosts is None:
        hosts = [host(f"node{number}", labels={"role": "rancher"}) for number in range(4)]
    ironic = merge(ON_A_NODE, {"networking": {"dhcp": DHCP}})
    return {
        "selfManagedRancher": merge(base, settings),
        "bareMetal": fleet(*hosts, cluster=NAME, mode="pivot", namespace=NAMESPACE, ironic=ironic),
    }


def edited(before, **settings):
    return merge(before, {"selfManagedRancher": settings})


def _edits():
    pool = {"name": "apps", "replicas": 2}
    before = config(workers=[pool])
    image = {"machine": {"image": "kindest/node:v1.36.1"}}
    rows = [
        ("upgrade Kubernetes", {"kubernetesVersion": NEXT_KUBERNETES}, Level.IRREVERSIBLE, "Kubernetes goes from"),
        ("change the machine image", {"infrastructure": image}, Level.DESTRUCTIVE, "replaced one at a time"),
        ("change the snapshot schedule", {"snapshots": {"retention": 5}}, Level.DESTRUCTIVE, "every etcd snapshot"),
        ("shrink the control plane", {"controlPlane": {"replicas": 1}}, Level.DESTRUCTIVE, "deletes 2 of its machines"),
        ("shrink a pool", {"workers": [{**pool, "replicas": 1}]}, Level.DESTRUCTIVE, "deletes 1 of its machines"),
        ("upgrade a provider", {"providers": {"rke2": {"version": "v0.26.0"}}}, Level.IRREVERSIBLE, "from v0.25.0 to v0.26.0"),
        ("configure a provider", {"providers": {"rke2": {"spec": {"deployment": {"replicas": 2}}}}}, Level.DISRUPTIVE, "restarts"),
    ]  # fmt: skip
    edits = [
        (title, before, edited(before, **change), level, phrase) for title, change, level, phrase in rows
    ]
    unprotected = edited(before, deletionProtection=False)
    return [
        *edits,
        ("remove the cluster", unprotected, {}, Level.DESTRUCTIVE, "with Rancher and all the data"),
    ]


EDITS = _edits()


class Stack(DirectStack):
    def undo(self, name):
        """The first part of a destroy: up to this resource."""
        doomed = [urn for urn in self.state if urn.endswith(f"::{name}")]
        for urn, saved in self.state.items():
            if urn not in doomed and {*saved.declared.dependencies} & {*doomed}:
                doomed.append(urn)
        self._delete(doomed, {}, preview=False)


def named(sandbox, prefix):
    return [cluster for cluster in sandbox.clusters() if cluster.name.startswith(prefix)]


def identities(api, namespace=NAMESPACE):
    """What must survive a move: each Machine's provider ID and each Secret's content."""
    return {
        **{
            f"Machine {each['metadata']['name']}": each["spec"]["providerID"]
            for each in api.list(kinds.MACHINE, namespace)
        },
        **{f"Secret {each['metadata']['name']}": each["data"] for each in api.list(SECRET, namespace)},
    }


class Watcher:
    """Follows every cluster of a sandbox as they come and go, and notes what must never be on two at once.

    They share one etcd, so resource versions order events across clusters exactly.
    """

    def __init__(self, sandbox):
        self.sandbox, self.events, self.stopped = sandbox, [], threading.Event()
        self.skipped = {cluster.name for cluster in sandbox.clusters() if cluster.name.startswith("capi-")}

    def __enter__(self):
        threading.Thread(target=self._discover, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()

    def _discover(self):
        followed = {}
        while not self.stopped.wait(0.2):
            for cluster in self.sandbox.clusters():
                for kind in (kinds.CLUSTER, POD) if cluster.name not in self.skipped else ():
                    thread = followed.get((cluster.name, kind))
                    if not (thread and thread.is_alive()):
                        followed[cluster.name, kind] = thread = threading.Thread(
                            target=self._follow, args=(cluster, kind), daemon=True
                        )
                        thread.start()

    def _follow(self, cluster, kind):
        import httpx2

        try:
            api = Api(*kubeconfig.select(cluster.kubeconfig.read_text(), None))
            api.patience = 0
            for event, obj in api.watch(kind):
                self.events.append((int(obj["metadata"]["resourceVersion"]), cluster.name, event, obj))
        except (Failure, OSError, httpx2.HTTPError):
            pass  # The cluster is starting, or has gone.

    def _holders(self, counts):
        """After each event, the clusters with an object that counts."""
        held, history = set(), []
        for _, cluster, event, obj in sorted(self.events, key=lambda each: each[0]):
            key = cluster, obj["metadata"]["uid"]
            held = held | {key} if event != "DELETED" and counts(obj) else held - {key}
            now = {cluster.partition("-")[0] for cluster, _ in held}
            if not history or history[-1] != now:
                history.append(now)
        return [each for each in history if each]

    def unpaused(self):
        return self._holders(lambda obj: obj["kind"] == "Cluster" and not is_paused(obj))

    def ironics(self):
        return self._holders(lambda obj: "ironic.metal3.io/app" in obj["metadata"].get("labels", {}))
