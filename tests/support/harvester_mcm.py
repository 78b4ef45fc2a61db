"""Small HarvesterMcm configurations, and every disruptive edit to one."""

from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.components.rancher import kinds
from metalfleet.kube.objects import merge, without_none
from metalfleet.sandbox.processes import free_port

PASSWORD = SecretStr("s3cret-user-password")
CLIENT_SECRET = SecretStr("s3cret-oidc-client")
LOGIN = {
    "provider": "genericoidc",
    "issuer": "https://sso.example.com",
    "clientId": "rancher",
    "clientSecret": CLIENT_SECRET,
}
IMAGE = {"name": "ubuntu", "url": "https://images.example.com/noble.img"}
NEWER_IMAGE = {**IMAGE, "url": "https://images.example.com/noble-2.img"}
NETWORK = {"name": "vlan100", "vlan": 100}
REPO = {
    "name": "apps",
    "repo": "https://git.example.com/apps",
    "selector": {"tier": "shop"},
    "keepResources": False,
}
INSTALLER = {
    "token": SecretStr("s3cret-join-token"),
    "sshAuthorizedKeys": ["ssh-ed25519 AAAA ops@example.com"],
    "vip": "192.0.2.10",
    "nodes": [{"hostname": f"node{n}", "device": "/dev/sda", "interfaces": ["eno1"]} for n in (1, 2)],
}


def pool(name="all", **fields):
    return {"name": name, "image": "ubuntu", "network": "vlan100", "sshUser": "ubuntu", **fields}


def guest(name="web", *pools, **fields):
    return {"name": name, "kubernetesVersion": "v1.35.8+rke2r1", "pools": list(pools) or [pool()], **fields}


def deployment(name="app", replicas=1):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": "nginx"}]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def budget(**spec):
    spec = {"selector": {"matchLabels": {"app": "app"}}, **spec}
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "app"},
        "spec": spec,
    }


def settings(*guests, **keys):
    """The value of `harvesterMcm`, for clusters named `harvester` and `mgmt`. None takes a key out."""
    needs = {"images": [IMAGE], "networks": [NETWORK], "guests": list(guests)} if guests else {}
    return without_none({"cluster": "harvester", "manager": "mgmt", **needs, **keys})


def embedded(**fields):
    """The keys that choose the embedded Rancher, at a URL that the sandbox can serve."""
    return {
        "manager": "embedded",
        "embedded": {"serverUrl": f"https://harvester.localhost:{free_port()}", **fields},
    }


def provisioning_cluster(rancher, name):
    return rancher.api.get(kinds.PROVISIONING_CLUSTER.ref(name, kinds.FLEET_DEFAULT))


def _edits():
    servers, workers = pool("servers", quantity=3), pool("workers", roles=["worker"], quantity=2)
    spare = {"name": "spare", "vlan": 200}
    uplink = {"name": "data", "uplinks": [{"nics": ["eno2"]}]}
    lender = {"name": "lb", "network": "vlan100", "guests": ["web"], "ranges": [{"subnet": "192.0.2.64/28"}]}
    app = {"name": "app", "namespace": "apps", "manifest": [deployment()]}
    scratch = guest("scratch", protect=False)
    base = settings(
        guest("web", servers, workers, labels=REPO["selector"]),
        scratch,
        networks=[NETWORK, spare],
        clusterNetworks=[uplink],
        ipPools=[lender],
        workloads=[app],
        deleteNamespaces=True,
        content={"gitRepos": [REPO]},
    )

    def edit(**keys):
        return {"harvesterMcm": without_none({**base, **keys})}

    def web(*pools, **fields):
        fields = {"labels": REPO["selector"], **fields}
        return edit(guests=[guest("web", *(pools or (servers, workers)), **fields), scratch])

    def of_embedded(**fields):
        forced = {"serverUrl": "https://harvester.localhost", "forceUnsupported": True, **fields}
        return {
            "harvesterMcm": settings(
                manager="embedded", embedded=forced, content={"login": LOGIN}, verifyUrl=False
            )
        }

    rewired = merge(uplink, {"uplinks": [{"nics": ["eno3"]}]})
    tuned = {"rkeConfig": {"machineGlobalConfig": {"etcd-expose-metrics": True}}}
    restore = {"rkeConfig": {"etcdSnapshotRestore": {"name": "monday", "generation": 1}}}
    evicting = {"key": "maintenance", "effect": "NoExecute"}
    without_scratch = edit(guests=base["guests"][:1])
    rows = [
        ("remove a guest", without_scratch, Level.DESTRUCTIVE, "VMs and all its volumes"),
        ("delete its namespace", without_scratch, Level.DESTRUCTIVE, "deletes the namespace"),
        ("more memory", web(servers, {**workers, "memoryGib": 8}), Level.DESTRUCTIVE, "its machines are replaced"),
        ("a new image", edit(images=[NEWER_IMAGE]), Level.DESTRUCTIVE, "its machines are replaced"),
        ("the old image goes", edit(images=[NEWER_IMAGE]), Level.IRREVERSIBLE, "deletes the stored image"),
        ("scale down", web(servers, {**workers, "quantity": 1}), Level.DESTRUCTIVE, "deletes 1 of its machines"),
        ("remove a pool", web(servers), Level.DESTRUCTIVE, "deletes 2 of its machines"),
        ("rename a pool", web(servers, {**workers, "name": "apps"}), Level.DESTRUCTIVE, "deletes 2 of its machines"),
        ("rebuild the only etcd member", edit(images=[NEWER_IMAGE]), Level.DESTRUCTIVE, "only etcd member"),
        ("restore a snapshot", web(spec=restore), Level.DESTRUCTIVE, "goes back to an etcd snapshot"),
        ("relabel a guest", web(labels={"tier": "store"}), Level.DESTRUCTIVE, "stops matching repository apps"),
        ("upgrade a guest", web(kubernetesVersion="v1.36.3+rke2r1"), Level.IRREVERSIBLE, "no way back"),
        ("reconfigure RKE2", web(spec=tuned), Level.DISRUPTIVE, "restarts RKE2"),
        ("taint a pool", web(servers, {**workers, "taints": [evicting]}), Level.DISRUPTIVE, "evict"),
        ("pass a field through", web(spec={"fleetAgentDeploymentCustomization": {"priorityClassName": "high"}}), Level.DISRUPTIVE, "is unjudged"),
        ("rewire an uplink", edit(clusterNetworks=[rewired]), Level.DISRUPTIVE, "takes the uplink down"),
        ("remove an uplink", edit(clusterNetworks=None), Level.DISRUPTIVE, "takes the uplink down"),
        ("another VLAN", edit(networks=[NETWORK, {**spare, "vlan": 201}]), Level.DISRUPTIVE, "another VLAN"),
        ("remove a network", edit(networks=[NETWORK]), Level.DISRUPTIVE, "deletes the network"),
        ("remove an address pool", edit(ipPools=None), Level.DISRUPTIVE, "get no address"),
        ("remove a workload", edit(workloads=None), Level.DISRUPTIVE, "deleted from the hosts"),
        ("hide containers", edit(workloads=None, containerWorkloads=False), Level.DISRUPTIVE, "hides the containers"),
    ]  # fmt: skip
    bare = {"harvesterMcm": settings()}
    return [
        *((title, edit(), after, level, phrase) for title, after, level, phrase in rows),
        ("remove the import", bare, {}, Level.IRREVERSIBLE, "leaves Rancher"),
        ("remove the UI extension", bare, {}, Level.DISRUPTIVE, "loses its Virtualization Management"),
        ("force the embedded Rancher", {}, of_embedded(), Level.IRREVERSIBLE, "upstream does not support"),
        (
            "management off",
            of_embedded(),
            of_embedded(enabled=False),
            Level.DISRUPTIVE,
            "hides multi-cluster",
        ),
        (
            "outside login off",
            of_embedded(),
            of_embedded(enabled=False),
            Level.DISRUPTIVE,
            "local login works",
        ),
    ]


EDITS = _edits()
