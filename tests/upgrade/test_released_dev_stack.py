"""The release's `dev` stack, exactly as it was written."""

import shutil

import pytest

from metalfleet.components.common.metal3 import HOST
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE


@pytest.fixture
def dev(stack, release, sandbox):
    shutil.copy(release.source / "Pulumi.dev.yaml", stack.file)
    shutil.copytree(release.source / "examples", stack.folder / "examples")
    (stack.folder / ".sandbox").mkdir()
    (stack.folder / ".sandbox/bundle").symlink_to(sandbox.bundle)
    for name, cluster in stack.start_clusters("mgmt", "harvester").items():
        shutil.copy(cluster.kubeconfig, stack.folder / f".sandbox/{name}.kubeconfig")
    stack.up()
    stack.hand_over()
    return stack


def check_destroy(dev):
    dev.check_destroy()
    [mgmt], [harvester] = dev.clusters("mgmt"), dev.clusters("harvester")
    assert [each for kind in (HOST, HUB, SPOKE) for each in mgmt.api.list(kind)] == []
    assert harvester.api.list(VM) == []
    assert (mgmt.events("rack1-n01"), mgmt.events("rack1-n12")) == (["inspected"], [])


def test_destroy_before_any_up(dev):
    review = dev.review()
    assert review["worst"] in (None, "notice"), review["consequences"]
    [running] = [each["effect"] for each in review["consequences"] if each["subject"] == "rack1-n12"]
    assert running.startswith("is detached, with no power action")
    # The guest's VMs are on the stack's network, but they go first.
    assert dev.review("--destroy")["worst"] == "destructive"

    [mgmt], before = dev.clusters("mgmt"), len(dev.resources())
    mgmt.api.patch(
        HOST.ref("rack1-n02", "metal3"), {"spec": {"consumerRef": {"kind": "Metal3Machine", "name": "m"}}}
    )
    assert "refused: rack1-n02" in dev.destroy(fails=True)
    assert len(dev.resources()) == before
    mgmt.api.patch(HOST.ref("rack1-n02", "metal3"), {"spec": {"consumerRef": None}})
    check_destroy(dev)


@pytest.mark.long
def test_up_and_then_refresh_and_destroy(dev):
    dev.check_up()
    dev.check_second_up()
    dev.check_refresh()
    check_destroy(dev)


@pytest.mark.long
def test_refresh_and_destroy_before_any_up(dev):
    dev.check_refresh()
    check_destroy(dev)
