"""Pulumi runs the user's own dynamic providers in one process with ours, so no setting may outlast our call."""

import gc
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from metalfleet.base import activity
from metalfleet.base.errors import Failure
from metalfleet.base.gc_tuning import raise_gc_threshold

PARALLEL = 256
"""How many operations may be under way at once."""
SPEAKER = "metalfleet"
_Bare = type(SPEAKER, (Failure,), {"__module__": "builtins"})
"""Pulumi prints an exception after the name of its class, so this one has the name of the program."""

_lock = threading.RLock()
_thresholds: list[tuple[int, int, int]] = []
_limits: list[Any] = []
"""Calls overlap. Whichever ends last takes the oldest entry, which is the process's own."""


def wrap_operations(provider: object) -> None:
    """Each then collects less garbage, and shows a `Failure` with no traceback. A bug keeps its own."""
    for name in ("check", "create", "update", "delete", "read"):
        setattr(provider, name, partial(_call, getattr(provider, name)))


def widen_pool() -> None:
    """Pulumi's SDK serves a provider from four threads, and each wait holds one for as long as it lasts.

    It has no setting for that, so this finds the pool through the calling thread. It is the one setting that stays.
    """
    for argument in getattr(threading.current_thread(), "_args", ())[:1]:
        if isinstance(argument, weakref.ref) and isinstance(pool := argument(), ThreadPoolExecutor):
            pool._max_workers = max(pool._max_workers, PARALLEL)


def _call(operation: Callable[..., Any], *arguments: Any) -> Any:
    with _lock:
        _thresholds.append(gc.get_threshold())
        raise_gc_threshold()
    try:
        # Every operation gets the resource's inputs last.
        with activity.within(subject=activity.subject_of(arguments[-1])):
            return operation(*arguments)
    except Failure as failure:
        raise _bare(failure) from None
    finally:
        with _lock:
            gc.set_threshold(*_thresholds.pop())


def _bare(failure: Failure) -> Failure:
    """Only the interpreter's limit can drop Pulumi's own frames. It lasts until Pulumi lets go of this copy."""
    copy: Failure = _Bare(str(failure))
    with _lock:
        _limits.append(getattr(sys, "tracebacklimit", None))
        sys.tracebacklimit = 0
    weakref.finalize(copy, _restore_limit)
    return copy


def _restore_limit() -> None:
    with _lock:
        sys.tracebacklimit = _limits.pop()
