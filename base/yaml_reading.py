"""Reads YAML that somebody else wrote: within limits, and with errors that quote no value."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, NamedTuple

import yaml

_PASSED = {
    "depth": "nested over {} deep; write it out plainly",
    "values": "over {:,} values once its aliases are expanded; split it, or write it out plainly",
    "aliased_values": "its aliases stand for over {:,} values; use fewer",
    "aliased_mebibytes": "its aliases stand for over {} MiB of text; use fewer",
}


class Limits(NamedTuple):
    """Beyond them a file could crash the C loader, or use up the memory. Each counts what aliases stand for."""

    depth: int = 100
    values: float = inf
    aliased_values: int = 2_000_000
    aliased_mebibytes: int = 16


class YamlError(ValueError):
    """Its `line` and `column` count from 1, and are 0 where the text as a whole is at fault.

    :param limit: The field of `Limits` that was passed, if one was.
    """

    def __init__(self, problem: str, mark: Any = None, limit: str = "") -> None:
        super().__init__(problem)
        self.line: int = mark.line + 1 if mark else 0
        self.column: int = mark.column + 1 if mark else 0
        self.limit = limit


def load_all(text: str | bytes, limits: Limits, loader: Any = yaml.CSafeLoader) -> list[Any]:
    """The documents that are not empty."""
    for _ in events(text, limits):
        pass
    with _explained(text):
        return [each for each in yaml.load_all(text, loader) if each]


def load(text: str | bytes, limits: Limits, loader: Any = yaml.CSafeLoader) -> Any:
    """The only document."""
    for _ in events(text, limits):
        pass
    with _explained(text):
        return yaml.load(text, loader)


def events(text: str | bytes, limits: Limits) -> Iterator[Any]:
    """The parser's events, up to the one that passes a limit."""
    anchors: dict[str | None, tuple[float, int, int]] = {}
    """The size, height and characters of each. Inside itself it is endless."""
    opened: list[tuple[str | None, float, int, int]] = []
    count = aliased = 0.0
    deepest = characters = aliased_characters = 0
    with _explained(text):
        for event in yaml.parse(text, yaml.CBaseLoader):
            yield event
            if isinstance(event, yaml.ScalarEvent):
                count, characters = count + 1, characters + len(event.value)
                anchors[event.anchor] = 1, 0, len(event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count, deepest, characters))
                anchors[event.anchor] = inf, 0, 0
                count, deepest = count + 1, len(opened)
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, begun, outside, before = opened.pop()
                anchors[anchor] = count - begun, deepest - len(opened), characters - before
                deepest = max(deepest, outside)
            elif isinstance(event, yaml.AliasEvent):
                size, height, length = anchors.get(event.anchor, (1, 0, 0))
                count, characters = count + size, characters + length
                aliased, aliased_characters = aliased + size, aliased_characters + length
                deepest = max(deepest, len(opened) + height)
            if deepest > limits.depth:
                passed = "depth"
            elif count > limits.values:
                passed = "values"
            elif aliased > limits.aliased_values:
                passed = "aliased_values"
            elif aliased_characters > limits.aliased_mebibytes << 20:
                passed = "aliased_mebibytes"
            else:
                continue
            raise YamlError(_PASSED[passed].format(getattr(limits, passed)), event.start_mark, passed)


@contextmanager
def _explained(text: str | bytes) -> Iterator[None]:
    """PyYAML's own messages quote the text, credentials included."""
    try:
        yield
    except yaml.MarkedYAMLError as error:
        mark, problem = error.problem_mark, str(error.problem)
        lines = (text if isinstance(text, bytes) else text.encode()).splitlines()
        if mark and b"".join(lines[mark.line :][:1]).lstrip(b" ").startswith(b"\t"):
            problem = "indent with spaces, not tabs"
        elif "constructor for the tag" in problem:
            problem = "this tag is unknown; put quotes around text that starts with !"
        raise YamlError(problem, mark) from None
    except YamlError:
        raise
    except (yaml.YAMLError, UnicodeError):
        raise YamlError("it is not text") from None
    except (ValueError, LookupError, AttributeError):
        raise YamlError("a number or a date is malformed") from None
