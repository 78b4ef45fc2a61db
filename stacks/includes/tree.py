"""Settings in which every value knows the file and line that it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from metalfleet.base.errors import Failure

Place = tuple[str | int, ...]
_NAMED_BY = {"users": "username", "nodes": "hostname", "imports": "cluster"}
"""The lists whose items have no `name`, and what stands for it."""


class Origin(NamedTuple):
    file: str
    line: int = 0
    folder: Path | None = None
    """Where a path that is written here starts, if not in the project's folder."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file

    def error(self, message: str) -> Failure:
        return Failure(f"{self}: {message}")


@dataclass(slots=True)
class Node:
    value: Any
    """A scalar, or a map or list of nodes."""
    origin: Origin
    """For a map or a list, that of the highest layer that has it."""
    hides: tuple[Origin, ...] = ()
    """Where the values are that it replaced."""

    @classmethod
    def of(
        cls, value: Any, origin_at: Callable[[Place], Origin | None], around: Origin, at: Place = ()
    ) -> "Node":
        origin = origin_at(at) or around
        if isinstance(value, dict):
            value = {key: cls.of(item, origin_at, origin, (*at, key)) for key, item in value.items()}
        elif isinstance(value, list):
            value = [cls.of(item, origin_at, origin, (*at, index)) for index, item in enumerate(value)]
        return cls(value, origin)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return [item.plain() for item in self.value] if isinstance(self.value, list) else self.value

    def text(self, key: str) -> str | None:
        """That under a key, if this is a map."""
        item = self.value.get(key) if isinstance(self.value, dict) else None
        return item.value if item and isinstance(item.value, str) else None

    def walk(self, at: Place = (), address: tuple[str, ...] = ()) -> Iterator["Found"]:
        """Every node under this one, each before those under it."""
        steps: list[tuple[str | int, str, Node]] = []
        if isinstance(self.value, dict):
            steps = [(key, key, item) for key, item in self.value.items()]
        elif isinstance(self.value, list):
            key = name_key(at[-1])
            steps = [(index, item.text(key) or f"[{index}]", item) for index, item in enumerate(self.value)]
        for step, name, item in steps:
            yield (found := Found((*at, step), (*address, name), item))
            yield from item.walk(found.place, found.address)


class Found(NamedTuple):
    place: Place
    address: tuple[str, ...]
    """The place with each item's name for its index, and so the same in every layer."""
    node: Node


def name_key(of_list: str | int) -> str:
    return _NAMED_BY.get(str(of_list), "name")
