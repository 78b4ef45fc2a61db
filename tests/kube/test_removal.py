"""A removal is judged whole before anything goes, through the real engine."""

import json

import pytest

from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.objects import CONFIG_MAP, label
from support.bare_metal import HINTS, IMAGE, fleet, host
from support.settings import on

PROGRAM = """
import pulumi
from metalfleet.kube import Cluster
from metalfleet.kube import Guard
from metalfleet.kube.objects import CONFIG_MAP
import rules

given = pulumi.Config().require_object("given")
one, two = (Cluster(name, kubeconfig=given[name]) for name in ("one", "two"))
new = lambda name: CONFIG_MAP.new(name, "default")
if "stubborn" not in given.get("without", ()):
    one.objects("stubborn", [new("stubborn")], parent=one, lifecycle=rules.Stubborn)
before = None
for name in given["chain"]:
    before = two.objects(name, [new(name)], parent=two, after=[before], lifecycle=rules.Precious)
if "broken" in given:
    two.objects("broken", [new("made"), new("BAD NAME")], parent=two, after=[before], lifecycle=rules.Stubborn)
"""
RULES = """
from metalfleet.base.consequence import Consequence
from metalfleet.base.consequence import Level
from metalfleet.base.consequence import refusal
from metalfleet.kube.objects import CONFIG_MAP
from metalfleet.kube.objects import label
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.apply.lifecycle import SetLifecycle

class Stubborn(SetLifecycle):
    rules = {"*": {DELETED: ASSESSED}}

    def assess(self, change):
        return [refusal(each.key, "is in use") for each in change.members if not each.new and label(each.of(CONFIG_MAP).live, "used")]

class Precious(SetLifecycle):
    rules = {"*": {DELETED: ASSESSED}}

    def assess(self, change):
        return [Consequence(Level.DESTRUCTIVE, "is lost", each.key) for each in change.members if not each.new]
"""


@pytest.fixture(scope="module")
def clusters(start_cluster):
    return start_cluster(simulate=False), start_cluster(simulate=False)


@pytest.fixture
def project(new_project, clusters):
    project = new_project(program=PROGRAM)
    (project.folder / "rules.py").write_text(RULES)
    # The second is a secret, which only the state holds.
    paths = {"one": str(clusters[0].kubeconfig), "two": clusters[1].kubeconfig.read_text()}
    project.given = lambda *chain, **more: {"given": {**paths, "chain": chain, **more}}
    return project


def names(*clusters):
    maps = [obj for each in clusters for obj in each.api.list(CONFIG_MAP, "default", labels=OWNER)]
    return [each["metadata"]["name"] for each in maps]


def use(cluster, name, value="yes"):
    cluster.api.patch(CONFIG_MAP.ref(name, "default"), {"metadata": {"labels": {"used": value}}})


def count(project):
    return len(json.loads(project.state())["deployment"]["resources"])


def test_one_refusal_on_any_cluster_stops_a_removal_with_nothing_deleted(project, clusters, monkeypatch):
    project.up(project.given("a", "b", "c"))
    use(clusters[0], "stubborn")
    before = count(project)
    for flags in ([], ["--continue-on-error"]):
        assert "default/stubborn: is in use\nNothing was deleted" in project.destroy(
            *flags, fails=True
        ).replace("    ", "")
    assert "is in use" in project.up(project.given("a", without=["stubborn"]), fails=True)
    assert (names(*clusters), count(project)) == (["stubborn", "a", "b", "c"], before)

    # What is not being removed has no say.
    project.destroy("--target", "**ObjectSet::c")
    project.up(project.given("a"))
    assert names(*clusters) == ["stubborn", "a"]

    use(clusters[0], "stubborn", None)
    with monkeypatch.context() as patch:
        patch.setenv(consequence_report.STOP_AT, "DESTRUCTIVE")
        assert "is lost, but this run stops at destructive" in project.destroy(fails=True)
    assert names(*clusters) == ["stubborn", "a"]
    assert "destructive: ConfigMap default/a: is lost" in project.destroy()
    assert names(*clusters) == []


def test_a_failed_first_up_and_a_failure_beside_a_removal_leave_a_stack_that_is_judged_whole(
    project, clusters
):
    project.up(project.given("a", "b", broken=True), "--continue-on-error", fails=True)
    use(clusters[1], "made")
    assert "default/made: is in use" in project.destroy(fails=True)
    assert names(*clusters) == ["stubborn", "a", "b", "made"]

    project.up(project.given("a", "b", broken=True, without=["stubborn"]), "--continue-on-error", fails=True)
    assert names(*clusters) == ["a", "b", "made"]
    use(clusters[1], "made", None)
    project.up(project.given("a"))
    project.destroy()
    assert names(*clusters) == []


def test_a_preview_names_what_a_removed_key_takes_and_a_merge_takes_nothing(new_project, sandbox, cluster):
    retired = {"onRemove": "deprovision", "image": IMAGE, "rootDeviceHints": HINTS}
    a, b = host("a", **retired), host("b", **retired)

    def stack(first, second=None, **settings):
        more = [fleet(*second, name="second", mode="existing")] if second else []
        return on(sandbox, mgmt=cluster) | {"bareMetal": [fleet(*first, name="first", **settings), *more]}

    project = new_project()
    project.up(stack([a]))
    project.up(stack([a], [b]))
    uid, events = (
        cluster.api.get(HOST.ref("b", "metal3"))["metadata"]["uid"],
        cluster.events("BareMetalHost/b"),
    )
    assert "destructive: b: is deprovisioned" in project.preview(stack([a]))
    assert "deprovisioned" not in project.preview(stack([a, b]))

    # The set that is to take the host over is left out, or fails.
    output = project.up(None, "--target=**::second**", "--target=**::component-names", fails=True)
    assert "b: has not been taken over by the set that declares it now" in output
    output = project.up(stack([a, b], ironic={"spec": {"unknown": 1}}), "--continue-on-error", fails=True)
    assert "b: has not been taken over by the set that declares it now" in output

    project.up(stack([a, b]))
    live = cluster.api.get(HOST.ref("b", "metal3"))
    assert (live["metadata"]["uid"], cluster.events("BareMetalHost/b")) == (uid, events)
    assert label(live, OWNER) == label(cluster.api.get(HOST.ref("a", "metal3")), OWNER)
