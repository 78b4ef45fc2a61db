"""Writes a host's firmware objects so that the operator acts on them, and flashes nothing twice."""

from typing import TYPE_CHECKING

from metalfleet.components.bare_metal.hosts.firmware import report
from metalfleet.components.bare_metal.hosts.firmware.edits import FirmwareEdit, Moment
from metalfleet.components.bare_metal.hosts.firmware.objects import COMPONENTS, KINDS, REPORTING, SETTINGS
from metalfleet.components.common.metal3 import MAINTENANCE
from metalfleet.kube.apply.lifecycle import Apply
from metalfleet.kube.apply.ownership import OWNER, Owner, is_adopted
from metalfleet.kube.client.polling import Pending, fetch, until
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, Ref, annotation, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def is_blank(live: Object) -> bool:
    """As the operator makes one for each host."""
    return live["kind"] in REPORTING and not any(dig(live, "spec", default={}).values())


def as_written(obj: Object, live: Object | None) -> Object:
    if annotation(obj, MAINTENANCE):
        # The operator looks at no detached host's firmware. Writing the edit later is what makes it look again.
        return obj | {
            "spec": {key: _kept(value, dig(live, "spec", key)) for key, value in obj["spec"].items()}
        }
    if obj["kind"] != COMPONENTS.kind:
        return obj
    # The operator flashes any URL that is new to it, whatever version the component has.
    behind = {each.name for each in report.differing_versions(obj, live)}
    flashed = report.urls(live, "status")
    recorded = {name for name, url in report.urls(obj).items() if flashed.get(name) == url}
    # After an early failure it forgets all that it has flashed, and tries the whole list again.
    listed = behind if behind - recorded else behind | recorded
    updates = [each for each in obj["spec"]["updates"] if each["component"] in listed]
    return obj | {"spec": {"updates": updates}}


def _kept(declared: object, live: Object | None) -> object:
    if isinstance(declared, dict):
        return {name: value for name, value in (live or {}).items() if name in declared}
    return live or []


def drop_undeclared(api: "Api", owner: Owner, change: MemberChange) -> None:
    """Before the host is awaited, since taking them away is how a servicing that has failed is given up."""
    declared = {*map(Ref.of, change.new)}
    for ref, live in [*change.live.items()]:
        if (
            ref.kind in KINDS
            and ref not in declared
            and label(live, OWNER) == owner.mark
            and not is_adopted(live)
        ):
            api.delete(ref, uid=live["metadata"]["uid"])
            del change.live[ref]


def write(api: "Api", edit: FirmwareEdit, apply: Apply) -> None:
    for obj in (each for each in edit.change.new if each["kind"] in KINDS):
        live, outgoing = edit.change.live.get(Ref.of(obj)), obj
        if (
            obj["kind"] == COMPONENTS.kind
            and not report.has_reported(live)
            and edit.moment is not Moment.ENROLMENT
        ):
            # It may have that version already, as after a pivot, which leaves the record of updates behind.
            outgoing = obj | {"spec": {"updates": []}}
        if obj["kind"] != SETTINGS.kind:
            apply(outgoing, live)
            continue
        if live and report.wanted_settings(as_written(obj, live)) != report.wanted_settings(live):
            live = _without_conditions(api, live)
        if not report.is_evaluated(written := apply(obj, live)):
            _without_conditions(api, written)


def _without_conditions(api: "Api", settings: Object) -> Object | None:
    """The operator records a new generation only if a condition flips, and until then does nothing with the host.

    See `setCondition` in its hostfirmwaresettings_controller.go, and `hostObjectHasChanges`.
    """
    if not dig(settings, "status", "conditions"):
        return settings
    return api.patch(Ref.of(settings), {"status": {"conditions": None}}, status=True)


def await_evaluation(api: "Api", change: MemberChange, timeout: float) -> None:
    """A reboot or an image that came sooner would pass the firmware by."""
    refs = [Ref.of(obj) for obj in change.new if obj["kind"] in REPORTING]

    def probe() -> None:
        if waiting := [str(ref) for ref, live in fetch(api, refs).items() if not report.is_evaluated(live)]:
            raise Pending(f"{', '.join(waiting)}; this needs the operator and Ironic running")

    until(f"the operator to read the firmware of {change.key}", timeout, probe)
