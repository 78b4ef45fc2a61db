"""The values that differ between two versions of something, as a person would match them up."""

import json
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from pydantic import SecretStr

from metalfleet.base import certificates
from metalfleet.base.masking import MASK
from metalfleet.base.model import join_path
from metalfleet.kube.edits import by_name
from metalfleet.kube.resources.provider import known
from metalfleet.review.model import Field
from metalfleet.stacks.declarations import COMPUTED

NEW_SECRET = "[a new secret]"
_Path = tuple[str | int, ...]


def differences(old: Any, new: Any) -> list[Field]:
    """Secrets are masked. A list's items are matched by `name` or `id` where each has its own, else by content."""
    return list(_differences(old, new, ()))


def _differences(old: Any, new: Any, path: _Path) -> Iterator[Field]:
    if old == new:
        return
    before, after = by_name(old), by_name(new)
    if before is not None and after is not None:
        yield from _named_items(before, after, path)
        return
    if isinstance(old, list) and isinstance(new, list):
        yield from _unnamed_items(old, new, path)
        return
    parts = [_parts(each) for each in (old, new)]
    scalars = [None if isinstance(each, Mapping | list | tuple) else each for each in (old, new)]
    if MASK in scalars and any(parts):
        return  # It has gained or lost a description. A change of the secret itself is noted apart.
    if scalars[0] != scalars[1]:
        yield _scalar(join_path(path), *scalars)
    for key in {**parts[0], **parts[1]}:
        yield from _differences(parts[0].get(key), parts[1].get(key), (*path, key))


def _named_items(before: Mapping[str, Any], after: Mapping[str, Any], path: _Path) -> Iterator[Field]:
    for name in {**before, **after}:
        if name in after:
            yield from _differences(before.get(name), after[name], (*path, f"[{name}]"))
        else:
            yield Field(join_path((*path, f"[{name}]")), "present", None)
    was, now = (
        [name for name in ours if name in theirs] for ours, theirs in ((before, after), (after, before))
    )
    if was != now:
        yield Field(f"{join_path(path)} order", ", ".join(was), ", ".join(now))


def _unnamed_items(old: list[Any], new: list[Any], path: _Path) -> Iterator[Field]:
    """An item that is put in or taken out shifts the others, which have not changed."""
    old_texts, new_texts = (
        [json.dumps(each, sort_keys=True, default=_text) for each in items] for items in (old, new)
    )
    for tag, *spans in SequenceMatcher(None, old_texts, new_texts).get_opcodes():
        for was, now in zip_longest(range(*spans[:2]), range(*spans[2:])) if tag != "equal" else ():
            before, after = None if was is None else old[was], None if now is None else new[now]
            yield from _differences(before, after, (*path, was if now is None else now))


def _text(value: Any) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _parts(value: Any) -> Mapping[Any, Any]:
    return (
        value
        if isinstance(value, Mapping)
        else dict(enumerate(value))
        if isinstance(value, list | tuple)
        else {}
    )


def _scalar(path: str, was: Any, now: Any) -> Field:
    if isinstance(was, SecretStr) and isinstance(now, SecretStr):
        return Field(path, MASK, NEW_SECRET)
    # A value that has just become secret, or stopped being so, may be the same value.
    hidden = any(isinstance(each, SecretStr) or each == MASK for each in (was, now))
    return Field(path, _shown(was, hidden), _shown(now, hidden))


def _shown(value: Any, hidden: bool) -> Any:
    if value is None:
        return None
    if hidden:
        return MASK
    return (isinstance(value, str) and certificates.summary(value)) or (value if known(value) else COMPUTED)
