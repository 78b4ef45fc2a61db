"""What a change does to machines, data and people, in an operator's words."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from metalfleet.base.errors import Failure


class Level(IntEnum):
    NOTICE = 1
    """Nothing is interrupted, but a reviewer should know."""
    DISRUPTIVE = 2
    """Something restarts, is powered off or is rebuilt, or somebody loses access."""
    IRREVERSIBLE = 3
    """Reverting the edit will not undo it."""
    DESTRUCTIVE = 4
    """A disk is wiped or data is deleted."""
    REFUSED = 5
    """The change is not made. The effect says why, and how to do it on purpose."""


class Consequence(NamedTuple):
    level: Level
    effect: str
    """Worded alike for every subject, so that a thousand of them read as one line."""
    subject: str


def refusal(subject: str, reason: str) -> Consequence:
    return Consequence(Level.REFUSED, reason, subject)


UNJUDGED = "is unjudged: metalfleet does not know the effect of "


def unjudged(subject: str, edits: Sequence[str]) -> Consequence:
    """For what no rule has judged. `edits` read like "changing `spec.x`" and "deleting it"."""
    return Consequence(Level.DISRUPTIVE, UNJUDGED + abbreviate(edits, 5), subject)


class RefusalError(Failure):
    """For a refusal that leaves no way to go on judging. Any other is yielded, so that a review finds them all."""

    def __init__(self, *refusals: Consequence) -> None:
        super().__init__("\n".join(lines(refusals)))
        self.refusals = refusals


def grouped(consequences: Iterable[Consequence]) -> list[tuple[Level, str, list[str]]]:
    """Each effect with its subjects, worst first."""
    subjects: dict[tuple[Level, str], list[str]] = {}
    for each in dict.fromkeys(consequences):
        subjects.setdefault((each.level, each.effect), []).append(each.subject)
    return sorted(((*key, names) for key, names in subjects.items()), key=lambda group: -group[0])


def abbreviate(names: Sequence[str], limit: int = 10) -> str:
    """The first few names, and how many more there are."""
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest} more" if rest > 0 else "")


def lines(consequences: Iterable[Consequence]) -> list[str]:
    """A line for each effect. Every subject of a destructive one is named."""
    return [
        f"{level.name.lower()}: {abbreviate(names, len(names) if level is Level.DESTRUCTIVE else 20)}: {effect}"
        for level, effect, names in grouped(consequences)
    ]
