"""Waits for the members of a set, and reports on all of them."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from metalfleet.base import activity
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.lifecycle import SetLifecycle, State
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import Ref

_RETRY_GRACE = 60.0
"""Seconds for a controller to look again at what had failed before the edit."""
_QUIET, _LONGEST_AFTERMATH = 5.0, 120.0
"""Once the run has failed, it goes on while others still change, so that one failure does not hide them."""


class Progress:
    """:param before: The members' states from before an edit."""

    def __init__(
        self,
        name: str,
        keys: Iterable[str],
        observe: Callable[[Sequence[str]], Mapping[str, State]],
        before: Mapping[str, State] | None = None,
    ) -> None:
        self._name, self._observe, self._before = name, observe, before or {}
        self.states = dict.fromkeys(keys, State("waiting"))
        self._started = self.changed_at = self._advanced_at = time.monotonic()
        self._seen: set[tuple[str, str]] = set()

    @property
    def failed(self) -> dict[str, State]:
        return {key: state for key, state in self.states.items() if state.failed}

    def wait(
        self, timeout: float = math.inf, gives_up: Callable[[], bool] = bool, patience: float = math.inf
    ) -> None:
        """Until each member is done or has failed, or `gives_up` says so.

        :param patience: Those that are away are left once no member has reached a new phase for so many seconds.
        """

        def is_over() -> bool:
            is_late = time.monotonic() - self._advanced_at >= patience
            return gives_up() or all(
                each.done or each.failed or (each.is_away and is_late) for each in self.states.values()
            )

        while until(self._name, timeout, lambda: self._probe(is_over)):
            pass

    def _probe(self, is_over: Callable[[], bool]) -> bool:
        """True if the queue has moved, and there is more to wait for."""
        states = self.states
        queued = [key for key, state in states.items() if state.queued]
        found, now = self._observe([key for key, state in states.items() if not state.done]), time.monotonic()
        for key, state in found.items():
            is_stale = state.failed and state == self._before.get(key) and now - self._started < _RETRY_GRACE
            if (current := state._replace(failed=False) if is_stale else state) != states[key]:
                states[key], self.changed_at = current, now
            if (key, state.phase) not in self._seen:
                self._seen.add((key, state.phase))
                self._advanced_at = now
        if is_over():
            activity.report(states=self._counts())
            return False
        if all(states[key].queued for key in queued):
            left = {key: state for key, state in states.items() if not state.done}
            raise Pending(self.report(left), states=self._counts())
        return True

    def _counts(self) -> dict[str, int]:
        return dict(Counter(state.phase for state in self.states.values()).most_common())

    def report(self, named: Mapping[str, State]) -> str:
        return "\n".join([activity.counted(self._counts()), *details(named)])


def details(states: Mapping[str, State]) -> list[str]:
    return [f"  {key}: {state}" for key, state in states.items()]


def settle(
    lifecycle: SetLifecycle,
    name: str,
    members: Mapping[str, Sequence[Ref]],
    before: Mapping[str, State] | None = None,
    *,
    awaits_sites: bool = True,
) -> None:
    """Wait until each member is done or has failed. `before` holds their states from before an edit."""
    settings = lifecycle.settings
    excused = {*settings.rollout.down}
    counted = [key for key in members if key not in excused]
    progress = Progress(
        name, counted, lambda keys: lifecycle.states({key: members[key] for key in keys}), before
    )
    doomed_at = math.inf

    def gives_up() -> bool:
        nonlocal doomed_at
        if len(progress.failed) <= settings.tolerate:
            return False
        doomed_at = min(doomed_at, now := time.monotonic())
        return now - progress.changed_at > _QUIET or now - doomed_at > _LONGEST_AFTERMATH

    # Sites are left well before the timeout, which fails the run.
    progress.wait(
        settings.timeout, gives_up, min(settings.site_timeout, settings.timeout / 2) if awaits_sites else 0
    )
    if failed := progress.failed:
        summary = f"{len(failed)} of {len(progress.states)} failed in {name}"
        if len(failed) > settings.tolerate:
            raise Failure(f"{summary}: {progress.report(failed)}")
        say(f"{summary}, which is tolerated: {progress.report(failed)}")
