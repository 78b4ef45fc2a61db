"""Configurations of `ocmFleet`. Every address is a documentation one, and none is contacted."""

import json

from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.objects import merge
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.rendering import declared_by
from support.settings import environment

HUB_URL = "https://hub.example.com:6443"
HUB_ARN = "arn:aws:eks:eu-west-1:111122223333:cluster/hub"
PEM = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
EKS = {
    "kubernetesProvider": "EKS",
    "hub": {"registrationAuth": {"driver": "awsirsa", "hubClusterARN": HUB_ARN}},
}


def kubeconfig(name, user=None, **cluster):
    cluster = {"server": f"https://{name}.example.com:6443", **cluster}
    user = {"token": f"token-of-{name}"} if user is None else user
    return json.dumps(kubeconfigs.single(cluster, user, name=name))


def spoke(name, **settings):
    return {"name": name, "kubeconfig": SecretStr(kubeconfig(name)), **settings}


def fleet(*spokes, **settings):
    """With a `ca`, since a new Hub without one has its address dialled."""
    hub = {"apiServer": HUB_URL, "ca": PEM}
    return {"ocmFleet": merge({"cluster": "mgmt", "hub": hub, "spokes": [*spokes]}, settings)}


def rendered(config, kind):
    """By name."""
    found = (obj for each in declared_by(environment(config)) for obj in objects_of(each))
    return {obj["metadata"]["name"]: obj for obj in found if obj["kind"] == kind}


def add_on(version, text="kind: ConfigMap\n"):
    return {"name": "probe", "version": version, "manifests": text}


_A = spoke("a", labels={"region": "north"}, addOns=["probe"])
_B = spoke("b")
_C = spoke("c", cleanupConfig={"forceClusterDrain": True})
_PLACEMENT = {
    "name": "north",
    "namespace": "apps",
    "clusterSets": ["edge"],
    "matchLabels": {"region": "north"},
}
BEFORE = fleet(
    *(_A, _B, _C),
    bundleVersion="v1.2.1",
    hub={"protect": False, "hubAddOns": [{"name": "argocd"}], "addOnConfigs": [add_on("v1")]},
    clusterSets=[{"name": "edge"}],
    placements=[_PLACEMENT],
)


def edited(**settings):
    return merge(BEFORE, {"ocmFleet": settings})


EDITS = [
    (title, BEFORE, after, level, phrase)
    for title, after, level, phrase in [
        ("remove a spoke", edited(spokes=[_A, _C]), Level.DISRUPTIVE, "is unjoined"),
        ("drain a spoke", edited(spokes=[_A, _B]), Level.DESTRUCTIVE, "is drained"),
        ("force a spoke out", edited(spokes=[_A, _C], forceRemove=["b"]), Level.DESTRUCTIVE, "is forced out"),
        (
            "upgrade the bundle",
            edited(bundleVersion="v1.3.1"),
            Level.IRREVERSIBLE,
            "every klusterlet follows",
        ),
        ("upgrade hub add-ons", edited(bundleVersion="v1.3.1"), Level.DISRUPTIVE, "installed again"),
        (
            "drop a hub add-on",
            edited(hub={"hubAddOns": [], "removeAddOns": ["argocd"]}),
            Level.DESTRUCTIVE,
            "uninstalled from the hub",
        ),
        (
            "change a hub gate",
            edited(hub={"featureGates": {"ClusterProfile": True}}),
            Level.DISRUPTIVE,
            "restarts its controllers",
        ),
        (
            "move the hub",
            edited(hub={"apiServer": "https://new.example.com", "movedFrom": HUB_URL}),
            Level.DISRUPTIVE,
            "go on dialling",
        ),
        (
            "roll an add-on",
            edited(hub={"addOnConfigs": [add_on("v1"), add_on("v2")]}),
            Level.DISRUPTIVE,
            "rolls to probe-v2",
        ),
        (
            "take an add-on off",
            edited(spokes=[_A | {"addOns": []}, _B, _C]),
            Level.DISRUPTIVE,
            "loses add-on",
        ),
        (
            "change klusterlet values",
            edited(spokeDefaults={"klusterlet": {"values": {"replicaCount": 2}}}),
            Level.DISRUPTIVE,
            "klusterlet restarts",
        ),
        (
            "readdress a spoke",
            edited(spokes=[_A, _B | {"server": "https://192.0.2.7"}, _C]),
            Level.DISRUPTIVE,
            "is not joined again",
        ),
        (
            "relabel a spoke",
            edited(spokes=[_A | {"labels": {"region": "south"}}, _B, _C]),
            Level.DISRUPTIVE,
            "Placements may choose other clusters",
        ),
        (
            "take a spoke out of the default set",
            edited(spokes=[_A, _B | {"clusterSet": "edge"}, _C]),
            Level.DISRUPTIVE,
            "Placements may choose other clusters",
        ),
        (
            "unlabel a spoke",
            edited(spokes=[_A | {"labels": {}}, _B, _C]),
            Level.DISRUPTIVE,
            "Placements may choose other clusters",
        ),
        ("remove a Placement", edited(placements=[]), Level.DISRUPTIVE, "remove their workloads"),
        ("remove the hub", {}, Level.DESTRUCTIVE, "policies and their CRDs stay"),
    ]
]
