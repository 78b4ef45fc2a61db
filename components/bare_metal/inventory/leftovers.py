"""Each field of another tool's file is used, is known not to matter, or is named.

A reader sees an entry only through `Fields`. Whatever it has not taken is accounted for here.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from metalfleet.base.model import join_path
from metalfleet.components.bare_metal.inventory.record import Inventory, Record
from metalfleet.components.common.fields import leaves

FIELDS_LEFT_OUT, COLUMNS_LEFT_OUT = "Fields left out", "Columns left out"
Path = tuple[str | int, ...]

_CONTROLLER = "(bmc|ipmi|i?drac|ilo|irmc|redfish|oob|pm)"
_DISK = "((root|os|install(ation)?)(device|disk|drive)|(boot|system|target)(disk|drive))"
_DECIDING = {
    "bmc.address": rf"{_CONTROLLER}(port|systemid|bridging|(target|transit|local)(address|channel))",
    "bootMACAddress": r"(boot|pxe|provision(ing)?)mac(addr(ess)?)?",
    "rootDeviceHints": rf"{_DISK}(hints?|id|name|path|serial(number)?|wwn|hctl|model)?|hardwareprofile",
    "bootMode": r"\w*(bootmode|secureboot)|(u?efi|legacy)(boot|mode)|u?efi|boottype|(bios|firmware)(mode|type)",
}
_DECIDES = {
    "bmc.address": "which machine is meant",
    "bootMACAddress": "which machine is meant",
    "rootDeviceHints": "which disk is meant",
    "bootMode": "the boot mode",
}


@lru_cache(maxsize=4096)
def decided_by(key: str) -> str | None:
    """The field of a host that a key or header of this name is about, if it picks a machine, disk or boot mode."""
    word = re.sub(r"[\W_]+", "", key.casefold()) if len(key) < 100 else ""
    return next((path for path, pattern in _DECIDING.items() if re.fullmatch(pattern, word)), None)


def doubt(name: str, path: str, way_out: str) -> str:
    return f"{name} may decide {_DECIDES[path]}, and is not understood; {way_out}, or give {path} in hostOverrides"


class Fields:
    """A map that remembers what was taken from it, each with all that lies under it."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._at: Path = ()
        self._taken: set[Path] = set()
        self._noted: set[Path] = set()

    def within(self, *path: str | int) -> "Fields":
        """A part, whose takings count for the whole."""
        part = Fields(self.peek(*path))
        part._at, part._taken, part._noted = self._at + path, self._taken, self._noted
        return part

    def items(self, *path: str | int) -> list["Fields"]:
        found = self.peek(*path)
        return [self.within(*path, index) for index in range(len(found))] if isinstance(found, list) else []

    def peek(self, *path: str | int) -> Any:
        value = self._data
        for key in path:
            if isinstance(value, list) and isinstance(key, int):
                value = value[key] if key < len(value) else None
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    def take(self, *path: str | int) -> Any:
        """For a value that reaches the host, or that is checked."""
        self._taken.add(self._at + path)
        return self.peek(*path)

    def text(self, *path: str | int) -> str | None:
        """Takes nothing if the value is a map or a list."""
        return str(self.take(*path)) if isinstance(self.peek(*path), str | bool) else None

    def flag(self, *path: str | int) -> bool | None:
        """Takes nothing if the value is no truth value."""
        word = str(self.peek(*path)).lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            return None
        self.take(*path)
        return word in ("true", "yes", "on")

    def take_if(self, path: Path, *understood: Any) -> None:
        """For a value that says nothing new."""
        if str(self.peek(*path)).lower() in (str(each).lower() for each in understood):
            self.take(*path)

    def only_note(self, *path: str | int) -> None:
        """For a field that is understood to decide nothing here, whatever its name suggests."""
        self._noted.add(self._at + path)

    def left(self, unimportant: Collection[str]) -> Iterator[tuple[Path, list[Path]]]:
        """Each largest part of which nothing was taken, with the paths of its values that are not blank.

        :param unimportant: Dotted paths, without the positions in lists.
        """
        entered = {path[:end] for path in self._taken | self._noted for end in range(len(path))}
        entered_by_name = _parents(frozenset(unimportant))

        def walk(value: Any, path: Path, name: str) -> Iterator[tuple[Path, list[Path]]]:
            if path in self._taken or name in unimportant:
                return
            if isinstance(value, dict) and (not path or path in entered or name in entered_by_name):
                for key, item in value.items():
                    yield from walk(item, (*path, key), f"{name}.{key}" if name else key)
            elif isinstance(value, list) and (path in entered or name in entered_by_name):
                for index, item in enumerate(value):
                    yield from walk(item, (*path, index), name)
            elif filled := [where for where, leaf in leaves(value, path) if leaf not in (None, "")]:
                yield path, filled

        return walk(self._data, (), "")

    def account(
        self, unimportant: Collection[str], inventory: Inventory, record: Record | None = None
    ) -> None:
        """Note what is left, and doubt the record where that may pick its machine, disk or boot mode."""
        for path, filled in self.left(unimportant):
            inventory.note(FIELDS_LEFT_OUT, join_path(path)[:200])
            if record and not any(path[:end] in self._noted for end in range(len(path) + 1)):
                for where in filled:
                    _doubt(record, where)


def _doubt(record: Record, where: Path) -> None:
    for end, key in enumerate(where, start=1):
        if isinstance(key, str) and (path := decided_by(key)):
            record.doubts.setdefault(path, doubt(join_path(where[:end]), path, "remove it from the file"))


@lru_cache
def _parents(names: frozenset[str]) -> set[str]:
    return {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
