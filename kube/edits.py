"""The paths that an edit changes in an object, and the rules that say what changing a path does."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from metalfleet.base.consequence import Level
from metalfleet.base.masking import MASK

DELETED = "(deleted)"
"""The path of an object that is deleted or, for a patch, whose fields are taken out."""
DROPPED = "(dropped)"
"""The same, where the rest of its member stays. It has the rule of `DELETED`, unless that is `ASSESSED`."""


class Rule(NamedTuple):
    level: Level | None = None
    effect: str = ""
    is_whole: bool = True
    """False for what is passed through: the effect is certain, and the path still counts as unjudged."""


HARMLESS = Rule()
ASSESSED = Rule(effect="see assess")
"""What happens depends on the values or on the cluster, so the lifecycle's `assess` says it."""
NOT_JUDGED = Rule(is_whole=False)
"""What a path has that no rule matches."""

Rules = Mapping[str, Mapping[str, Rule]]
"""By kind, and then by path. A key may list several, with spaces between them.

The kind `*` is every kind. In a path, `[]` is any item of a list, and a final `*` is any ending, so `spec.bmc.*`
is `spec.bmc` and all that is in it. The very path counts, and else the longest that matches.
"""


def immutable(way_out: str) -> Rule:
    """For a path that cannot change in place. `way_out` completes "put it back, or ..."."""
    return Rule(Level.REFUSED, way_out)


def cannot_change(was: Any, now: Any, way_out: str) -> str:
    values = " to ".join("unset" if each is None else json.dumps(each) for each in (was, now))
    shown = "" if "\\n" in values else f" from {values}"
    return f"cannot change{shown} in place; put it back, or {way_out}"


Row = tuple[str, str, Rule]
"""One kind, one path and their rule."""


def rows(rules: Rules) -> Iterator[Row]:
    for kinds, by_path in rules.items():
        for paths, rule in by_path.items():
            yield from ((kind, path, rule) for kind in kinds.split() for path in paths.split())


@lru_cache(maxsize=4096)
def rule_for(table: tuple[Row, ...], kind: str, path: str) -> Rule:
    """Of rows with paths of one length, one for that very kind counts, and then the first."""
    plain = re.sub(r"\[[^\]]*\]", "[]", path)
    found = [row for row in table if row[0] in (kind, "*") and _matches(row[1], plain)]
    if not found and path == DROPPED:
        return NOT_JUDGED if (rule := rule_for(table, kind, DELETED)) == ASSESSED else rule
    return (
        max(found, key=lambda row: (row[1] == plain, len(row[1]), row[0] == kind))[2] if found else NOT_JUDGED
    )


def _matches(pattern: str, path: str) -> bool:
    if path in (DELETED, DROPPED) or not pattern.endswith("*"):
        return path == pattern
    return f"{path}.".startswith(pattern[:-1]) or (
        pattern.endswith(".*") and path.startswith(f"{pattern[:-2]}[")
    )


def by_name(value: Any) -> dict[str, Any] | None:
    """The items of a list by their names or ids. None unless each has its own, or the list is absent."""
    if value is None:
        return {}
    for key in ("name", "id", "configName") if isinstance(value, list | tuple) else ():
        named = {
            each[key]: each for each in value if isinstance(each, Mapping) and isinstance(each.get(key), str)
        }
        if len(named) == len(value):
            return named
    return None


def changed(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each path that differs, with its two values. A value that is not known yet differs from none."""
    if old == new or MASK in (old, new):
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None) and (old or new):
        for key in {**(old or {}), **(new or {})}:
            yield from changed((old or {}).get(key), (new or {}).get(key), f"{path}.{key}" if path else key)
    elif (before := by_name(old)) is not None and (after := by_name(new)) is not None and before != after:
        for name in {**before, **after}:
            if name in before and name in after:
                yield from changed(before[name], after[name], f"{path}[{name}]")
            else:
                yield f"{path}[{name}]", before.get(name), after.get(name)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and not by_name(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changed(*pair, f"{path}[{index}]")
    else:
        yield path, old, new
