"""YAML and JSON, read so that a MAC address, serial or password made of digits stays as it was typed."""

import json
import re
from dataclasses import dataclass
from typing import Any

import yaml

from metalfleet.base.yaml_reading import Limits, YamlError, events
from metalfleet.components.bare_metal.inventory.record import (
    MAX_DEPTH,
    MAX_EXPANDED_MEBIBYTES,
    MAX_VALUES,
    TOO_MANY_VALUES,
    most_values_in,
)
from metalfleet.kube.objects import mapped

_LIMITS = Limits(depth=MAX_DEPTH, aliased_mebibytes=MAX_EXPANDED_MEBIBYTES)
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, the limit"
_PASSED = {
    "depth": _TOO_DEEP,
    "aliased_values": f"aliases stand for more than {_LIMITS.aliased_values:,} values, the limit",
    "aliased_mebibytes": f"aliases stand for more than {MAX_EXPANDED_MEBIBYTES} MiB of text, the limit",
}
_TYPED = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?|true|True|TRUE|false|False|FALSE")
_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "map", "seq")}
_NO_KEY = object()


class Unquoted(str):
    """Text that was written like a number or a truth value. The field that gets it decides which it is."""

    __slots__ = ()


class Located(dict[str, Any]):
    """A map that knows where it starts."""

    __slots__ = ("line",)
    line: int


def place_of(value: Any, otherwise: str) -> str:
    return f"line {value.line}" if isinstance(value, Located) else otherwise


def typed(value: Any) -> Any:
    """With numbers and truth values, for data that no model describes."""
    return mapped(value, lambda each: json.loads(each.lower()) if isinstance(each, Unquoted) else each)


def parse_json(text: str) -> Any:
    """Raises ValueError, whose message quotes no value."""
    if most_values_in(text) > MAX_VALUES:
        raise ValueError(TOO_MANY_VALUES)
    try:
        data = json.loads(text, parse_int=_number, parse_float=_number, object_pairs_hook=_without_repeats)
        if re.search(r"\\u[dD][89a-fA-F]", text):
            json.dumps(data, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError(
            "has half of a character, a lone escape from \\ud800 to \\udfff; remove it"
        ) from None
    except json.JSONDecodeError as error:
        cause = error.msg
        if text.startswith(("/", "#"), error.pos):
            cause = "it has no comments; remove this one"
        elif text.startswith(("]", "}"), error.pos) and text[: error.pos].rstrip().endswith(","):
            cause = "remove the comma before this bracket"
        raise ValueError(f"line {error.lineno}, column {error.colno}: is not JSON: {cause}") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        nested = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        if not nested:
            return data
        level = [item for each in nested for item in each]
    raise ValueError(_TOO_DEEP)


def _number(text: str) -> str:
    """One that no field could hold stays text, as in YAML."""
    return Unquoted(text) if len(text) < 100 else text


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"has the key {key!r} twice in one object; keep one")
        data[key] = value
    return data


def parse_yaml(text: str) -> list[Any]:
    """The documents that are not empty. Raises ValueError, whose message quotes no value."""
    # From events, because PyYAML's constructor is several times slower.
    builder = _Builder()
    try:
        for event in events(text, _LIMITS):
            builder.take(event)
    except YamlError as error:
        if not error.line:
            raise ValueError("holds a control character, which YAML does not allow") from None
        cause = _PASSED.get(error.limit, f"is not YAML: {error}")
        raise ValueError(f"line {error.line}, column {error.column}: {cause}") from None
    except ValueError as error:
        mark = event.start_mark
        raise ValueError(f"line {mark.line + 1}, column {mark.column + 1}: {error}") from None
    return [document for document in builder.documents if document is not None]


@dataclass(slots=True)
class _Collection:
    value: Any
    anchor: str | None = None
    braces: bool = False
    key: Any = _NO_KEY


class _Builder:
    def __init__(self) -> None:
        self.documents: list[Any] = []
        self.unfinished = [_Collection(self.documents)]
        self.anchors: dict[str | None, Any] = {}
        self.values = 0

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.ScalarEvent):
            if not event.value and not event.style and self.unfinished[-1].braces:
                raise ValueError("a key has no value; put quotes around text that holds a comma")
            self._finish(_scalar(event), event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            value: Any = []
            if isinstance(event, yaml.MappingStartEvent):
                value = Located()
                value.line = event.start_mark.line + 1  # type: ignore[union-attr]
            self.unfinished.append(_Collection(value, event.anchor, bool(event.flow_style)))
            self.anchors.pop(event.anchor, None)
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self.unfinished.pop()
            if isinstance(done.value, dict) and "<<" in done.value:
                _merge(done.value)
            self._finish(done.value, done.anchor)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise ValueError(
                    "is an alias of no earlier anchor; put quotes around text that starts with *"
                )
            self._finish(self.anchors[event.anchor], None)

    def _finish(self, value: Any, anchor: str | None) -> None:
        if anchor:
            self.anchors[anchor] = value
        parent = self.unfinished[-1]
        self.values += parent.key is not _NO_KEY or isinstance(parent.value, list)
        if self.values > MAX_VALUES:
            raise ValueError(TOO_MANY_VALUES)
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is not _NO_KEY:
            parent.value[parent.key] = value
            parent.key = _NO_KEY
        elif not isinstance(value, str):
            raise ValueError("a key must be text; if this is a template, fill it in first")
        elif value in parent.value:
            raise ValueError(f"has the key {value!r} twice; keep one, or start a new entry with '-'")
        else:
            parent.key = str(value)


def _scalar(event: yaml.ScalarEvent) -> str | None:
    text: str = event.value
    if event.tag is not None and event.tag not in _TAGS:
        raise ValueError("has a YAML tag; put quotes around text that starts with !")
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    if text in _NULLS:
        return None
    return Unquoted(text) if _TYPED.fullmatch(text) else text


def _merge(data: dict[str, Any]) -> None:
    sources = data.pop("<<")
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise ValueError("`<<` takes a map or a list of maps")
        for key, value in source.items():
            data.setdefault(key, value)
