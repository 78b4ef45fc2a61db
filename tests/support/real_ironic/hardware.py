"""What docs/hardware.md says of machines. The BIOS and its registry are those of sushy-tools."""

from metalfleet.kube.objects import dig
from support.real_ironic.firmware import COMPONENTS, SETTINGS
from support.real_ironic.scenarios import UNINSPECTED, Scenario, provision

NO_TURBO = {"ProcTurboMode": "Disabled"}


def enrol(rig, enrolment):
    """With the blank objects that the operator makes."""
    rig.site.room.machine()  # Ironic names the system to update, as the emulator needs, only among several.
    bios = {"ProcTurboMode": "Enabled", "NumCores": 10, "QuietBoot": True}
    rig.machine.firmware = {"bios": bios, "versions": {"BiosVersion": "1.0.0"}}
    enrolment()
    for kind, spec in ((SETTINGS, {"settings": {}}), (COMPONENTS, {"updates": []})):
        blank = kind.new(rig.host["name"], rig.namespace, spec=spec)
        rig.api.apply(blank, manager="baremetal-operator")
        rig.wait("its report", lambda kind=kind: dig(rig.api.get(rig.ref._replace(kind=kind.kind)), "status"))


def update(rig):
    """The emulator raises the minor version, whatever the file."""
    return {"bios": {"url": rig.image("bios.bin")["url"], "version": "1.1.0"}}


def firmware_of_an_idle_host(rig):
    enrol(rig, lambda: rig.up(spec=UNINSPECTED, cleaning=True))
    for settings, reason in (
        ({"ProcTurboMode": "Off"}, "use one of: Enabled, Disabled"),
        ({"NumCores": 12}, "it is read-only"),
        ({"QuietBoot": "false"}, "would never agree"),
    ):
        rig.refuses(reason, firmware={"settings": settings})
    assert rig.up(firmware={"settings": NO_TURBO}) == ["BIOS set"]
    assert rig.up(firmware={"updates": update(rig)}) == ["flashed"]


def servicing(rig):
    enrol(rig, lambda: provision(rig))
    rig.refuses("firmware.servicing", firmware={"settings": NO_TURBO})
    assert rig.up(firmware={"settings": NO_TURBO, "servicing": "reboot"}) == ["BIOS set"]
    assert rig.actions[0] == "GracefulShutdown"
    assert rig.up(firmware={"updates": update(rig)}) == ["flashed"]


def reboot_and_maintenance(rig):
    provision(rig)
    rig.up(reboot=1)
    assert rig.actions == ["GracefulShutdown", "On"]
    rig.up(maintenance=True)
    assert rig.site.ironic.get(f"nodes/{rig.namespace}~{rig.host['name']}").status_code == 404
    rig.press_button(on=False)
    rig.up(labels={"rack": "r2"})
    assert not rig.machine.is_on
    rig.up(maintenance=None)
    assert rig.actions == ["On"]


HARDWARE_SCENARIOS = {
    play.__name__.replace("_", "-"): Scenario(play, ())
    for play in (firmware_of_an_idle_host, servicing, reboot_and_maintenance)
}
