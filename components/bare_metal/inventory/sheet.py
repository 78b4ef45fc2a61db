"""CSV as people save it: any usual separator, a title above the header, empty rows and comments."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from metalfleet.base.consequence import abbreviate
from metalfleet.components.bare_metal.inventory.likeness import Known, holds_rows, is_header, is_host
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_MAX_ROWS = 400_000  # NetBox lists many interfaces for each host.
_INVISIBLE = "\ufeff\u200b"
_FORMULA_ERROR = re.compile(r"#(N/[AD]|NV|[A-Z/0]+[!?]|#+)")
"""What a spreadsheet shows in place of a value, such as #REF!."""


def squeezed(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", header.casefold())


@dataclass
class Sheet:
    file: str
    text: str
    separator: str
    header: list[str]
    header_row: int
    known: Known
    is_typed: bool = True
    """False for the cells of a workbook, which no quote or separator can have shifted."""

    def rows(self, inventory: Inventory) -> Iterator[tuple[int, list[str]]]:
        """Each row of data, with the number that a spreadsheet shows for it. A row may end early."""
        rows = list(islice(self._filled(inventory), _MAX_ROWS + 1))
        if len(rows) > _MAX_ROWS:
            raise InventoryError(f"{self.file} has more than {_MAX_ROWS:,} rows, the limit")
        width, named = len(self.header), len(_names(self.header))
        # A separator at the end of every row is a habit. On one row, it may have pushed the cells along.
        usual = max(width, min((len(cells) for _, cells in rows), default=0))
        if short := [str(number) for number, cells in rows if len(cells) < named]:
            inventory.note(
                f"Rows of {self.file} that end early, and so take the defaults: {abbreviate(short)}"
            )
        for number, cells in rows:
            if any(cells[width:]) or (len(cells) > usual and cells[width - 1]):
                inventory.mistakes.append(
                    f"{self.file}, row {number}: has {len(cells)} cells, but the header has {width}; "
                    f"put quotes around a value that holds {self.separator!r}"
                )
            else:
                yield number, cells

    def _filled(self, inventory: Inventory) -> Iterator[tuple[int, list[str]]]:
        number, last, titles, names = 0, (0, 0), [], _names(self.header)
        commented = []
        try:
            for number, raw in enumerate(_reader(self.text, self.separator, strict=True), start=1):
                self._cut_enclosed_rows(number, raw, inventory)
                cells = [cell.strip() for cell in raw]
                if not any(cells) or number == self.header_row:
                    continue
                if self._starts_with_name and _FORMULA_ERROR.fullmatch(cells[0]) and any(cells[1:]):
                    inventory.doubts.append(
                        f"{self.file}, row {number}: its name is the error {cells[0]}; correct its formula"
                    )
                elif self._is_comment(cells):
                    commented += [str(number)] * is_host(cells, self.header, self.known)
                elif number < self.header_row:
                    titles.append((number, cells))
                elif not is_header(cells, self.known):
                    last = number, len(cells)
                    yield number, cells
                elif _names(cells) != names:
                    raise InventoryError(*inventory.doubts, self._two_headers(self.header_row, number))
        except csv.Error as error:
            inventory.mistakes.append(f"{self.file}, row {number + 1}: {error}; check the quotes in this row")
            return
        inventory.doubts += islice(self._lost_in(titles), 1)
        if commented:
            inventory.note(
                f"Rows of {self.file} that start with #, and so are left out: {abbreviate(commented)}"
            )
        if last[0] == number and not self.text.rstrip(" ").endswith(("\n", "\r", '"')):
            self._check_end(*last, inventory)

    def _cut_enclosed_rows(self, number: int, cells: list[str], inventory: Inventory) -> None:
        """They may hold passwords, which must not become a host's text."""
        for index, cell in enumerate(cells):
            if (
                self.is_typed
                and ("\n" in cell or "\r" in cell)
                and holds_rows(cell, self.separator, len(self.header))
            ):
                inventory.doubts.append(
                    f"{self.file}, row {number}, cell {index + 1}: its quotes enclose what looks like further "
                    'rows; remove a ditto mark or a stray ", or put the text on one line'
                )
                cells[index] = ""

    def _lost_in(self, titles: list[tuple[int, list[str]]]) -> Iterator[str]:
        for number, cells in titles[:-1]:
            if is_header(cells, self.known):
                yield self._two_headers(number, self.header_row)
        for number, cells in titles:
            if is_host(cells, self.header, self.known):
                yield (
                    f"{self.file}, row {number}: looks like a host, but the header is in row {self.header_row}; "
                    "move the header above it, or if it is none, start it with '# '"
                )

    def _two_headers(self, first: int, second: int) -> str:
        return (
            f"{self.file}, row {second}: is a second header, unlike that in row {first}; "
            "give every row the same columns, under one header"
        )

    def _check_end(self, number: int, count: int, inventory: Inventory) -> None:
        """For a last row without a line end. Some programs write none, so a whole one must pass."""
        if count < (named := len(_names(self.header))):
            inventory.doubts.append(
                f"{self.file}, row {number}: the file ends after {count} of its {named} cells, as if cut off; "
                "copy the file again, or complete the row"
            )
        else:
            inventory.note(f"Row {number} of {self.file} has no line end; check that its last cell is whole")

    def _is_comment(self, cells: list[str]) -> bool:
        if not cells[0].startswith("#"):
            return False
        # In another first column, such as a password or a row number, "#" can start a value.
        return not any(cells[1:]) or cells[0].startswith("# ") or self._starts_with_name

    @cached_property
    def _starts_with_name(self) -> bool:
        return squeezed(self.header[0]) in ("name", "hostname")


def _names(header: list[str]) -> list[str]:
    """Up to the last column that has one."""
    names = list(map(squeezed, header))
    while names and not names[-1]:
        names.pop()
    return names


def survives(cell: str, width: int) -> bool:
    """Whether a cell of a file with commas reads back as it was written."""
    return (
        cell == cell.strip()
        and not set(cell) & {*_INVISIBLE, "\0", "\r"}
        and not holds_rows(cell, ",", width)
    )


def open_sheet(file: str, text: str, known: Known, expected: str, *, is_typed: bool = True) -> Sheet:
    """Finds the header: the row, under any separator, with the most names that are `known`."""
    text = re.sub(f"[{_INVISIBLE}]", "", text)
    best, most, maybe = None, 1, None
    for separator in _SEPARATORS if is_typed else ",":
        try:
            for number, row in enumerate(islice(_reader(text[:262_144], separator), _TITLE_ROWS), start=1):
                if (count := sum(map(known, row))) > most:
                    header = [cell.strip() for cell in row]
                    best, most = Sheet(file, text, separator, header, number, known, is_typed), count
                elif count and len(row) > 1:
                    maybe = maybe or number
        except csv.Error:
            continue
    if best is None:
        # No cell is quoted here: without a header, any of them may be a password.
        cause = f" has no header in its first {_TITLE_ROWS} rows"
        if maybe:
            cause = f", row {maybe}: if this is the header, only one of its names is known"
        raise InventoryError(
            f"{file}{cause}; it needs columns such as {expected}. "
            "To map other names, set inventory.columns (--column on the command line)"
        )
    return best


def _reader(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
