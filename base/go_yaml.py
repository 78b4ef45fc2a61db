"""Reads YAML as the Pulumi CLI does."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from metalfleet.base import yaml_reading
from metalfleet.base.errors import Failure
from metalfleet.base.model import repeats
from metalfleet.base.yaml_reading import Limits, YamlError

_MAX_BYTES, _LIMITS = 1 << 20, Limits(depth=40, values=200_000)
TOO_BIG = "Pulumi cannot pass that much to a program; move long lists, such as hosts, to a file"
_TAG = "tag:yaml.org,2002:"
_FORMS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0[xX]_*[0-9a-fA-F][0-9a-fA-F_]*|0[oO]_*[0-7][0-7_]*|0[bB]_*[01][01_]*|0[0-7_]*|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    """`on`, `no` and `52:54:00:12:34:56` are text, and a repeated key is an error."""

    yaml_implicit_resolvers = {}
    yaml_constructors = {
        _TAG + kind: yaml.CSafeLoader.yaml_constructors[_TAG + kind] for kind in ("null", "str", "seq", "map")
    }

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Merging rewrites a node, and may then repeat a key on purpose.
        if node not in self._checked:
            self._checked.add(node)
            keys = [key for key, _ in node.value]
            for key in (key for key in keys if not isinstance(key, yaml.ScalarNode)):
                raise YamlError("a key must be text; if this is a template, fill it in first", key.start_mark)
            for index, _ in repeats(key.value for key in keys):
                raise YamlError("this key is repeated", keys[index].start_mark)
        super().flatten_mapping(node)


def _typed(_loader: _Loader, node: yaml.Node) -> bool | int | float:
    kind = node.tag.removeprefix(_TAG)
    if kind not in ("bool", "int", "float") or not re.fullmatch(_FORMS[kind], str(node.value)):
        problem = "this value does not fit its tag; put quotes around text that starts with !"
        raise YamlError(problem, node.start_mark)
    text: str = node.value.replace("_", "")
    if kind == "bool":
        return text.lower() == "true"
    if len(text) < 100:
        number = float(text) if kind == "float" else int(text, 8 if re.fullmatch(r"[-+]?0\d+", text) else 0)
        if abs(number) < (float("inf") if kind == "float" else 1 << 63):
            return number
    raise YamlError("this number is too large; if it is text, put it in quotes", node.start_mark)


for _kind, _pattern in _FORMS.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(None, _typed)


Lines = dict[tuple[str | int, ...], tuple[int, bool]]
"""By place: the line of each key or item, and whether nothing at all is written as its value."""


class _LineLoader(_Loader):
    def construct_document(self, node: yaml.Node) -> tuple[Any, Lines]:
        return super().construct_document(node), dict(_lines(node, ()))


def _lines(node: yaml.Node, at: tuple[str | int, ...]) -> Iterator[tuple[Any, tuple[int, bool]]]:
    steps: list[tuple[str | int, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        steps = [(key.value, key, item) for key, item in node.value]
    elif isinstance(node, yaml.SequenceNode):
        steps = [(index, item, item) for index, item in enumerate(node.value)]
    for step, start, item in steps:
        yield (*at, step), (start.start_mark.line + 1, item.tag == f"{_TAG}null" and not item.value)
        yield from _lines(item, (*at, step))


def load_with_lines(file: Path) -> tuple[Any, Lines]:
    return _load(file, _LineLoader) or (None, {})


def load(file: Path) -> Any:
    return _load(file, _Loader)


def _load(file: Path, loader: type[_Loader]) -> Any:
    try:
        with file.open("rb") as stream:
            text = stream.read(_MAX_BYTES + 1)
        if len(text) > _MAX_BYTES:
            raise Failure(f"{file} is over 1 MiB; {TOO_BIG}")
        return yaml_reading.load(text, _LIMITS, loader)
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    except YamlError as error:
        if not error.line:
            raise Failure(f"{file} is not text; save it as UTF-8") from None
        fault = "" if error.limit else "not valid YAML: "
        raise Failure(f"{file}, line {error.line}: {fault}{error}") from None
