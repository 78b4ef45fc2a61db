"""What the readers of other tools' formats share."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from metalfleet.components.bare_metal.hosts.macs import mac_address
from metalfleet.components.bare_metal.inventory.layers import as_record
from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.manifest_secrets import Secrets
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, Record, given

NO_BMC = "is not in a file of this kind; give it in hostOverrides"


@dataclass
class Reading:
    """Of one file."""

    inventory: Inventory
    options: InventoryOptions
    secrets: Secrets


class Reader(NamedTuple):
    """Turns one entry of a format into a record."""

    read: Callable[[Fields, Reading], Record]
    unimportant: Collection[str] = ()
    """The fields that are known not to matter."""

    def add(self, place: str, entry: Any, reading: Reading) -> None:
        inventory = reading.inventory
        if not isinstance(entry, dict):
            inventory.mistakes.append(f"{inventory.file}, {place}: must be a map of keys to values")
            return
        fields = Fields(entry)
        record = self.read(fields, reading)
        record.place = place
        fields.account(self.unimportant, inventory, record)
        inventory.add(record)


def new_record(data: dict[str, Any], keys: dict[str, str]) -> Record:
    record = as_record("", given(data))
    record.keys = keys
    return record


def name_of(record: Record, name: Any, prefix: str | None) -> None:
    """Name a host of a format in which the name is optional, and may have capitals."""
    if name:
        record.data["name"] = name.strip().lower() if isinstance(name, str) else name
    elif prefix is None:
        record.needs["name"] = (
            "is missing; add it, or set inventory.namePrefix (--name-prefix on the command line) "
            "to name such nodes after their MAC addresses"
        )
    else:
        with suppress(ValueError):
            record.data["name"] = prefix + mac_address(str(record.data.get("bootMACAddress"))).replace(
                ":", ""
            )
