"""Refusals of a removal that depend on what the same run has deleted before."""

from dataclasses import replace
from types import SimpleNamespace

from metalfleet.automation.previews import _review
from metalfleet.components.ocm_fleet.kinds import SPOKE
from metalfleet.kube.consequence import Level
from metalfleet.kube.ownership import OWNER
from support import ocm_fleet
from support.settings import on


def test_a_hub_is_not_held_back_by_the_spokes_that_go_before_it_but_is_by_a_stranger(
    direct, sandbox, cluster
):
    direct.up(on(sandbox, mgmt=cluster) | ocm_fleet.fleet(ocm_fleet.spoke("a"), hub={"protect": False}))
    resources = [replace(each.declared, inputs=each.inputs | each.outputs) for each in direct.state.values()]
    state = SimpleNamespace(resources=resources, connect=lambda inputs: cluster.api)

    def refusals():
        return _review(SimpleNamespace(stack="prod"), [], [], [], state).at_least(Level.REFUSED)

    assert refusals() == []
    cluster.api.patch(SPOKE.ref("a", "ocm-spoke-a"), {"metadata": {"labels": {OWNER: None}}})
    assert [each.subject for each in refusals()] == ["Spoke ocm-spoke-a/a"]
