"""Judges and performs the deletion of a whole ObjectSet."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from metalfleet.catalog.console import say
from metalfleet.kube.ledger import Ledger, forget
from metalfleet.kube.objects import NAMESPACE, Ref
from metalfleet.kube.oversight import refuse
from metalfleet.kube.rules import Change, Removal
from metalfleet.kube.set_state import SetState, changes

if TYPE_CHECKING:
    from metalfleet.kube.api import Api

_NOTHING = SetState({})


class SetRemoval:
    def __init__(self, api: "Api", state: SetState) -> None:
        from metalfleet.kube.set_writer import Writer, still_needed

        self._api, self._state = api, state
        self._writer = Writer(api, state, _NOTHING)
        self._ledger = Ledger.read(api, state.owner)
        self._changes = changes(state, _NOTHING, api, self._ledger)
        self._users = still_needed(api, state.settings.get("neededWhile", ()))

    def judged(self, declared: Collection[str] = ()) -> Removal:
        """`declared` has the identities of the objects that other sets are to take over."""
        if self._users:
            return Removal([])
        rules = self._writer.rules
        removed, handed_over = _split(self._state, self._writer.removals(self._changes), declared)
        live = [] if self._writer.patches else [ref for change in removed for ref in change.live]
        return Removal(
            [*rules.consequences(removed, len(self._state.members), -1)],
            [ref.identity for ref in live if ref.kind not in rules.kept],
            [selector for change in removed for selector in rules.takes_along(change)],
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
    return Removal([*state.rules(None).consequences(removed, len(state.members), -1)])


def _split(
    state: SetState, found: list[Change], declared: Collection[str]
) -> tuple[list[Change], list[Change]]:
    """The members that go, and those that another set declares. Sets share namespaces and patched objects."""
    if not declared or state.settings.get("patch"):
        return found, []
    moving = {
        change.key
        for change in found
        if any(ref.identity in declared and ref.kind != NAMESPACE.kind for ref in map(Ref.of, change.old))
    }
    return [each for each in found if each.key not in moving], [each for each in found if each.key in moving]
