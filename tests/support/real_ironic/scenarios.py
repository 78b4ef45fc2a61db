"""What docs/bare-metal.md says of machines, a scenario for each row. A `Rig` checks each run against its preview."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, Ref, annotation
from support.bare_metal import HINTS
from support.direct import DirectStack
from support.real_ironic import product
from support.real_ironic.announcements import INSPECTED, RAID, WIPED, imaged, work_in
from support.real_ironic.driver import HOST

MIRROR = {"softwareRAIDVolumes": [{"level": "1"}]}
UNINSPECTED = {"inspectionMode": "disabled"}
"""For a scenario that is not about inspection, which takes a third of its time."""
DETACHED, PAUSED = "baremetalhost.metal3.io/detached", "baremetalhost.metal3.io/paused"


class Scenario(NamedTuple):
    play: object
    rows: tuple[str, ...]
    """How each row or bullet that it covers begins."""


SCENARIOS = {}


def covers(*rows):
    def register(play):
        SCENARIOS[play.__name__.replace("_", "-")] = Scenario(play, rows)
        return play

    return register


def provision(rig, **more):
    image = rig.image("first")
    assert rig.up(image=image, rootDeviceHints=HINTS, **{"spec": UNINSPECTED} | more)[-1] == imaged(image)
    return image


def move(rig):
    return {"bmc": rig.bmc(rig.site.room.other_address)}


def annotate(rig, key, value):
    rig.api.patch(rig.ref, {"metadata": {"annotations": {key: value}}}, manager="kubectl")


@covers("Wipe every disk", "Enrolment and inspection", "The first image", "Deprovisioning", "The next image")
def cleaning(rig):
    image = rig.image("first")
    assert rig.up(cleaning=True) == [INSPECTED]
    assert rig.up(image=image, rootDeviceHints=HINTS) == [WIPED, imaged(image)]
    assert rig.up(image=None, reimage=image["url"]) == [WIPED]
    assert rig.up(image=image) == [imaged(image)]


@covers("The next image")
def image_after_registering_again(rig):
    image = provision(rig)
    assert rig.up(image=None, reimage=image["url"]) == []
    assert rig.up(**move(rig)) == []
    assert rig.up(image=image, cleaning=True) == [WIPED, imaged(image)]


@covers("The next image", "Inspect again")
def image_after_inspecting_again(rig):
    image = provision(rig, spec={})
    rig.refuses("cannot be inspected again", inspection=1)
    assert rig.up(image=None, reimage=image["url"]) == []
    assert rig.up(inspection=1) == [INSPECTED]
    assert rig.up(image=image, cleaning=True) == [WIPED, imaged(image)]


@covers("Wipe every disk", "Write an image", "Change or remove the image")
def images_without_cleaning(rig):
    first, second = rig.image("first"), rig.image("second")
    assert rig.up() == [INSPECTED]
    rig.refuses("rootDeviceHints", image=first)
    assert rig.up(image=first, rootDeviceHints=HINTS) == [imaged(first)]
    for image in (second, None):
        rig.refuses("set `reimage", image=image)
    assert rig.up(image=second, reimage=first["url"]) == [imaged(second)]


@covers("The first image", "A host that a Machine uses")
def claim(rig):
    image = rig.image("node")
    assert rig.up(cleaning=True, rootDeviceHints=HINTS, spec=UNINSPECTED) == []
    claimed = {"consumerRef": {"kind": "Metal3Machine", "name": "worker"}, "image": image, "online": True}
    rig.api.patch(rig.ref, {"spec": claimed}, manager="capm3")
    assert work_in(rig.meanwhile()) == [WIPED, imaged(image)]
    rig.refuses("is claimed by Cluster API", online=False)
    for config in (rig.config(removingHosts=1), None):
        rig.refuses_run("is in use by", config)


@covers("Change RAID", "Drop the software RAID")
def raid(rig):
    rig.up(spec=UNINSPECTED)
    for volumes in (MIRROR, {"softwareRAIDVolumes": []}):
        rig.refuses("consent with cleaning: true", raid=volumes)
    assert rig.up(raid=MIRROR, cleaning=True) == [RAID]
    assert "create_configuration" in rig.actions
    assert rig.up(labels={"rack": "r2"}) == []
    rig.refuses("has software RAID", raid=None)
    assert rig.up(raid={"softwareRAIDVolumes": []}) == [RAID]
    assert "create_configuration" not in rig.actions


@covers("Change RAID", "Deprovisioning")
def raid_after_deprovisioning(rig):
    image = provision(rig, raid=MIRROR, cleaning=True)
    assert rig.up(image=None, reimage=image["url"]) == [WIPED, RAID]


@covers("Power an unclaimed host")
def power(rig):
    rig.up(spec=UNINSPECTED)
    for edit, actions in ((False, ["GracefulShutdown"]), (None, []), (True, ["On"])):
        rig.up(online=edit)
        assert rig.actions == actions
        if edit is not False:
            held = rig.machine.is_on
            rig.press_button(on=not held)
            rig.wait("the power to be put back", lambda held=held: rig.machine.is_on == held)
            assert rig.meanwhile() == ["On" if held else "ForceOff"]


@covers("Let the operator manage a host")
def running(rig):
    rig.press_button(on=False)
    rig.up(state="running")
    assert rig.machine.logins
    assert (rig.actions, rig.site.ironic.get(f"nodes/{rig.namespace}~{rig.host['name']}").status_code) == (
        [],
        404,
    )
    rig.up(attach=True)
    assert rig.actions == ["On"]
    rig.up(attach=None)
    rig.press_button(on=False)
    rig.up(labels={"rack": "r2"})
    rig.destroy()
    assert (rig.machine.log, rig.live) == (["On"], None)


@covers("Rotate the BMC password")
def password(rig):
    provision(rig)
    rig.machine.password = "second-password"
    rig.host = rig.edited({"bmc": {"password": SecretStr("second-password")}})
    rig.run(rig.config(rig.host))
    assert (rig.site.room.address, "second-password") in rig.machine.logins
    assert rig.verify() == []
    assert rig.fails("password is wrong", bmc={"password": SecretStr("mistyped")}) == []
    assert rig.up(bmc={"password": SecretStr("second-password")}) == rig.actions == []


@covers("Move the BMC")
def bmc_move(rig):
    provision(rig)
    rig.fails("not found", bmc={"address": f"{rig.host['bmc']['address']}0"})
    rig.host = rig.edited(move(rig))
    rig.run(rig.config(rig.host))
    assert (rig.site.room.other_address, rig.machine.password) in rig.machine.logins
    assert rig.verify() == rig.actions == []


@covers("Move the BMC")
def bmc_move_after_failure(rig):
    rig.up(spec=UNINSPECTED)
    rig.agent.failure = "the disk does not answer"
    rig.fails(rig.agent.failure, raid=MIRROR, cleaning=True)
    rig.agent.failure = None
    assert RAID in rig.up(**move(rig))


@covers("Verify the BMC's certificate")
def certificate(rig):
    rig.up(
        bmc=rig.bmc(rig.site.room.tls_address, "redfish") | {"disableCertificateVerification": True},
        spec=UNINSPECTED,
    )
    assert (
        rig.fails("CERTIFICATE_VERIFY_FAILED", bmc={"disableCertificateVerification": False})
        == rig.actions
        == []
    )
    assert rig.up(bmc={"disableCertificateVerification": True}) == rig.actions == []


@covers("Replace the board")
def board(rig):
    assert rig.up(cleaning=True) == [INSPECTED]
    rig.machine.switch(on=False)
    rig.machine.replace_board()
    rig.machine.switch(on=True)
    rig.refuses("replacesMAC", bootMACAddress=rig.machine.mac)
    assert rig.up(bootMACAddress=rig.machine.mac, replacesMAC=rig.host["bootMACAddress"]) == [INSPECTED]


@covers("Rename")
def rename(rig):
    image, old = provision(rig, onRemove="deprovision", spec={}), rig.host["name"]
    rig.refuses("set `renamedFrom", name="renamed")
    rig.refuses("set `reimage", name="renamed", renamedFrom=old)
    assert rig.up(name="renamed", renamedFrom=old, reimage=image["url"]) == [INSPECTED, imaged(image)]


@covers("Manage a host that exists", "Adopted hosts stay")
def adoption(rig):
    image, login = rig.image("first"), {"username": "metal", "password": rig.machine.password}
    rig.api.apply(NAMESPACE.new(rig.namespace), manager="kubectl")
    rig.api.apply(SECRET.new("by-hand", rig.namespace, stringData=login), manager="kubectl")
    spec = {
        "bmc": {"address": rig.host["bmc"]["address"], "credentialsName": "by-hand"},
        "bootMACAddress": rig.machine.mac,
        "online": True,
        "image": image,
        "rootDeviceHints": HINTS,
        "automatedCleaningMode": "disabled",
        **UNINSPECTED,
    }
    rig.api.apply(HOST.new(rig.host["name"], rig.namespace, spec=spec), manager="kubectl")
    assert imaged(image) in rig.meanwhile()
    rig.refuses("set `adopt: true`")
    assert rig.up(adopt=True, cleaning=True, onRemove="deprovision") == rig.actions == []
    with pytest.raises(Failure, match="another stack"):
        product.run(rig.site.workers, DirectStack(rig.site.sandbox), rig.config(rig.host), preview=False)
    assert rig.destroy() == rig.actions == []
    assert rig.live["status"]["provisioning"]["state"] == "provisioned"
    assert rig.api.get(NAMESPACE.ref(rig.namespace))


@covers("No machine is touched", "Removing more than half")
def removal(rig):
    provision(rig, cleaning=True)
    rig.refuses_run("removingHosts: 1", rig.config())
    annotate(rig, PAUSED, "")
    rig.refuses_run("is paused", None)
    annotate(rig, PAUSED, None)
    assert (rig.remove(), rig.actions, rig.live) == ([], [], None)


def _removed_during(rig, work, **edit):
    rig.begin(work, **edit)
    rig.refuses("its BMC cannot move while", **move(rig))
    with ThreadPoolExecutor() as background:
        removed = background.submit(rig.run, None)
        try:
            rig.wait(
                "the request to detach", lambda: removed.done() or annotation(rig.live, DETACHED) is not None
            )
            rig.site.driver.look_at(rig.ref)
        finally:
            rig.agent.stalls = False
        removed.result()
    assert rig.live is None
    return rig.verify()


@covers("No machine is touched", "Move the BMC")
def removal_during_inspection(rig):
    assert _removed_during(rig, INSPECTED) == [INSPECTED]


@covers("No machine is touched", "Move the BMC")
def removal_during_raid(rig):
    assert _removed_during(rig, "delete_configuration", raid=MIRROR, cleaning=True, spec=UNINSPECTED) == [
        RAID
    ]


@covers("No machine is touched", "Move the BMC")
def removal_during_imaging(rig):
    image = rig.image("first")
    assert _removed_during(rig, imaged(image), image=image, rootDeviceHints=HINTS, spec=UNINSPECTED) == [
        imaged(image)
    ]
    assert rig.actions[-2:] == ["poweroff", "On"]


@covers("`onRemove: deprovision`")
def decommissioning(rig):
    provision(rig, onRemove="deprovision", cleaning=True, raid=MIRROR)
    assert (rig.remove(), rig.machine.is_on, rig.live) == ([WIPED], False, None)


@covers("`onRemove: deprovision`")
def decommissioning_without_cleaning(rig):
    """Its disk still has the system, which must not start again."""
    provision(rig, onRemove="deprovision")
    assert (rig.destroy(), rig.actions, rig.live) == ([], ["ForceOff"], None)


@covers("`onRemove: deprovision`")
def decommissioning_that_stays_on(rig):
    provision(rig, onRemove="deprovision", disablePowerOff=True)
    assert (rig.destroy(), rig.machine.is_on, rig.live) == ([], True, None)


@covers("`onRemove: deprovision`", "Removing a host that is not provisioned")
def decommissioning_an_idle_host(rig):
    assert rig.up(onRemove="deprovision", cleaning=True, spec=UNINSPECTED) == []
    assert (rig.destroy(), rig.actions, rig.live) == ([], ["ForceOff"], None)


@covers("`onRemove: deprovision`")
def decommissioning_that_fails(rig):
    provision(rig, onRemove="deprovision", cleaning=True)
    rig.agent.failure = "the disk does not answer"
    with pytest.raises(Failure, match=rig.agent.failure):
        rig.destroy()
    assert rig.verify(failed=True) == [f"failed: {WIPED}"]
    assert annotation(rig.live, "capi.metal3.io/unhealthy")
    rig.agent.failure = None
    # The operator spends a whole try on taking the node out of maintenance, and then reports the old failure.
    with suppress(Failure):
        rig.run(None)
    assert (rig.destroy(), rig.machine.is_on, rig.live) == ([WIPED], False, None)


@covers("While any host is left")
def metal3_outlasts_its_stack(rig):
    rig.up(spec=UNINSPECTED)
    before = {Ref.of(each) for each in rig.api.list(DEPLOYMENT)}
    assert {"ironic", "cert-manager", "baremetal-operator-system"} < {each.namespace for each in before}
    product.run(rig.site.workers, rig.site.metal3, None, preview=False)
    assert (rig.site.metal3.state, rig.meanwhile()) == ({}, [])
    assert {Ref.of(each) for each in rig.api.list(DEPLOYMENT)} == before
