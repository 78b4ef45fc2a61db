"""When a host gets the firmware that its settings ask for, what that does to the machine, and what is refused."""

import hashlib
import json
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from metalfleet.base.consequence import Level
from metalfleet.base.model import nearest
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.erasing import Effects
from metalfleet.components.bare_metal.hosts.firmware import report
from metalfleet.components.bare_metal.hosts.firmware.objects import COMPONENTS, SETTINGS, versions
from metalfleet.components.bare_metal.hosts.firmware.report import (
    Difference,
    has_reported,
    urls,
    wanted_settings,
)
from metalfleet.components.bare_metal.hosts.firmware.schema import Schemas
from metalfleet.components.bare_metal.hosts.marks import spec
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.lifecycle import MemberChange, Versions
from metalfleet.kube.objects import Object, annotation


class Moment(Enum):
    """When the machine gets what differs."""

    ENROLMENT = auto()
    IDLE = auto()
    """At once. The operator prepares an idle host by itself, also on its way from one image to the next."""
    SERVICING = auto()
    POWER_ON = auto()
    DEPROVISIONING = auto()
    AFTER_MAINTENANCE = auto()
    NEXT_RUN = auto()
    """The host is in use, and what it has is not known yet."""
    NEVER = auto()
    """The host is in use, and the settings do not say what to do about that."""


_WHEN = {
    Moment.IDLE: (Level.DISRUPTIVE, "is rebooted to change its firmware, which erases no disk"),
    Moment.SERVICING: (Level.DISRUPTIVE, "is shut down and serviced, which may reboot it several times"),
    Moment.POWER_ON: (Level.NOTICE, "is off, so its firmware changes when it is next powered on"),
    Moment.DEPROVISIONING: (Level.NOTICE, "is in use, so its firmware changes when it is next deprovisioned"),
    Moment.AFTER_MAINTENANCE: (Level.NOTICE, "is in maintenance, so its firmware changes when it comes back"),
    Moment.NEXT_RUN: (
        Level.NOTICE,
        "has not reported its firmware yet, so it is not rebooted; if that differs, it takes another `up`",
    ),
    Moment.ENROLMENT: (
        Level.DISRUPTIVE,
        "is rebooted for its firmware as it is enrolled; names and values can be checked only then",
    ),
}
_UNCONSENTED = (
    "is in use, and changing its firmware takes a reboot; set `firmware.servicing: reboot`, "
    "or `defer` to wait until it is deprovisioned"
)


@dataclass
class FirmwareEdit:
    """:param result: The host as it will be written.

    :param current: The host as it is; None for a machine that is to be enrolled.
    :param is_live: False where what was last applied stands for what the machine reports.
    """

    change: MemberChange
    result: Object
    current: Object | None
    is_live: bool

    @cached_property
    def _settings(self) -> Versions:
        return self.change.of(SETTINGS)

    @cached_property
    def _components(self) -> Versions:
        return self.change.of(COMPONENTS)

    @cached_property
    def settings(self) -> list[Difference]:
        old, new, live = self._settings
        had = report.reported_settings(live) if self.is_live else wanted_settings(old)
        return report.differences(wanted_settings(new), had if self.current else {})

    @cached_property
    def _versions(self) -> list[Difference]:
        old, new, live = self._components
        had = report.reported_versions(live) if self.is_live else versions(old)
        return report.differences(versions(new), had if self.current else {})

    @cached_property
    def updates(self) -> list[Difference]:
        """The operator flashes from one URL only once."""
        wanted = urls(self._components.new)
        return [each for each in self._versions if self._flashed.get(each.name) != wanted[each.name]]

    @cached_property
    def _flashed(self) -> dict[str, str]:
        old, _, live = self._components
        return (urls(live, "status") if self.is_live else urls(old)) if self.current else {}

    @property
    def differs(self) -> bool:
        return bool(self.settings or self.updates)

    @cached_property
    def _is_known(self) -> bool:
        parts = (self._settings, self._components)
        return not self.is_live or all(has_reported(each.live) for each in parts if each.new)

    @cached_property
    def is_new(self) -> bool:
        """Whether the cluster does not ask for all of it already."""
        settings, sources = wanted_settings(self._settings.live), urls(self._components.live)
        return any(settings.get(each.name) != each.wanted for each in self.settings) or any(
            sources.get(each.name) != urls(self._components.new)[each.name] for each in self.updates
        )

    @cached_property
    def moment(self) -> Moment:
        result, current = self.result, self.current
        if marks.in_maintenance(result):
            return Moment.AFTER_MAINTENANCE
        if current is None or phase(current) in (*marks.UNREGISTERED, "inspecting"):
            return Moment.NEXT_RUN if spec(result, "externallyProvisioned") else Moment.ENROLMENT
        if not marks.keeps_its_system(current, result):
            return Moment.IDLE
        servicing = annotation(result, marks.SERVICING)
        if servicing == "defer":
            return Moment.DEPROVISIONING
        if not self._is_known:
            return Moment.NEXT_RUN
        if servicing is None:
            return Moment.NEVER
        return Moment.SERVICING if spec(result, "online") else Moment.POWER_ON

    @cached_property
    def _digest(self) -> str:
        declared = [wanted_settings(self._settings.new), urls(self._components.new)]
        return hashlib.sha256(json.dumps(declared, sort_keys=True).encode()).hexdigest()[:12]

    @property
    def request(self) -> str:
        """The value of `marks.FIRMWARE_ASKED`."""
        return json.dumps({"for": self._digest, "from": report.reported_versions(self._components.live)})

    @property
    def reboots(self) -> bool:
        """Whether this write sets the work off. The report lags, so a run that goes on must not ask twice."""
        if not self.differs or self.moment not in (Moment.IDLE, Moment.SERVICING):
            return False
        is_asked = marks.firmware_asked(self.current).get("for") == self._digest
        # What was deferred is on the cluster already, and is set off by the new image.
        was_waiting = self.moment is Moment.SERVICING or phase(self.current) == "provisioned"
        return self.is_new or (was_waiting and not is_asked)

    def effects(self, schemas: Schemas | None) -> Effects:
        if self.current and self.moment is not Moment.AFTER_MAINTENANCE:
            yield from self._mistakes(schemas)
        if not self.differs:
            was_deferred = annotation(self.current, marks.SERVICING) == "defer"
            if was_deferred and not self.is_live and self.moment is Moment.SERVICING:
                yield Level.DISRUPTIVE, "is shut down and serviced, unless it has its firmware already"
            return
        moment, current = self.moment, self.current
        if moment is Moment.NEVER:
            is_edit = self.is_new or annotation(current, marks.SERVICING)
            yield Level.REFUSED if is_edit else Level.NOTICE, _UNCONSENTED
        elif moment in (Moment.IDLE, Moment.SERVICING) and not self.reboots:
            yield Level.NOTICE, "has yet to report the firmware that an earlier `up` asked for"
            return
        elif moment is Moment.IDLE and not self._is_known:
            yield (
                Level.DISRUPTIVE,
                "has not reported its firmware yet, and is rebooted if its settings differ",
            )
        else:
            yield _WHEN[moment]
        if current and self.reboots:
            yield from self._obstacles(current)
        for name, was, now in self.settings:
            before = "" if was is None else f" from {json.dumps(was)}"
            yield Level.NOTICE, f"its BIOS setting {name} goes{before} to {json.dumps(now)}"
        is_later = moment is Moment.AFTER_MAINTENANCE or not (self._is_known or moment is Moment.ENROLMENT)
        for name, was, now in self.updates:
            before = f" from {was}" if was else ""
            yield (
                Level.NOTICE if is_later else Level.IRREVERSIBLE,
                f"its {name} firmware goes{before} to {now}, flashed from {urls(self._components.new)[name]}",
            )

    def _obstacles(self, current: Object) -> Effects:
        if hold := marks.held_by_others(current):
            yield (
                Level.REFUSED,
                f"is held, so the operator would not change its firmware; remove {hold} first",
            )
        if marks.is_busy(current) and phase(current) != "deprovisioning":
            work = "being serviced" if phase(current) in marks.AT_REST else phase(current)
            yield Level.REFUSED, f"its firmware cannot change while it is {work}; run again afterwards"
        if self.moment is Moment.IDLE and spec(current, "raid"):
            yield (
                Level.NOTICE if marks.cleans(self.result) else Level.DESTRUCTIVE,
                "should the change of its firmware fail, the operator rebuilds its RAID too, erasing the disks",
            )

    def _mistakes(self, schemas: Schemas | None) -> Effects:
        """Only of what this write changes, so that one odd machine does not block every other edit."""
        _, new, live = self._settings
        wanted = wanted_settings(new)
        if schemas and live and has_reported(live) and self.settings and wanted != wanted_settings(live):
            yield from ((Level.REFUSED, each) for each in schemas.mistakes(wanted.items(), live))
        old, new, live = self._components
        reported, before = report.reported_versions(live), versions(live if self.is_live else old)
        for name, was, now in self._versions:
            if before.get(name) == now:
                continue
            if has_reported(live) and name not in reported:
                yield Level.REFUSED, f"its BMC reports no component {name}; {nearest(name, reported)}"
            elif self._flashed.get(name) == urls(new)[name] and self.is_live:
                yield (
                    Level.REFUSED,
                    f"its {name} was flashed from that URL already, and reports {was}; "
                    f"give the `url` of {now} too, or put `version` back",
                )
            elif self._flashed.get(name) == urls(new)[name]:
                yield Level.NOTICE, f"its {name} keeps its `url`, so `up` refuses unless it reports {now}"
