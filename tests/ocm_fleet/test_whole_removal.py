"""Refusals of a removal that depend on what the same run has deleted before."""

from metalfleet.base.consequence import Level
from metalfleet.components.ocm_fleet.kinds import SPOKE
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.connection import client
from metalfleet.kube.resources.removal import removal_consequences
from support import ocm_fleet
from support.settings import on


def test_a_hub_is_not_held_back_by_the_spokes_that_go_before_it_but_is_by_a_stranger(
    direct, sandbox, cluster
):
    direct.up(on(sandbox, mgmt=cluster) | ocm_fleet.fleet(ocm_fleet.spoke("a"), hub={"protect": False}))

    def refusals():
        found = removal_consequences(direct.saved(), [], client)
        return [each for each, _ in found if each.level is Level.REFUSED]

    assert refusals() == []
    cluster.api.patch(SPOKE.ref("a", "ocm-spoke-a"), {"metadata": {"labels": {OWNER: None}}})
    assert {each.subject for each in refusals()} == {"Spoke ocm-spoke-a/a"}
