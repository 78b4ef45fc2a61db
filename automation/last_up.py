"""How a stack's last `up` ended, or that it has not."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import psutil

from metalfleet.automation.errors import CancelledError, LockedError, RunFailedError
from metalfleet.automation.runner import Runner
from metalfleet.base.errors import Failure
from metalfleet.kube.objects import dig
from metalfleet.kube.resources.command_line import CommandLine
from metalfleet.kube.resources.state import Json

LAST_SAVE = timedelta(seconds=10)
"""Pulumi saves the state once more after it has noted the end of an update."""
_TAG = "metalfleet:error"
"""Pulumi's history has no errors. This tag says which run failed last, and numbered ones hold its error."""
_TAGS, _TAG_BYTES = 4, 256
_WRITING = {"up", "update", "destroy", "down", "dn"}


@dataclass(frozen=True)
class LastUp:
    state: Literal["succeeded", "failed", "under way", "unfinished"]
    """An `unfinished` one was killed, or is under way on another machine. Only Pulumi Cloud tells which."""
    time: str = ""
    """When it began; for an `unfinished` one, when it last saved the state."""
    error: str = ""
    """Of one that failed under metalfleet. Plain `pulumi up` leaves none."""

    def __str__(self) -> str:
        when = f"{datetime.fromisoformat(self.time):%Y-%m-%d %H:%M %Z}".strip() if self.time else "some point"
        return {
            "succeeded": "it succeeded",
            "under way": f"it began at {when}",
            "unfinished": f"it last saved at {when}; it was killed, or is under way on another machine",
            "failed": f"it began at {when}; "
            + (f"its error:\n{self.error}" if self.error else "its error is in the output of that run"),
        }[self.state]


def history(runner: Runner) -> list[Json]:
    """The latest runs, newest first."""
    return list(json.loads(runner.command("stack", "history", "--json", "--page-size=20")))


def last_up(runner: Runner, runs: list[Json], export: Json) -> LastUp:
    """A backend in a folder or a bucket adds a run to its history only when that ends."""
    last = next((run for run in runs if run["kind"] == "update"), {})
    if last.get("result") == "in-progress":
        return LastUp("under way", last["startTime"])
    written = dig(export, "deployment", "manifest", "time")
    ended = next((run["endTime"] for run in runs if run.get("endTime")), None)
    is_pending = bool(dig(export, "deployment", "pending_operations"))
    if began := _running_here(runner, is_pending):
        return LastUp("under way", began)
    # A later run that ends leaves the pending operations of a killed one in the state.
    if is_pending and (ended is None or _time(written) - _time(ended) > LAST_SAVE):
        return LastUp("unfinished", written)
    if last.get("result", "succeeded") == "succeeded":
        return LastUp("succeeded", last.get("startTime", ""))
    return LastUp("failed", last["startTime"], _noted(runner, last["startTime"]))


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)


def _running_here(runner: Runner, is_pending: bool) -> str | None:
    """When a `pulumi` began that is applying the stack from this project. One that names no stack may be."""
    name = runner.stack.rpartition("/")[2]
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            if process.info["name"] != "pulumi" or not Path(process.cwd()).is_relative_to(runner.project):
                continue
            words = process.cmdline()[1:]
            stack = CommandLine.parse(words).stack
            is_ours = stack.rpartition("/")[2] == name if stack else is_pending
            if is_ours and _WRITING.intersection(words) and "--preview-only" not in words:
                return (
                    datetime.fromtimestamp(process.create_time()).astimezone().isoformat(timespec="seconds")
                )
    return None


@contextmanager
def noting_failure(runner: Runner) -> Iterator[None]:
    """Around an `up`. A `Failure` holds no secret, so the backend may keep it in clear."""
    since = datetime.now(UTC).replace(microsecond=0)
    try:
        yield
    except LockedError:
        raise  # The last run is somebody else's.
    except RunFailedError as error:
        _note(runner, str(error), since)
        raise
    except (CancelledError, KeyboardInterrupt, SystemExit):
        _note(runner, "it was cancelled", since)
        raise


def _note(runner: Runner, error: str, since: datetime) -> None:
    """It does nothing if the backend has no tags, or if the run failed before Pulumi recorded it."""
    with suppress(Failure):
        last = next(iter(history(runner)), {})
        if (last.get("kind"), last.get("result")) == ("update", "failed") and _time(last["endTime"]) >= since:
            parts = _parts(error)
            for number, part in enumerate(parts, 1):
                runner.command("stack", "tag", "set", f"{_TAG}-{number}", part)
            runner.command("stack", "tag", "set", _TAG, f"{last['startTime']} {len(parts)}")


def _parts(error: str) -> list[str]:
    """Pulumi Cloud limits a tag's size. Each is quoted, so that none reads as a flag or holds a control character."""
    parts = [""]
    for character in error:
        if len(json.dumps(parts[-1] + character)) > _TAG_BYTES - len(" ..."):
            if len(parts) == _TAGS:
                parts[-1] += " ..."
                break
            parts.append("")
        parts[-1] += character
    return [*map(json.dumps, parts)]


def _noted(runner: Runner, began: str) -> str:
    with suppress(Failure, KeyError, ValueError):
        tags = json.loads(runner.command("stack", "tag", "ls", "--json")) or {}
        if found := re.fullmatch(rf"{re.escape(began)} (\d)", tags[_TAG]):
            return "".join(str(json.loads(tags[f"{_TAG}-{n + 1}"])) for n in range(int(found[1])))
    return ""
