"""Writes a host that exists, its firmware and the request to reboot it, in an order that is safe to repeat."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.edits import Edit
from metalfleet.components.bare_metal.hosts.firmware import writing as firmware
from metalfleet.components.bare_metal.hosts.firmware.edits import Moment
from metalfleet.components.bare_metal.hosts.removal import progress, read_again
from metalfleet.components.bare_metal.hosts.state import host_state
from metalfleet.kube.apply.lifecycle import Apply
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import Object, Ref, annotation, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def write(
    api: "Api", edit: Edit, apply: Apply, write_host: Callable[[Object], Object], timeout: float
) -> None:
    host = edit.current
    # The operator reads no firmware of a detached host, and services none that it may not power off.
    attaches = annotation(host, marks.DETACHED_BY_US) and annotation(edit.result, marks.DETACHED) is None
    is_due = edit.firmware.differs and edit.firmware.moment is not Moment.ENROLMENT
    if (attaches and is_due) or (edit.is_serviced and marks.spec(host, "disablePowerOff")):
        host = _attached(api, write_host(host), timeout)
        _ask(api, edit, host, apply, timeout)
    else:
        write_host(_ask(api, edit, host, apply, timeout))


def _attached(api: "Api", host: Object, timeout: float) -> Object:
    def probe() -> Object:
        [now] = read_again(api, [host])
        if host_state(api, now).phase == "registering":
            raise Pending(progress(now))
        return now

    return until(f"{host['metadata']['name']} to be attached", timeout, probe)


def _ask(api: "Api", edit: Edit, host: Object, apply: Apply, timeout: float) -> Object:
    """Returns the host as it is then."""
    firmware.write(api, edit.firmware, apply)
    notes: dict[str, str | None] = {}
    asked = int(annotation(host, marks.REBOOT_ASKED) or 0)
    if edit.firmware.reboots:
        notes[marks.FIRMWARE_ASKED] = edit.firmware.request
        if edit.is_serviced or edit.is_rebuilt:
            firmware.await_evaluation(api, edit.change, timeout)
    if edit.is_serviced or edit.is_restarted:
        # In one request with the count, so that no run that is killed and goes on asks twice.
        notes |= {marks.REBOOT_ASKED: str(asked + 1), marks.REBOOTS: annotation(edit.new, marks.REBOOTS)}
        # After a servicing that has failed, the operator tries again by itself.
        if edit.is_restarted or dig(host, "status", "errorType") != "servicing error":
            notes[marks.REBOOT] = ""
    elif asked and annotation(host, marks.REBOOT) is not None and _is_taken_back(edit):
        notes |= {marks.REBOOT: None, marks.REBOOT_ASKED: str(asked - 1) if asked > 1 else None}
    if marks.reboots(edit.new) < marks.reboots(host):
        # The request above owns the count too, so applying the host would leave it.
        notes[marks.REBOOTS] = annotation(edit.new, marks.REBOOTS)
    return (notes and api.patch(Ref.of(host), {"metadata": {"annotations": notes}})) or host


def _is_taken_back(edit: Edit) -> bool:
    """Whether the edit reverts the one for which a reboot may still be waiting."""
    needless = bool(marks.firmware_asked(edit.current)) and not edit.firmware.differs
    return needless or marks.reboots(edit.new) < marks.reboots(edit.current)
