"""`up` succeeds only once the operator has acted on this edit of a host."""

from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.state import host_state
from metalfleet.components.bare_metal.kinds import OPERATOR_CONFIG
from metalfleet.components.common.metal3 import HOST, PAUSED, phase
from metalfleet.kube.objects import dig, merge
from support.bare_metal import IMAGE, IMAGED, OTHER_IMAGE, host

MIRROR = {"cleaning": True, "raid": {"softwareRAIDVolumes": [{"level": "1"}]}}


def test_no_edit_succeeds_while_the_operator_sleeps(rack):
    edits = [
        (host(), MIRROR),
        (host(), {"online": False}),
        (host(), {"inspection": 1}),
        (host(), {"bootMode": "legacy"}),
        (host(**IMAGED), {"image": OTHER_IMAGE, "reimage": IMAGE["url"]}),
        (host(state="running"), {"attach": True}),
    ]
    rack.up(*(machine for machine, _ in edits))
    edited = [machine | edit for machine, edit in edits]
    with rack.cluster.asleep(HOST.kind):
        # A rollout's wave is awaited first. With its hosts named as down, the others are.
        rolled, others = (0, 2, 4), (1, 3, 5)
        at_once, down = {"maxUnavailable": "100%"}, {"down": [edited[n]["name"] for n in rolled]}
        for rollout, awaited in [(at_once, rolled), (at_once, rolled), (down, others), (down, others)]:
            with pytest.raises(Failure, match="after 1 s") as failure:
                rack.up(*edited, timeoutSeconds=1, rollout=rollout)
            late = [each["name"] for each in edited if f" {each['name']}: " in str(failure.value)]
            assert late == [edited[n]["name"] for n in awaited]
    rack.up(*edited)
    assert [rack.events(each)[-1:] for each in edited] == [
        ["erased for RAID"], ["powered off"], ["inspected"], ["inspected"], ["imaged"], [],
    ]  # fmt: skip


def test_a_new_login_is_put_to_the_bmc_whichever_run_wrote_it(rack):
    machine = host()
    rack.up(machine)
    rack.claim(machine)
    wrong, before = merge(machine, {"bmc": {"password": "wrong"}}), rack.events(machine)
    with rack.cluster.asleep(HOST.kind):
        for _ in range(2):
            with pytest.raises(Failure, match="gave up waiting"):
                rack.up(wrong, timeoutSeconds=1)
    for _ in range(2):
        with pytest.raises(Failure, match="the BMC refused the login"):
            rack.up(wrong)
    rack.up(merge(machine, {"bmc": {"password": "another"}}))
    assert (rack.live(machine)["status"]["operationalStatus"], rack.events(machine)) == ("OK", before)


def test_the_login_of_an_adopted_host_is_checked_if_it_differs(rack):
    same, other = host(adopt=True), host(adopt=True, bmc={"password": "wrong"})
    for machine in (same, other):
        rack.enrol_by_hand(machine, automatedCleaningMode="disabled")
        rack.reaches(machine, "available")
    node = rack.live(same)["status"]["provisioning"]["ID"]
    with pytest.raises(Failure, match=f"{other['name']}: registration error"):
        rack.up(same, other)
    assert rack.live(same)["status"]["provisioning"]["ID"] == node


def test_a_bmc_that_stops_answering_is_a_failure_and_its_new_address_is_verified(rack):
    machine = host()
    rack.up(machine)
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", "no route to host")
    with pytest.raises(Failure, match=r"power failure.*: Ironic cannot read its power"):
        rack.up(machine | IMAGED, timeoutSeconds=5)
    moved = merge(machine | IMAGED, {"bmc": {"address": "redfish-virtualmedia://nowhere.example.com"}})
    with pytest.raises(Failure, match="registration error: no route to host"):
        rack.up(merge(machine, {"bmc": moved["bmc"]}) | {"reimage": IMAGE["url"]})
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", None)
    rack.up(moved)
    assert phase(rack.live(machine)) == "provisioned"


def test_an_unchanged_up_makes_the_operator_try_a_mended_bmc_again(rack, capsys):
    machine = host()
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", "no route to host")
    for attempt in (1, 2):
        with pytest.raises(Failure, match=rf"no route to host \(try {attempt}\)"):
            rack.up(machine)
    rack.up(machine, tolerateFailures=1)
    assert rack.up(machine, tolerateFailures=1) == {}
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", None)
    rack.stack.preview(rack.config([machine], {}))
    assert "is told to try again" in capsys.readouterr().err
    rack.up(machine)
    assert (phase(rack.live(machine)), rack.up(machine)) == ("available", {})


def test_a_bmc_that_failed_after_enrolment_is_verified_before_a_run_that_wakes_it_succeeds(rack):
    """The operator clears the error as soon as Ironic begins to verify."""
    machine = host()
    rack.up(machine)
    rack.api.patch(rack.ref(machine), {"metadata": {"annotations": {marks.DETACHED: ""}}}, manager="kubectl")
    rack.shows(machine, "status", "operationalStatus", value="detached")
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", "no route to host")
    rack.api.patch(
        rack.ref(machine), {"metadata": {"annotations": {marks.DETACHED: None}}}, manager="kubectl"
    )
    rack.shows(machine, "status", "errorType", value="registration error")
    with pytest.raises(Failure, match=r"no route to host \(try 2\)"):
        rack.up(machine | {"labels": {"rack": "r2"}})
    rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", None)
    rack.up(machine | {"labels": {"rack": "r2"}})


def test_a_host_that_a_failed_run_left_detached_is_not_well_until_it_is_handed_back(rack):
    machine = host()
    rack.up(machine)
    with rack.cluster.asleep(HOST.kind), pytest.raises(Failure, match="gave up waiting"):
        rack.up(merge(machine, {"bmc": {"password": "another"}}), timeoutSeconds=1)
    rack.shows(machine, "status", "operationalStatus", value="detached")
    assert not host_state(rack.api, rack.live(machine)).done
    rack.up(machine)
    assert rack.live(machine)["status"]["operationalStatus"] == "OK"


@pytest.mark.long
def test_the_timeout_starts_again_whenever_a_delayed_host_gets_its_turn(rack):
    machines = [host(bmc={"address": f"ipmi://192.0.2.{n}"}) for n in range(1, 6)]
    rack.api.patch(OPERATOR_CONFIG, {"data": {"PROVISIONING_LIMIT": "1"}})
    for machine in machines:
        rack.agent(machine, "stall")
    with pytest.raises(Failure, match="4 delayed, 1 inspecting"):
        rack.up(*machines, timeoutSeconds=6)
    with ThreadPoolExecutor() as pool:

        def inspect_slowly():
            for _ in machines:
                sleep(2)
                while not (busy := [each for each in machines if phase(rack.live(each)) == "inspecting"]):
                    sleep(0.1)
                rack.agent(busy[0], None)

        pool.submit(inspect_slowly)
        rack.up(*machines, timeoutSeconds=6)


@pytest.mark.parametrize("mark", [marks.DETACHED, PAUSED])
def test_nothing_is_left_to_happen_when_somebody_lifts_their_hold(rack, mark):
    machine = host()
    rack.up(machine)
    rack.api.patch(rack.ref(machine), {"metadata": {"annotations": {mark: ""}}}, manager="kubectl")
    for edit in (MIRROR, {"online": False}, {"inspection": 1}):
        rack.refuses(f"remove {mark}", machine | edit)


def test_a_host_that_the_operator_has_not_seen_cannot_become_running(rack):
    machine = host()
    with rack.cluster.asleep(HOST.kind):
        rack.up(machine, waitForHosts=False)
        assert dig(rack.live(machine), "status") is None
        rack.refuses("remove it with one `up`", machine | {"state": "running"})
