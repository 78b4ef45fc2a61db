"""Writes the members of one or more sets, and takes only a few of them out of service at a time.

What is left to do is always read from the cluster, so that a run can go on from wherever the last one stopped. The
ledgers hold only the members of the wave under way.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from metalfleet.base import activity
from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.consequence_report import refuse
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.readiness import Progress, details
from metalfleet.kube.apply.rollout_report import NAMED, listed_waves, stopped_rollout, wave_title
from metalfleet.kube.apply.set_state import SetState, changes
from metalfleet.kube.apply.waves import RolloutPolicy, Waves
from metalfleet.kube.client.polling import TimedOutError, concurrently
from metalfleet.kube.objects import label

if TYPE_CHECKING:
    from metalfleet.kube.apply.set_update import SetUpdate


def _groups(policy: RolloutPolicy, sets: Iterable[SetState]) -> dict[str, str]:
    return {
        key: (label(each.objects(key)[-1], policy.by) or "") if policy.by else ""
        for each in sets
        for key in each.members
    }


def waves_offline(policy: RolloutPolicy, sets: Sequence[tuple[SetState, SetState]]) -> Iterator[Consequence]:
    """For old and new sets, as if every member worked."""
    todo = [
        change.key
        for old, new in sets
        for lifecycle in [new.lifecycle(None)]
        for change in changes(old, new, None, None)
        if change.new and lifecycle.takes_out(change)
    ]
    if todo:
        yield from listed_waves(
            [*Waves(policy, _groups(policy, (new for _, new in sets)), todo).if_all_goes_well(())]
        )


class Rollout:
    """:param timeout: Seconds for each wave."""

    def __init__(
        self,
        name: str,
        policy: RolloutPolicy,
        updates: Sequence["SetUpdate"],
        timeout: int,
        *,
        tolerate: int = 0,
        awaits_last: bool = True,
    ) -> None:
        self._name, self._policy, self._updates, self._timeout = name, policy, updates, timeout
        self._tolerate, self._awaits_last = tolerate, awaits_last
        self._homes = {key: update for update in updates for key in update.new.members}
        self._written = {key: change for update in updates for key, change in update.written.items()}
        self._taken_out = {
            key for key, change in self._written.items() if self._homes[key].lifecycle.takes_out(change)
        }
        self._resumed = {
            key for each in updates if each.ledger for key in each.ledger.rolling if key in self._written
        }
        self._rolled = self._taken_out | self._resumed
        self._begun = self._resumed - self._taken_out
        """The members whose edit may have been written."""
        self._done: list[str] = []
        self._failed: dict[str, State] = {}
        self.before: dict[str, State] = {}
        """The members that were written at once, with the states that they were in."""

    @property
    def is_needed(self) -> bool:
        return bool(self._rolled)

    def _by_set(self, keys: Iterable[str]) -> list[tuple["SetUpdate", list[str]]]:
        found: dict[SetUpdate, list[str]] = {}
        for key in keys:
            found.setdefault(self._homes[key], []).append(key)
        return [*found.items()]

    def _states(self, keys: Iterable[str]) -> dict[str, State]:
        found = concurrently(
            lambda part: part[0].lifecycle.in_service({key: part[0].members[key] for key in part[1]}),
            self._by_set(keys),
        )
        return {key: state for states in found for key, state in states.items()}

    @cached_property
    def _at_start(self) -> dict[str, State]:
        """Of every member but those that this run adds."""
        added = {
            key
            for key, change in self._written.items()
            if not (change.live and (key in self._homes[key].old.members or key in self._rolled))
        }
        return self._states(key for key in self._homes if key not in added)

    @cached_property
    def _excused(self) -> set[str]:
        """Of one that gets a new name nothing is known, so the settings are believed."""
        states = self._at_start
        return {
            key
            for key in self._policy.down
            if (not states[key].done if key in states else key in self._rolled)
        }

    def _waves(self) -> Waves:
        groups = _groups(self._policy, (each.new for each in self._updates))
        apart: dict[str, str] = {}
        for update, keys in self._by_set(self._rolled):
            apart |= update.lifecycle.one_at_a_time([update.written[key] for key in keys])
        return Waves(self._policy, groups, self._rolled - self._excused, self._resumed, apart)

    def _down(self, states: Mapping[str, State]) -> dict[str, State]:
        return {key: state for key, state in states.items() if not state.done and key not in self._excused}

    def _down_now(self) -> dict[str, State]:
        return self._down(self._states({*self._at_start, *self._done, *self._failed}))

    def _no_room(self, waves: Waves, down: Mapping[str, State]) -> str:
        names = [f"{key} ({down[key].phase})" for key in sorted(down)]
        return (
            f"at most {waves.limit} may be out of service, and these are already: {abbreviate(names, NAMED)}. "
            "Mend them, name them in `rollout.down`, or raise `rollout.maxUnavailable`"
        )

    def consequences(self) -> Iterator[Consequence]:
        if not self.is_needed:
            return
        waves, down = self._waves(), self._down(self._at_start)
        for update, keys in self._by_set(key for key in waves.left if key in self._taken_out):
            yield from update.lifecycle.drain_refusals([update.written[key] for key in keys])
        listed = [*waves.if_all_goes_well(down)]
        if waves.left:
            mended = {key for wave in listed for key in wave}
            yield refusal(self._name, self._no_room(waves, {key: down[key] for key in down.keys() - mended}))
        else:
            yield from listed_waves(listed)

    def run(self) -> list[str]:
        """Returns the members that were written at once, and that nobody has waited for yet."""
        refuse(self.consequences())
        waves = self._waves()
        at_once = [key for key in self._written if key not in waves.left]
        for update, keys in self._by_set(at_once):
            self._record(update, ())
            self.before |= update.write(keys)
        self._roll(waves, at_once)
        return at_once

    def _roll(self, waves: Waves, at_once: Collection[str]) -> None:
        down, number = self._down(self._at_start), 0
        settling, planned = {*at_once} - down.keys(), len([*self._waves().if_all_goes_well(down)])
        while waves.left:
            if not (wave := waves.take(down)) and (busy := [key for key in down if key in settling]):
                # A harmless edit takes room only until its controller has seen to it.
                with suppress(TimedOutError):
                    Progress(self._name, busy, self._states, self.before).wait(self._timeout)
                settling -= {*busy}
                down = self._down_now()
                continue
            if not wave:
                raise self._stopped(waves, self._no_room(waves, down))
            number += 1
            try:
                with activity.within(wave=wave_title(number, planned, has_more=bool(waves.left))):
                    self._wave(f"wave {number} of {self._name}", wave, waves.left)
            except Failure as failure:
                raise self._stopped(waves, str(failure), wave) from None
            if len(self._failed) >= self._policy.stop_after_failures and waves.left:
                raise self._stopped(
                    waves,
                    f"{len(self._failed)} failed, which is `rollout.stopAfterFailures` or more",
                )
            if waves.left:
                down = self._down_now()
        if len(self._failed) > self._tolerate:
            raise self._stopped(waves, f"{len(self._failed)} failed")
        if self._failed:
            say(
                "\n".join(
                    [
                        f"{len(self._failed)} failed in {self._name}, which is tolerated:",
                        *details(self._failed),
                    ]
                )
            )

    def _wave(self, title: str, wave: Sequence[str], later: Collection[str]) -> None:
        parts, before = self._by_set(wave), dict[str, State]()
        if activity.is_followed():
            activity.report(doing=f"changing {abbreviate(wave)}")
        elif len(wave) < len(self._taken_out):
            say(f"{title}: {abbreviate(wave)}")
        for update, keys in parts:
            # Hours may have passed since the change was judged.
            update.read_again(keys)
            # Without those that are yet to get a new name, their old names would seem to be removed.
            unnamed = [key for key, change in update.written.items() if key in later and not change.live]
            refuse(update.judged([*keys, *unnamed]))
        for update, keys in parts:
            self._record(update, keys)
        for update, keys in parts:
            leaving = [update.written[key] for key in keys if key in self._taken_out]
            update.lifecycle.drain(leaving, self._policy.drain_timeout_seconds)
        self._begun |= {*wave}
        for states in concurrently(lambda part: self._write(*part), parts):
            before |= states
        wave = [key for key in wave if key not in self._failed]
        if not (later or self._awaits_last or any(each.lifecycle.drains for each, _ in parts)):
            return
        progress = Progress(
            abbreviate(wave, 3) if activity.is_followed() else title, wave, self._states, before
        )
        with suppress(TimedOutError):
            progress.wait(self._timeout)
        for key, state in progress.states.items():
            if not state.done:
                late = state._replace(phase=f"still {state.phase} after {self._timeout} s", failed=True)
                self._failed[key] = state if state.failed else late
        for update, keys in parts:
            working = [key for key in keys if key not in self._failed]
            update.lifecycle.undrain([update.written[key] for key in working])
            self._done += working
            self._resumed -= {*working}
            self._record(update, ())

    def _write(self, update: "SetUpdate", keys: Sequence[str]) -> dict[str, State]:
        """A member that is written in stages has failed if one of them does not end."""
        try:
            return update.write(keys)
        except TimedOutError as error:
            if not update.lifecycle.is_rolled_apart:
                raise
            self._failed |= dict.fromkeys(keys, State("unfinished", failed=True, message=str(error)))
            return {}

    def _record(self, update: "SetUpdate", wave: Sequence[str]) -> None:
        unfinished = {*wave, *self._failed, *self._resumed} - self._excused
        update.record(sorted(unfinished & update.written.keys()))

    def _stopped(self, waves: Waves, reason: str, under_way: Sequence[str] = ()) -> Failure:
        known = {*self._done, *self._failed}
        rest = [key for key in (*under_way, *waves.left) if key not in known]
        sorts = {
            "done": self._done,
            "failed": [*self._failed],
            "under way": [key for key in rest if key in self._begun],
            "untouched": [key for key in rest if key not in self._begun],
        }
        return Failure(stopped_rollout(self._name, reason, self._failed, sorts))
