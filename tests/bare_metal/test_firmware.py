"""BIOS settings and firmware reach a machine when the preview says, and `up` succeeds once the machine reports them."""

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.firmware.objects import COMPONENTS, POLICY, SETTINGS
from metalfleet.kube.apply.ownership import ADOPTED, OWNER
from metalfleet.kube.objects import annotation, condition, dig, label
from metalfleet.sandbox.systems import metal3_firmware
from support.bare_metal import IMAGE, IMAGED, OTHER_IMAGE, host
from support.rancher import eventually

NO_TURBO = {"ProcTurboMode": "Disabled"}
SERVICED = ["powered off", "powered on", "BIOS set"]


def bios(version, file=None):
    return {"bios": {"url": f"https://firmware.example.com/bios-{file or version}.exe", "version": version}}


def with_firmware(machine, **firmware):
    return machine | {"firmware": firmware}


def part(rack, machine, kind):
    return rack.api.get(kind.ref(machine["name"], rack.namespace))


def actual(rack, machine):
    found = metal3_firmware.machine(rack.cluster, machine["name"])
    return found["settings"]["ProcTurboMode"], found["versions"]["bios"]


def enrol(rack, *machines):
    rack.up(*machines)
    for machine in machines:
        eventually(
            lambda m=machine: all(dig(part(rack, m, kind), "status") for kind in (SETTINGS, COMPONENTS))
        )


def test_a_new_host_gets_its_firmware_before_its_image_and_goes_with_it(rack):
    machine = with_firmware(
        host(**IMAGED), settings=NO_TURBO | {"AcPwrRcvryUserDelay": 90}, updates=bios("2.0")
    )
    assert "is rebooted for its firmware as it is enrolled" in rack.says(machine)
    rack.up(machine)
    assert rack.events(machine) == ["inspected", "BIOS set", "flashed", "imaged"]
    assert (rack.drift(), rack.up(machine)) == ([], {})
    rack.stack.destroy()
    assert [rack.live(machine), part(rack, machine, SETTINGS), part(rack, machine, COMPONENTS)] == [None] * 3


def test_an_idle_host_is_changed_from_its_live_values_and_its_blank_objects_are_not_adopted(rack):
    enrol(rack, machine := host())
    edited, events = with_firmware(machine, settings=NO_TURBO, updates=bios("2.0")), rack.since(machine)
    said = rack.says(edited)
    assert 'its BIOS setting ProcTurboMode goes from "Enabled" to "Disabled"' in said
    assert f"irreversible: {machine['name']}: its bios firmware goes from 1.0 to 2.0" in said
    assert ("is rebooted to change its firmware" in said, "adopted" in said) == (True, False)
    rack.up(edited)
    assert (events(), actual(rack, machine)) == (["BIOS set", "flashed"], ("Disabled", "2.0"))
    assert annotation(part(rack, machine, SETTINGS), ADOPTED) is None
    assert "keeps the BIOS settings and firmware" in rack.says(machine)
    rack.up(machine)
    assert (label(part(rack, machine, SETTINGS), OWNER), events()) == (None, ["BIOS set", "flashed"])


def test_what_a_host_has_already_reboots_nothing_and_does_not_stall_the_operator(rack):
    enrol(rack, machine := host())
    same, events = (
        with_firmware(machine, settings={"ProcTurboMode": "Enabled"}, updates=bios("1.0")),
        rack.since(machine),
    )
    assert "reboot" not in rack.says(same)
    rack.up(same)
    assert rack.drift() == []
    rack.up(same | IMAGED, timeoutSeconds=30)
    assert events() == ["imaged"]


def test_names_and_values_are_checked_against_the_hosts_schema(rack):
    enrol(rack, machine := host())
    wrong = {
        "ProcTurboMod": "Disabled",
        "SriovGlobalEnable": "On",
        "AcPwrRcvryUserDelay": 5,
        "SecureBootStatus": "Enabled",
    }
    updates = {"nic:1": bios("2.0")["bios"]}
    with pytest.raises(Failure) as refused:
        rack.up(with_firmware(machine, settings=wrong, updates=updates))
    for reason in (
        "has no BIOS setting ProcTurboMod; did you mean ProcTurboMode?",
        'SriovGlobalEnable cannot be "On": use one of: Enabled, Disabled',
        "use at least 60",
        "it is read-only",
        "its BMC reports no component nic:1",
    ):
        assert reason in str(refused.value)
    assert not part(rack, machine, SETTINGS)["spec"]["settings"]


def test_a_mistake_that_only_enrolment_can_find_fails_the_run_and_can_be_mended(rack):
    machine = host()
    with pytest.raises(Failure, match="firmware refused: has no BIOS setting Turbo"):
        rack.up(with_firmware(machine, settings={"Turbo": "Disabled"}))
    rack.up(with_firmware(machine, settings=NO_TURBO))
    assert actual(rack, machine)[0] == "Disabled"


def test_somebody_elses_settings_are_refused_by_name(rack):
    enrol(rack, machine := host())
    theirs = {"spec": {"settings": {"ProcTurboMode": "Enabled"}}}
    rack.api.patch(SETTINGS.ref(machine["name"], rack.namespace), theirs, manager="kubectl")
    rack.refuses(r"HostFirmwareSettings \S+: exists already", with_firmware(machine, settings=NO_TURBO))


def test_a_host_in_use_is_serviced_only_with_consent_and_once(rack):
    enrol(rack, machine := host(**IMAGED))
    events, wanted = rack.since(machine), {"settings": NO_TURBO, "updates": bios("2.0")}
    rack.refuses("set `firmware.servicing: reboot`", with_firmware(machine, **wanted))
    rack.up(with_firmware(machine, **wanted, servicing="defer"))
    assert (events(), part(rack, machine, POLICY)) == ([], None)
    edited = with_firmware(machine, **wanted, servicing="reboot")
    assert "is shut down and serviced" in rack.says(edited)
    rack.up(edited)
    assert (rack.up(edited), rack.drift(), events()) == ({}, [], [*SERVICED, "flashed"])


def test_a_new_image_takes_the_firmware_along_with_no_servicing(rack):
    enrol(rack, machine := host(**IMAGED))
    events = rack.since(machine)
    rack.up(with_firmware(machine, settings=NO_TURBO) | {"image": OTHER_IMAGE, "reimage": IMAGE["url"]})
    assert events() == ["deprovisioned", "BIOS set", "imaged"]


def test_deferred_firmware_is_named_by_the_edit_that_sets_it_off_and_its_late_report_is_awaited(rack):
    rack.up(machine := with_firmware(host(**IMAGED), updates=bios("2.0"), servicing="defer"))
    rack.up(deferred := with_firmware(machine, updates=bios("3.0"), servicing="defer"))
    reimaged, events = deferred | {"image": OTHER_IMAGE, "reimage": IMAGE["url"]}, rack.since(machine)
    assert f"irreversible: {machine['name']}: its bios firmware goes from 2.0 to 3.0" in rack.says(reimaged)
    rack.up(reimaged)
    assert (events(), actual(rack, machine)[1]) == (["deprovisioned", "flashed", "imaged"], "3.0")


@pytest.mark.parametrize("in_use", [False, True])
def test_a_bmc_and_a_nic_are_flashed_and_what_is_up_to_date_is_not(rack, in_use):
    machine, nic = host(**IMAGED if in_use else {}), "nic:NIC.Slot.1"
    metal3_firmware.change(rack.cluster, machine["name"], "versions", {nic: "21.5"})
    enrol(rack, machine)

    def edit(**versions):
        files = {name: f"https://firmware.example.com/file-{each}.bin" for name, each in versions.items()}
        updates = {name: {"url": files[name], "version": each} for name, each in versions.items()}
        return with_firmware(machine, updates=updates, servicing="reboot")

    def versions():
        return metal3_firmware.machine(rack.cluster, machine["name"])["versions"]

    rack.refuses(
        f"reports no component nic:NIC.Slot.2; did you mean {nic}", edit(**{"nic:NIC.Slot.2": "22.0"})
    )
    both, events = edit(bios="1.0", bmc="7.10", **{nic: "22.0"}), rack.since(machine)
    said = rack.says(both)
    for change in ("bmc firmware goes from 1.0 to 7.10", f"{nic} firmware goes from 21.5 to 22.0"):
        assert f"irreversible: {machine['name']}: its {change}" in said
    assert "bios firmware" not in said
    rack.up(both)
    assert versions() == {"bios": "1.0", "bmc": "7.10", nic: "22.0"}
    assert [each["component"] for each in part(rack, machine, COMPONENTS)["status"]["updates"]] == [
        "bmc",
        nic,
    ]

    next_bmc = edit(bios="1.0", bmc="7.20", **{nic: "22.0"})
    assert f"{nic} firmware" not in rack.says(next_bmc)
    rack.up(next_bmc)
    assert (versions()["bmc"], events().count("flashed"), rack.drift()) == ("7.20", 2, [])


def test_the_retry_of_a_failed_update_flashes_no_other_component_again(rack):
    rack.up(machine := with_firmware(host(**IMAGED), updates=bios("2.0"), servicing="reboot"))
    bmc = {"bmc": {"url": "https://firmware.example.com/bmc-7.10.bin", "version": "7.10"}}
    edited = with_firmware(machine, updates=bios("2.0") | bmc, servicing="reboot")
    rack.cluster.set_fault(f"Firmware/{machine['name']}", "the file is missing")
    with pytest.raises(Failure, match="the file is missing"):
        rack.up(edited)
    rack.cluster.set_fault(f"Firmware/{machine['name']}", None)
    rack.shows(machine, "status", "operationalStatus", value="OK")
    rack.up(edited)
    flashed = [each["component"] for each in part(rack, machine, COMPONENTS)["status"]["updates"]]
    assert (flashed, rack.drift()) == (["bmc"], [])


def test_a_failed_servicing_stops_the_rollout_and_a_revert_gives_it_up(rack, unique):
    enrol(rack, *(machines := [host(f"{unique}-{n}", **IMAGED) for n in range(2)]))
    first, second = machines
    rack.cluster.set_fault(f"Firmware/{first['name']}", "the BMC is busy")
    with pytest.raises(Failure, match=r"(?s)servicing error: the BMC is busy.*untouched \(1\)"):
        rack.up(*(with_firmware(each, settings=NO_TURBO, servicing="reboot") for each in machines))
    assert not part(rack, second, SETTINGS)["spec"]["settings"]
    rack.up(*machines, timeoutSeconds=30)
    assert [actual(rack, each)[0] for each in machines] == ["Enabled"] * 2


def test_a_run_that_ends_before_the_report_does_not_reboot_again(rack):
    enrol(rack, machine := host(**IMAGED))
    edited, events = with_firmware(machine, settings=NO_TURBO, servicing="reboot"), rack.since(machine)
    rack.cluster.set_fault(f"Firmware/{machine['name']}", "stall")
    rack.up(edited, waitForHosts=False)
    rack.shows(machine, "status", "operationalStatus", value="servicing")
    rack.refuses("while it is being serviced", edited | {"maintenance": True})
    with rack.cluster.asleep(SETTINGS.kind):
        rack.cluster.set_fault(f"Firmware/{machine['name']}", None)
        rack.shows(machine, "status", "operationalStatus", value="OK")
        with pytest.raises(
            Failure, match="yet to report its firmware: ProcTurboMode is Enabled, not Disabled"
        ):
            rack.up(edited | {"description": "again"}, timeoutSeconds=1)
    rack.up(edited)
    assert events() == SERVICED


def test_a_file_of_another_version_fails_the_run_and_is_not_flashed_twice(rack):
    enrol(rack, machine := host())
    events = rack.since(machine)
    with pytest.raises(Failure, match=r"its bios was flashed and reports 2\.1, not 2\.0"):
        rack.up(with_firmware(machine, updates=bios("2.0", file="2.1")))
    rack.up(with_firmware(machine, updates=bios("2.1")))
    rack.refuses("was flashed from that URL already", with_firmware(machine, updates=bios("2.2", file="2.1")))
    assert events() == ["flashed"]


def test_a_bios_that_was_reset_is_serviced_by_the_next_up(rack):
    machine = with_firmware(host(**IMAGED), settings=NO_TURBO, servicing="reboot")
    rack.up(machine)
    events, settings = rack.since(machine), SETTINGS.ref(machine["name"], rack.namespace)
    metal3_firmware.change(rack.cluster, machine["name"], "settings", {"ProcTurboMode": "Enabled"})
    rack.api.patch(settings, {"metadata": {"annotations": {"woken": "1"}}}, manager="kubectl")
    eventually(lambda: condition(rack.api.get(settings), "ChangeDetected")["status"] == "True")
    assert "is shut down and serviced" in rack.says(machine)
    rack.up(machine)
    assert events() == SERVICED


def test_a_running_server_is_serviced_by_the_run_after_its_enrolment(rack):
    firmware = {"settings": NO_TURBO, "updates": bios("1.0"), "servicing": "reboot"}
    machine = with_firmware(host(state="running", attach=True), **firmware)
    with pytest.raises(Failure, match="the next `up` reboots it for that"):
        rack.up(machine)
    assert rack.events(machine) == []
    rack.up(machine)
    assert rack.events(machine) == SERVICED


def test_firmware_waits_for_the_end_of_maintenance(rack):
    enrol(rack, machine := host(**IMAGED))
    edited, events = with_firmware(machine, settings=NO_TURBO, servicing="reboot"), rack.since(machine)
    assert "its firmware changes when it comes back" in rack.says(edited | {"maintenance": True})
    rack.up(edited | {"maintenance": True})
    assert (events(), rack.drift()) == ([], [])
    rack.up(edited, timeoutSeconds=30)
    assert events() == SERVICED


def test_an_attached_running_server_may_be_powered_off_before_it_is_serviced(rack):
    enrol(rack, machine := host(state="running", attach=True))
    rack.up(with_firmware(machine, settings=NO_TURBO, servicing="reboot"), timeoutSeconds=30)
    assert rack.events(machine) == SERVICED


def test_a_lost_record_of_updates_flashes_nothing_again(rack):
    """As after a pivot, which leaves these objects behind."""
    machine = with_firmware(host(**IMAGED), updates=bios("2.0"), servicing="reboot")
    rack.up(machine)
    events = rack.since(machine)
    with rack.cluster.asleep(COMPONENTS.kind):
        rack.api.delete(COMPONENTS.ref(machine["name"], rack.namespace))
        rack.up(machine | {"description": "moved"}, waitForHosts=False)
    rack.up(machine | {"reboot": 1})
    assert (events(), rack.drift()) == (["powered off", "powered on"], [])
