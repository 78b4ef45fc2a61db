"""Finds hand edits to the fields that a set owns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from metalfleet.base.consequence import abbreviate
from metalfleet.kube.apply.set_state import SetState, refs
from metalfleet.kube.apply.writer import Writer
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.client.polling import concurrently, fetch
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, Ref

_BOOKKEEPING = ("metadata.managedFields", "metadata.resourceVersion", "metadata.generation", "status")


def drift(api: Api, state: SetState, live: Mapping[Ref, Object] | None = None) -> dict[str, str]:
    """For each member that differs from what was applied, where. It names fields, never values."""
    writer = Writer(api, state, state)
    if writer.lifecycle.is_supplied():
        return {}
    members = {key: state.objects(key) for key in state.members}
    live = live or fetch(api, (ref for objects in members.values() for ref in refs(objects)))
    found = {}
    for key, objects in members.items():
        notes = [note for obj in objects if (note := _compare(writer, obj, live.get(Ref.of(obj))))]
        if notes:
            found[key] = "; ".join(notes)
    return found


def _compare(writer: Writer, obj: Object, live: Object | None) -> str | None:
    if live is None:
        return None if writer.lifecycle.may_lack(Ref.of(obj)) else f"{Ref.of(obj)} is missing"
    paths = _hand_edits(writer, obj, live)
    return f"{Ref.of(obj)} differs at {abbreviate(paths, 5)}" if paths else None


def _hand_edits(writer: Writer, obj: Object, live: Object) -> list[str]:
    if suspects := differing_paths(writer.outgoing(obj, live), live):
        # An edit that cannot be undone in place is drift all the more.
        with suppress(ApiError):
            # The server normalises quantities and merges lists, so it has the last word.
            repaired = writer.apply(obj, live, dry_run=True)
            return differing_paths(repaired, live) or differing_paths(live, repaired)
    return suspects


def note_repairs(api: Api, old: SetState, new: SetState, members: Sequence[MemberChange]) -> None:
    """Give each member the paths at which its live objects are not as last applied."""
    writer = Writer(api, old, old if old.inputs else new)

    def note(member: MemberChange) -> None:
        # What a failed creation left is compared with what is declared. A patch may be the first to touch its object.
        left = member.new if new.hidden is not None and not writer.patches else ()
        applied = {Ref.of(obj): obj for obj in (*left, *old.objects(member.key))}
        for ref in map(Ref.of, member.new):
            if (live := member.live.get(ref)) and ref in applied and writer.owns(live):
                member.repairs[ref] = _hand_edits(writer, applied[ref], live)

    concurrently(note, [member for member in members if member.live])


def differing_paths(wanted: Object, live: Object) -> list[str]:
    return [path for path, _, _ in changed_values(wanted, live)]


def changed_values(wanted: Object, live: Object) -> list[tuple[str, Any, Any]]:
    """Each field of `wanted` that differs in `live`: its path, and its value in each."""
    return [
        (path, ours, theirs)
        for path, ours, theirs in _changed(wanted, live, "")
        if not path.startswith(_BOOKKEEPING)
        if ours or theirs is not None or not _may_be_omitted(wanted, path)
    ]


def _may_be_omitted(obj: Object, path: str) -> bool:
    """A controller leaves out a custom resource's zero values. For other kinds, the server's dry run tells."""
    group = str(obj.get("apiVersion")).rpartition("/")[0]
    is_custom = "." in group and (not group.endswith(".k8s.io") or group.endswith(".networking.k8s.io"))
    return is_custom and not path.startswith("metadata.")


def _changed(wanted: Any, live: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if wanted == live:
        return
    if isinstance(wanted, dict) and isinstance(live or {}, dict):
        for key, value in wanted.items():
            yield from _changed(value, (live or {}).get(key), f"{path}.{key}" if path else key)
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, (ours, theirs) in enumerate(zip(wanted, live, strict=True)):
            yield from _changed(ours, theirs, f"{path}[{index}]")
    elif wanted is not None:
        yield path, wanted, live
