"""What the lifecycles of the Hub and of the Spokes share."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings, State
from metalfleet.kube.apply.ownership import ADOPTED, OWNER
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import (
    CONFIG_MAP,
    NAMESPACE,
    POD,
    SECRET,
    VOLUME_CLAIM,
    Object,
    dig,
    label,
    merge,
)

THE_HUB = "the OCM hub"
_CONTENTS = (SECRET, CONFIG_MAP, POD, VOLUME_CLAIM, HUB, SPOKE)


class FleetSettings(SetSettings):
    protect: bool
    addon_mode: bool


class FleetLifecycle(SetLifecycle):
    settings: FleetSettings

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if change.new is None and self.settings.protect:
            way_out = "set `hub.protect: false` and run `pulumi up` first"
            yield refusal(THE_HUB, f"is protected, as deleting it unjoins every spoke; {way_out}")
        yield from super().assess(change)

    def keeps(self, live: Object) -> bool:
        """A namespace was made for this one object, so it goes too, unless it has been put to other use."""
        if live["kind"] != NAMESPACE.kind:
            return False
        return not self._owners.get(live["metadata"]["name"], set()) <= {label(live, OWNER)}

    @cached_property
    def _owners(self) -> dict[str, set[str | None]]:
        owners: dict[str, set[str | None]] = {}
        for obj in (obj for kind in _CONTENTS for obj in self.api.list(kind, metadata_only=True)):
            if obj["metadata"]["name"] != "kube-root-ca.crt":
                owners.setdefault(obj["metadata"]["namespace"], set()).add(label(obj, OWNER))
        return owners

    def deleting(self, live: Object) -> str:
        return troubles(live) or super().deleting(live)


def troubles(live: Object) -> str:
    """The conditions that do not have the status that the controller wants."""
    return "; ".join(
        f"{each['type']}={each['status']}" + (f" ({each['message']})" if each.get("message") else "")
        for each in dig(live, "status", "conditions", default=[])
        if each["status"] != each.get("wantStatus", each["status"])
    )


def progress(live: Object) -> State:
    """Never failed: the controller says `Unhealthy` whenever a step is outstanding, and keeps trying."""
    phase = dig(live, "status", "phase", default="Pending")
    return State(phase, done=phase == "Running", message=troubles(live))


def as_adopted(obj: Object) -> Object:
    """For a new object that takes over what was there, and whose deletion would destroy that."""
    return merge(obj, {"metadata": {"annotations": {ADOPTED: "true"}}})


def names_in(obj: Object | None, field: str, key: str) -> set[str]:
    return {each[key] for each in dig(obj, "spec", field, default=[])}


def dropped_by_adoption(subject: str, names: set[str]) -> Iterator[Consequence]:
    if names:
        yield refusal(subject, f"adopting it would uninstall {', '.join(sorted(names))}; list them first")
