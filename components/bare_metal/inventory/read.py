"""Reads an inventory in whichever formats its files have. A format's reader is imported when it is needed."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metalfleet.components.bare_metal.inventory.files import (
    WORKBOOKS,
    File,
    Table,
    as_text,
    content_of,
    files_at,
)
from metalfleet.components.bare_metal.inventory.manifest_secrets import Secrets
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.other_kinds import refuse_other_file
from metalfleet.components.bare_metal.inventory.record import (
    MAX_MEBIBYTES,
    MAX_VALUES,
    TOO_MANY_VALUES,
    Inventory,
    InventoryError,
    count_values,
)

Source = str | os.PathLike[str]
_TABLES = ("csv", "eks-anywhere", "netbox")
_DOCUMENT_START = re.compile(
    r"^(?:[ \t]*[\[{]|---|- |(?:hosts|nodes|apiVersion|platform|all):)", re.MULTILINE
)


def read_inventory(
    sources: Source | Sequence[Source], options: InventoryOptions, base: Path = Path()
) -> Inventory:
    """The records in files and folders. Their paths, and any in the options, are relative to `base`."""
    names = [os.fspath(each) for each in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    whole = Inventory(names[0] if len(names) == 1 else "the list of files", "")
    files = [file for name in names for file in files_at(name, base, whole)]
    if options.interfaces and len(files) > 1:
        export = os.path.abspath(base / options.interfaces)  # noqa: PTH100
        files = [file for file in files if os.path.abspath(file.path) != export]  # noqa: PTH100
    whole.paths = [file.path for file in files]
    secrets = Secrets()
    for part in _parts(files, options, base, secrets, whole):
        if part.doubts and not part.records:
            raise InventoryError(*part.mistakes, *part.doubts)
        if not (part.records or part.mistakes or part.is_auxiliary):
            raise _no_host(str(part.file), is_alone=len(files) == 1)
        whole.extend(part)
    if not (whole.records or whole.mistakes):
        raise InventoryError(f"{whole.file} has no file that lists a host")
    secrets.account(whole)
    for record in whole.records if options.lower_case_names else ():
        if isinstance(name := record.data.get("name"), str):
            record.data["name"] = name.lower()
    return whole


def _no_host(name: str, *, is_alone: bool) -> InventoryError:
    """A failed export looks like this, and would remove every host."""
    way_out = (
        "for an empty fleet, write `hosts: []` in the stack file"
        if is_alone
        else "if that is right, remove it"
    )
    return InventoryError(f"{name} lists no host; {way_out}")


def _parts(
    files: Sequence[File], options: InventoryOptions, base: Path, secrets: Secrets, whole: Inventory
) -> Iterator[Inventory]:
    """Every file is parsed before a host is read, as its Secrets may be in a later one."""
    parsed: list[Inventory | tuple[str, list[Any]]] = []
    size = values = 0
    has_workbook = False
    for file in files:
        content = content_of(file.path, file.name)
        refuse_other_file(file.name, content)
        has_workbook |= (
            is_workbook := file.path.suffix.lower() in WORKBOOKS or content.startswith(b"PK\3\4")
        )
        for table in _sheets(file, content, options, whole) if is_workbook else [_as_table(file, content)]:
            size += len(table.text)
            if size > MAX_MEBIBYTES * 2**20:
                raise InventoryError(f"{whole.file} holds more than {MAX_MEBIBYTES} MiB of text, the limit")
            part = _parsed(table, is_workbook or _is_table(file.path, table.text, options), options, base)
            if isinstance(part, tuple):
                secrets.add(*part, whole)
            if len(files) > 1 or is_workbook:
                values += count_values(
                    part[1] if isinstance(part, tuple) else [each.data for each in part.records]
                )
                if values > MAX_VALUES:
                    raise InventoryError(f"{whole.file} {TOO_MANY_VALUES}")
            parsed.append(part)
    if options.sheet and not has_workbook:
        raise InventoryError(f"inventory.sheet: {whole.file} is no workbook; remove the setting")
    for each in parsed:
        if isinstance(each, Inventory):
            yield each
        else:
            from metalfleet.components.bare_metal.inventory.documents import read_documents

            yield read_documents(*each, options, secrets, is_alone=len(files) == 1)


def _as_table(file: File, content: bytes) -> Table:
    return Table(file.name, as_text(content, file.name))


def _sheets(file: File, content: bytes, options: InventoryOptions, whole: Inventory) -> Iterator[Table]:
    from metalfleet.components.bare_metal.inventory.workbooks import sheets_of

    if options.format and options.format not in _TABLES:
        raise InventoryError(f"{file.name} is a workbook, which cannot have the format {options.format}")
    return sheets_of(file.name, content, options.sheet, whole)


def _parsed(
    source: Table, is_table: bool, options: InventoryOptions, base: Path
) -> Inventory | tuple[str, list[Any]]:
    if not source.text.strip():
        return Inventory(source.name, "csv")
    if is_table:
        from metalfleet.components.bare_metal.inventory.tables import read_table

        return read_table(source, options, base)
    from metalfleet.components.bare_metal.inventory.documents import parse

    documents = parse(source.name, source.text)
    return (source.name, documents) if documents else Inventory(source.name, "yaml")


def _is_table(path: Path, text: str, options: InventoryOptions) -> bool:
    if options.format:
        return options.format in _TABLES
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return False
    return path.suffix.lower() in (".csv", ".tsv") or not _DOCUMENT_START.search(text)
