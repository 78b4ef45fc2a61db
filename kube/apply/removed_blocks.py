"""Lets a server-side apply remove a block in which a controller has a share.

A Go controller writes back an empty struct where it found none, and owns it from then on. An apply that
leaves such a block out makes it null, which the server refuses. A block that holds only a zero value ends
up empty and nobody's, and an apply leaves it there. So the block is made ours alone first. That changes
only `managedFields`, and the controller sees one edit.
"""

import json
from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any

from metalfleet.kube.objects import Object, dig, merge

_Path = tuple[str, ...]
"""As `managedFields` spells it: `f:name` for a field, and `k:{...}` for the item of a list."""


def handed_to(
    manager: str, old: Object, new: Object, live: Object, whole: Collection[str]
) -> list[Object] | None:
    """The `managedFields` with which applying `new` removes the blocks that it has lost. None if they do already.

    A block in which somebody else has set a value stays theirs, unless its dotted path is in `whole`.
    """
    entries = deepcopy(dig(live, "metadata", "managedFields", default=[]))
    ours = next(
        (each for each in entries if (each["manager"], each["operation"]) == (manager, "Apply")), None
    )
    if ours is None:
        return None
    others = [each["fieldsV1"] for each in entries if each is not ours and "fieldsV1" in each]
    applied = merge(_fields(old), ours.setdefault("fieldsV1", {}))
    applied.pop("f:metadata", None)
    changed = False
    for path, block in _removed(applied, new, live, ()):
        shares = [share for fields in others if (share := dig(fields, *path)) is not None]
        if not shares and dig(ours["fieldsV1"], *path) is not None:
            continue
        dotted = ".".join(step[2:] for step in path if step.startswith("f:"))
        if dotted in whole or not _holds_theirs(block, dig(applied, *path)):
            for fields in others:
                dig(fields, *path[:-1], default={}).pop(path[-1], None)
            _own(ours["fieldsV1"], path)
            changed = True
    return entries if changed else None


def _fields(value: Any) -> Object:
    return {f"f:{key}": _fields(item) for key, item in value.items()} if isinstance(value, dict) else {}


def _child(value: Any, step: str) -> Any:
    if step.startswith("k:") and isinstance(value, list):
        keys = json.loads(step[2:])
        # The server gives a default to a key that an item leaves out, such as a port's protocol.
        return next(
            (item for item in value if all(item.get(key, keys[key]) == keys[key] for key in keys)), None
        )
    return value.get(step[2:]) if step.startswith("f:") and isinstance(value, dict) else None


def _removed(applied: Object, new: Any, live: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """The outermost blocks that were applied and are live, but are not in `new`."""
    for step, inner in applied.items():
        if isinstance(block := _child(live, step), dict | list):
            if (still := _child(new, step)) is None:
                yield (*path, step), block
            else:
                yield from _removed(inner, still, block, (*path, step))


def _holds_theirs(value: Any, applied: Object | None) -> bool:
    """Whether there is anything in it but zero values and what we applied."""
    if isinstance(value, dict):
        return any(_holds_theirs(item, (applied or {}).get(f"f:{key}")) for key, item in value.items())
    if isinstance(value, list) and applied:
        items = [(_child(value, step), inner) for step, inner in applied.items() if step != "."]
        return len(items) < len(value) or any(_holds_theirs(*each) for each in items)
    return applied is None and bool(value)


def _own(fields: Object, path: _Path) -> None:
    for step in path:
        fields = fields.setdefault(step, {})
    if fields:
        fields["."] = {}
