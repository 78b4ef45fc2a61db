"""Lets a server-side apply remove or empty a block, which by itself it often cannot.

- A Go controller writes back an empty struct where it found none, and owns it from then on. An apply that leaves
  such a block out makes it null, which the server refuses. A block that held only a zero value ends up empty and
  nobody's, and an apply leaves it there. So the block is made ours alone first. That changes only `managedFields`,
  and the controller sees one edit.
- An apply that empties a block makes it null too. So an update empties it first.
"""

import json
from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any

from metalfleet.kube.objects import Object, dig, merge

_Path = tuple[str, ...]
"""As `managedFields` spells it: `f:name` for a field, and `k:{...}` for the item of a list."""


def prepared(manager: str, old: Object, new: Object, live: Object, whole: Collection[str]) -> Object | None:
    """The update after which applying `new` removes the blocks that it has lost. None if it does already.

    A block in which somebody else has set a value stays theirs, unless its dotted path is in `whole`.
    """
    if (ours := _applied_by(manager, live)) is None:
        return None
    applied = {step: inner for step, inner in merge(_fields(old), ours).items() if step != "f:metadata"}
    if not any(_lost(applied, new, live, ())):
        return None
    update = deepcopy(live)
    ours = _applied_by(manager, update) or {}
    others = [each.get("fieldsV1", {}) for each in update["metadata"]["managedFields"]]
    others = [fields for fields in others if fields is not ours]
    for path, block, stays in [*_lost(applied, new, update, ())]:
        shares = [share for fields in others if (share := dig(fields, *path)) is not None]
        dotted = ".".join(step[2:] for step in path if step.startswith("f:"))
        if dotted not in whole and any(_holds_theirs(block, share, dig(applied, *path)) for share in shares):
            continue
        if stays:
            block.clear()
        elif shares or dig(ours, *path) is None:
            for fields in others:
                dig(fields, *path[:-1], default={}).pop(path[-1], None)
            _own(ours, path)
    return None if update == live else update


def _applied_by(manager: str, live: Object) -> Object | None:
    entries = dig(live, "metadata", "managedFields", default=[])
    ours = (each for each in entries if (each["manager"], each["operation"]) == (manager, "Apply"))
    return next((each.get("fieldsV1") for each in ours), None)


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


def _lost(applied: Object, new: Any, live: Any, path: _Path) -> Iterator[tuple[_Path, Any, bool]]:
    """The outermost blocks that were applied and are live, but are absent or empty in `new`; and which of the two."""
    for step, inner in applied.items():
        if isinstance(block := _child(live, step), dict | list):
            if (still := _child(new, step)) is None or (not still and block and inner.keys() - {"."}):
                yield (*path, step), block, still is not None
            else:
                yield from _lost(inner, still, block, (*path, step))


def _holds_theirs(value: Any, theirs: Object, applied: Object | None) -> bool:
    """Whether another manager owns anything in it but zero values and what we applied."""
    if steps := theirs.keys() - {"."}:
        return any(_holds_theirs(_child(value, step), theirs[step], dig(applied, step)) for step in steps)
    return applied is None and bool(value)


def _own(fields: Object, path: _Path) -> None:
    for step in path:
        fields = fields.setdefault(step, {})
    if fields:
        fields["."] = {}
