"""A host as a file gives it, with where it stands, before any default is applied."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metalfleet.base.consequence import abbreviate
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.bmc import with_scheme

MAX_HOSTS = 20_000
MAX_MEBIBYTES = 32
MAX_DEPTH = 32
MAX_VALUES = 2_000_000
MAX_EXPANDED_MEBIBYTES = 64
"""Of the text that aliases stand for, and of the defaults over all hosts."""

_MOST_NAMED = 200

TOO_MANY_VALUES = f"has more than {MAX_VALUES:,} values, the limit"
NEEDS_SCHEME = (
    "does not say which protocol the BMC speaks; set inventory.bmcScheme (--bmc-scheme on the command line) "
    "to one such as redfish-virtualmedia, redfish or ipmi"
)


class InventoryError(Failure):
    """A file cannot be read as an inventory."""

    def __init__(self, *messages: str) -> None:
        super().__init__("\n".join(messages))
        self.messages = messages


@dataclass(slots=True)
class Record:
    place: str
    """Such as `row 3` or `nodes[2]`."""
    data: dict[str, Any]
    """Under the keys of a Host."""
    keys: Mapping[str, str] = field(default_factory=dict)
    """What the file calls a host's field: `column "MAC"` for `bootMACAddress`."""
    needs: dict[str, str] = field(default_factory=dict)
    """Why the file gives no value for a field. It is a mistake unless the stack's settings give one."""
    doubts: dict[str, str] = field(default_factory=dict)
    """Why what the file says about a field is not understood. Only the host's override settles that."""
    optional: Mapping[str, str] = field(default_factory=dict)
    """Fields that the host can load without, each with a way out. A mistake in one is then a doubt."""
    assumed: dict[str, str] = field(default_factory=dict)
    """The note for a field, if neither the file nor the settings give it."""
    file: str | None = None
    """None for a host that is listed in the settings."""
    ragged: bool = False
    """Whether its row has another width than the header, so that a password may be in any column."""

    def seen_from(self, other: "Record") -> str:
        """Its place, for a message about another record."""
        return self.place if self.file in (None, other.file) else f"{self.place} of {self.file}"

    def set_address(self, address: str, scheme: str | None, port: str | None = None) -> None:
        """Set the BMC's address from text that may lack a scheme."""
        full = with_scheme(address, scheme, port)
        put(self.data, ("bmc", "address"), full)
        if full is None:
            self.needs["bmc.address"] = NEEDS_SCHEME


@dataclass
class Inventory:
    file: str | None
    """As the user named it. None for hosts that are listed in the settings."""
    format: str
    records: list[Record] = field(default_factory=list)
    mistakes: list[str] = field(default_factory=list)
    """Those that belong to no host, each with its place."""
    doubts: list[str] = field(default_factory=list)
    """Mistakes like those, in spite of which the hosts can load."""
    paths: list[Path] = field(default_factory=list)
    """Of the files that were read."""
    is_auxiliary: bool = False
    """Whether its file has reason to list no host: it holds Secrets or other objects, beside files that do."""
    _noted: dict[str, dict[str, None]] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        """What the file holds that was left out."""
        return [
            f"{text}: {abbreviate([*names], _MOST_NAMED)}" if names else text
            for text, names in self._noted.items()
        ]

    def add(self, record: Record) -> None:
        if len(self.records) == MAX_HOSTS:
            raise InventoryError(
                f"{self.file or 'the list'} has more than {MAX_HOSTS:,} hosts, the limit; "
                "share them out among several stacks"
            )
        record.file = self.file
        self.records.append(record)

    def note(self, text: str, *names: str) -> None:
        """The names of all calls with one text are listed after it."""
        self._noted.setdefault(text, {}).update(dict.fromkeys(names))

    def extend(self, part: "Inventory") -> None:
        for record in part.records:
            file = record.file
            self.add(record)
            record.file = file
        self.mistakes += part.mistakes
        self.doubts += part.doubts
        self.paths += part.paths
        for text, names in part._noted.items():
            self.note(text, *names)
        formats = [*self.format.split(" and "), *part.format.split(" and ") * bool(part.records)]
        self.format = " and ".join(dict.fromkeys(filter(None, formats)))


def put(data: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for key in path[:-1]:
        data = data.setdefault(key, {})
    data[path[-1]] = value


def most_values_in(json_text: str) -> int:
    """A bound that needs no parsing, which is what would use up the memory."""
    return sum(map(json_text.count, ",[{"))


def count_values(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, items))


def given(data: dict[str, Any]) -> dict[str, Any]:
    """Without what another tool's file leaves blank, which must not hide a default."""
    inner = {key: given(value) if isinstance(value, dict) else value for key, value in data.items()}
    return {key: value for key, value in inner.items() if value not in (None, "", {})}
