"""Pulumi's flags and options, on every sort of resource, through the real engine."""

import json
import shutil

import pytest

from metalfleet.kube.apply.ownership import OWNER, RELEASED
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, label

PROBES = """
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import CONFIG_MAP
from metalfleet.kube.resources.hook import HookLifecycle

class Data(Settings):
    v: str

class Visit(HookLifecycle):
    settings: Data
    rules = {"Hook": {DELETED: HARMLESS}}

    def on_delete(self):
        return ["deletes the ConfigMap"]

    def apply(self):
        self.api.apply(CONFIG_MAP.new("waited", "default", data=self.settings.saved()))

    def delete(self):
        self.api.delete(CONFIG_MAP.ref("waited", "default"))

def look(api, params: Data):
    api.get(CONFIG_MAP.ref("waited", "default"))
"""
PROGRAM = """
import pulumi
import probes
from metalfleet.catalog import artifacts
from metalfleet.catalog.sources import Sources
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.kube import Cluster
from metalfleet.kube import Guard
from metalfleet.kube.resources.component import Component
from metalfleet.kube.objects import CONFIG_MAP
from metalfleet.base.versions import Versioned

given = pulumi.Config().require_object("given")
cluster = Cluster("mgmt", kubeconfig="mgmt.kubeconfig", sources=Sources(given["bundle"]), uid=given.get("uid"))
whole = Component("test:index:Whole", "whole", pulumi.ResourceOptions(**given.get("options", {})))
own = pulumi.ResourceOptions(**given.get("each", {}))
data = {"v": given.get("v", "1")}
guard = Guard("guard", ComponentLifecycle, ComponentSettings(immutable={"size": given.get("size", 1)}), parent=whole, cluster=cluster, opts=own)
cluster.objects("set", [CONFIG_MAP.new("held", "default", data=data)], parent=whole, after=[guard], opts=own)
cluster.hook("hook", probes.Visit, probes.Data(**data), what="it", parent=whole, opts=own)
cluster.wait("wait", probes.look, probes.Data(**data), what="it", parent=whole, opts=own)
chart = artifacts.CERT_MANAGER
cluster.release(
    "cert-manager", chart, {"podLabels": data}, namespace="cert-manager", parent=whole,
    version=Versioned("version", None, chart.version), needed_while=[CONFIG_MAP] * given.get("needed", 0),
)
"""
OURS = ("Access", "Guard", "Hook", "ObjectSet", "Wait", "ReleaseClaim", "ReleaseReceipt")
RELEASE = "**helm.sh/v3:Release::**"
OBJECTS = [CONFIG_MAP.ref("held", "default"), CONFIG_MAP.ref("waited", "default"), DEPLOYMENT.ref("cert-manager", "cert-manager")]  # fmt: skip


def ours(sort):
    return f"**dynamic/metalfleet:{sort}::**"


def found(cluster):
    """What must survive: each object itself, and the release with its manifest."""
    records = history(cluster.api, "cert-manager", "cert-manager")
    uids = [(each := cluster.api.get(ref)) and each["metadata"]["uid"] for ref in OBJECTS]
    return uids, [(each.revision, each.status, bool(each.content()["manifest"])) for each in records]


NOTHING = ([None] * 3, [])


@pytest.fixture
def cluster(start_cluster, sandbox):
    yield (started := start_cluster())
    sandbox.remove(started.name)


@pytest.fixture
def project(new_project, sandbox, cluster):
    project = new_project(program=PROGRAM)
    (project.folder / "probes.py").write_text(PROBES)
    project.point_at = lambda target: shutil.copy(target.kubeconfig, project.folder / "mgmt.kubeconfig")
    project.given = lambda **given: {"given": {"bundle": str(sandbox.bundle), **given}}
    project.point_at(cluster)
    return project


@pytest.mark.long
def test_a_replacement_deletes_nothing_and_is_judged_as_an_edit(project, cluster):
    # A receipt that is deleted while its release is needed empties Helm's manifest.
    given = lambda **more: project.given(needed=1, **more)  # noqa: E731
    project.up(given())
    before = found(cluster)
    assert before[1] == [("1", "deployed", True)]

    assert "size: cannot change" in project.up(given(size=2), "--replace", ours("Guard"), fails=True)
    cluster.api.patch(OBJECTS[0], {"data": {"v": "by hand"}})
    assert "7 replaced" in project.up(given(), "--replace", ours("*"))
    assert found(cluster) == before
    assert cluster.api.get(OBJECTS[0])["data"] == {"v": "1"}
    for sorts in (OURS[::2], OURS[1::2]):
        assert f"{len(sorts)} replaced" in project.up(
            None, *(f"--target-replace={ours(sort)}" for sort in sorts)
        )
        assert found(cluster) == before
    assert "7 replaced" in project.up(given(each={"delete_before_replace": True}), "--replace", ours("*"))
    assert found(cluster) == before

    for flag, urn in (("--target-replace", RELEASE), ("--replace", "**pulumi:providers:kubernetes::**")):
        assert "cannot be replaced, since Pulumi would uninstall" in project.up(None, flag, urn, fails=True)
    project.destroy("--target", ours("ReleaseReceipt"))
    assert found(cluster) == before

    # A run that was killed leaves the old copies in the state, and the next one deletes them.
    project.up()
    state = json.loads(project.state())
    resources = state["deployment"]["resources"]
    old = [each for each in resources if "dynamic/metalfleet" in each["type"]]
    resources += [each | {"delete": True, "id": f"old{n}"} for n, each in enumerate(old)]
    (project.folder / "state.json").write_text(json.dumps(state))
    project.run("stack", "import", "--file=state.json")
    assert project.up().count("deleted original") == 7
    assert found(cluster) == before
    assert project.changes() == []
    project.up(project.given())
    project.destroy()
    assert found(cluster) == NOTHING


@pytest.mark.long
def test_no_flag_gets_a_write_to_another_cluster(project, cluster, start_cluster):
    other = start_cluster()
    project.up(project.given())
    before = found(cluster)
    project.point_at(other)
    for target in (ours("ObjectSet"), ours("Wait"), RELEASE):
        output = project.up(project.given(v="2"), "--target", target, fails=True)
        assert "now leads to a different cluster" in output
    assert "now leads to a different cluster" in project.destroy("--continue-on-error", fails=True)
    assert "now leads to a different cluster" in project.up(project.given(), "--refresh", fails=True)
    assert "now leads to a different cluster" in project.run("refresh", "--yes", "--skip-preview", fails=True)
    assert (found(cluster), found(other)) == (before, NOTHING)

    # The refresh has dropped the release from the state.
    project.point_at(cluster)
    assert "cert-manager: is missing from Pulumi's state" in project.up()
    assert found(cluster)[0] == before[0]
    assert project.changes() == []

    project.point_at(other)
    uid = other.api.request("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    project.up(project.given(uid=uid), "--refresh")
    assert all(found(other)[0])


def test_a_components_protection_and_retention_reach_all_that_it_holds(project, cluster):
    project.up(project.given(options={"protect": True}))
    before = found(cluster)
    project.destroy("--continue-on-error", fails=True)
    assert found(cluster) == before

    project.up(project.given(options={"retain_on_delete": True}))
    project.destroy()
    assert found(cluster) == before
    assert label(cluster.api.get(OBJECTS[0]), OWNER) == RELEASED
