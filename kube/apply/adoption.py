"""What taking over an object that exists does to its fields."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.masking import MASK, scrub
from metalfleet.kube.apply.consequence_report import Takeover, is_review, report_takeovers
from metalfleet.kube.apply.drift import changed_values
from metalfleet.kube.apply.lifecycle import part_label
from metalfleet.kube.apply.ownership import ADOPTED, OWNER, RELEASED
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import MANAGER, NAMESPACE, SECRET, Object, Ref, dig, label, merge

_MARKS = (f"metadata.labels.{OWNER}", f"metadata.annotations.{ADOPTED}")
_LONGEST_VALUE = 80


def adoptions(writer: Writer, changes: Sequence[MemberChange]) -> list[Consequence]:
    """A line for each object that the set takes over, and for each live field that this changes."""
    main = {change.key: change.new[-1] for change in changes if change.new}
    taken = [
        (change.key, obj, live)
        for change in changes
        for obj in change.new
        if (live := change.live.get(Ref.of(obj))) and obj["kind"] != NAMESPACE.kind
        if not (writer.owns(live) or writer.set.owner.same_stack(live) or writer.is_blank(live))
    ]
    edits = concurrently(lambda one: [*_masked_edits(writer, *one)], taken)
    found, by_member = [], dict[str, list[tuple[str, Any, Any]]]()
    for (key, obj, live), its_edits in zip(taken, edits, strict=True):
        subject = str(Ref.of(obj))
        if label(live, OWNER) != RELEASED:
            found.append(Consequence(Level.NOTICE, "exists already, and is adopted", subject))
        found += (_consequence(key, obj, *edit) for edit in its_edits)
        prefix = _prefix(key, obj, main[key])
        by_member.setdefault(key, []).extend((prefix + path, was, now) for path, was, now in its_edits)
    report_takeovers(Takeover(writer.set.owner.set_name, *each) for each in by_member.items())
    return found


def report_repairs(writer: Writer, changes: Sequence[MemberChange]) -> None:
    """A member is applied whole, so any edit of it also undoes what was edited by hand."""

    def repair(change: MemberChange) -> Takeover:
        edits = []
        for obj in change.new:
            if paths := change.repairs.get(ref := Ref.of(obj)):
                values = {
                    path: pair for path, *pair in _masked_edits(writer, change.key, obj, change.live[ref])
                }
                prefix = _prefix(change.key, obj, change.new[-1])
                edits += [
                    (prefix + path, values[path][0], values[path][1]) for path in paths if path in values
                ]
        return Takeover(writer.set.owner.set_name, change.key, edits, is_adoption=False)

    if is_review():
        report_takeovers(concurrently(repair, [change for change in changes if any(change.repairs.values())]))


def _prefix(key: str, obj: Object, main: Object) -> str:
    return "" if obj is main else f"{part_label(key, obj)}."


def _consequence(key: str, obj: Object, path: str, was: Any, now: Any) -> Consequence:
    values = "" if now == MASK else f" from {_shown(was, key)} to {_shown(now, key)}"
    is_added_mark = path.startswith("metadata.") and was is None
    level = Level.NOTICE if is_added_mark else Level.DISRUPTIVE
    return Consequence(level, f"taking it over changes {path}{values}", str(Ref.of(obj)))


def _masked_edits(writer: Writer, key: str, obj: Object, live: Object) -> Iterator[tuple[str, Any, Any]]:
    for path, was, now in _edits(writer, obj, live):
        text = json.dumps(now)
        is_content = obj["kind"] == SECRET.kind and path != "type"
        secret = MASK in text or scrub(text, writer.set.secrets(key)) != text or is_content
        yield (path, was and MASK, MASK) if secret else (path, _brief(was), _brief(now))


class _Size(str):
    """Of a list, a map or a long text."""


def _brief(value: Any) -> Any:
    """What is inside a live list, map or file may be anybody's secret."""
    if isinstance(value, str) and "\n" in value:
        return _Size(f"a text of {len(value.splitlines())} lines")
    if isinstance(value, dict | list):
        return _Size(f"{len(value)} {'entry' if len(value) == 1 else 'entries'}")
    return value


def _edits(writer: Writer, obj: Object, live: Object) -> Iterator[tuple[str, Any, Any]]:
    after = writer.outgoing(obj, live)
    dropped = {}
    if any(each["manager"] == MANAGER for each in dig(live, "metadata", "managedFields", default=[])):
        # A field that metalfleet once set goes unless it is declared, and only the server can tell which.
        with suppress(ApiError):
            # The stack's own mark is not known yet in its first preview.
            after = writer.api.apply(merge(after, {"metadata": {"labels": {OWNER: RELEASED}}}), dry_run=True)
            dropped = {path: (was, now) for path, was, now in changed_values(live, after)}
    edits = dropped | {path: (was, now) for path, now, was in changed_values(after, live)}
    # A controller leaves out a field that has its zero value.
    return ((path, was, now) for path, (was, now) in edits.items() if path not in _MARKS and (was or now))


def _shown(value: Any, member: str) -> str:
    """Without the member's name, so that the same change to a thousand hosts reads as one line."""
    if value is None:
        return "unset"
    if isinstance(value, _Size):
        return value
    text = json.dumps(value).replace(f'"{member}-', '"<its name>-')
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
