"""A stack of the release's with a setting that has been withdrawn: `registryLogin: spec`."""

import json

import pytest

from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE
from metalfleet.kube.objects import merge
from support import air_gap, ocm_fleet, snapshots
from support.settings import on


@pytest.fixture
def config(stack, sandbox):
    config = {
        **on(sandbox, **stack.start_clusters("mgmt")),
        "registry": air_gap.mirror("registry.example.com")["registry"],
        **ocm_fleet.fleet(ocm_fleet.spoke("edge"), registryLogin="spec", hub={"protect": False}),
    }
    stack.up(config)
    stack.hand_over()
    assert holders_of_the_login(stack) == ["Hub", "Spoke"]
    return config


def hub_and_spokes(stack):
    [cluster] = stack.clusters()
    return [each for kind in (HUB, SPOKE) for each in cluster.api.list(kind)]


def holders_of_the_login(stack):
    return [each["kind"] for each in hub_and_spokes(stack) if "dockerConfigJson" in json.dumps(each["spec"])]


def test_up_names_the_edit_and_the_edit_takes_the_login_off_the_cluster(stack, config):
    stack.check_refresh()
    refusal = stack.up(fails=True)
    assert "registryLogin" in refusal
    assert "nodes" in refusal
    assert "Traceback" not in refusal
    stack.check_clusters_untouched()

    stack.configure(merge(config, {"ocmFleet": {"registryLogin": "nodes"}}))
    review = stack.review()
    stack.up()
    assert holders_of_the_login(stack) == []
    # The edit is the user's own, and takes a pull Secret from the controller's values.
    harm = snapshots.harm(stack.snapshot, snapshots.settled(stack.clusters()), review)
    assert [line for line in harm if "fleetconfig" not in line] == []
    stack.check_destroy()
    assert hub_and_spokes(stack) == []


@pytest.mark.long
def test_destroy_needs_no_edit(stack, config):
    stack.check_destroy()
    assert hub_and_spokes(stack) == []
