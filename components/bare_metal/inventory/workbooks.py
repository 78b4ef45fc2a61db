"""Excel workbooks, whose sheets are read as the tables that they show."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from typing import Any

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple

from metalfleet.base.model import nearest
from metalfleet.components.bare_metal.inventory.files import Table
from metalfleet.components.bare_metal.inventory.record import MAX_VALUES, Inventory, InventoryError

MAX_UNPACKED_MEBIBYTES = 64
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+):([A-Z]+[0-9]+)["']""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_LAST_ROW = 2**20
_Cells = dict[tuple[int, int], str]
"""By a row's number and a column's index."""


def sheets_of(
    file: str, content: bytes, wanted: str | list[str] | None, inventory: Inventory
) -> Iterator[Table]:
    with _explained(file):
        archive = zipfile.ZipFile(io.BytesIO(content))
        # A member is never unpacked past the size that it declares.
        if sum(each.file_size for each in archive.infolist()) > MAX_UNPACKED_MEBIBYTES * 2**20:
            raise InventoryError(
                f"{file} unpacks to more than {MAX_UNPACKED_MEBIBYTES} MiB, the limit for a workbook; "
                'save the sheet of hosts by itself, or as "CSV UTF-8"'
            )
        book = _opened(content, formulas=False)
        filled = [sheet for sheet in book.worksheets if _is_filled(file, sheet)]
    chosen = _chosen(file, filled, wanted)
    if others := [sheet.title for sheet in filled if sheet not in chosen]:
        inventory.note(f"Sheets of {file} left out", *others)
    for sheet in chosen:
        name = f'{file}, sheet "{sheet.title}"' if len(filled) > 1 else file
        with _explained(file):
            # Only its slow mode, which makes an object of every cell in a range, tells what is merged.
            source = archive.read(sheet._worksheet_path)
            cells, unreadable = _cells(name, sheet)
            if _FORMULA.search(source):
                _mark_uncalculated(
                    name, _opened(content, formulas=True)[sheet.title], sheet, cells, unreadable
                )
            _spread(name, _MERGED.findall(source), cells, unreadable)
        yield Table(name, _as_csv(name, cells), is_typed=False, unreadable=unreadable)


@contextmanager
def _explained(file: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and extensions that it does not keep.
            yield
    except InventoryError:
        raise
    except Exception:  # A damaged archive fails with any error, whose text may quote a cell.
        raise InventoryError(
            f"{file} is not an Excel workbook, or is damaged; save it as .xlsx again"
        ) from None


def _opened(content: bytes, *, formulas: bool) -> Any:
    return openpyxl.load_workbook(
        io.BytesIO(content), read_only=True, data_only=not formulas, keep_links=False
    )


def _visited(name: str, sheet: Any) -> Iterator[tuple[tuple[int, int], Any]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    count = 0
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if (count := count + len(row)) > MAX_VALUES or number > _LAST_ROW:
            raise _too_large(name)
        yield from (((number, index), cell) for index, cell in enumerate(row))


def _too_large(name: str) -> InventoryError:
    return InventoryError(
        f"{name} spans more than {MAX_VALUES:,} cells, the limit; delete its unused rows and columns"
    )


def _is_filled(file: str, sheet: Any) -> bool:
    return any(cell.value is not None for _, cell in _visited(file, sheet))


def _chosen(file: str, sheets: list[Any], wanted: str | list[str] | None) -> list[Any]:
    titled = {sheet.title.strip().casefold(): sheet for sheet in sheets}
    titles = [sheet.title for sheet in sheets]
    if wanted is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        if not visible:
            raise InventoryError(f"{file} has no sheet that is filled in and not hidden")
        if len(visible) > 1:
            raise InventoryError(
                f"{file} has several sheets; name those with the hosts in inventory.sheet (--sheet on the "
                f"command line): {', '.join(titles)}"
            )
        return visible
    names = {each.strip().casefold(): each for each in ([wanted] if isinstance(wanted, str) else wanted)}
    for key, name in names.items():
        if key not in titled:
            raise InventoryError(f'{file} has no sheet "{name}" that is filled in; {nearest(name, titles)}')
    return [titled[key] for key in names]


def _cells(name: str, sheet: Any) -> tuple[_Cells, _Cells]:
    """Each text, and why some are not to be relied on."""
    cells: _Cells = {}
    unreadable: _Cells = {}
    for where, cell in _visited(name, sheet):
        if (value := cell.value) is None:
            continue
        cells[where] = _text(cell)
        if cell.data_type == "e":
            unreadable[where] = f"is the error {value}; correct its formula"
        elif isinstance(value, date | time | timedelta):
            unreadable[where] = (
                "was made a date or a time by the spreadsheet; format it as text and type it again"
            )
        elif not isinstance(value, str) and abs(value) >= 1e15:
            unreadable[where] = (
                "has more digits than a spreadsheet keeps; format it as text and type it again"
            )
        elif cell.font and cell.font.strike:
            unreadable[where] = (
                "is struck through; delete it or its row if it no longer counts, or else the line"
            )
    return cells, unreadable


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float) and value == int(value):
        # A format of zeros shows those that a number has lost at its start.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return str(value)


def _mark_uncalculated(name: str, formulas: Any, results: Any, cells: _Cells, unreadable: _Cells) -> None:
    """A program that writes formulas stores no results. One whose result is empty text has that type."""
    for (where, cell), (_, result) in zip(_visited(name, formulas), _visited(name, results), strict=True):
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            cells[where] = "?"
            unreadable[where] = (
                "is a formula without a result; open the workbook in a spreadsheet and save it"
            )


def _spread(name: str, ranges: list[tuple[bytes, bytes]], cells: _Cells, unreadable: _Cells) -> None:
    """A cell that is merged over several rows, such as a rack's name, counts for each that has other cells."""
    rows, count = {number for number, _ in cells}, 0
    for corners in ranges:
        (top, left), (bottom, _) = (coordinate_to_tuple(each.decode()) for each in corners)
        if (count := count + max(bottom - top, 0)) > MAX_VALUES:
            raise _too_large(name)
        for held in (cells, unreadable):
            if text := held.get((top, left - 1)):
                held |= {(number, left - 1): text for number in range(top + 1, bottom + 1) if number in rows}


def _as_csv(name: str, cells: _Cells) -> str:
    rows: dict[int, dict[int, str]] = {}
    for (number, index), text in cells.items():
        rows.setdefault(number, {})[index] = text
    width = max((index + 1 for _, index in cells), default=0)
    # Cells can share one long text, which a table holds once for each.
    if len(rows) * width > MAX_VALUES or sum(map(len, cells.values())) > MAX_UNPACKED_MEBIBYTES * 2**20:
        raise _too_large(name)
    output = io.StringIO()
    csv.writer(output).writerows(
        [rows[number].get(index, "") for index in range(width)] if number in rows else []
        for number in range(1, max(rows, default=0) + 1)
    )
    return output.getvalue()
