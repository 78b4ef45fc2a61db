"""Three clusters take turns, through the real Pulumi CLI. The tests build on each other, in order."""

from types import SimpleNamespace

import pytest

from metalfleet.components.cluster_api import kinds
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import label
from metalfleet.sandbox import processes
from support.leaks import leaked
from support.rancher import eventually, run_rancher
from support.settings import on
from support.workload_cluster import site, virtual

pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def fleet(sandbox, start_cluster, new_project):
    manager = start_cluster("capi")
    run_rancher(manager)
    eventually(lambda: manager.api.serves(kinds.CAPI_PROVIDER))

    def config(names="abc", **settings):
        return on(sandbox, mgmt=manager) | site([virtual(name, **settings) for name in names])

    def machines():
        return {
            label(each, kinds.CLUSTER_NAME): each["metadata"]["name"]
            for each in manager.api.list(kinds.MACHINE)
        }

    project = new_project()
    project.up(config())
    return SimpleNamespace(manager=manager, project=project, config=config, machines=machines)


def test_a_second_preview_is_empty_and_no_token_is_in_clear(fleet):
    assert [step["urn"] for step in fleet.project.changes()] == []
    tokens = [
        kubeconfig.select(each["kubeconfig"], None)[1]["token"] for each in fleet.project.outputs().values()
    ]
    assert len(tokens) == 3
    assert leaked(tokens, fleet.project.state()) == []


def test_a_failure_stops_the_rest_and_a_revert_rolls_back_only_what_was_reached(fleet):
    first = fleet.machines()
    with fleet.manager.fault("Machine/b-control-plane", "no capacity"):
        said = fleet.project.up(fleet.config(replaceMachines=1, timeoutSeconds=30), fails=True)
    assert all(
        each in said for each in ("done (1): cluster a", "failed (1): cluster b", "untouched (1): cluster c")
    )
    second = fleet.machines()
    assert (second["a"] != first["a"], second["c"]) == (True, first["c"])
    assert "control plane of cluster a: its machines are replaced" in fleet.project.preview(fleet.config())
    fleet.project.up()
    assert (fleet.machines()["a"] != second["a"], fleet.machines()["c"]) == (True, first["c"])
    assert fleet.project.changes() == []


def test_a_rotation_reaches_everything_before_the_old_token_goes(fleet):
    before = fleet.project.outputs()["a"]["kubeconfig"]
    fleet.project.up(fleet.config(tokenRotation=1, labels={"tier": "new"}))
    assert fleet.project.outputs()["a"]["kubeconfig"] != before
    fleet.project.run("refresh", "--yes", "--expect-no-changes")


def test_protection_holds_against_destroy_and_a_lost_entry(fleet):
    before = fleet.machines()
    assert "protected" in fleet.project.destroy(fails=True)
    assert "protected" in fleet.project.up(fleet.config("ab", tokenRotation=1), fails=True)
    assert fleet.machines() == before


def test_a_dead_cluster_blocks_nothing_and_can_be_removed(fleet, sandbox):
    [dead] = (each for each in sandbox.clusters() if each.name.startswith("capi-c-"))
    processes.stop(sandbox.folder, f"{dead.name}/kube-apiserver")
    settings = {"tokenRotation": 1, "labels": {"tier": "new"}, "deletionProtection": False}
    assert "cluster c does not answer" in fleet.project.up(fleet.config(**settings))
    fleet.project.up(fleet.config("ab", **settings))
    assert sorted(fleet.machines()) == ["a", "b"]
    fleet.project.destroy()
    assert fleet.manager.api.list(kinds.CLUSTER) == []
