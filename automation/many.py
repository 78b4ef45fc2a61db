"""Many stacks at once."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from metalfleet.automation.errors import CancelledError
from metalfleet.automation.stack import Stack

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """Has either a `result` or an `error`."""

    stack: Stack
    result: T | None = None
    error: Exception | None = None


def run_all(
    stacks: Iterable[Stack],
    operation: Callable[[Stack], T],
    *,
    limit: int = 4,
    cancel: threading.Event | None = None,
) -> list[Outcome[T]]:
    """Call `operation` on each stack, `limit` at a time. One that fails does not stop the rest.

    :param cancel: Once set, which Ctrl-C does too, no further stack starts. Pass the same event on in
        `operation` to stop those under way.
    """
    stop = cancel or threading.Event()

    def attempt(stack: Stack) -> Outcome[T]:
        if stop.is_set():
            return Outcome(stack, error=CancelledError(f"{stack.name}: cancelled before it began"))
        try:
            return Outcome(stack, operation(stack))
        except Exception as error:
            return Outcome(stack, error=error)

    with ThreadPoolExecutor(limit) as pool:
        try:
            return list(pool.map(attempt, stacks))
        except KeyboardInterrupt:
            stop.set()
            raise
