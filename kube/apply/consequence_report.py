"""How a caller outside Pulumi hears of consequences, and sets a limit to them.

Providers run in processes of their own, so both travel in environment variables.
"""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from metalfleet.base.consequence import Consequence, Level, RefusalError, refusal
from metalfleet.base.errors import Failure

REPORT_TO = "METALFLEET_REPORT_TO"
"""For previews: a file that takes every consequence. A refusal then fails nothing, so that all are found."""
STOP_AT = "METALFLEET_STOP_AT"
"""The name of a level from which consequences are refused."""

Located = tuple[Consequence, str | None]
"""With the name of the cluster, where the resource has one."""

_TAKEOVERS, _UNKNOWN, _NOTES = ".takeovers", ".unknown", ".notes"
_writing = threading.Lock()


class Takeover(NamedTuple):
    """Each live value of a member that is overwritten, though no edit asks for it. Secrets are masked."""

    set_name: str
    member: str
    edits: Sequence[tuple[str, Any, Any]]
    is_adoption: bool = True
    """Else hand edits are undone."""


def _append(rows: Iterable[Any], suffix: str = "") -> bool:
    if not (file := os.environ.get(REPORT_TO)):
        return False
    with _writing, Path(file + suffix).open("a", encoding="utf-8") as stream:
        stream.writelines(json.dumps(row) + "\n" for row in rows)
    return True


def _rows(file: Path) -> Iterator[Any]:
    return map(json.loads, file.read_text(encoding="utf-8").splitlines() if file.exists() else ())


def report(consequences: Iterable[Consequence], cluster: str | None) -> bool:
    """Hand them to whoever asked; False if nobody did."""
    return _append([*each, cluster] for each in consequences)


def report_takeovers(takeovers: Iterable[Takeover]) -> None:
    _append(takeovers, _TAKEOVERS)


def reported_takeovers(file: Path) -> list[Takeover]:
    return [Takeover(*row) for row in _rows(Path(f"{file}{_TAKEOVERS}"))]


def report_unknown(text: str) -> None:
    """What the review could not know. Unlike a consequence, it is no part of the fingerprint."""
    _append([text], _UNKNOWN)


def reported_unknown(file: Path) -> list[str]:
    return sorted(_rows(Path(f"{file}{_UNKNOWN}")))


def report_notes(notes: Iterable[str]) -> None:
    """What an inventory holds that was left out."""
    _append(notes, _NOTES)


def reported_notes(file: Path) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_rows(Path(f"{file}{_NOTES}"))))


def report_failure(failure: Failure, cluster: str | None) -> None:
    report(failure.refusals if isinstance(failure, RefusalError) else (), cluster)


def reported(file: Path) -> list[Located]:
    return [
        (Consequence(Level(level), effect, subject), cluster)
        for level, effect, subject, cluster in _rows(file)
    ]


def _limited(consequences: Iterable[Consequence]) -> Iterator[Consequence]:
    """The same, with a refusal in place of each that is past the limit."""
    limit = Level[os.environ.get(STOP_AT) or Level.REFUSED.name]
    for each in consequences:
        past = limit <= each.level < Level.REFUSED
        yield (
            refusal(each.subject, f"{each.effect}, but this run stops at {limit.name.lower()}")
            if past
            else each
        )


def refuse(consequences: Iterable[Consequence]) -> None:
    """Fail if any of them is a refusal, or is past the level at which this run stops."""
    if refusals := [each for each in _limited(consequences) if each.level is Level.REFUSED]:
        raise RefusalError(*refusals)


def is_review() -> bool:
    return bool(os.environ.get(REPORT_TO))


def require_enforcement() -> None:
    if is_review():
        raise Failure(f"{REPORT_TO} is for previews, since it turns refusals off; unset it")
