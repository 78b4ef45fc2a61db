"""Which clusters get what, and what is said of a mistake or an edit, with no cluster."""

import pytest
from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.catalog.artifacts import Chart, Rendering
from metalfleet.components.apps.lifecycle import AppLifecycle
from metalfleet.kube.apply.lifecycle import SetSettings
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.objects import CONFIG_MAP, DAEMON_SET, Kind
from metalfleet.review.offline import compared, declare
from metalfleet.stacks import air_gap
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import declared_by, render
from support.air_gap import mirror
from support.apps import REPOSITORY, banner, web
from support.harvester_mcm import deployment
from support.key_examples.harvester import GUEST, IMAGES, NETWORKS
from support.ocm_fleet import fleet
from support.settings import environment, mistakes


def sites(count=3, **labels):
    given = {f"e{n:02}": {"tier": "edge"} for n in range(count)} | labels
    return {"clusters": {name: {"kubeconfig": name, "labels": each} for name, each in given.items()}}


def apps(*workloads, **settings):
    return {"apps": {"selector": {"tier": "edge"}, "workloads": [*workloads], **settings}}


def review(before, after):
    return compared(declare(environment(before)), declare(environment(after)), "test")


def said(found, phrase):
    return [each.subject for each in found.consequences if phrase in each.effect]


def test_a_selector_takes_the_labels_of_clusters_imports_and_guests_and_no_harvester():
    edge = {"tier": "edge"}
    content = {
        "imports": [{"cluster": "shop", "labels": edge}, {"cluster": "far", "manual": True, "labels": edge}]
    }
    mcm = {"cluster": "harvester", "manager": "mgmt", "content": content}
    mcm |= {"guests": [GUEST | {"name": "guest", "labels": edge}], "images": IMAGES, "networks": NETWORKS}
    stack = environment(sites(1, mgmt={}, shop={}, harvester=edge) | {"harvesterMcm": mcm} | apps(web("a")))
    releases = {each.inputs["cluster"]: each for each in declared_by(stack) if each.name.endswith("/a/web")}
    assert {name: "site" in each.inputs for name, each in releases.items()} == {
        "e00": True,
        "shop": True,
        "guest": True,
    }


def test_labels_that_disagree_are_refused_where_they_decide():
    hub = fleet({"name": "one", "cluster": "e00", "labels": {"tier": "core"}})
    assert mistakes(sites(1, mgmt={}) | hub | apps()) == [
        "apps.selector: e00 has `tier: edge` in clusters and `tier: core` in ocmFleet; make them agree"
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (apps(web(None)), "apps.workloads[0].namespace: is required for a chart"),
        (apps(web("a") | banner("a")), "apps.workloads[0]: give one of `chart`, `manifest` and `patch`"),
        (apps(web("a"), web("b")), "apps.workloads[1].name: web is taken"),
        (
            apps(banner("a"), banner("a") | {"name": "b"}),
            "apps.workloads[1].manifest: banner has ConfigMap a/banner",
        ),
        (apps(web("a", clusterValues={"e0": {}})), "apps.workloads[0].clusterValues.e0: does not get these"),
        (apps(clusters=["e9"]), "apps.clusters[0]: there is no cluster e9"),
        (apps(rollout={"by": "teir"}), "apps.rollout.by: nothing has the label teir; did you mean tier?"),
        ({"apps": {}}, "apps.clusters: is required unless"),
        (
            {"apps": [apps(web("a"))["apps"], apps(web("b"), name="b")["apps"]]},
            "apps[1].workloads[0].name: apps has",
        ),
    ],
)
def test_a_mistake_is_named(settings, message):
    [found] = mistakes(sites() | settings)
    assert found.startswith(message)


def test_a_label_that_deselects_a_cluster_names_it_and_what_it_loses():
    found = review(sites() | apps(web("a")), sites(e01={}) | apps(web("a")))
    assert said(found, "loses the workloads web") == ["cluster e01"]
    assert said(found, "is uninstalled") == ["Helm release a/web"]


def test_the_waves_of_an_edit_are_listed_and_an_edit_for_one_cluster_has_none():
    before = sites(20) | apps(web("a"))
    found = review(before, sites(20) | apps(web("a", "1.1.0")))
    assert said(found, "wave 01 of 11") == ["cluster e00"]
    assert said(found, "wave 02 of 11") == ["cluster e01", "cluster e02"]
    found = review(before, sites(20) | apps(web("a", clusterValues={"e05": {"image": "httpd"}})))
    assert (said(found, "wave"), [each.name for each in found.changes]) == ([], ["e05/a/web"])


@pytest.mark.parametrize(("policy", "level"), [("Delete", Level.DESTRUCTIVE), ("Retain", Level.DISRUPTIVE)])
def test_a_stateful_set_that_takes_its_volumes_along_is_named(policy, level):
    database = deployment() | {"kind": "StatefulSet"}
    database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": policy}
    before = sites(1) | apps({"name": "database", "namespace": "a", "manifest": [database]})
    assert review(before, sites(1) | apps()).worst is level


@pytest.mark.parametrize(("policy", "level"), [("Delete", Level.DESTRUCTIVE), ("Retain", Level.DISRUPTIVE)])
def test_so_is_one_that_loses_volumes_with_its_pods(policy, level):
    def stack(replicas):
        database = deployment(replicas=replicas) | {"kind": "StatefulSet"}
        database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": policy}
        return sites(1) | apps({"name": "database", "namespace": "a", "manifest": [database]})

    assert review(stack(3), stack(1)).worst is level


def test_moving_a_workload_to_another_component_touches_no_cluster():
    one, other = apps(web("a"), banner("a"))["apps"], apps(name="other")["apps"]
    moved = [one | {"workloads": [banner("a")]}, other | {"workloads": [web("a")]}]
    assert review(sites() | {"apps": [one, other]}, sites() | {"apps": moved}).worst in (None, Level.NOTICE)


def test_no_secret_is_rendered_even_where_its_place_is_unknown():
    patch = {"name": "p", "patch": [CONFIG_MAP.new("a", "b", data={"key": "hunter2"})]}
    config = sites(1) | apps(web("a", values={"key": SecretStr("hunter2")}), patch)
    prefixed = {f"metalfleet:{key}": value for key, value in config.items()}
    text = "".join(render(Environment.from_config(prefixed, opaque=["metalfleet:apps"])))
    assert (text.count("[secret]"), text.count("hunter2")) == (2, 0)


def test_the_bundle_gets_the_chart_its_images_and_those_of_a_manifest():
    page = {"name": "page", "namespace": "a", "manifest": [deployment()]}
    stack = environment(sites(2) | apps(web("a"), page) | mirror())
    needs, chart = air_gap.needs(stack).needs, Chart("web", "1.0.0", REPOSITORY)
    assert {chart, Rendering(chart, "{}", both=True)} <= needs.keys()
    assert "docker.io/library/nginx:latest" in map(str, needs)
    air_gap.check(stack)


@pytest.mark.parametrize(
    ("kind", "status", "phase"),
    [
        (DAEMON_SET, {"observedGeneration": 1, "desiredNumberScheduled": 0}, "rolling out"),
        (DAEMON_SET, {"observedGeneration": 2, "desiredNumberScheduled": 0}, "ready"),
        (
            DAEMON_SET,
            {"observedGeneration": 2, "desiredNumberScheduled": 1, "numberAvailable": 1},
            "rolling out",
        ),
        (Kind("batch/v1", "Job"), {}, "running"),
        (Kind("batch/v1", "Job"), {"conditions": [{"type": "Failed", "status": "True"}]}, "failed"),
        (Kind("batch/v1", "Job"), {"conditions": [{"type": "Complete", "status": "True"}]}, "ready"),
        (Kind("longhorn.io/v1beta2", "Setting"), {}, "ready"),
    ],
)
def test_when_an_object_works(kind, status, phase):
    live = kind.new("a", status=status) | {"metadata": {"name": "a", "generation": 2}}
    assert AppLifecycle(SetSettings(), None, Owner("", "")).state(live).phase == phase
