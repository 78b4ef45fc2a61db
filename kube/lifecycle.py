"""The one contract by which a change is judged: given what was applied, what is declared and what is live, say
the consequences. Previews, reviews, the gate and the moment of applying all call `Lifecycle.judge`."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from metalfleet.base.consequence import Consequence, Level, unjudged
from metalfleet.base.masking import scrub
from metalfleet.kube.edits import (
    DELETED,
    DROPPED,
    HARMLESS,
    Row,
    Rule,
    Rules,
    cannot_change,
    changed,
    rows,
    rule_for,
)
from metalfleet.kube.ids import load, version_of
from metalfleet.kube.objects import NAMESPACE, SECRET, Kind, Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Settings(BaseModel):
    """What a lifecycle, a probe or an action is told.

    State holds it in clear, but for a `SecretStr` or an `Output` in an `Any` field.
    """

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @classmethod
    def load(cls, saved: dict[str, Any], id_: str) -> Self:
        """:param id_: That of the code, as the state has it."""
        was, now = version_of(id_)
        return cls.model_validate(cls.upgrade(saved, was) if was < now else saved)

    @classmethod
    def upgrade(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        """What an earlier version of the id saved, in today's shape. A new field needs only a default."""
        return saved

    def saved(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_unset=True)

    def shown(self) -> dict[str, Any]:
        """As a review compares them."""
        return self.model_dump(by_alias=True)


S = TypeVar("S", bound=Settings, covariant=True)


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
    secrets: Sequence[Any] = ()
    """The values in it that no consequence may quote."""
    repairs: dict[Ref, list[str]] = field(default_factory=dict)
    """By object, the paths that a hand edit or an unfinished run has changed, and that are written again."""

    def of(self, kind: Kind) -> Versions:
        """The member's last object of that kind."""
        old, new, live = (
            next((obj for obj in reversed(objects) if obj["kind"] == kind.kind), None)
            for objects in (self.old, self.new, list(self.live.values()))
        )
        return Versions(old, new, live)


@dataclass(frozen=True)
class Change(Generic[S]):
    """The creation (no `old`), edit, adoption or deletion (no `new`) of one resource."""

    old: S | None
    new: S | None
    members: Sequence[MemberChange] = ()
    """Those that are written or deleted."""
    size: int = 0
    """How many members it had."""


class Lifecycle:
    """A subclass narrows the type of `settings`. State names it by its id, and it keeps nothing between runs."""

    settings: Settings
    """As declared; for a deletion, as last applied."""
    rules: ClassVar[Rules] = {
        "*": {"metadata.labels.*": HARMLESS},
        NAMESPACE.kind: {
            "metadata.labels.pod-security.*": Rule(
                Level.DISRUPTIVE, "refuses new pods that break its new level"
            )
        },
    }
    """What editing each path of an existing object does. A subclass adds to its bases' rules.

    A changed path that has no rule is unjudged, and so is a deletion. Creating an object is harmless, unless
    `assess` says otherwise.
    """

    def __init__(self, settings: Settings, api: "Api | None") -> None:
        self.settings, self.cluster = settings, api
        """`cluster` is None while the cluster does not exist, and in a review of revisions."""

    @classmethod
    def settings_type(cls) -> type[Settings]:
        annotations = (inspect.get_annotations(base) for base in cls.__mro__)
        return next(cast("type[Settings]", each["settings"]) for each in annotations if "settings" in each)

    @property
    def online(self) -> bool:
        return self.cluster is not None

    @property
    def api(self) -> "Api":
        assert self.cluster is not None
        return self.cluster

    def assess(self, change: Change[Any]) -> Iterable[Consequence]:
        """What the change does beyond what `rules` say, refusals included. Secret values may read as `MASK`."""
        return ()

    def judge(self, change: Change[Any]) -> list[Consequence]:
        """Every consequence. It changes nothing."""
        return [*self.assess(change), *(each for member in change.members for each in self._by_rules(member))]

    def rule(self, kind: str, path: str) -> Rule:
        return rule_for(self._all_rules, kind, path)

    @cached_property
    def _all_rules(self) -> tuple[Row, ...]:
        """A subclass's come first."""
        return tuple(row for base in type(self).__mro__ for row in rows(vars(base).get("rules", {})))

    def as_sent(self, new: Object, current: Object) -> Object:
        """A declared object with the immutable values that it takes over from the object that exists."""
        return new

    def first_edits(self, new: Object, live: Object | None) -> Iterable[str]:
        """The paths that an object changes when it is first declared. One that is made from nothing changes none."""
        return ()

    def deletes(self, old: Object, live: Object | None) -> bool:
        """Whether an object that is no longer declared goes."""
        return True

    def _by_rules(self, member: MemberChange) -> Iterator[Consequence]:
        unknown: dict[str, None] = {}
        for kind, path in self._edited(member):
            rule = self.rule(kind, path)
            if not rule.is_whole:
                is_main = kind == (member.new or member.old)[-1]["kind"]
                edit = "deleting it" if is_main else f"deleting its {kind}"
                unknown[
                    edit
                    if path in (DELETED, DROPPED)
                    else f"changing `{path if is_main else f'{kind} {path}'}`"
                ] = None
            if rule.level and rule.level is not Level.REFUSED:
                yield Consequence(rule.level, rule.effect, member.key)
        if unknown:
            yield unjudged(member.key, [scrub(each, member.secrets) for each in unknown])
        yield from self._immutable_edits(member)

    def _edited(self, member: MemberChange) -> Iterator[tuple[str, str]]:
        old = {Ref.of(obj).identity: obj for obj in member.old}
        for new in member.new:
            if was := old.pop(Ref.of(new).identity, None):
                yield from ((new["kind"], path) for path, _, _ in changed(_fields(was), _fields(new)))
            else:
                yield from (
                    (new["kind"], path) for path in self.first_edits(new, member.live.get(Ref.of(new)))
                )
        yield from ((ref.kind, path) for ref, paths in member.repairs.items() for path in paths)
        for obj in old.values():
            if self.deletes(obj, member.live.get(Ref.of(obj))):
                yield obj["kind"], DROPPED if member.new else DELETED

    @cached_property
    def _kinds_with_immutable_paths(self) -> set[str]:
        return {kind for kind, _, rule in self._all_rules if rule.level is Level.REFUSED}

    def _immutable_edits(self, member: MemberChange) -> Iterator[Consequence]:
        """What is live counts, so that an adoption is held to it, and an edit that never arrived can be taken back."""
        applied, kinds = {Ref.of(obj): obj for obj in member.old}, self._kinds_with_immutable_paths
        for new in member.new:
            ref = Ref.of(new)
            if ref.kind in kinds and (current := (member.live if self.online else applied).get(ref)):
                ours = {
                    path.partition("[")[0]
                    for obj in (applied.get(ref), new)
                    for path, _, _ in changed(None, obj)
                }
                for path, was, now in changed(current, self.as_sent(new, current)):
                    rule = self.rule(ref.kind, path)
                    if rule.level is Level.REFUSED and (was or now) and path.partition("[")[0] in ours:
                        reason = f"`{path}` {cannot_change(was, now, rule.effect)}"
                        yield Consequence(rule.level, scrub(reason, member.secrets), member.key)


def _fields(obj: Object) -> Object:
    """A Secret's content goes by `data`, as on the cluster."""
    if obj["kind"] != SECRET.kind or "stringData" not in obj:
        return obj
    return {**obj, "stringData": None, "data": {**obj.get("data", {}), **obj["stringData"]}}


def settings_for(id_: str, position: int, saved: dict[str, Any]) -> Settings:
    """For the probe or action with that id: the `Settings` that its parameter in that position is annotated with."""
    parameter = [*inspect.signature(load(id_)).parameters.values()][position]
    return cast("type[Settings]", parameter.annotation).load(saved, id_)
