"""What taking over an object that exists does to its fields."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.masking import MASK, scrub
from metalfleet.kube.apply.drift import changed_values
from metalfleet.kube.apply.lifecycle import MemberChange
from metalfleet.kube.apply.ownership import ADOPTED, OWNER, RELEASED
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import MANAGER, NAMESPACE, SECRET, Object, Ref, dig, label, merge

_MARKS = (f"metadata.labels.{OWNER}", f"metadata.annotations.{ADOPTED}")
_LONGEST_VALUE = 80


def adoptions(writer: Writer, changes: Sequence[MemberChange]) -> list[Consequence]:
    """A line for each object that the set takes over, and for each live field that this changes."""
    taken = [
        (change.key, obj, live)
        for change in changes
        for obj in change.new
        if (live := change.live.get(Ref.of(obj))) and obj["kind"] != NAMESPACE.kind
        if not (writer.owns(live) or writer.set.owner.same_stack(live))
    ]
    return [each for found in concurrently(lambda one: [*_adoption(writer, *one)], taken) for each in found]


def _adoption(writer: Writer, key: str, obj: Object, live: Object) -> Iterator[Consequence]:
    subject, secrets = str(Ref.of(obj)), writer.set.secrets(key)
    if label(live, OWNER) != RELEASED:
        yield Consequence(Level.NOTICE, "exists already, and is adopted", subject)
    for path, was, now in _edits(writer, obj, live):
        text = json.dumps(now)
        secret = (
            MASK in text or scrub(text, secrets) != text or (obj["kind"] == SECRET.kind and path != "type")
        )
        values = "" if secret else f" from {_shown(was, key)} to {_shown(now, key)}"
        level = Level.NOTICE if path.startswith("metadata.") and was is None else Level.DISRUPTIVE
        yield Consequence(level, f"taking it over changes {path}{values}", subject)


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
    """With `*` for the member's name, so that the same change to a thousand hosts reads as one line."""
    if value is None:
        return "unset"
    if isinstance(value, dict | list):
        return f"{len(value)} {'entry' if len(value) == 1 else 'entries'}"
    text = json.dumps(value).replace(f'"{member}-', '"*-')
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
