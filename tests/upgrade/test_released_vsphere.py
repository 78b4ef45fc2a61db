"""The release's vSphere example, whose bootstrap config holds vCenter's login."""

import pytest

from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.sandbox.processes import free_port
from support.datacenter import example

pytestmark = [pytest.mark.long, pytest.mark.timeout(1500)]


def test_its_machines_keep_their_bootstrap_config(stack, release, sandbox):
    tools.install([CLUSTERCTL])
    settings = example(release.source / "examples/self-managed-vsphere.yaml")["selfManagedRancher"]
    settings["bootstrap"] = {"kubeconfig": str(stack.start_clusters("desktop")["desktop"].kubeconfig)}
    settings["rancher"] |= {"hostname": "rancher.localhost", "port": free_port()}
    settings["deletionProtection"] = False
    stack.up({"bundle": str(sandbox.bundle), "selfManagedRancher": settings})
    stack.hand_over()
    held = {ref.kind for _, ref in stack.snapshot.objects}
    assert {"RKE2ControlPlane", "RKE2ConfigTemplate", "VSphereMachineTemplate", "Machine"} <= held

    review, _ = stack.check_up()
    assert [each for each in review["consequences"] if "with the next rollout" in each["effect"]]
    stack.check_second_up()
    stack.check_refresh()
    stack.check_destroy()
