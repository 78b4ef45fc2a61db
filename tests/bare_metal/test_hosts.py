"""What happens to machines, against a real API server and the simulated operator."""

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.objects import SECRET, annotation, label, merge, secret_text, without_none
from support.bare_metal import HINTS, IMAGE, OTHER_IMAGE, fleet, host
from support.rack import MACHINE_IMAGE, Rack


def test_enrolling_inspects_a_new_server_and_wipes_nothing(rack):
    machine = host()
    rack.up(machine)
    assert phase(rack.live(machine)) == "available"
    assert rack.events(machine) == ["inspected"]
    assert rack.up(machine) == {}


def test_a_running_server_is_never_inspected_powered_off_or_available(rack):
    machine, defaults = host(state="running"), {"cleaning": True, "onRemove": "deprovision"}
    rack.up(machine, hostDefaults=defaults)
    assert phase(rack.live(machine)) == "externally provisioned"
    rack.refuses("cannot be undone in place", {**machine, "state": "new"})
    rack.stack.destroy()
    assert rack.live(machine) is None
    assert rack.events(machine) == []


def test_every_host_setting_reaches_the_real_schema(rack):
    machine = host(
        bootMode="UEFISecureBoot",
        rootDeviceHints=HINTS,
        cleaning=True,
        raid={"hardwareRAIDVolumes": [{"level": "1", "sizeGibibytes": 100}]},
        labels={"rack": "r1"},
        networkData={"address": "192.0.2.10/24", "gateway": "192.0.2.1"},
        image=IMAGE,
        userData=SecretStr("#cloud-config\npassword: $(reboot)\n"),
        bmc={"disableCertificateVerification": True},
        spec={"taints": [{"key": "a", "effect": "NoSchedule"}]},
    )
    rack.up(machine)
    live = rack.live(machine)
    assert phase(live) == "provisioned"
    assert without_none(live["spec"]["raid"]) == machine["raid"]
    assert {key: live["spec"][key] for key in ("bootMode", "image", "rootDeviceHints")} == {
        key: machine[key] for key in ("bootMode", "image", "rootDeviceHints")
    }
    user_data = rack.api.get(SECRET.ref(live["spec"]["userData"]["name"], rack.namespace))
    assert secret_text(user_data, "userData") == "#cloud-config\npassword: $(reboot)\n"
    network = rack.api.get(SECRET.ref(live["spec"]["preprovisioningNetworkDataName"], rack.namespace))
    assert "192.0.2.10" in secret_text(network, "networkData")


def test_removing_a_host_or_destroying_leaves_the_machine_running(rack):
    machines = [host(image=IMAGE, rootDeviceHints=HINTS, cleaning=True) for _ in range(3)]
    rack.up(*machines)
    rack.up(*machines[1:])
    assert rack.live(machines[0]) is None
    rack.stack.destroy()
    assert rack.api.list(HOST, rack.namespace) == rack.api.list(SECRET, rack.namespace) == []
    assert [rack.events(machine) for machine in machines] == [["inspected", "wiped", "imaged"]] * 3


def test_a_host_is_not_deleted_until_the_operator_confirms_it_detached(rack):
    machines = [host(), host(), host()]
    rack.up(*machines)
    rack.cluster.set_fault(f"BareMetalHost/{machines[0]['name']}", "stall")
    with pytest.raises(Failure, match="needs the operator and Ironic running"):
        rack.up(*machines[1:], timeoutSeconds=1)
    assert "deletionTimestamp" not in rack.live(machines[0])["metadata"]
    rack.cluster.set_fault(f"BareMetalHost/{machines[0]['name']}", None)
    rack.up(*machines)
    assert annotation(rack.live(machines[0]), marks.DETACHED) is None
    assert rack.events(machines[0]) == ["inspected"]


def test_deprovisioning_takes_a_setting_that_was_applied_first(rack):
    machine, others = host(image=IMAGE, rootDeviceHints=HINTS), [host(), host()]
    rack.up({**machine, "onRemove": "deprovision"}, *others)
    rack.up(*others)
    assert rack.events(machine) == ["inspected", "imaged", "deprovisioned", "powered off"]


def test_removing_a_host_is_refused_while_it_runs_a_machine(rack):
    machine, others = host(), [host(), host()]
    rack.up(machine, *others)
    rack.claim(machine)
    rack.refuses("in use by Metal3Machine worker-1", *others)
    with pytest.raises(Failure, match="in use by Metal3Machine worker-1"):
        rack.stack.destroy()
    assert len(rack.api.list(HOST, rack.namespace)) == 3


def test_up_leaves_alone_what_cluster_api_wrote(rack):
    machine = host(online=False)
    rack.up(machine)
    rack.claim(machine)
    rack.stack.refresh()
    assert rack.up(machine) == {}
    rack.up({**machine, "labels": {"rack": "r2"}})
    live = rack.live(machine)
    assert label(live, "rack") == "r2"
    assert [live["spec"][key] for key in ("online", "image", "automatedCleaningMode")] == [
        True,
        MACHINE_IMAGE,
        "metadata",
    ]
    rack.refuses("claimed by Cluster API", {**machine, "image": IMAGE, "rootDeviceHints": HINTS})
    rack.refuses("cannot be inspected again", {**machine, "inspection": 1})


def test_power_is_held_as_it_was_last_told_unless_the_settings_ask(rack):
    machine = host()
    rack.up(machine)
    rack.api.patch(rack.ref(machine), {"spec": {"online": False}}, manager="kubectl")
    rack.up({**machine, "description": "edited"})
    assert rack.live(machine)["spec"]["online"] is False
    for online in (True, False):
        rack.up({**machine, "online": online})
        assert rack.live(machine)["status"]["poweredOn"] is online
    rack.up(machine)
    assert rack.live(machine)["spec"]["online"] is False


def test_a_renamed_host_is_refused_until_it_says_so(rack):
    machine = host()
    renamed = {**machine, "name": f"{machine['name']}-new"}
    rack.up(machine)
    rack.refuses(f"set `renamedFrom: {machine['name']}`", renamed)
    rack.up({**renamed, "renamedFrom": machine["name"]})
    assert [each["metadata"]["name"] for each in rack.api.list(HOST, rack.namespace)] == [renamed["name"]]
    assert rack.events(machine) == ["inspected"]


def test_a_changed_boot_mac_is_refused_until_it_names_the_old_board(rack):
    machine = host()
    rack.up(machine)
    board = {**machine, "bootMACAddress": "52:54:00:fe:00:01"}
    rack.refuses(f'set `replacesMAC: "{machine["bootMACAddress"]}"`', board)
    rack.up({**board, "replacesMAC": machine["bootMACAddress"]})
    assert marks.mac(rack.live(machine)) == "52:54:00:fe:00:01"
    assert rack.events(machine) == ["inspected", "inspected"]


def test_a_changed_or_removed_image_is_refused_until_it_names_the_old_one(rack):
    machine = host(rootDeviceHints=HINTS)
    rack.up({**machine, "image": IMAGE})
    for edited in (machine, {**machine, "image": OTHER_IMAGE}):
        rack.refuses(f"set `reimage: {IMAGE['url']}`", edited)
    rack.up({**machine, "image": OTHER_IMAGE, "reimage": IMAGE["url"]})
    assert rack.events(machine) == ["inspected", "imaged", "deprovisioned", "imaged"]
    rack.refuses("set `reimage", {**machine, "image": IMAGE, "reimage": IMAGE["url"]})


def test_a_provisioned_host_can_become_running_and_keeps_its_system(rack):
    machine = host(rootDeviceHints=HINTS)
    rack.up({**machine, "image": IMAGE, "userData": "#cloud-config"})
    rack.up({**machine, "state": "running"})
    assert rack.live(machine)["spec"]["image"] == IMAGE
    assert rack.events(machine) == ["inspected", "imaged"]


def test_reverting_hosts_that_were_half_added_needs_no_consent(rack):
    first, *added = (host() for _ in range(4))
    rack.up(first)
    rack.cluster.set_fault(f"BareMetalHost/{added[0]['name']}", "stall")
    with pytest.raises(Failure, match="gave up waiting"):
        rack.up(first, *added, timeoutSeconds=1)
    rack.cluster.set_fault(f"BareMetalHost/{added[0]['name']}", None)
    rack.up(first)
    assert len(rack.api.list(HOST, rack.namespace)) == 1


def test_an_inventory_that_lost_most_rows_is_refused_until_it_says_how_many(rack):
    machines = [host() for _ in range(5)]
    rack.up(*machines)
    rack.refuses("3 of 5 hosts would be removed.*`removingHosts: 3`", *machines[:2])
    rack.refuses("5 of 5", removingHosts=3)
    rack.up(*machines[:2], removingHosts=3)
    assert len(rack.api.list(HOST, rack.namespace)) == 2


def test_rotating_a_password_waits_for_the_bmc_to_take_it(rack):
    machine = host()
    rack.up(machine)
    with pytest.raises(Failure, match=f"{machine['name']}: registration error: the BMC refused the login"):
        rack.up(merge(machine, {"bmc": {"password": "wrong"}}))
    rack.up(merge(machine, {"bmc": {"password": "12345678"}}))
    secret = rack.api.get(SECRET.ref(f"{machine['name']}-bmc", rack.namespace))
    assert secret_text(secret, "password") == "12345678"
    assert (
        rack.live(machine)["status"]["goodCredentials"]["credentialsVersion"]
        == secret["metadata"]["resourceVersion"]
    )


def test_moving_a_bmc_detaches_the_host_meanwhile(rack):
    machine = host(image=IMAGE, rootDeviceHints=HINTS)
    rack.up(machine)
    rack.up(merge(machine, {"bmc": {"address": "redfish-virtualmedia://moved.example.com"}}))
    live = rack.live(machine)
    assert live["spec"]["bmc"]["address"] == "redfish-virtualmedia://moved.example.com"
    assert live["status"]["operationalStatus"] == "OK"
    assert rack.events(machine) == ["inspected", "imaged"]


def test_inspecting_again_happens_once(rack):
    machine = host()
    rack.up(machine)
    rack.up({**machine, "inspection": 1})
    rack.up({**machine, "inspection": 1, "description": "edited"})
    assert rack.events(machine) == ["inspected", "inspected"]


def test_a_host_that_exists_is_refused_then_adopted_unchanged_and_outlives_the_stack(rack):
    machine = host()
    rack.enrol_by_hand(machine, image=IMAGE, automatedCleaningMode="disabled")
    rack.reaches(machine, "provisioned")
    rack.refuses(
        f"BareMetalHost {rack.namespace}/{machine['name']}: exists already; set `adopt: true`", machine
    )
    rack.up({**machine, "adopt": True})
    rack.up(machine)
    rack.stack.destroy()
    live = rack.live(machine)
    assert (live["spec"]["image"], label(live, OWNER)) == (IMAGE, None)
    assert rack.api.get(SECRET.ref(live["spec"]["bmc"]["credentialsName"], rack.namespace))
    assert rack.events(machine) == ["inspected", "imaged"]


def test_another_stacks_host_is_not_taken_over_pruned_or_enrolled_twice(rack, sandbox, cluster):
    theirs, ours = host(), host()
    Rack(sandbox, cluster, rack.namespace).up(theirs)
    rack.refuses("belongs to another stack", {**theirs, "adopt": True})
    rack.refuses(
        f"has the boot MAC of BareMetalHost {rack.namespace}/{theirs['name']}", {**theirs, "name": "x"}
    )
    rack.refuses("which this run does not remove", {**theirs, "name": "x", "renamedFrom": theirs["name"]})
    rack.up(ours)
    rack.stack.destroy()
    assert [each["metadata"]["name"] for each in rack.api.list(HOST, rack.namespace)] == [theirs["name"]]


def test_dead_bmcs_are_each_listed_and_do_not_hide_the_rest(rack, capsys):
    machines = [host() for _ in range(25)]
    for machine, cause in zip(machines, ("no route to host", "certificate has expired"), strict=False):
        rack.cluster.set_fault(f"BareMetalHost/{machine['name']}", cause)
    with pytest.raises(Failure) as failure:
        rack.up(*machines, tolerateFailures=1)
    assert "2 of 25 failed in bare-metal-hosts: 23 available, 2 registration error" in str(failure.value)
    assert f"{machines[0]['name']}: registration error: no route to host" in str(failure.value)
    assert f"{machines[1]['name']}: registration error: certificate has expired" in str(failure.value)
    rack.up(*machines, tolerateFailures=2)
    assert "2 of 25 failed in bare-metal-hosts, which is tolerated" in capsys.readouterr().err
    rack.stack.destroy()
    assert rack.api.list(HOST, rack.namespace) == []


def test_a_host_moves_between_two_instances_without_being_deleted(rack):
    moving, staying = host(), host()

    def both(first, second):
        shared = {"mode": "existing", "namespace": rack.namespace}
        return {
            **rack.base,
            "bareMetal": [fleet(*first, name="a", **shared), fleet(*second, name="b", **shared)],
        }

    rack.stack.up(both([moving, staying], []))
    uid = rack.live(moving)["metadata"]["uid"]
    rack.stack.up(both([staying], [moving]))
    assert rack.live(moving)["metadata"]["uid"] == uid
    assert rack.stack.up(both([staying], [moving])) == {}
    assert rack.events(moving) == ["inspected"]


def test_an_image_that_we_wrote_is_not_dropped_by_way_of_another_instance(rack):
    machine, others = host(rootDeviceHints=HINTS), [host(), host()]
    shared = {"mode": "existing", "namespace": rack.namespace}

    def both(first, second):
        instances = [fleet(*others, *first, name="a", **shared), fleet(*second, name="b", **shared)]
        return {**rack.base, "bareMetal": instances}

    rack.stack.up(both([{**machine, "image": IMAGE}], []))
    with pytest.raises(Failure, match=f"set `reimage: {IMAGE['url']}`"):
        rack.stack.up(both([], [machine]))
    assert rack.events(machine) == ["inspected", "imaged"]


def test_powering_on_a_host_that_awaits_its_image_is_destructive(rack, capsys):
    machine = host(image=IMAGE, rootDeviceHints=HINTS)
    rack.up({**machine, "online": False})
    assert "imaged" not in rack.events(machine)
    capsys.readouterr()
    rack.stack.preview(rack.config([{**machine, "online": True}], {}))
    assert f"destructive: {machine['name']}: " in capsys.readouterr().err


def test_a_bmc_cannot_be_edited_into_that_of_another_stacks_host(rack, sandbox, cluster):
    theirs, ours = host(), host()
    Rack(sandbox, cluster, rack.namespace).up(theirs)
    rack.up(ours)
    rack.refuses(
        f"BareMetalHost {rack.namespace}/{theirs['name']}; enrol each", {**ours, "bmc": theirs["bmc"]}
    )


def test_the_consent_to_enrol_again_is_none_to_change_the_image_later(rack):
    machine = host(image=IMAGE, rootDeviceHints=HINTS)
    rack.up(machine)
    board = {"bootMACAddress": "52:54:00:fe:00:02", "replacesMAC": machine["bootMACAddress"]}
    again = {**machine, **board, "reimage": IMAGE["url"]}
    rack.up(again)
    rack.refuses("and remove `replacesMAC`", {**again, "image": OTHER_IMAGE})
