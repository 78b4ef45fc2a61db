"""What is written and said for workloads and chart add-ons, with no cluster."""

import random

import pytest
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.kube.objects import CONFIG_MAP, SECRET
from metalfleet.review.offline import compared, declare
from metalfleet.stacks import air_gap
from support.air_gap import mirror
from support.apps import CLAIM
from support.harvester_mcm import deployment
from support.ocm_fleet import fleet, rendered, spoke
from support.settings import environment, mistakes

NORTH = {"name": "north", "namespace": "apps", "clusterSets": ["global"], "matchLabels": {"region": "north"}}
SHOP = {"name": "shop", "placement": "north", "namespace": "shop", "manifest": [deployment(), CLAIM]}
JOB = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "migrate"}}
GATE = {"featureGates": {"ManifestWorkReplicaSet": True}}


def config(regions=None, placement=NORTH, workload=SHOP, **settings):
    spokes = (spoke(name, labels={"region": each}) for name, each in (regions or {}).items())
    return fleet(*spokes, **{"hub": GATE, "placements": [placement], "workloads": [workload], **settings})


def said(before, after):
    found = compared(declare(environment(before)), declare(environment(after)), "test").consequences
    return {
        (each.level, each.subject, each.effect.partition(",")[0]) for each in found if " shop" in f"{each}"
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_review_names_exactly_the_spokes_that_an_edit_of_labels_moves(seed):
    draw = random.Random(seed)
    was, now = ({f"s{n}": draw.choice(["north", "south"]) for n in range(12)} for _ in range(2))
    words = {
        "north": (Level.NOTICE, "gains workload shop"),
        "south": (Level.DISRUPTIVE, "loses workload shop"),
    }
    expected = {(words[now[name]][0], name, words[now[name]][1]) for name in was if was[name] != now[name]}
    assert expected
    assert said(config(was), config(now)) == expected


def test_a_placement_that_takes_only_some_is_not_second_guessed():
    two = NORTH | {"numberOfClusters": 1}
    assert said(config({"a": "north", "b": "south"}, two), config({"a": "north", "b": "north"}, two)) == {
        (Level.NOTICE, "b", "may gain workload shop"),
        (Level.DISRUPTIVE, "a", "may gain or lose workload shop"),
    }


def test_a_cluster_set_moves_a_workload_and_another_placement_reinstalls_it():
    north, sets = {"a": "north", "b": "north"}, {"clusterSets": [{"name": "edge"}]}
    before = config(north, NORTH | {"clusterSets": ["default"]}, **sets)
    after = config(north, NORTH | {"clusterSets": ["default"]}, **sets)
    after["ocmFleet"]["spokes"][0]["clusterSet"] = "edge"
    assert said(before, after) == {(Level.DISRUPTIVE, "a", "loses workload shop")}
    renamed = config({"a": "north"}, NORTH | {"name": "other"}, SHOP | {"placement": "other"})
    assert said(config({"a": "north"}), renamed) == {
        (Level.DISRUPTIVE, "a", "loses workload shop and gets it anew")
    }


def test_an_edit_is_judged_by_the_object_and_names_its_spokes():
    regions, fewer = {"a": "north", "b": "south"}, SHOP | {"manifest": [deployment(replicas=0)]}
    assert said(config(regions), config(regions, workload=fewer)) == {
        (Level.DISRUPTIVE, "Deployment shop/app of workload shop", "stops 1 of its pods"),
        (Level.NOTICE, "a", "gets the edit of workload shop"),
    }


def test_the_work_leaves_its_data_behind_and_reports_progress():
    template = rendered(config(), "ManifestWorkReplicaSet")["shop"]["spec"]["manifestWorkTemplate"]
    assert template["deleteOption"]["selectivelyOrphans"]["orphaningRules"] == [
        {"resource": "namespaces", "name": "shop"},
        {"resource": "persistentvolumeclaims", "namespace": "shop", "name": "data"},
    ]
    assert [each["resourceIdentifier"]["resource"] for each in template["manifestConfigs"]] == [
        "namespaces",
        "deployments",
        "persistentvolumeclaims",
    ]


def test_the_agent_does_not_replace_whole_what_the_spoke_has_added_to():
    workload = SHOP | {"manifest": [deployment(), CLAIM, JOB]}
    template = rendered(config(workload=workload), "ManifestWorkReplicaSet")["shop"]["spec"][
        "manifestWorkTemplate"
    ]
    assert {
        each["resourceIdentifier"]["resource"]
        for each in template["manifestConfigs"]
        if each.get("updateStrategy") == {"type": "ServerSideApply", "serverSideApply": {"force": True}}
    } == {"deployments", "persistentvolumeclaims", "jobs"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (config(hub={}), "hub.featureGates.ManifestWorkReplicaSet: must be true"),
        (config(bundleVersion="v1.1.3"), "bundleVersion: cannot hold a rollout"),
        (config(workload=SHOP | {"placement": "nort"}), "workloads[0].placement: there is no nort"),
        (config(placements=[NORTH, NORTH | {"namespace": "b"}]), "workloads[0].placement: several have that name"),
        (config(workload=SHOP | {"manifest": [JOB | {"spec": {"ttlSecondsAfterFinished": 0}}]}), "workloads[0].manifest[0].spec.ttlSecondsAfterFinished: OCM makes"),
        (config(workload=SHOP | {"name": "a" * 60}), "workloads[0].name: OCM puts"),
        (config(workload=SHOP | {"manifest": [SECRET.new("a")]}), "workloads[0].manifest[0]: Secret a is secret"),
        (config(workload=SHOP | {"manifest": [CONFIG_MAP.new("a", data={"a": SecretStr("b")})]}), "workloads[0].manifest[0]"),
        (config(workload=SHOP | {"manifest": [CONFIG_MAP.new("a", data={"a": "b" * 600_000})]}), "workloads[0].manifest: is over"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(settings, message):
    [found] = mistakes(settings)
    assert found.startswith(f"ocmFleet.{message}")


def test_workloads_and_chart_add_ons_come_from_the_mirror():
    charts = [
        {"name": "cluster-proxy", "version": "0.11.0"},
        {"name": "managed-serviceaccount", "version": "0.10.0"},
    ]
    settings = config(hub=GATE | {"chartAddOns": charts}, registryLogin="nodes") | mirror(
        inside=["example.com"]
    )
    air_gap.check(environment(settings))
    assert {*map(str, air_gap.needs(environment(settings)).needs)} >= {
        "quay.io/open-cluster-management/cluster-proxy:v0.11.0",
        "quay.io/open-cluster-management/managed-serviceaccount:v0.10.0",
        "docker.io/library/nginx:latest",
    }
    values = rendered(settings, "HelmRelease")["cluster-proxy"]["spec"]["values"]
    assert values["proxyAgentImage"] == "registry.example.com:5000/open-cluster-management/cluster-proxy"
