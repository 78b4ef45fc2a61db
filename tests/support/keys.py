"""Walks the configuration's schema, edits every key on the examples that use it, and reviews each edit both ways.

`make reference` runs this file, which writes what it found to `stacks/edits.json`.
"""

import json
import multiprocessing
import re
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from metalfleet.base.consequence import UNJUDGED, Level
from metalfleet.base.errors import Failure
from metalfleet.base.gc_tuning import raise_gc_threshold
from metalfleet.base.model import join_path
from metalfleet.review.offline import aliased, compared, declare
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.reference import EDIT_LEVELS, TOP, Tables
from support.key_examples import EXAMPLES
from support.key_examples.base import FILES, PEM

ABSENT = object()
_TEXTS = (
    *(
        "other",
        "v1.2.3",
        "https://other.example.com/x",
        "192.0.2.77",
        "203.0.113.0/25",
        "52:54:00:aa:99:99",
        "1",
    ),
    *("/dev/sdz", "a@example.com", "default/other", "github_user://1", "0" * 128, "redfish", PEM),
)
tables = cache(Tables)


class Outcome(NamedTuple):
    """Of one edit, made one way."""

    keys: tuple[tuple[str, str], ...]
    """The table and name of each key on the way to the edited one, which is the last."""
    edit: str
    worst: Level | None
    unjudged: tuple[str, ...]
    is_shown: bool
    has_effect: bool
    """False if the program declares the same as before, as when a key is set to its default."""


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    for name, text in FILES.items():
        (file := Path(folder.name, name)).parent.mkdir(exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def _environment(config):
    return Environment.from_config(config, Path(_folder().name))


def places(value, node, path=(), above=()):
    """Each map of settings in a value: its path, its table, the map itself and the keys that lead to it."""
    options = tables().options(node)
    maps = [each for each in options if "properties" in each and "secure" not in each["properties"]]
    if isinstance(value, dict) and maps:
        table = (
            maps[0]
            if len(maps) == 1
            else next(each for each in maps if _is_provider(each, value["provider"]))
        )
        title = tables().title(table) if path else TOP
        yield path, title, value, above
        for key, item in value.items():
            yield from places(item, table["properties"][key], (*path, key), (*above, (title, key)))
    elif isinstance(value, dict | list):
        for option in options:
            if isinstance(
                inner := option.get("items" if isinstance(value, list) else "additionalProperties"), dict
            ):
                for key, item in enumerate(value) if isinstance(value, list) else value.items():
                    yield from places(item, inner, (*path, key), above)


def _is_provider(table, name):
    provider = table["properties"]["provider"]
    return name in provider.get("enum", [provider.get("const")])


def is_passed_through(node):
    """Whether it takes any map, which metalfleet hands on unread."""
    return any(
        is_passed_through(each["items"])
        if "items" in each
        else each.get("type") == "object" and _takes_any(each)
        for each in tables().options(node)
    )


def _takes_any(option):
    if isinstance(inner := option.get("additionalProperties"), dict) and "properties" not in option:
        return is_passed_through(inner)
    return option.get("additionalProperties", True) is True and not option.keys() & {
        "properties",
        "patternProperties",
    }


def _others(value):
    """Texts that are like this one."""
    if version := re.fullmatch(r"(v?\d+\.)(\d+)\.(\d+)((?:[-+].*)?)", value):
        major, minor, patch, rest = version.groups()
        return [
            f"{major}{int(minor) + 1}.0{rest}",
            f"{major}{minor}.{int(patch) + 1}{rest}",
            f"{major}{int(minor) - 1}.0{rest}",
        ]
    bumped = re.sub(r"\d(?=\D*$)", lambda digit: str((int(digit[0]) + 1) % 10), value, count=1)
    return [each for each in (bumped, f"{value}x") if each != value]


def candidates(value, node):
    """Values to try in place of `value`, the likeliest to be valid first."""
    for option in tables().options(node):
        kind = option.get("type")
        if "enum" in option:
            yield from option["enum"]
        elif kind == "boolean":
            yield from (each for each in (True, False) if value is not ABSENT or each != node.get("default"))
        elif kind == "integer" and not isinstance(value, str):
            now = (node.get("default") or 0) if value is ABSENT else value
            yield from (now + 1, now + 2, now - 1, 1400)
        elif isinstance(value, SecretStr):
            yield from map(SecretStr, (*_others(value.get_secret_value()), *_TEXTS))
        elif (
            kind == "string" and isinstance(value, str | type(ABSENT)) and not isinstance(value, dict | list)
        ):
            yield from (*(_others(value) if isinstance(value, str) else ()), *_TEXTS)
        elif kind == "array" and (value is ABSENT or isinstance(value, list)):
            items = [] if value is ABSENT else value
            if not any(tables().maps_in(option)):
                yield from (
                    [*items[:-1], each]
                    for each in candidates(items[-1] if items else ABSENT, option["items"])
                )
            yield from [items[:-1]] if items else ()
        elif kind == "object" and "properties" not in option and not any(tables().maps_in(option)):
            given = {} if value is ABSENT else value
            inner = option.get("additionalProperties") or next(
                iter(option.get("patternProperties", {}).values()), True
            )
            yield from [given | {"somethingNew": "x"}] if inner is True else ()
            for key in [*given][:1] or ["other"]:
                each_node = {"type": "string"} if inner is True else inner
                yield from (given | {key: each} for each in candidates(given.get(key, ABSENT), each_node))


def edited(config, changes):
    """A copy, with the value at each path replaced."""
    for path, value in changes.items():
        head, *rest = path
        copy = dict(config) if isinstance(config, dict) else list(config)
        if rest:
            copy[head] = edited(
                copy[head] if isinstance(copy, list) else copy.get(head, {}), {tuple(rest): value}
            )
        elif value is ABSENT:
            del copy[head]
        else:
            copy[head] = value
        config = copy
    return config


def _path(text):
    first, *rest = text.split("/")
    return (f"metalfleet:{first}", *(int(each) if each.isdecimal() else each for each in rest))


def _config(name):
    return {f"metalfleet:{key}": value for key, value in EXAMPLES[name].config.items()}


@cache
def _used():
    """The keys that some example sets. Any other is set in each example that has its table."""
    return {
        (table, key)
        for name in EXAMPLES
        for path, table, given, _ in places(_config(name), _root())
        for key in given
        if _is_within(name, (*path, key))
    }


def _is_within(name, path):
    return join_path(path).removeprefix("metalfleet:").startswith(EXAMPLES[name].within)


def _root():
    return tables().nodes[TOP]


def declared(name):
    return declare(_environment(_config(name)))


def outcomes(name):
    config, example = _config(name), EXAMPLES[name]
    base = declared(name)
    by_hand = defaultdict(list)
    for changes in example.edits:
        by_hand[_path(next(iter(changes)))].append(
            {_path(at): ABSENT if value is None else value for at, value in changes.items()}
        )
    seen, found = set(), []

    def review(keys, changes):
        """False if the edit is not valid."""
        try:
            side = declare(_environment(edited(config, changes)))
        except Failure:
            return False
        if any(side.environment.unworkable()):
            return False
        text = f"{name}: {', '.join(join_path(path) for path in changes)}"
        for way, (old, new) in {text: (base, side), f"{text}, undone": (side, base)}.items():
            if (renamed := aliased(old.environment, new.environment)) != old.environment:
                old = declare(renamed)
            result = compared(old, new, "keys")
            unjudged = tuple(each.effect for each in result.consequences if each.effect.startswith(UNJUDGED))
            is_shown = bool(result.consequences or result.changes)
            found.append(Outcome(keys, way, result.worst, unjudged, is_shown, result.changed))
        return True

    for path, table, given, above in places(config, _root()):
        for key, node in tables().nodes[table]["properties"].items():
            here, value, keys = (*path, key), given.get(key, ABSENT), (*above, (table, key))
            for changes in by_hand.pop(here, ()):
                assert review(keys, changes), f"{name}: the edit of {join_path(here)} is not valid"
            if here in map(_path, example.mistakes):
                assert not any(review(keys, {here: each}) for each in candidates(value, node))
                found.append(Outcome(keys, f"{name}: {join_path(here)}", Level.REFUSED, (), True, True))
            if not _is_within(name, here) or (value is ABSENT and (keys[-1] in _used() or keys[-1] in seen)):
                continue
            # Every value of a short list, and else the first that is valid.
            wanted = (
                3
                if any("enum" in each or each.get("type") == "boolean" for each in tables().options(node))
                else 1
            )
            for other in (each for each in candidates(value, node) if each != value):
                if review(keys, {here: other}):
                    seen.add(keys[-1])
                    if not (wanted := wanted - 1):
                        break
            if value is not ABSENT:
                review(keys, {here: ABSENT})
    assert not by_hand, f"{name}: no such keys: {[*by_hand]}"
    return found


def by_key(results):
    """By table and key, the outcome of each edit to it or under it."""
    found = {title: {key: [] for key in node["properties"]} for title, node in tables().nodes.items()}
    for each in results:
        for title, key in each.keys:
            found[title][key].append(each)
    return found


def walk():
    # A fork would keep pytest's deep stack, and Pulumi's SDK copies the stack for every resource.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), raise_gc_threshold) as pool:
        return [each for results in pool.map(outcomes, EXAMPLES) for each in results]


def _verdict(key, results):
    allowed = [each for each in results if each.has_effect and each.worst is not Level.REFUSED]
    if not allowed:
        return "refused"
    worst = max(each.worst or 0 for each in allowed)
    words = Level(worst).name.lower() if worst else "harmless"
    if any(each.unjudged and each.keys[-1] == key for each in allowed):
        words = "unjudged" if worst == Level.DISRUPTIVE else f"{words} or unjudged"
    return f"{words} or refused" if any(each.worst is Level.REFUSED for each in results) else words


def verdicts(results):
    found = by_key(results)

    def at_and_under(title, key):
        """A table that several keys share may have been edited under only one of them."""
        yield from found[title][key]
        for inner in map(tables().title, tables().maps_in(tables().nodes[title]["properties"][key])):
            for each in found[inner]:
                yield from at_and_under(inner, each)

    return {
        title: {key: _verdict((title, key), [*at_and_under(title, key)]) for key in keys}
        for title, keys in found.items()
    }


if __name__ == "__main__":
    Path(str(EDIT_LEVELS)).write_text(json.dumps(verdicts(walk()), indent=1) + "\n")
