"""Shows a run while it lasts: live lines on a terminal, and plain ones in a log."""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from metalfleet.automation import Event
from metalfleet.base.console import printable, say
from metalfleet.cli.board import Board, Line, duration

if TYPE_CHECKING:
    from rich.console import RenderableType

_NEWS, _REMINDER = 10.0, 60.0
"""Seconds between a component's lines in a log: when it has something new to say, and when it has not."""
_MARKS = {"queued": ("·", "dim"), "done": ("✓", "green"), "failed": ("✗", "red"), "stopped": ("-", "yellow")}


class Log:
    """A context manager whose `show` takes the events of any number of stacks. Errors are the caller's to print."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock, self._over = clock, threading.RLock(), threading.Event()
        self._boards: dict[str, Board] = {}
        self._printed: dict[tuple[str, str], tuple[float, Line]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_up, daemon=True).start()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._over.set()
        for stack in [*self._boards]:
            self.end(stack, succeeded=error is None)

    def show(self, event: Event) -> None:
        with self._lock:
            self._boards.setdefault(event.stack, Board(self._clock)).take(event)
            if _is_remark(event):
                say(printable(str(event)))
            elif event.wave or event.kind == "failed":
                self.flush()

    def end(self, stack: str, *, succeeded: bool) -> None:
        with self._lock:
            if stack in self._boards:
                self._boards[stack].end(succeeded=succeeded)
                self.flush()
                del self._boards[stack]

    def _keep_up(self) -> None:
        while not self._over.wait(1):
            self.flush()

    def flush(self) -> None:
        """Print the lines that are due."""
        with self._lock:
            for stack, board in self._boards.items():
                for line in board.lines():
                    # That a component has not begun is news only once it lasts.
                    unsaid = self._clock(), Line(line.component, "queued", None, "")
                    if self._is_due(line, *self._printed.setdefault((stack, line.component), unsaid)):
                        self._printed[stack, line.component] = self._clock(), line
                        taken = "" if line.seconds is None else f" ({duration(line.seconds)})"
                        say(printable(f"{stack}: {line.component}{taken}: {_text(line)}"))

    def _is_due(self, line: Line, printed_at: float, last: Line) -> bool:
        age = self._clock() - printed_at
        if line.phase not in ("queued", "running"):
            return (line.phase, line.text) != (last.phase, last.text)
        if (line.wave and line.wave != last.wave) or (last.seconds is None and line.seconds is not None):
            return True
        return age >= _NEWS if line.text != last.text else line.phase == "running" and age >= _REMINDER


class Terminal:
    """Like `Log`, for one stack. Users' text reaches rich only as `Text`, which has no markup."""

    def __init__(self, stack: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        self._stack, self._board, self._lock = stack, Board(), threading.Lock()
        self._is_over = False
        self._console = Console(stderr=True)
        self._is_ascii = self._console.options.ascii_only
        self._spinner = Spinner("line" if self._is_ascii else "dots", style="cyan")
        self._live = Live(
            console=self._console,
            get_renderable=self._drawn,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with self._lock:
            self._board.end(succeeded=error is None)
            self._is_over = True
        self._live.stop()

    def show(self, event: Event) -> None:
        from rich.text import Text

        with self._lock:
            self._board.take(event)
        if _is_remark(event):
            self._console.print(Text(printable(event.text)), soft_wrap=True)

    def _drawn(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        with self._lock:
            lines, is_over = [*self._board.lines()], self._is_over
        if is_over:
            return Group(*self._rows(lines))
        verb = "applying" if self._board.is_applying else "previewing"
        title = f"{self._stack}: {verb} ({duration(time.monotonic() - self._board.started)})"
        if len(lines) > (room := max(self._console.height - 3, 1)):
            # What does not fit cannot be redrawn. Those that need an eye stay.
            kept = {
                *sorted(lines, key=lambda line: ("failed", "running", line.phase).index(line.phase))[:room]
            }
            done = sum(line.phase == "done" for line in lines)
            title += f", {done} of {len(lines)} done"
            lines = [line for line in lines if line in kept]
        return Group(Text(title, style="bold", no_wrap=True, overflow="crop"), *self._rows(lines))

    def _rows(self, lines: list[Line]) -> "list[RenderableType]":
        from rich.text import Text

        width = min(max((len(line.component) for line in lines), default=0), self._console.width // 3)
        overflow, rows = ("crop" if self._is_ascii else "ellipsis"), []
        for line in lines:
            name = Text(printable(line.component, lines=False))
            name.truncate(width, overflow=overflow, pad=True)  # type: ignore[arg-type]
            taken = "" if line.seconds is None else duration(line.seconds)
            text = printable(_text(line), lines=False), "dim" if line.phase == "queued" else ""
            parts = self._mark(line), " ", name, (f" {taken:>6}  ", "dim"), text
            rows.append(Text.assemble(*parts, no_wrap=not self._is_over, overflow=overflow))  # type: ignore[arg-type]
        return [*rows]

    def _mark(self, line: Line) -> "tuple[str, str]":
        if line.phase == "running":
            return str(self._spinner.render(time.monotonic())), "cyan"
        mark, style = _MARKS[line.phase]
        return "*" if self._is_ascii else mark, style


def display(stack: str) -> Log | Terminal:
    """Whichever suits standard error."""
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown")
    # Some CI runners give a job a terminal, and keep every frame that is drawn on it.
    return Terminal(stack) if is_terminal and os.environ.get("CI", "") in ("", "false") else Log()


def _is_remark(event: Event) -> bool:
    """A warning or a consequence. The preview's come again in the run itself."""
    return event.kind == "message" and event.operation != "preview" and not event.is_progress


def _text(line: Line) -> str:
    return f"{line.wave}: {line.text}" if line.wave else line.text
