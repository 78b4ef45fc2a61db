"""Many stacks at once."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from metalfleet.automation.errors import CancelledError
from metalfleet.automation.interrupts import INHERITED, TICK, Interrupts, orderly_exit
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

    Ctrl-C and SIGTERM stop every run under way, and are raised once all have ended.

    :param cancel: Once set, which Ctrl-C does too, no further stack starts. Pass the same event on in
        `operation` to stop those under way.
    """
    stop, interrupts = cancel or threading.Event(), INHERITED.get() or Interrupts()

    def attempt(stack: Stack) -> Outcome[T]:
        INHERITED.set(interrupts)
        if stop.is_set():
            return Outcome(stack, error=CancelledError(f"{stack.name}: cancelled before it began"))
        try:
            return Outcome(stack, operation(stack))
        except Exception as error:
            return Outcome(stack, error=error)

    futures: list[Future[Outcome[T]]] = []

    def ended() -> bool:
        return all(each.done() for each in futures)

    with orderly_exit(), ThreadPoolExecutor(limit) as pool:
        try:
            futures.extend(pool.submit(attempt, stack) for stack in stacks)
            while not ended():
                time.sleep(TICK)
        except BaseException:
            interrupts.count += 1
            stop.set()
            interrupts.outlast(ended)
            raise
    return [each.result() for each in futures]
