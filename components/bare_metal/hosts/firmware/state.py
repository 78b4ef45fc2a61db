"""Whether a host reports the firmware that it was told to have."""

from metalfleet.base.consequence import abbreviate
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.firmware import report
from metalfleet.components.bare_metal.hosts.firmware.report import Difference
from metalfleet.components.bare_metal.hosts.firmware.schema import Schemas
from metalfleet.components.bare_metal.hosts.marks import spec
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.objects import Object, annotation, condition

_DIFFERS = "firmware differs"


def is_expected(host: Object) -> bool:
    """Whether it should have its firmware by now."""
    if marks.in_maintenance(host) or marks.held_by_others(host):
        return False
    return phase(host) not in marks.RUNS or (
        annotation(host, marks.SERVICING) != "defer" and bool(spec(host, "online"))
    )


def awaits_run(host: Object, settings: Object | None, components: Object | None) -> bool:
    """Whether it takes another `up` to bring it what it lacks."""
    if not is_expected(host) or phase(host) not in marks.AT_REST or marks.is_busy(host):
        return False
    sources, flashed = report.urls(components), report.urls(components, "status")
    reported = report.reported_versions(components)
    behind = [
        each.name for each in report.differing_versions(components, components) if each.name in reported
    ]
    unset = (
        report.differing_settings(settings, settings)
        if condition(settings, "Valid").get("status") == "True"
        else []
    )
    if phase(host) not in marks.RUNS:
        return any(name not in sources for name in behind)
    pending = unset or any(name not in sources or sources[name] != flashed.get(name) for name in behind)
    return bool(pending) and annotation(host, marks.SERVICING) == "reboot" and not marks.firmware_asked(host)


def firmware_state(
    host: Object, settings: Object | None, components: Object | None, schemas: Schemas
) -> State | None:
    """For a host with which the operator has otherwise finished. None if there is nothing to wait for."""
    if not is_expected(host):
        return None
    if not all(report.has_reported(each) for each in (settings, components) if each):
        return State("reading its firmware")
    unset, behind = (
        report.differing_settings(settings, settings),
        report.differing_versions(components, components),
    )
    if not (unset or behind):
        return None
    wanted = report.wanted_settings(settings).items()
    if mistakes := [
        *(schemas.mistakes(wanted, settings) if settings and unset else ()),
        *_misses(host, components),
    ]:
        return State("firmware refused", failed=True, message="; ".join(mistakes))
    listed = abbreviate([*map(_told, (*unset, *behind))], 5)
    if awaits_run(host, settings, components):
        return State(_DIFFERS, failed=True, message=f"{listed}; the next `up` reboots it for that")
    is_flashed = not unset and report.urls(components) == report.urls(components, "status")
    if is_flashed:
        way_out = "a new version takes up to five minutes to show; to flash again, change the `url`, as by adding ?2"
    elif phase(host) not in marks.RUNS:
        return State("preparing", message=listed)
    elif annotation(host, marks.SERVICING) != "reboot":
        return State(_DIFFERS, failed=True, message=f"{listed}; set `firmware.servicing`, as it is in use")
    else:
        way_out = "if it stays so, raise `reboot` to service it again"
    return State("yet to report its firmware", message=f"{listed}; {way_out}")


def _told(difference: Difference) -> str:
    return f"{difference.name} is {difference.reported}, not {difference.wanted}"


def _misses(host: Object, components: Object | None) -> list[str]:
    """Components that do not exist, or that came out of their update with another version than was declared."""
    before = marks.firmware_asked(host).get("from") or report.reported_versions(components, "initialVersion")
    sources, flashed = report.urls(components), report.urls(components, "status")
    found = []
    for name, now, wanted in report.differing_versions(components, components):
        if now is None:
            found.append(f"its BMC reports no component {name}")
        elif name in flashed and sources.get(name) == flashed[name] and now != before.get(name):
            found.append(
                f"its {name} was flashed and reports {now}, not {wanted}; correct `version` or `url`"
            )
    return found
