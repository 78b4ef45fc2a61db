"""What a guest depends on does not grow with the number of other guests."""

from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.mock_run import run_with_mocks
from support.harvester_mcm import embedded, guest, settings
from support.settings import environment


def dependencies_of_the_first(count):
    guests = [guest(f"guest-{number}") for number in range(count)]
    config = {"harvesterMcm": settings(*guests, cluster="mgmt", **embedded())}
    declared = run_with_mocks(StackBuilder(environment(config), fetch=False).build)
    return {
        each.name: {urn.rpartition("::")[2] for urn in each.dependencies}
        for each in declared
        if "-guest-guest-0-" in each.name
    }


def test_a_guest_depends_on_its_own_namespace_and_the_rollout_and_on_no_other_guest():
    few = dependencies_of_the_first(2)
    assert few == dependencies_of_the_first(6)
    assert {"harvester-mcm-namespace-guest-0", "harvester-mcm-guests"} <= few[
        "harvester-mcm-guest-guest-0-cluster"
    ]
