"""Finds an inventory's files, and reads their bytes within the limits."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from metalfleet.components.bare_metal.inventory.record import MAX_MEBIBYTES, Inventory, InventoryError

MAX_FILES = 50_000
WORKBOOKS = (".xlsx", ".xlsm")
# Those of other spreadsheets are here to be refused: their hosts must not go missing.
_IN_A_FOLDER = (".csv", ".tsv", ".yaml", ".yml", ".json", *WORKBOOKS, ".xls", ".xlsb", ".ods", ".numbers")


class File(NamedTuple):
    name: str
    """As the user would name it."""
    path: Path


class Table(NamedTuple):
    """CSV text, from a file or a workbook's sheet."""

    name: str
    text: str
    is_typed: bool = True
    unreadable: Mapping[tuple[int, int], str] = MappingProxyType({})
    """By a row's number and a column's index, why a cell's text is not what somebody meant."""


def files_at(name: str, base: Path, inventory: Inventory) -> list[File]:
    """A file, or those in a folder and its subfolders."""
    if not os.path.isdir(base / name):  # noqa: PTH112  # It takes any text, however long.
        return [File(name, base / name)]
    found = []
    for count, path in enumerate(_walk(base / name)):
        if count == MAX_FILES:
            raise InventoryError(f"{name} has more than {MAX_FILES:,} files, the limit")
        shown = str(name / path.relative_to(base / name))
        if path.name.lower() in ("kustomization.yaml", "kustomization.yml", "kustomization"):
            raise InventoryError(
                f"{shown} can patch hosts or leave them out, and metalfleet does not run it; "
                "name the output of `kubectl kustomize`, or list the files"
            )
        if path.is_dir():
            raise InventoryError(f"{shown} is a link to a folder; list that folder by itself")
        if path.suffix.lower() in _IN_A_FOLDER:
            found.append(File(shown, path))
        else:
            inventory.note("Files left out for their extensions", shown)
    if not found:
        raise InventoryError(f"{name} has no .csv, .tsv, .xlsx, .yaml or .json file")
    return found


def _walk(folder: Path) -> Iterator[Path]:
    """Without hidden files, and the lock file of a workbook that is open."""

    def fail(error: OSError) -> None:
        raise InventoryError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        links = [each for each in folders if Path(parent, each).is_symlink()]
        yield from (Path(parent, each) for each in sorted(files + links) if not each.startswith((".", "~$")))


def content_of(path: Path, name: str) -> bytes:
    limit = MAX_MEBIBYTES * 2**20
    try:
        with path.open("rb") as file:
            # Reading up to the limit at once would allocate that much for each small file.
            content = file.read(2**16)
            content += file.read(limit) if len(content) == 2**16 else b""
    except OSError as error:
        raise InventoryError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit:
        raise InventoryError(f"{name} is larger than {MAX_MEBIBYTES} MiB, the limit for an inventory")
    return content


def as_text(content: bytes, name: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InventoryError(
            f'{name}, line {line}: is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in a spreadsheet)'
        ) from None
    if "\0" in text:
        raise InventoryError(f"{name} is not UTF-8 text; save it as UTF-8")
    return text
