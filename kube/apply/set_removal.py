"""Judges and performs the deletion of a whole ObjectSet."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from metalfleet.base.console import say
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.ledger import Ledger, forget
from metalfleet.kube.apply.lifecycle import Removal
from metalfleet.kube.apply.set_state import SetState, changes, judge
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import NAMESPACE, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_NOTHING = SetState({})


class SetRemoval:
    def __init__(self, api: "Api", state: SetState) -> None:
        from metalfleet.kube.apply.writer import Writer, still_needed

        self._api, self._state = api, state
        self._writer = Writer(api, state, _NOTHING)
        self._ledger = Ledger.read(api, state.owner)
        self._changes = changes(state, _NOTHING, api, self._ledger)
        self._users = still_needed(api, state.settings.needed_while)

    def judged(self, declared: Collection[str] = ()) -> Removal:
        """`declared` has the identities of the objects that other sets are to take over."""
        if self._users:
            return Removal([])
        lifecycle = self._writer.lifecycle
        removed, handed_over = _split(self._state, self._writer.removals(self._changes), declared)
        live = [] if self._writer.patches else [ref for change in removed for ref in change.live]
        return Removal(
            judge(self._state, _NOTHING, removed, self._api),
            [ref.identity for ref in live if ref.kind not in lifecycle.kept],
            [selector for change in removed for selector in lifecycle.takes_along(change)],
            [change.key for change in handed_over if any(ref.kind != NAMESPACE.kind for ref in change.live)],
        )

    def remove(self) -> None:
        refuse(self.judged().consequences)
        if self._users:
            say(f"{self._state.owner.set_name} stays on the cluster, since it still serves {self._users}")
        self._finish(keep_all=bool(self._users))

    def let_go(self) -> None:
        """Leave everything in place, for any stack to take up."""
        self._finish(keep_all=True)

    def _finish(self, *, keep_all: bool) -> None:
        if self._ledger:
            # If this stops half-way and the set is put back, every member must be applied again.
            self._ledger._replace(digest="").write(self._api, self._state.owner)
        self._writer.remove(self._changes, keep_all=keep_all)
        forget(self._api, self._state.owner)


def judged_offline(state: SetState, declared: Collection[str]) -> Removal:
    removed, _ = _split(state, changes(state, _NOTHING, None, None), declared)
    return Removal(judge(state, _NOTHING, removed, None))


def _split(
    state: SetState, found: list[MemberChange], declared: Collection[str]
) -> tuple[list[MemberChange], list[MemberChange]]:
    """The members that go, and those that another set declares. Sets share namespaces and patched objects."""
    if not declared or state.settings.patch:
        return found, []
    moving = {
        change.key
        for change in found
        if any(ref.identity in declared and ref.kind != NAMESPACE.kind for ref in map(Ref.of, change.old))
    }
    return [each for each in found if each.key not in moving], [each for each in found if each.key in moving]
