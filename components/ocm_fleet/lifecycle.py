"""What the rules of the Hub and of the Spokes share."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.model import join_path
from metalfleet.components.common.fields import leaves
from metalfleet.components.ocm_fleet.kinds import HUB, SPOKE
from metalfleet.kube.apply.lifecycle import Lifecycle, State, Versions
from metalfleet.kube.apply.ownership import ADOPTED, OWNER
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

PROTECTED = refusal(
    "the OCM hub",
    "is protected, as deleting it unjoins every spoke; set `hub.protect: false` and run `pulumi up` first",
)
_CONTENTS = (SECRET, CONFIG_MAP, POD, VOLUME_CLAIM, HUB, SPOKE)


class FleetLifecycle(Lifecycle):
    mutable: ClassVar[Sequence[str]] = ()
    """The dotted paths in `spec` that may change after creation."""

    def frozen_changes(self, versions: Versions) -> Iterator[tuple[str, str]]:
        """Each field that would change and may not, with the way out."""
        old, new, live = (self._frozen(each) for each in versions)
        current = live if self.online else old
        for path in sorted({*old, *new}) if current else ():
            was = current.get(path)
            if _comparable(path, was) != _comparable(path, new.get(path)):
                shown = "" if "\n" in str(was) else f" to {was}"
                yield path, "take it out again" if was is None else f"put it back{shown}"

    def _frozen(self, obj: Object | None) -> dict[str, Any]:
        fields = ((join_path(path), value) for path, value in leaves(dig(obj, "spec", default={})))
        return {path: value for path, value in fields if not path.startswith(tuple(self.mutable))}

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


def _comparable(path: str, value: Any) -> Any:
    return set(value.split(",")) if value and path.endswith("featureGates") else value or None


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
