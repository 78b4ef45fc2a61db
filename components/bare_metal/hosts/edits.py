"""What enrolling or editing one host does to its machine, and which edits are refused."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from metalfleet.base.consequence import Level
from metalfleet.components.bare_metal.hosts import erasing as disks
from metalfleet.components.bare_metal.hosts import maintenance, marks
from metalfleet.components.bare_metal.hosts.erasing import Effects
from metalfleet.components.bare_metal.hosts.firmware.edits import FirmwareEdit, Moment
from metalfleet.components.bare_metal.hosts.marks import (
    POWER,
    cleans,
    consumer,
    in_maintenance,
    mac,
    spec,
    stays_detached,
)
from metalfleet.components.bare_metal.hosts.removal import pause_refusal
from metalfleet.components.bare_metal.hosts.writing import as_written
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.apply.ownership import OWNER, is_adopted
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, annotation, dig, label

NEXT_TIME = "its boot, disk and first-boot settings take effect when it is next provisioned"
_READ_AT_PROVISIONING = ("rootDeviceHints", "bootMode", "userData", "preprovisioningNetworkDataName", "image")
_INSPECTED = "is rebooted into the agent for inspection"
_HELD_ON = "is powered on if it is off, and again whenever it is shut down"
_LOGIN_CHECKED = "to check a new login, it is detached and registered with Ironic anew, with no power action"
_LOGIN_UNCHECKED = "is detached, paused or at work, so a new login is not checked"
_AWAITS_POWER = "is held off, so its image is not written until it has `online: true`"


def enrolment(host: Object) -> Effects:
    if in_maintenance(host):
        yield Level.NOTICE, maintenance.NOT_ENROLLED
        return
    if stays_detached(host):
        yield from _online_in_vain(host)
        return
    if not spec(host, "externallyProvisioned"):
        if spec(host, "inspectionMode") != "disabled":
            yield Level.DISRUPTIVE, _INSPECTED
        yield from disks.first_raid(host)
        if _deploys(host):
            yield from disks.imaging(host)
        elif spec(host, "image"):
            yield Level.NOTICE, _AWAITS_POWER
        if cleans(host):
            yield Level.DESTRUCTIVE, disks.WIPES if _deploys(host) else disks.WIPES_LATER
    yield (Level.NOTICE, _HELD_ON) if spec(host, "online") else (Level.DISRUPTIVE, "is powered off")


def enrolled_again(new: Object, current: Object, consent: Mapping[str, str]) -> Effects:
    image = spec(current, "image", "url")
    yield from pause_refusal(current)
    yield from _attachment_refusal(new, current, consent)
    if user := consumer(current):
        yield Level.REFUSED, f"is in use by {user}, so it cannot be enrolled again; delete that Machine first"
    elif image and not spec(new, "externallyProvisioned") and consent.get("reimage") != image:
        yield (
            Level.REFUSED,
            f"runs {image}, which enrolling it again would end; say `state: running` to keep it as it is, "
            f"or set `reimage: {image}`",
        )


def _deploys(host: Object) -> bool:
    """The operator writes no image to a host that is off."""
    return bool(spec(host, "online") and (spec(host, "image") or spec(host, "customDeploy")))


def _online_in_vain(host: Object) -> Effects:
    if annotation(host, POWER):
        yield Level.NOTICE, "its `online` has no effect while it is detached; `attach: true` holds it on"


def _attachment_refusal(new: Object, current: Object, consent: Mapping[str, str]) -> Effects:
    if stays_detached(current) and not stays_detached(new) and "attach" not in consent:
        yield (
            Level.REFUSED,
            "is `running` and detached, and attaching it lets the operator change its power; "
            "put `state: running` back, or set `attach: true`",
        )


@dataclass
class Edit:
    """An edit to a host that exists, or its adoption. Either is judged against `current`."""

    old: Object | None
    new: Object
    current: Object
    consent: Mapping[str, str]
    login_changed: bool
    is_live: bool
    """False where `current` is only what was last applied."""
    change: MemberChange

    @cached_property
    def result(self) -> Object:
        """The host afterwards, with the fields that somebody else wrote and that are not ours to take away."""
        written = as_written(self.new, self.current)
        theirs = {
            field: value
            for field in ("image", "customDeploy")
            if (value := spec(self.current, field))
            and not (spec(self.old, field) or marks.is_ours(self.current, field))
        }
        return written | {"spec": theirs | written["spec"]}

    @property
    def moves(self) -> bool:
        return marks.bmc_address(self.current) != marks.bmc_address(self.new)

    @cached_property
    def firmware(self) -> FirmwareEdit:
        current = None if marks.replaces_board(self.current, self.new) else self.current
        return FirmwareEdit(self.change, self.result if current else self.new, current, self.is_live)

    @property
    def enters_maintenance(self) -> bool:
        return in_maintenance(self.new) and not in_maintenance(self.current)

    @property
    def is_serviced(self) -> bool:
        return self.firmware.reboots and self.firmware.moment is Moment.SERVICING

    @property
    def is_restarted(self) -> bool:
        """For its `reboot`."""
        is_raised = marks.reboots(self.new) > marks.reboots(self.current)
        return is_raised and not maintenance.why_not_rebooted(self.current, self.result)

    @property
    def interrupts(self) -> bool:
        """Whether a system that stays on the machine stops running, or may."""
        return (
            self.is_serviced
            or self.is_restarted
            or (self.enters_maintenance and phase(self.current) in marks.RUNS)
        )

    @property
    def is_rebuilt(self) -> bool:
        """Whether the operator boots the agent on it, to image or inspect it or to build its RAID."""
        old, new, current, result = self.old, self.new, self.current, self.result
        if phase(current) in marks.UNREGISTERED or spec(new, "externallyProvisioned") or in_maintenance(new):
            return False
        if marks.replaces_board(current, new) or marks.inspections(new) > marks.inspections(current):
            return True
        if consumer(current):
            return False
        is_other = spec(current, "image", "url") != spec(result, "image", "url")
        if phase(current) in marks.IN_USE:
            return bool(is_other)
        rebuilds = any(level is Level.DESTRUCTIVE for level, _ in disks.raid_edit(old, new, current))
        return rebuilds or (_deploys(result) and (is_other or not _deploys(current)))

    def effects(self) -> Effects:
        old, new, current = self.old, self.new, self.current
        yield from maintenance.effects(current, new)
        if in_maintenance(current) and not in_maintenance(new) and not marks.replaces_board(current, new):
            yield from self._back_from_maintenance()
        if marks.replaces_board(current, new):
            yield from self._new_board()
            return
        if mac(old) and not mac(new):
            yield Level.REFUSED, f"its bootMACAddress cannot be unset; put {mac(old)} back"
        yield from self._running_or_not()
        if self.moves or marks.changes_verification(old, new, current):
            yield from self._bmc_move()
        elif phase(current) in marks.UNREGISTERED and (old is None or self.login_changed):
            yield from enrolment(self.result)
        elif self.login_changed:
            yield Level.NOTICE, _LOGIN_CHECKED if marks.checks_login_anew(new, current) else _LOGIN_UNCHECKED
        if marks.reboots(new) > marks.reboots(current):
            yield from self._reboot()
        if marks.has_failed(current) and not in_maintenance(new):
            yield Level.NOTICE, "has failed, and the operator is told to try again now"
        if marks.inspections(new) > marks.inspections(current):
            if consumer(current) or spec(current, "image"):
                yield Level.REFUSED, "is in use, so it cannot be inspected again; put `inspection` back"
            yield from self._hold_refusal("not inspect it")
            yield Level.DISRUPTIVE, _INSPECTED
        if annotation(new, marks.ON_REMOVE) and not annotation(current, marks.ON_REMOVE):
            yield self._on_remove()
        raid = [*disks.raid_edit(old, new, current)]
        if any(level is Level.DESTRUCTIVE for level, _ in raid) and phase(current) not in marks.IN_USE:
            yield from self._hold_refusal("not build its RAID")
        yield from raid
        if consumer(current):
            yield from self._claimed()
            yield from self._for_next_time()
            return
        if not spec(new, "externallyProvisioned"):
            yield from self._system()
        if cleans(current) and not cleans(new):
            yield Level.NOTICE, "from now on, its disks are not wiped when it is provisioned or deprovisioned"
        yield from self._power()

    def _reboot(self) -> Effects:
        if reason := maintenance.why_not_rebooted(self.current, self.result):
            yield Level.NOTICE, f"{reason}, so raising `reboot` does nothing to it, now or later"
            return
        yield from self._hold_refusal("not reboot it")
        if marks.is_busy(self.current):
            yield Level.REFUSED, "cannot be rebooted while it is being serviced; run again afterwards"
        yield Level.DISRUPTIVE, "is rebooted once"

    def _back_from_maintenance(self) -> Effects:
        """The operator goes on from where it let go."""
        state, result = phase(self.current), self.result
        if state in marks.UNREGISTERED:
            yield from enrolment(result)
            return
        if stays_detached(result):
            yield Level.NOTICE, "comes back from maintenance, and stays detached"
            return
        yield (
            Level.NOTICE,
            "comes back from maintenance: Ironic checks its BMC, and Cluster API may claim it if it is free",
        )
        # Somebody may still have their hands in it.
        yield Level.DISRUPTIVE, _HELD_ON if spec(result, "online") else "is powered off"
        if marks.is_remediated(self.current):
            yield Level.DISRUPTIVE, "is first switched off and on, as a health check had asked"
        running = dig(self.current, "status", "provisioning", "image", "url")
        if state == "provisioned" and running and running != spec(self.current, "image", "url"):
            yield Level.DESTRUCTIVE, "is deprovisioned, as its image was taken away during the maintenance"
            yield from [(Level.DESTRUCTIVE, disks.WIPES)] if cleans(result) else ()
        elif state in marks.AT_WORK:
            yield from self._tried_again(state)
        elif state == "available" and _deploys(result):
            yield from disks.imaging(result)
            yield from disks.wipe_before_imaging(self.current) if cleans(result) else ()

    def _hold_refusal(self, undone: str) -> Effects:
        """It would happen, unannounced, whenever somebody lifts the hold."""
        if in_maintenance(self.new) and phase(self.current) not in marks.UNREGISTERED:
            yield (
                Level.REFUSED,
                f"is in maintenance, so the operator would {undone}; take `maintenance` away, or keep the old "
                "value for this host in hostOverrides",
            )
        if hold := marks.held_by_others(self.current):
            yield Level.REFUSED, f"is held, so the operator would {undone}; remove {hold} first"

    def _on_remove(self) -> tuple[Level, str]:
        if is_adopted(self.current) or (self.is_live and not label(self.current, OWNER)):
            return (
                Level.NOTICE,
                "is adopted, so `onRemove` has no effect: on removal it stays, and its disks keep what they hold",
            )
        return Level.NOTICE, "from now on, removing it or destroying the stack deprovisions it"

    def _new_board(self) -> Effects:
        was, now = mac(self.current), mac(self.new)
        if self.consent.get("replacesMAC") != was:
            yield (
                Level.REFUSED,
                f"its bootMACAddress would change from {was} to {now}; if the board was replaced, "
                f'set `replacesMAC: "{was}"` on the host, which enrols it again',
            )
            return
        yield from enrolled_again(self.new, self.current, self.consent)
        yield from enrolment(self.new)

    def _running_or_not(self) -> Effects:
        was, now = (spec(each, "externallyProvisioned") for each in (self.current, self.new))
        if was and not now:
            yield (
                Level.REFUSED,
                "is enrolled as `running`, which cannot be undone in place; to have it inspected, "
                "remove it with one `up` and add it as `new` with the next",
            )
            return
        if now and not was and (state := phase(self.current)) not in ("available", "provisioned"):
            way_out = (
                "to spare it the inspection, remove it with one `up` and add it as `running` with the next"
                if state in marks.UNREGISTERED
                else "run again afterwards"
            )
            yield Level.REFUSED, f"cannot become `running` while it is {state}; {way_out}"
        yield from _attachment_refusal(self.new, self.current, self.consent)

    def _bmc_move(self) -> Effects:
        state = phase(self.current)
        yield from pause_refusal(self.current)
        if marks.is_busy(self.current):
            yield (
                Level.REFUSED,
                f"its BMC cannot {'move' if self.moves else 'change'} while it is {state}; run again afterwards",
            )
        elif in_maintenance(self.new):
            yield Level.NOTICE, "is in maintenance, so its BMC is checked only when it comes back"
            return
        elif state in marks.UNREGISTERED:
            yield from enrolment(self.result)
        elif not self.moves:
            yield (
                Level.NOTICE,
                "is registered with Ironic anew, which changes whether its BMC's certificate is verified",
            )
        elif stays_detached(self.new):
            yield Level.NOTICE, "is detached, so the new address of its BMC is not checked"
        elif spec(self.result, "online"):
            yield (
                Level.NOTICE,
                "its BMC address changes; the machine at the new one is powered on if it is off",
            )
        else:
            yield (
                Level.DISRUPTIVE,
                "its BMC address changes; the machine at the new one is powered off if it is on",
            )
        if state in marks.AT_WORK and not marks.is_busy(self.current):
            yield from self._tried_again(state)

    def _tried_again(self, state: str) -> Effects:
        """The operator takes failed work up again on the machine at the new address, as a node new to Ironic."""
        result = self.result
        if state == "inspecting":
            yield Level.DISRUPTIVE, _INSPECTED
        yield from disks.raid_after_failure(self.old, self.new, self.current)
        if _deploys(result):
            yield from disks.imaging(result)
        if cleans(result) and (_deploys(result) or state in ("provisioning", "deprovisioning")):
            yield Level.DESTRUCTIVE, disks.WIPES

    def _claimed(self) -> Effects:
        old, new, current = self.old, self.new, self.current
        for field in marks.CLAIMED_FIELDS:
            asked = spec(new, field) is not None and (field != "online" or annotation(new, POWER))
            edited = old is not None and spec(old, field) != spec(new, field)
            if asked and edited and spec(new, field) != spec(current, field):
                setting = "cleaning" if field == "automatedCleaningMode" else field
                yield (
                    Level.REFUSED,
                    f"is claimed by Cluster API, which now decides its `{setting}`; "
                    "keep the old value for this host in hostOverrides",
                )
        if stays_detached(new) and not (stays_detached(old) or stays_detached(current)):
            yield Level.NOTICE, "is claimed by Cluster API, so it stays attached and its power is held"

    def _system(self) -> Effects:
        """Of the image and of cleaning, for a host that is `new`."""
        current, result = self.current, self.result
        was, wanted = spec(current, "image", "url"), spec(result, "image", "url")
        in_use = phase(current) in marks.IN_USE
        if in_use and wanted and not was and spec(current, "customDeploy"):
            yield Level.REFUSED, "was provisioned by a custom deployment, which stays; remove its `image`"
        # The operator may begin on a host that is on at any moment.
        if was and wanted != was and (in_use or spec(current, "online")):
            yield from self._reimage_refusal(was)
        ends = in_use and was and wanted != was
        wakes = _deploys(result) and not _deploys(current) and not (in_use and self.is_live)
        writes = wakes or (_deploys(result) and wanted != was)
        if ends or writes:
            yield from self._hold_refusal("neither deprovision, wipe nor image it")
        if ends:
            yield Level.DESTRUCTIVE, "is deprovisioned, and the system on it is lost"
            yield from disks.raid_after_deprovisioning(self.old, self.new, current)
        if writes:
            yield from disks.imaging(result)
        elif wanted and wanted != was:
            yield Level.NOTICE, _AWAITS_POWER
        if cleans(result):
            yield from self._cleaning(ends=bool(ends), writes=writes)
        if not ends and (in_use or not writes):
            yield from self._for_next_time()

    def _for_next_time(self) -> Effects:
        old, new = self.old, self.new
        fields = _READ_AT_PROVISIONING if phase(self.current) in marks.IN_USE else ("rootDeviceHints",)
        if old and any(spec(old, field) != spec(new, field) for field in fields):
            yield Level.NOTICE, NEXT_TIME

    def _reimage_refusal(self, running: str) -> Effects:
        # Beside either of these, `reimage` was the consent to enrol the host again.
        spent = next(
            (f", and remove `{key}`" for key in ("renamedFrom", "replacesMAC") if key in self.consent), ""
        )
        if spent or self.consent.get("reimage") != running:
            yield (
                Level.REFUSED,
                f"runs {running}, and changing or removing its image deprovisions it; "
                f"set `reimage: {running}` to do so on purpose{spent}",
            )

    def _cleaning(self, *, ends: bool, writes: bool) -> Effects:
        state = phase(self.current)
        if ends:
            yield Level.DESTRUCTIVE, disks.WIPES
        elif writes:
            yield from disks.wipe_before_imaging(self.current)
        elif cleans(self.current):
            return
        elif state == "provisioned":
            yield Level.NOTICE, "from now on, deprovisioning it wipes the partition table of every disk"
        elif state in ("provisioning", "deprovisioning") or _deploys(self.result):
            yield Level.DESTRUCTIVE, "every disk is wiped, unless the operator is already past cleaning it"
        else:
            yield Level.DESTRUCTIVE, disks.WIPES_LATER

    def _power(self) -> Effects:
        new, current = self.new, self.current
        if stays_detached(new):
            if not stays_detached(current):
                yield (
                    Level.NOTICE,
                    "is detached, with no power action: from now on its power is left alone and its BMC is "
                    "not watched; `attach: true` keeps it attached",
                )
            if not (stays_detached(self.old) and annotation(self.old, POWER)):
                yield from _online_in_vain(new)
            return
        online = spec(self.result, "online")
        if online != spec(current, "online") or stays_detached(current):
            yield from self._hold_refusal("not change its power")
            on = _HELD_ON if stays_detached(current) else "is powered on"
            yield (Level.NOTICE, on) if online else (Level.DISRUPTIVE, "is powered off")
        elif not online and annotation(self.old, POWER) and not annotation(new, POWER):
            yield (
                Level.NOTICE,
                "stays off, since removing `online` changes no power; set `online: true` to start it",
            )
