"""Reads an inventory in whichever format it has. A format's reader is imported when it is needed."""

import os
import re
from pathlib import Path

from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError, read_text

_TABLES = ("csv", "eks-anywhere", "netbox")
_DOCUMENT_START = re.compile(r"^(?:[ \t]*[\[{]|---|- |(?:hosts|nodes|apiVersion|platform):)", re.MULTILINE)


def read_inventory(file: str | os.PathLike[str], options: InventoryOptions, base: Path = Path()) -> Inventory:
    """The records in a file. Its path, and any in the options, is relative to `base`."""
    name, path = os.fspath(file), base / file
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InventoryError(f'{name} is a workbook; save the sheet as "CSV UTF-8"')
    text = read_text(path, name)
    if "\0" in text:
        raise InventoryError(f"{name} is not UTF-8 text; save it as UTF-8")
    if not text.strip():
        inventory = Inventory(name, "csv")
    elif _is_table(path, text, options):
        from metalfleet.components.bare_metal.inventory.tables import read_table

        inventory = read_table(name, text, options, base)
    else:
        from metalfleet.components.bare_metal.inventory.documents import read_documents

        inventory = read_documents(name, text, options)
    if not inventory.records and not inventory.mistakes:
        # A failed export looks like this, and would remove every host.
        raise InventoryError(f"{name} lists no host; for an empty fleet, write `hosts: []` in the stack file")
    return inventory


def _is_table(path: Path, text: str, options: InventoryOptions) -> bool:
    if options.format:
        return options.format in _TABLES
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return False
    return path.suffix.lower() in (".csv", ".tsv") or not _DOCUMENT_START.search(text)
