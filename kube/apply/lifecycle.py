"""What an ObjectSet needs to know about its sort of object. Components subclass `SetLifecycle`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from metalfleet.base.certificates import Ending
from metalfleet.base.consequence import Consequence
from metalfleet.kube.apply.ownership import ADOPTED, Owner, is_adopted
from metalfleet.kube.apply.waves import RolloutPolicy
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.edits import HARMLESS, changed
from metalfleet.kube.lifecycle import Change, Lifecycle, MemberChange, Settings
from metalfleet.kube.objects import CRD, DEPLOYMENT, Kind, Object, Ref, condition, dig, is_true

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


SITE_TIMEOUT = 180
"""Seconds after which a run stops waiting for sites, once none of them makes progress."""


class SetSettings(Settings):
    """The parameters of `Cluster.objects`. A lifecycle that needs more has a subclass."""

    patch: bool = False
    adopt: bool | list[str] = False
    reclaim: bool = False
    if_exists: str | None = None
    needed_while: list[Kind] = []
    no_wait: bool = False
    timeout: int = 600
    tolerate: int = 0
    rollout: RolloutPolicy = RolloutPolicy()
    site_timeout: int = SITE_TIMEOUT

    def adopts(self, member: str) -> bool:
        return self.adopt if isinstance(self.adopt, bool) else member in self._adopted

    @cached_property
    def _adopted(self) -> frozenset[str]:
        return frozenset(self.adopt if isinstance(self.adopt, list) else ())


class State(NamedTuple):
    """How far an object has come."""

    phase: str
    """Counted in progress reports."""
    done: bool = False
    failed: bool = False
    message: str = ""
    """Upstream's own words."""
    queued: bool = False
    """It waits for its turn. The timeout starts again when it gets that."""
    is_away: bool = False
    """It is a site that has not joined or is offline. It fails no run, so a Wait after the set must report it."""

    def __str__(self) -> str:
        return f"{self.phase}: {self.message}" if self.message else self.phase

    @classmethod
    def of_certificate(cls, found: Ending) -> tuple[str, "State"]:
        """With a key of its own. It counts as done: what an ended one breaks shows by itself."""
        phase = "certificate ended" if found.is_over else "certificate ending"
        return f"{found.where} ({found.name})", cls(
            phase, done=True, message=f"{phase} on {found.end:%Y-%m-%d}"
        )


class Removal(NamedTuple):
    """What deleting one resource does."""

    consequences: Sequence[Consequence]
    deleted: Sequence[str] = ()
    """The identities of the objects that go."""
    taken_along: Sequence[tuple[str, str, str]] = ()
    """See `SetLifecycle.takes_along`."""
    handed_over: Sequence[str] = ()
    """The members that go unless the set that declares them now takes them over first."""


READY = State("ready", done=True)
Apply = Callable[[Object, Object | None], Object]
"""Writes an object, given its live version or None, and returns the result."""


class SetLifecycle(Lifecycle):
    """The defaults suit a manifest."""

    settings: SetSettings
    rules = {"*": {f"metadata.annotations.{ADOPTED}": HARMLESS}}
    awaited: ClassVar[tuple[str, ...]] = (CRD.kind, DEPLOYMENT.kind)
    """The kinds that `state` judges."""
    created_only: ClassVar[Mapping[str, Sequence[tuple[str, ...]]]] = {}
    """By kind, the paths of fields that are written at creation and then left to others.

    A kind that is listed, even with no path, is only applied over the version of it that was read.
    """
    removed_whole: ClassVar[Mapping[str, Sequence[str]]] = {}
    """By kind, the dotted paths of blocks that go with whatever a controller or a default has put in them."""
    stale_denials: ClassVar[Sequence[str]] = ()
    """Patterns of what a webhook says until its cache has seen the write before. Such a denial is retried."""
    kept: ClassVar[tuple[str, ...]] = (CRD.kind, "Namespace", "PersistentVolumeClaim")
    """They hold what is not ours to delete."""
    is_rolled_apart: ClassVar[bool] = False
    """Each member has a set of its own, and `Cluster.rollout` rolls them."""
    is_detailed: ClassVar[bool] = False
    """Whether a review lists the fields of a new member, as it does for every patch."""

    def __init__(self, settings: SetSettings, api: "Api | None", owner: Owner) -> None:
        super().__init__(settings, api)
        self.owner = owner
        self.peers: Mapping[str, Any] = {}
        """By name, the `kubeconfig` and `context` of the other clusters that it was given, as far as they are known."""

    def assess(self, change: Change[Any]) -> Iterable[Consequence]:
        return (each for member in change.members for each in self.effects(member))

    def effects(self, change: MemberChange) -> Iterable[Consequence]:
        """`assess` for one member, where the others do not matter."""
        return ()

    def first_edits(self, new: Object, live: Object | None) -> Iterable[str]:
        if not self.settings.patch:
            return ()
        ref = Ref.of(new)
        edits = changed(live or ref.type.new(ref.name, ref.namespace), new)
        return [path for path, _, now in edits if now is not None]

    def deletes(self, old: Object, live: Object | None) -> bool:
        is_there = live is not None or not self.online
        return is_there and old["kind"] not in self.kept and not any(map(is_adopted, (old, live or old)))

    def desired(self, obj: Object, live: Object | None) -> Object:
        """What to send for a declared object, where that depends on what is there. It changes nothing."""
        return obj

    @classmethod
    def reviewed(cls, obj: Object) -> Object:
        """A declared object as a review compares it: without what is only sent at creation."""
        return obj

    @classmethod
    def summary(cls, obj: Object) -> Iterable[str]:
        """What a review says of a new member, given its last object."""
        return ()

    def is_supplied(self) -> bool:
        """Whether somebody else has what the set is for, so that nothing of it is written or compared."""
        return False

    def to_try_again(self) -> Iterable[str]:
        """The members to apply again although nothing about them is edited, as their controller has backed off."""
        return ()

    def takes_out(self, change: MemberChange) -> bool:
        """Whether writing this member interrupts its work, so that it must wait for its turn in a rollout."""
        return False

    def in_service(self, members: Mapping[str, Sequence[Ref]]) -> dict[str, State]:
        """For a rollout: whether each works as it was last told to."""
        return self.states(members)

    def one_at_a_time(self, changes: Sequence[MemberChange]) -> Mapping[str, str]:
        """Given all that a rollout is for, before it asks anything else. Members with one value share no wave."""
        return {}

    @property
    def drains(self) -> bool:
        """Whether `undrain` may have work to do, so that even the last wave must be waited for."""
        return bool(self.peers)

    def drain_refusals(self, changes: Sequence[MemberChange]) -> Iterable[Consequence]:
        """For the members that `drain` could not deal with."""
        return ()

    def drain(self, changes: Sequence[MemberChange], timeout: int) -> None:
        """Move work off the members of a wave. If that fails, leave them in service."""

    def undrain(self, changes: Sequence[MemberChange]) -> None:
        """They work again."""

    def before_write(self, changes: Sequence[MemberChange]) -> None:
        """Get members ready to be written, all at once, and wait until they are."""

    def write(self, change: MemberChange, apply: Apply) -> None:
        """Apply one member. Override to do something before or after; it must be safe to repeat."""
        for obj in change.new:
            apply(obj, change.live.get(Ref.of(obj)))

    def after_write(self, changes: Sequence[MemberChange]) -> None:
        """Finish with the members that were written together, before a rollout goes on."""

    def is_blank(self, live: Object) -> bool:
        """Whether a controller made the object for others to fill in, so that writing it adopts nothing."""
        return False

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

    def is_as_good_as_gone(self, live: Object) -> bool:
        """Whether a deletion need not wait for an object that lingers."""
        return False

    def states(self, members: Mapping[str, Sequence[Ref]]) -> dict[str, State]:
        live = fetch(self.api, (ref for refs in members.values() for ref in refs if ref.kind in self.awaited))
        return {key: self.member_state(refs, live) for key, refs in members.items()}

    def member_state(self, refs: Sequence[Ref], live: Mapping[Ref, Object], *, whole: bool = False) -> State:
        """The state of the member's first awaited object that is not done, else of its last.

        :param whole: `live` has every object of the member that exists, and not only the awaited ones.
        """
        state = READY
        for ref in refs:
            awaited = ref.kind in self.awaited
            if ref not in live and (awaited or whole):
                if self.may_lack(ref):
                    state = State("not needed", done=True)
                elif ref != refs[-1] and refs[-1] in live:
                    state = State("incomplete", failed=True, message=f"{ref} is missing")
                else:
                    state = State("missing", failed=True)
            elif awaited:
                state = self.state(live[ref])
            if not state.done:
                break
        return state

    def state(self, live: Object) -> State:
        if live["kind"] == CRD.kind:
            return READY if is_true(live, "Established") else State("not established")
        return rollout(live)


def part_label(member: str, obj: Object) -> str:
    """What a review calls one of a member's further objects. It reads alike for all members."""
    return f"{obj['kind']} {obj['metadata']['name'].replace(member, '*', 1)}"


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
