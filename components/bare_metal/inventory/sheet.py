"""CSV as people save it: any usual separator, a title above the header, empty rows and comments."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from metalfleet.components.bare_metal.inventory.record import InventoryError

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
_MAX_ROWS = 400_000  # NetBox lists many interfaces for each host.
_INVISIBLE = "\ufeff\u200b"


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

    def rows(self, mistakes: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row of data, with the number that a spreadsheet shows for it. A row may end early."""
        rows = list(islice(self._filled(mistakes), _MAX_ROWS + 1))
        if len(rows) > _MAX_ROWS:
            raise InventoryError(f"{self.file} has more than {_MAX_ROWS:,} rows, the limit")
        width = len(self.header)
        # A separator at the end of every row is a habit. On one row, it may have pushed the cells along.
        usual = max(width, min((len(cells) for _, cells in rows), default=0))
        for number, cells in rows:
            if any(cells[width:]) or (len(cells) > usual and cells[width - 1]):
                mistakes.append(
                    f"{self.file}, row {number}: has {len(cells)} cells, but the header has {width}; "
                    f"put quotes around a value that holds {self.separator!r}"
                )
            else:
                yield number, cells

    def _filled(self, mistakes: list[str]) -> Iterator[tuple[int, list[str]]]:
        number = 0
        try:
            for number, raw in enumerate(_reader(self.text, self.separator, strict=True), start=1):
                if number > self.header_row and raw:
                    cells = [cell.strip() for cell in raw]
                    if any(cells) and cells != self.header and not self._is_comment(cells):
                        yield number, cells
        except csv.Error as error:
            mistakes.append(f"{self.file}, row {number + 1}: {error}; check the quotes in this row")

    def _is_comment(self, cells: list[str]) -> bool:
        # In another first column, such as a password or a row number, "#" can start a value.
        return cells[0].startswith("#") and (
            not any(cells[1:])
            or cells[0].startswith("# ")
            or squeezed(self.header[0]) in ("name", "hostname")
        )


def open_sheet(file: str, text: str, known: Callable[[str], bool], expected: str) -> Sheet:
    """Finds the header: the row, under any separator, with the most names that are `known`."""
    text = re.sub(f"[{_INVISIBLE}]", "", text)
    best, most = None, 1
    for separator in _SEPARATORS:
        try:
            for number, row in enumerate(islice(_reader(text[:262_144], separator), _TITLE_ROWS), start=1):
                if (count := sum(map(known, row))) > most:
                    best, most = Sheet(file, text, separator, [cell.strip() for cell in row], number), count
        except csv.Error:
            continue
    if best is None:
        # No cell is quoted here: without a header, any of them may be a password.
        raise InventoryError(
            f"{file} has no header in its first {_TITLE_ROWS} rows; it needs columns such as {expected}. "
            "To map other names, set inventory.columns (--column on the command line)"
        )
    return best


def _reader(text: str, separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
