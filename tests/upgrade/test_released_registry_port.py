"""A hub of the release's whose registry has a port, which upstream's controller cannot read a version from."""

import pytest

from metalfleet.components.ocm_fleet.kinds import CLUSTER_MANAGER, HUB, SPOKE
from support import air_gap, ocm_fleet
from support.settings import on


@pytest.mark.long
def test_the_first_up_makes_it_healthy_with_the_same_images(stack, sandbox):
    site = on(sandbox, **stack.start_clusters("mgmt"))
    stack.up(site | ocm_fleet.fleet(ocm_fleet.spoke("edge")))
    [cluster] = stack.clusters()
    with cluster.asleep("Hub"):
        stack.up(site | ocm_fleet.fleet(ocm_fleet.spoke("edge"), registry=f"{air_gap.REGISTRY}/ocm"))
    stack.hand_over()
    assert cluster.api.list(HUB)[0]["status"]["phase"] == "Unhealthy"
    image = cluster.api.get(CLUSTER_MANAGER)["spec"]["registrationImagePullSpec"]

    assert stack.review()["worst"] == "notice"
    stack.up()
    assert [each["status"]["phase"] for kind in (HUB, SPOKE) for each in cluster.api.list(kind)] == [
        "Running"
    ] * 2
    assert cluster.api.get(CLUSTER_MANAGER)["spec"]["registrationImagePullSpec"] == image
