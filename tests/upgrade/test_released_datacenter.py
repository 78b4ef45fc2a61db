"""The release's datacenter example. It has a running host, a Hub without `ca` and imports into Rancher 2.15."""

import json

import pytest

from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.components.ocm_fleet.kinds import HUB
from metalfleet.components.rancher import harvester
from metalfleet.kube.objects import SECRET, VOLUME_CLAIM, Ref, merge
from support.datacenter import on_the_sandbox
from support.rancher import eventually

pytestmark = pytest.mark.timeout(2400)


@pytest.fixture
def config(stack, release, sandbox):
    tools.install([CLUSTERCTL])
    harvesters = stack.start_clusters("harvester-a", "harvester-lab")
    config = on_the_sandbox(sandbox, harvesters, release.source / "examples/datacenter.yaml")
    return merge(config, {"rancherVcluster": {"vcluster": {"backingStore": "etcd"}}})


def unprotected(config):
    guests = [each | {"protect": False} for each in config["harvesterMcm"]["guests"]]
    return merge(
        config,
        {
            "selfManagedRancher": {"deletionProtection": False},
            "harvesterMcm": {"guests": guests},
            "ocmFleet": {"hub": {"protect": False}},
        },
    )


def check_backup(stack, file, folder):
    result = stack.metalfleet("unpack", file, folder, stdin=stack.outputs()["self-managed"]["backupKey"])
    assert result.returncode == 0, result.stderr
    objects = [json.loads(each.read_text()) for each in folder.glob("*.yaml")]
    kinds = [each["kind"] for each in objects]
    assert [kinds.count(kind) for kind in ("Cluster", "Machine", "BareMetalHost")] == [1, 3, 5]
    [management] = stack.clusters("capi-")
    [authority] = [each for each in objects if each["metadata"]["name"] == "rancher-ca"]
    assert authority["data"] == management.api.get(SECRET.ref("rancher-ca", "metal3"))["data"]


def check_destroy(stack):
    stack.check_destroy()
    eventually(lambda: not (stack.clusters("capi-") or stack.clusters("guest-")))
    [lab] = stack.clusters("harvester-lab")
    [volume] = lab.api.list(VOLUME_CLAIM)
    assert volume["metadata"]["uid"] == stack.snapshot.objects[lab.name, Ref.of(volume)]["metadata"]["uid"]
    for cluster in stack.clusters("harvester"):
        assert harvester.registration_url(cluster.api) == ""
        assert cluster.api.list(VM) == []


def test_refresh_and_up_each_come_first_and_the_pivots_backup_opens(stack, config, sandbox, tmp_path):
    earlier = set(sandbox.folder.rglob("steps/*/*.backup"))
    stack.up(config)
    stack.hand_over()
    [backup] = set(sandbox.folder.rglob("steps/*/*.backup")) - earlier
    stack.check_refresh()
    stack.restore_state()

    _, changed = stack.check_up()
    assert [each.ref.name for each in changed if each.ref.kind == "BareMetalHost"] == ["rack1-db"]
    [hub] = stack.clusters("capi-")[0].api.list(HUB)
    assert not hub["spec"].get("ca")
    stack.check_second_up()
    check_backup(stack, backup, tmp_path / "unpacked")

    stack.up(unprotected(config))
    check_destroy(stack)


@pytest.mark.long
def test_up_after_a_refresh(stack, config):
    stack.up(config)
    stack.hand_over()
    stack.check_refresh()
    stack.check_up()
    stack.check_refresh()
    stack.check_second_up()


@pytest.mark.long
def test_destroy_before_any_up(stack, config):
    stack.up(unprotected(config))
    stack.hand_over()
    check_destroy(stack)
