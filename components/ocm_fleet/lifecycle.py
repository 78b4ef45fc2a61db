"""What the lifecycles of the Hub and of the Spokes share."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.ocm_fleet import values
from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle, SetSettings, State
from metalfleet.kube.apply.ownership import ADOPTED, OWNER
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import (
    CONFIG_MAP,
    NAMESPACE,
    POD,
    SECRET,
    VOLUME_CLAIM,
    Object,
    Ref,
    dig,
    label,
    merge,
)

THE_HUB = "the OCM hub"
_CONTENTS = (SECRET, CONFIG_MAP, POD, VOLUME_CLAIM, HUB, SPOKE)


class FleetSettings(SetSettings):
    protect: bool
    addon_mode: bool
    pinned_images: dict[str, str] = {}
    """See `pins`."""


class FleetLifecycle(SetLifecycle):
    settings: FleetSettings

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if change.new is None and self.settings.protect:
            way_out = "set `hub.protect: false` and run `pulumi up` first"
            yield refusal(THE_HUB, f"is protected, as deleting it unjoins every spoke; {way_out}")
        yield from super().assess(change)
        for member in change.members:
            old, new, _ = member.of(HUB if HUB.kind in self.awaited else SPOKE)
            if change.old and old and new and "spec" in old:
                yield from self.edited_values(member.key, old, new, self._edited_paths(change.old, old, new))

    def _edited_paths(self, applied: FleetSettings, old: Object, new: Object) -> set[str]:
        was, now = (
            values.own_values(old, applied.pinned_images),
            values.own_values(new, self.settings.pinned_images),
        )
        return {path for path, _ in was.items() ^ now.items()}

    def edited_values(self, name: str, old: Object, new: Object, paths: set[str]) -> Iterator[Consequence]:
        """`paths` are those that the settings have changed, which leaves out the images that metalfleet pins."""
        yield from values.lost_edits(name, old, new)
        was, now = (dig(values.values_of(each), "images", "overrides") for each in (old, new))
        if any(path.startswith("images.overrides.") for path in paths):
            yield Consequence(
                Level.DISRUPTIVE, "restarts with other images; workloads are not affected", name
            )
        elif now and not was:
            effect = (
                "names each of its images, as upstream cannot read their version at a registry with a port"
            )
            yield Consequence(Level.NOTICE, effect, name)

    def write(self, change: MemberChange, apply: Apply) -> None:
        for obj in change.new:
            self.write_object(obj, change.live.get(Ref.of(obj)), apply)

    def write_object(self, obj: Object, live: Object | None, apply: Apply) -> None:
        apply(obj, values.note_applied(self.api, obj, live) if live and obj["kind"] in self.awaited else live)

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


def unless(state: State, outstanding: Iterable[str]) -> State:
    """`state`, if it is not done or nothing is outstanding."""
    reason = next(iter(outstanding), None) if state.done else None
    return State("Updating", message=reason) if reason else state


def as_adopted(obj: Object) -> Object:
    """For a new object that takes over what was there, and whose deletion would destroy that."""
    return merge(obj, {"metadata": {"annotations": {ADOPTED: "true"}}})


def names_in(obj: Object | None, field: str, key: str) -> set[str]:
    return {each[key] for each in dig(obj, "spec", field, default=[])}


def dropped_by_adoption(subject: str, names: set[str]) -> Iterator[Consequence]:
    if names:
        yield refusal(subject, f"adopting it would uninstall {', '.join(sorted(names))}; list them first")
