"""Waiting, and doing many requests at once."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from metalfleet.base import activity
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.client import permit
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.objects import Kind, Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 32
"""Requests under way at once: enough to keep an API server busy from 30 ms away."""
_LIST_FROM = 20
_REPORT_EVERY, _TELL_EVERY = 10.0, 1.0
"""Seconds between reports: to a reader of Pulumi's output, and to a caller that follows the run."""


class Pending(Exception):  # noqa: N818
    """Raised by a probe: not yet, and why.

    :param states: How many members are in each state, if that is the reason.
    """

    def __init__(self, reason: object = "", *, states: Mapping[str, int] | None = None) -> None:
        super().__init__(reason)
        self.states = states or {}


class TimedOutError(Failure):
    """A wait has reached its limit."""


def until(what: str, timeout: float, probe: Callable[[], T]) -> T:
    """Call `probe` until it stops raising `Pending`, and show progress. Any `Failure` but an outage ends the wait."""
    started = reported = time.monotonic()
    shown = ""
    while True:
        permit.require()
        before = time.monotonic()
        try:
            return probe()
        except (Pending, OutageError) as pending:
            reason, states = str(pending), pending.states if isinstance(pending, Pending) else {}
        now = time.monotonic()
        if now - started > timeout:
            raise TimedOutError(f"gave up waiting for {what} after {timeout:.0f} s: {reason}")
        summary = reason.partition("\n")[0]
        if activity.is_followed():
            if summary != shown and (not shown or now - reported > _TELL_EVERY):
                activity.report(
                    doing=f"waiting for {what}" + ("" if states else f": {summary}"), states=states
                )
                reported, shown = now, summary
        elif now - reported > (_REPORT_EVERY if summary != shown else 6 * _REPORT_EVERY):
            say(f"waiting for {what} ({now - started:.0f} s): {summary}")
            reported, shown = now, summary
        # Quick at first, and never so often that a large list keeps the API server busy.
        time.sleep(max(min(now - before, _REPORT_EVERY), min(0.05 + (now - started) / 10, 5)))


def concurrently(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. The first error drops the work that has not begun."""
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def fetch(api: "Api", refs: Iterable[Ref]) -> dict[Ref, Object]:
    """Those of the objects that exist: one by one if they are few, else by listing their kind."""
    by_kind: dict[Kind, set[Ref]] = {}
    for ref in refs:
        by_kind.setdefault(ref.type, set()).add(ref)
    few = [ref for wanted in by_kind.values() if len(wanted) < _LIST_FROM for ref in wanted]
    found = {ref: obj for ref, obj in zip(few, concurrently(api.get, few), strict=True) if obj}
    for kind, wanted in by_kind.items():
        if len(wanted) >= _LIST_FROM:
            listed = ((Ref.of(obj), obj) for obj in api.list(kind, _sole({ref.namespace for ref in wanted})))
            found.update((ref, obj) for ref, obj in listed if ref in wanted)
    return found


def until_gone(api: "Api", refs: Collection[Ref], timeout: float) -> None:
    def gone() -> None:
        if left := fetch(api, refs):
            raise Pending(", ".join(map(str, left)))

    until("objects to be deleted", timeout, gone)


def _sole(namespaces: Collection[str | None]) -> str | None:
    return next(iter(namespaces)) if len(namespaces) == 1 else None
