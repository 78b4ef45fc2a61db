"""Ctrl-C and its kin, which Python delivers only to the main thread."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

TICK = 0.02


@dataclass
class Interrupts:
    """How often the caller has been interrupted. The runs that share one stop together."""

    count: int = 0

    def outlast(self, ended: Callable[[], bool]) -> None:
        """Wait, and count each further interruption in place of raising it.

        It polls, since an interrupted `Thread.join` can take a running thread for ended.
        """
        while True:
            try:
                while not ended():
                    time.sleep(TICK)
                return
            except (KeyboardInterrupt, SystemExit):
                self.count += 1


INHERITED: ContextVar[Interrupts | None] = ContextVar("interrupts", default=None)
"""In a worker thread, those of the thread that waits for it."""


@contextmanager
def orderly_exit() -> Iterator[None]:
    """Meanwhile a signal that would end the process on the spot raises `SystemExit`."""
    is_main = threading.current_thread() is threading.main_thread()
    fatal = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    taken = [each for each in fatal if signal.getsignal(each) is signal.SIG_DFL]
    try:
        for each in taken:
            signal.signal(each, _exit)
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


def _exit(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)
