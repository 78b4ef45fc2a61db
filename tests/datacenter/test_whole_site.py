"""The datacenter's whole life through the real Pulumi CLI, which is killed and cut off on the way.

The tests are steps, and run in order. docs/testing.md says how to run more rounds.
"""

import copy
import json
import os
import re
from random import Random

import pytest

from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.cluster_api import kinds as capi
from metalfleet.components.cluster_api.settling import require_settled
from metalfleet.components.common.metal3 import HOST
from metalfleet.components.harvester_mcm.kinds import IMAGE, NETWORK, VM
from metalfleet.components.ocm_fleet import kinds as ocm
from metalfleet.components.rancher import agent, harvester
from metalfleet.components.rancher import kinds as rancher
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import (
    DEPLOYMENT,
    SECRET,
    SERVICE_ACCOUNT,
    STATEFUL_SET,
    VOLUME_CLAIM,
    dig,
    label,
    merge,
)
from support.datacenter import PASSWORD, Saboteur, on_the_sandbox
from support.leaks import leaked
from support.ocm_fleet import PEM
from support.rancher import eventually
from support.self_managed_rancher import NEXT_KUBERNETES

ROUNDS = int(os.environ.get("METALFLEET_FAULT_ROUNDS", "4"))
SEED = int(os.environ.get("METALFLEET_FAULT_SEED", "1"))
SERVERS = [f"rack1-n{number}" for number in range(1, 5)] + [
    "rack2-n1",
    "rack3-n1",
    "rack4-n1",
    "rack2-n2",
    "rack3-n2",
]
MACHINES = 7

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500 + 120 * ROUNDS)]


class Site:
    def __init__(self, project, saboteur, harvesters):
        self.project, self.saboteur, self.harvesters = project, saboteur, harvesters
        # Nothing answers at the example's `apiServer`, so the Hub's CA cannot be found there.
        self.config = merge(on_the_sandbox(project.sandbox, harvesters), {"ocmFleet": {"hub": {"ca": PEM}}})
        self.steps = 0

    @property
    def management(self):
        [cluster] = self.saboteur.clusters("capi-rancher")
        return cluster.api

    def preview(self, config):
        """What it prints, and how many steps that is."""
        shown = self.project.preview(config)
        self.saboteur.printed += shown
        return shown, sum(map(int, re.findall(r"(\d+) to (?:create|update|delete|replace)", shown)))

    def resources(self):
        return dig(json.loads(self.project.state()), "deployment", "resources", default=[])


@pytest.fixture(scope="module")
def site(sandbox, start_cluster, new_project):
    tools.install([CLUSTERCTL])
    spared = {cluster.name for cluster in sandbox.clusters()}
    harvesters = {}
    concurrently(
        lambda name: harvesters.update({name: start_cluster(name)}), ["harvester-a", "harvester-lab"]
    )
    project = new_project()
    saboteur = Saboteur(project, Random(SEED), spared)
    yield Site(project, saboteur, harvesters)
    saboteur.close()


def names(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def assert_one_of_everything(site, vms):
    api, events = site.management, site.saboteur.events()
    flavours = [cluster.name.partition("-")[0] for cluster in site.saboteur.clusters()]
    assert flavours == ["capi", "capi", "capi", "guest", "guest", "harvester", "harvester", "vcluster"]
    for name in ("rancher", "store", "edge"):
        require_settled(api, capi.CLUSTER.ref(name, "metal3"))
    states = sorted(dig(each, "status", "provisioning", "state") for each in api.list(HOST))
    assert states == ["available", "available", "externally provisioned", *["provisioned"] * MACHINES]
    assert "rack1-db" not in events
    assert [events[name].count("inspected") for name in SERVERS] == [1] * len(SERVERS)
    assert sorted(user["username"] for user in api.list(rancher.USER)) == ["admin", "operator"]
    managed = sorted(each["spec"]["displayName"] for each in api.list(rancher.MANAGEMENT_CLUSTER))
    assert managed == ["batch", "edge", "harvester-a", "local", "shop", "store"]
    there = names(site.harvesters["harvester-a"].api.list(VM))
    assert len(there) == vms
    assert events["guest/batch"] + events["guest/shop"] == [f"created {name}" for name in there]
    assert events["images"] == [
        f"imported {name}" for name in names(site.harvesters["harvester-a"].api.list(IMAGE))
    ]
    assert sorted(label(each, "tier") for each in api.list(ocm.MANAGED_CLUSTER)) == [
        "batch",
        "production",
        "production",
    ]
    assert not [subject for subject in events if subject.startswith(("Spoke/", "Hub/"))]
    urls = [agent.server(each.api) for _, each in sorted(site.harvesters.items())]
    assert [url.rpartition(":")[0] for url in urls] == ["https://rancher.localhost", "https://lab.localhost"]
    for cluster in site.saboteur.clusters():
        releases = cluster.api.list(SECRET, labels="owner=helm", metadata_only=True)
        for namespace, name in {(each["metadata"]["namespace"], label(each, "name")) for each in releases}:
            assert history(cluster.api, namespace, name)[-1].status == "deployed", name


def test_the_first_preview_shows_it_all_with_nothing_there(site):
    shown, site.steps = site.preview(site.config)
    for part in (
        "bootstrap",
        "pivot",
        "bare-metal-hosts",
        "guest-shop",
        "store-cluster",
        "lab-rancher",
        "ocm-fleet-spokes",
    ):
        assert part in shown
    assert len(site.saboteur.clusters()) == 2
    assert not [
        each for cluster in site.harvesters.values() for each in cluster.api.list(SECRET, labels=OWNER)
    ]


def test_it_is_built_once_however_often_up_is_interrupted(site):
    site.saboteur.run("up", site.steps, ROUNDS // 2)
    assert_one_of_everything(site, vms=8)
    events = site.saboteur.events()
    assert events["machines"] == [f"created {name}" for name in names(site.management.list(capi.MACHINE))]
    assert sum(events[name].count("imaged") for name in SERVERS) == MACHINES
    assert not [name for name in SERVERS if {"wiped", "deprovisioned"} & {*events[name]}]


def test_three_components_share_one_cert_manager(site):
    releases = [
        each["urn"].rpartition("::")[2] for each in site.resources() if each["type"].endswith(":Release")
    ]
    assert sorted(name for name in releases if "cert-manager" in name) == [
        "lab-rancher/cert-manager/cert-manager",
        "rancher/cert-manager/cert-manager",
    ]
    assert names(site.management.list(DEPLOYMENT)).count("cert-manager") == 1


def test_a_second_preview_is_empty(site):
    assert [step["urn"] for step in site.project.changes()] == []


def test_an_upgrade_replaces_each_machine_once_however_often_it_is_interrupted(site):
    config = merge(
        copy.deepcopy(site.config),
        {
            "selfManagedRancher": {"kubernetesVersion": NEXT_KUBERNETES, "deletionProtection": False},
            "rancherVcluster": {"vcluster": {"memoryGib": 12}, "storage": {"deleteOnRemoval": True}},
            "ocmFleet": {"hub": {"protect": False}, "controller": {"spokeConcurrentReconciles": 8}},
        },
    )
    for cluster in config["workloadCluster"]:
        cluster |= {"kubernetesVersion": NEXT_KUBERNETES, "deletionProtection": False}
    shop, batch = config["harvesterMcm"]["guests"]
    shop["pools"][1]["quantity"] = 3
    shop["protect"] = batch["protect"] = False
    batch["kubernetesVersion"] = "v1.36.3+rke2r1"
    shown, steps = site.preview(config)
    assert "to replace" not in shown
    # A preview also counts the steps whose inputs it cannot know yet.
    site.saboteur.run("up", steps * 2 // 3, ROUNDS // 4)
    assert_one_of_everything(site, vms=9)
    machines = sorted(
        site.management.list(capi.MACHINE), key=lambda each: each["metadata"]["creationTimestamp"]
    )
    assert [each["spec"]["version"] for each in machines] == [NEXT_KUBERNETES] * MACHINES
    assert [label(each, capi.CLUSTER_NAME) for each in machines] == [*["rancher"] * 3, "edge", *["store"] * 3]
    verbs = [event.split()[0] for event in site.saboteur.events()["machines"]]
    assert verbs == ["created"] * 2 * MACHINES + ["destroyed"] * MACHINES
    assert [step["urn"] for step in site.project.changes()] == []


def test_no_secret_is_in_the_state_or_was_printed(site):
    outputs = site.project.outputs()
    holders = [outputs["self-managed"], outputs["lab-rancher"], outputs["store"], outputs["edge"]]
    holders += outputs["harvester-mcm"]["guests"].values()
    tokens = [kubeconfig.select(each["kubeconfig"], None)[1]["token"] for each in holders]
    secrets = [PASSWORD, outputs["self-managed"]["backupKey"], *tokens]
    assert leaked(secrets, site.project.state(), site.saboteur.printed) == []


def test_destroy_leaves_nothing_however_often_it_is_interrupted(site):
    saboteur = site.saboteur
    steps = sum(each["custom"] and not each["type"].startswith("pulumi:") for each in site.resources())
    saboteur.run("destroy", steps, ROUNDS - len(saboteur.survived))
    assert site.resources() == []
    eventually(lambda: len(saboteur.clusters()) == 2)
    for cluster in site.harvesters.values():
        assert harvester.registration_url(cluster.api) == ""
        assert not [
            each
            for kind in (VM, VOLUME_CLAIM, IMAGE, NETWORK, STATEFUL_SET)
            for each in cluster.api.list(kind)
        ]
        assert not [
            each for kind in (SECRET, SERVICE_ACCOUNT) for each in cluster.api.list(kind, labels=OWNER)
        ]
    events = saboteur.events()
    assert [events[f"Spoke/{name}"] for name in ("shop", "batch", "store")] == [["unjoined"]] * 3
    assert "rack1-db" not in events
    for name in SERVERS:
        assert events[name].count("inspected") == 1
        assert events[name].count("imaged") == events[name].count("deprovisioned")
    assert PASSWORD not in saboteur.printed


def test_every_round_ran_and_left_no_process(site):
    assert len(site.saboteur.survived) == ROUNDS
    assert site.saboteur.left_running() == []
