"""Waits for the members of a set, and reports on all of them."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.lifecycle import READY, SetLifecycle, State
from metalfleet.kube.client.polling import Pending, fetch, until
from metalfleet.kube.objects import Object, Ref

_RETRY_GRACE = 60.0
"""Seconds for a controller to look again at what had failed before the edit."""
_QUIET, _LONGEST_AFTERMATH = 5.0, 120.0
"""Once the run has failed, it goes on while others still change, so that one failure does not hide them."""


def member_state(
    lifecycle: SetLifecycle, refs: Sequence[Ref], live: Mapping[Ref, Object], *, whole: bool = False
) -> State:
    """The state of the member's first awaited object that is not done, else of its last.

    :param whole: `live` has every object of the member that exists, and not only the awaited ones.
    """
    state = READY
    for ref in refs:
        awaited = ref.kind in lifecycle.awaited
        if ref not in live and (awaited or whole):
            state = (
                State("not needed", done=True) if lifecycle.may_lack(ref) else State("missing", failed=True)
            )
        elif awaited:
            state = lifecycle.state(live[ref])
        if not state.done:
            break
    return state


def settle(
    lifecycle: SetLifecycle,
    name: str,
    members: Mapping[str, Sequence[Ref]],
    before: Mapping[str, State] | None = None,
) -> None:
    """Wait until each member is done or has failed. `before` holds their states from before an edit."""
    states = dict.fromkeys(members, State("waiting"))
    started = changed = time.monotonic()
    doomed: float | None = None

    def probe() -> bool:
        """True if the queue has moved, and there is more to wait for."""
        nonlocal changed, doomed
        queued = [key for key, state in states.items() if state.queued]
        waiting = [key for key, state in states.items() if not state.done]
        live = fetch(
            lifecycle.api, (ref for key in waiting for ref in members[key] if ref.kind in lifecycle.awaited)
        )
        now = time.monotonic()
        for key in waiting:
            state = member_state(lifecycle, members[key], live)
            if state.failed and before and state == before.get(key) and now - started < _RETRY_GRACE:
                state = state._replace(failed=False)
            if state != states[key]:
                states[key], changed = state, now
        failures = sum(state.failed for state in states.values())
        finished = all(state.done or state.failed for state in states.values())
        if failures > lifecycle.settings.tolerate:
            doomed = doomed or now
            if finished or now - changed > _QUIET or now - doomed > _LONGEST_AFTERMATH:
                raise Failure(f"{failures} of {len(states)} failed in {name}: {_report(states, False)}")
        if not finished:
            if not all(states[key].queued for key in queued):
                return True
            raise Pending(_report(states, True))
        if failures:
            say(f"{failures} of {len(states)} failed in {name}, which is tolerated: {_report(states, False)}")
        return False

    while until(name, lifecycle.settings.timeout, probe):
        pass


def _report(states: Mapping[str, State], with_pending: bool) -> str:
    counts = Counter(state.phase for state in states.values())
    details = [
        f"  {key}: {state.phase}{f': {state.message}' if state.message else ''}"
        for key, state in states.items()
        if state.failed or (with_pending and not state.done)
    ]
    return "\n".join([", ".join(f"{count} {phase}" for phase, count in counts.most_common()), *details])
