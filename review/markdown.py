"""A review as a pull-request comment."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from metalfleet.base.consequence import Consequence, Level, grouped
from metalfleet.review.markup import block, code, folded, prose, shape
from metalfleet.review.model import Change, Field, Review

LIMIT = 65_000
"""Bytes. GitHub takes 65,536 characters."""
_SPARE = 600
"""For headings, and for saying that something was cut."""
_NAMES, _VARIANTS = 10, 5
_HEADINGS = {
    Level.REFUSED: "⛔ Refused: `up` will not run",
    Level.DESTRUCTIVE: "🔥 Destructive: data is lost",
    Level.IRREVERSIBLE: "🔒 Irreversible: reverting the edit will not undo it",
    Level.DISRUPTIVE: "⚠️ Disruptive: something is interrupted",
    Level.NOTICE: "📝 Worth knowing",
}
_DONE = {"add": "added", "adopt": "adopted", "change": "changed", "replace": "replaced", "remove": "removed"}


def markdown(review: Review) -> str:
    """Consequences get all the room that they need. The changes, then the graph, get what is left."""
    head = [marker(review), f"## {code(review.stack)}: {_verdict(review)}"]
    if review.base:
        head.append(f"Compared with {code(review.base)}, with no cluster and no state.")
    if review.error is not None:
        head.append(block(review.error[:4000]))
    remarks = {"Notes on the inventory": review.notes, "What this review could not know": review.unknown}
    tail = [
        f"### {title}\n\n" + _fitted([f"- {prose(each)}" for each in lines], 6000, "notes")
        for title, lines in remarks.items()
        if lines
    ]
    room = LIMIT - _SPARE - _size(*head, *tail)

    body = next(text for text in _consequences(review.consequences) if _size(text) <= room)
    room -= _size(body)
    extras = [
        _every_subject(review.consequences),
        review.graph and review.changed and block(review.graph, "mermaid"),
    ]
    subjects, graph = (each if each and _size(each) <= room // 3 else "" for each in extras)
    changes = _fitted(list(_changes(review.changes)), room - _size(subjects, graph), "lines")
    if review.resources:
        counts = ", ".join(f"{count} {_DONE[action]}" for action, count in sorted(review.resources.items()))
        changes += f"\n\nPulumi resources: {counts}."
    parts = [*head, body, subjects, changes and f"### Changes\n\n{changes.strip()}", graph, *tail]
    return "\n\n".join(filter(None, parts)) + "\n"


def marker(review: Review) -> str:
    """The first line, by which a workflow finds its comment and what was reviewed."""
    stack = re.sub(r"[^\w.-]", "_", review.stack[:200], flags=re.ASCII)
    return f"<!-- metalfleet stack={stack} reviewed={review.fingerprint} -->"


def _verdict(review: Review) -> str:
    if review.error is not None:
        return "the review failed"
    if review.worst is None:
        return "changes, none of them disruptive" if review.changed else "no changes"
    counts = [
        f"{len({each.subject for each in found})} {level.name.lower()}"
        for level, found in groupby(review.consequences, lambda each: each.level)
    ]
    return ", ".join(counts)


def _consequences(consequences: Sequence[Consequence]) -> Iterator[str]:
    """Ever shorter ways to say them. Each accounts for all, and the last always fits."""
    for names in (_NAMES, 2):
        yield _by_level(consequences, names)
    shapes = [each._replace(effect=shape(each.effect)) for each in consequences]
    note = "\n\nValues were left out to fit; `metalfleet review --json` has them all."
    for names in (_NAMES, 0):
        yield _by_level(shapes, names) + note
    yield _by_level([each._replace(effect="too many different effects to list") for each in shapes], 2) + note


def _by_level(consequences: Sequence[Consequence], names: int) -> str:
    sections = []
    for level, groups in groupby(grouped(consequences), lambda group: group[0]):
        lines = [f"- {_named(subjects, names)}: {prose(effect)}" for _, effect, subjects in groups]
        sections.append("\n".join([f"### {_HEADINGS[level]}\n", *lines]))
    return "\n\n".join(sections)


def _every_subject(consequences: Sequence[Consequence]) -> str:
    """Nobody should have to guess whether a disk is among the "990 more"."""
    lines = [
        f"- {prose(effect)}: {code(' '.join(_ranges(subjects)), LIMIT)}"
        for level, effect, subjects in grouped(consequences)
        if level >= Level.IRREVERSIBLE and len(subjects) > _NAMES
    ]
    return folded("Every name", "\n".join(lines)) if lines else ""


def _ranges(names: Iterable[str]) -> Iterator[str]:
    """`n[1-3]` for n1, n2 and n3."""
    split = [
        (found[1], found[2]) for name in names if (found := re.fullmatch(r"(?s)(.*?)([0-9]{0,9})", name))
    ]
    runs: list[list[str]] = []
    for stem, digits in sorted(split, key=lambda each: (each[0], len(each[1]), each[1])):
        last = runs[-1] if runs else ["", "", ""]
        if last[0] == stem and last[2] and digits == str(int(last[2]) + 1).zfill(len(last[2])):
            last[2] = digits
        else:
            runs.append([stem, digits, digits])
    return (f"{stem}{first}" if first == end else f"{stem}[{first}-{end}]" for stem, first, end in runs)


def _named(names: Sequence[str], limit: int = _NAMES) -> str:
    shown = ", ".join(code(name) for name in names[:limit])
    if len(names) <= limit:
        return shown
    count = f"**{len(names):,} in all**"
    return f"{shown} and {len(names) - limit:,} more, {count}" if limit else count


def _changes(changes: Sequence[Change]) -> Iterator[str]:
    for component, of_component in groupby(changes, lambda change: change.component):
        yield f"\n#### {code(component)}\n"
        for kind, found in groupby(of_component, lambda change: change.kind):
            of_kind = list(found)
            for action, done in _DONE.items():
                listed = (each.name for each in of_kind if each.action == action and _is_listed(each))
                if names := [*dict.fromkeys(listed)]:  # One set may make a namespace, and another patch it.
                    # Removal leaves some things in place. The consequences say what really goes.
                    yield f"- {prose(kind)} {_named(names)}: {done}{' from the stack' * (action == 'remove')}"
            yield from _edits(kind, of_kind)


def _is_listed(change: Change) -> bool:
    """Whether it has a line that names its action. The lines of an edit say enough by themselves."""
    return change.action in ("add", "adopt", "remove") or not (change.fields or change.notes)


def _edits(kind: str, changes: Sequence[Change]) -> Iterator[str]:
    """Each edit once, under all the names that get it."""
    by_path: dict[str, dict[str, list[str]]] = {}
    for change in changes:
        for field in change.fields:
            edit = _edit(field) + (", which replaces it" if change.action == "replace" else "")
            by_path.setdefault(field.path, {}).setdefault(edit, []).append(change.name)
        for note in change.notes:
            by_path.setdefault(note, {}).setdefault(prose(note), []).append(change.name)
    by_names: dict[tuple[str, ...], list[str]] = {}
    for path, variants in by_path.items():
        commonest = sorted(variants.items(), key=lambda variant: -len(variant[1]))
        shown = len(commonest) if len(commonest) <= 4 * _VARIANTS else _VARIANTS
        for edit, names in commonest[:shown]:
            by_names.setdefault(tuple(names), []).append(edit)
        if others := tuple(name for _, names in commonest[shown:] for name in names):
            by_names.setdefault(others, []).append(f"{code(path)}: other values")
    for subjects, edits in sorted(by_names.items(), key=lambda item: (-len(item[0]), item[0])):
        if len(edits) == 1:
            yield f"- {prose(kind)} {_named(subjects)}: {edits[0]}"
        else:
            yield f"- {prose(kind)} {_named(subjects)}:"
            yield from (f"  - {edit}" for edit in edits)


def _edit(field: Field) -> str:
    return f"{code(field.path)} {_value(field.old)} → {_value(field.new)}"


def _value(value: Any) -> str:
    if value is None:
        return "unset"
    return code(value if isinstance(value, str) and value else json.dumps(value, default=str), 200)


def _fitted(lines: Sequence[str], room: int, what: str) -> str:
    for index, line in enumerate(lines):
        if (room := room - len(line.encode()) - 1) < 0:
            rest = (
                f"\n{len(lines) - index:,} more {what} do not fit; `metalfleet review --json` has them all."
            )
            return "\n".join([*lines[:index], rest])
    return "\n".join(lines)


def _size(*parts: str) -> int:
    return sum(len(part.encode(errors="replace")) + 2 for part in parts)
