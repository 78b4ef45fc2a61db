"""What an ObjectSet needs to know about its sort of object. Components subclass `Lifecycle`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from metalfleet.base.consequence import Consequence
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.objects import CRD, DEPLOYMENT, Kind, Object, Ref, condition, dig, is_true

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Versions(NamedTuple):
    """One object as last applied, as declared now, and on the cluster. Each may be absent."""

    old: Object | None
    new: Object | None
    live: Object | None


@dataclass
class MemberChange:
    """A member that is added (no `old`), removed (no `new`), edited, or applied again."""

    key: str
    old: list[Object]
    new: list[Object]
    secret_changed: bool = False
    live: dict[Ref, Object] = field(default_factory=dict)
    """Those of its objects that exist. Empty when the cluster cannot be read."""
    is_stray: bool = False
    """Only a run that did not finish has declared it."""

    def of(self, kind: Kind) -> Versions:
        """The member's last object of that kind."""
        old, new, live = (
            next((obj for obj in reversed(objects) if obj["kind"] == kind.kind), None)
            for objects in (self.old, self.new, list(self.live.values()))
        )
        return Versions(old, new, live)


class State(NamedTuple):
    """How far an object has come."""

    phase: str
    """Counted in progress reports."""
    done: bool = False
    failed: bool = False
    message: str = ""
    """Upstream's own words."""


class Removal(NamedTuple):
    """What deleting one resource does."""

    consequences: Sequence[Consequence]
    deleted: Sequence[str] = ()
    """The identities of the objects that go."""
    taken_along: Sequence[tuple[str, str, str]] = ()
    """See `Lifecycle.takes_along`."""
    handed_over: Sequence[str] = ()
    """The members that go unless the set that declares them now takes them over first."""


READY = State("ready", done=True)
Apply = Callable[[Object, Object | None], Object]
"""Writes an object, given its live version or None, and returns the result."""


class Lifecycle:
    """The defaults suit a manifest. Subclasses are found by their id, and keep no state between runs."""

    awaited: ClassVar[tuple[str, ...]] = (CRD.kind, DEPLOYMENT.kind)
    """The kinds that `state` judges."""
    created_only: ClassVar[Mapping[str, Sequence[tuple[str, ...]]]] = {}
    """By kind, the paths of fields that are written at creation and then left to others.

    A kind that is listed, even with no path, is only applied over the version of it that was read.
    """
    kept: ClassVar[tuple[str, ...]] = (CRD.kind, "Namespace", "PersistentVolumeClaim")
    """The kinds that removal leaves in place, since they hold what is not ours to delete."""

    def __init__(self, settings: Mapping[str, Any], api: "Api | None", owner: Owner) -> None:
        self.settings, self.owner = settings, owner
        self._api = api

    @property
    def online(self) -> bool:
        """False in `consequences` when the cluster does not exist yet, or under review."""
        return self._api is not None

    @property
    def api(self) -> "Api":
        assert self._api is not None
        return self._api

    def consequences(self, changes: Sequence[MemberChange], before: int, after: int) -> Iterable[Consequence]:
        """What the changes do, refusals included. It changes nothing.

        `before` and `after` count the members; `after` is -1 when the whole set is deleted. It runs at
        preview, before applying, and before deleting. Secret values may read as `packing.MASK`.
        """
        return ()

    def desired(self, obj: Object, live: Object | None) -> Object:
        """What to send for a declared object, where that depends on what is there. It changes nothing."""
        return obj

    @classmethod
    def reviewed(cls, obj: Object) -> Object:
        """A declared object as a review compares it: without what is only sent at creation."""
        return obj

    def write(self, change: MemberChange, apply: Apply) -> None:
        """Apply one member. Override to do something before or after; it must be safe to repeat."""
        for obj in change.new:
            apply(obj, change.live.get(Ref.of(obj)))

    def may_lack(self, ref: Ref) -> bool:
        """Whether `write` leaves this declared object unwritten, so that its absence is no fault."""
        return False

    def takes_along(self, change: MemberChange) -> Iterable[tuple[str, str, str]]:
        """What controllers delete with this member, on any cluster: each as a kind, a label and its value."""
        return ()

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        """Get members ready for deletion, and wait until they are."""

    def keeps(self, live: Object) -> bool:
        """Whether removal leaves the object, or for a patch its fields, in place."""
        return live["kind"] in self.kept

    def deleting(self, live: Object) -> str:
        """Why an object lingers after deletion. Raise `Failure` if it will never go."""
        return f"held by {', '.join(dig(live, 'metadata', 'finalizers', default=['its controller']))}"

    def state(self, live: Object) -> State:
        if live["kind"] == CRD.kind:
            return READY if is_true(live, "Established") else State("not established")
        return rollout(live)


def rollout(workload: Object) -> State:
    """The state of a Deployment or StatefulSet."""
    status, wanted = workload.get("status", {}), dig(workload, "spec", "replicas", default=1)
    if status.get("observedGeneration") != workload["metadata"]["generation"]:
        return State("rolling out")
    counts = [status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")]
    if counts == [wanted] * 3:
        return READY
    progress = condition(workload, "Progressing")
    message = condition(workload, "ReplicaFailure").get("message") or progress.get("message", "")
    return State("rolling out", failed=progress.get("reason") == "ProgressDeadlineExceeded", message=message)
