"""One creation or update of an ObjectSet, from judging it to clearing up after it."""

from collections.abc import Collection, Sequence
from functools import cached_property

from metalfleet.base.consequence import Consequence
from metalfleet.kube.apply.adoption import adoptions
from metalfleet.kube.apply.drift import note_repairs
from metalfleet.kube.apply.ledger import Ledger, confirm, forget
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.set_state import SetState, changes, judge, refs
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.client.api import Api
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Ref


def ledger_of(api: Api, old: SetState, new: SetState) -> Ledger | None:
    owners = [each.owner for each in (new, old) if each.owner.token]
    return next(filter(None, (Ledger.read(api, owner) for owner in dict.fromkeys(owners))), None)


class SetUpdate:
    """:param digest: What the ledger is to say was asked for; by default the digest of `new`."""

    def __init__(
        self, api: Api, old: SetState, new: SetState, ledger: Ledger | None, digest: str = ""
    ) -> None:
        self.api, self.old, self.new, self.ledger = api, old, new, ledger
        self.writer = Writer(api, old, new)
        self.lifecycle = self.writer.lifecycle
        self._digest = digest

    @cached_property
    def changes(self) -> list[MemberChange]:
        return [] if self.lifecycle.is_supplied() else changes(self.old, self.new, self.api, self.ledger)

    @cached_property
    def written(self) -> dict[str, MemberChange]:
        return {change.key: change for change in self.changes if change.new}

    @cached_property
    def members(self) -> dict[str, list[Ref]]:
        return {key: refs(self.new.objects(key)) for key in self.new.members}

    def conflicts(self) -> list[Consequence]:
        return [*self.writer.ownership_conflicts(self.changes)]

    def consequences(self) -> list[Consequence]:
        note_repairs(self.api, self.old, self.new, [*self.written.values()])
        return [*self.judged(self.written), *adoptions(self.writer, self.changes)]

    def judged(self, keys: Collection[str]) -> list[Consequence]:
        """Of writing those members, and of the removals."""
        members = [*(self.written[key] for key in keys), *self.writer.removals(self.changes)]
        return judge(self.old, self.new, members, self.api)

    def read_again(self, keys: Collection[str]) -> None:
        """Those members, and the ones that are to be removed."""
        members = [*(self.written[key] for key in keys), *(each for each in self.changes if not each.new)]
        live = fetch(self.api, (ref for each in members for ref in refs(each.old + each.new)))
        for each in members:
            each.live = {ref: live[ref] for ref in refs(each.old + each.new) if ref in live}

    @cached_property
    def _during(self) -> dict[str, list[Ref]]:
        return self.members | {each.key: [*dict.fromkeys(refs(each.old + each.new))] for each in self.changes}

    def record(self, rolling: Sequence[str] = ()) -> None:
        """Write the ledger, which must come before anything else."""
        self._record(self._during, rolling)

    def _record(self, members: dict[str, list[Ref]], rolling: Sequence[str]) -> None:
        # In a preview, secrets that are not known yet have no digest.
        new, digest = self.new, self._digest or self.new.digest
        ledger = Ledger(
            new.owner.set_name, digest, new.inputs["rules"], new.inputs["settings"], members, [*rolling]
        )
        if ledger != self.ledger:
            ledger.write(self.api, new.owner)
            self.ledger = ledger

    def write(self, keys: Collection[str]) -> dict[str, State]:
        """Returns the states that they were in."""
        members = [self.written[key] for key in keys]
        before = {
            each.key: self.lifecycle.member_state(self.members[each.key], each.live)
            for each in members
            if each.live
        }
        self.writer.write(members)
        return before

    def finish(self) -> None:
        self.writer.remove(self.changes)
        self._record(self.members, ())
        if self.old.owner != self.new.owner:
            confirm(self.api, self.new.owner)
            if self.old.inputs:
                self.writer.leave_old_name(self.changes)
                forget(self.api, self.old.owner)
