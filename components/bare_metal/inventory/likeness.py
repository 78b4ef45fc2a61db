"""Whether what a table would skip, or keep as mere text, looks like one of its rows."""

import re
from collections.abc import Callable, Sequence

Known = Callable[[str], bool]
"""Whether a cell is the name of a column."""

_MAC_OR_URL = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}|(?!https?:)[a-z][-+\w]*://\S+", re.IGNORECASE)
_IP = re.compile(r"(https?://)?(\d+(\.\d+){3}|\[?[0-9a-f:]*::[0-9a-f:]*\]?)([:/]\S*)?", re.IGNORECASE)
_HAS_ADDRESS = re.compile(r"\d[.:]\d|://")


def is_header(cells: Sequence[str], known: Known) -> bool:
    if _HAS_ADDRESS.search(" ".join(cells)):
        return False
    parts = _parts(cells)
    count = sum(map(known, parts))
    return count >= 2 and 2 * count >= len(parts)


def _parts(cells: Sequence[str]) -> list[str]:
    """Under any separator, since joined files may differ in theirs."""
    return [part for cell in cells for each in re.split(r"[,;\t|]", cell) if (part := each.strip(' "'))]


def is_host(cells: Sequence[str], header: Sequence[str], known: Known) -> bool:
    parts = _parts(cells)
    if len(parts) >= 2 and any(_MAC_OR_URL.fullmatch(part) or _IP.fullmatch(part) for part in parts):
        return True
    # A BMC may be given by its name alone.
    values = [cell for cell, title in zip(cells, header, strict=False) if cell and known(title)]
    return (
        len(cells) == len(header)
        and 2 * len(values) > max(2, sum(map(known, header)))
        and all(re.fullmatch(r"[a-z]\S*", cell, re.IGNORECASE) for cell in values[:2])
        and any(re.search(r"[\d.]", cell) for cell in values)
    )


def holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a quoted cell runs on over other rows, as it does from one ditto mark to the next."""
    first, *others = re.split(r"[\r\n]+", cell.strip(" "))
    if not others or separator not in cell:
        return False
    is_ditto = first[:1] in ("", separator) and others[-1][-1:] in ("", separator)
    is_prose = cell.startswith(("[", "{")) or not re.search(rf"{re.escape(separator)}\S", cell)
    rows = [line.split(separator) for line in others if separator in line]
    return (
        is_ditto
        or (cell.count(separator) >= width - 1 and not is_prose)
        or any(_MAC_OR_URL.fullmatch(part.strip()) for row in rows for part in row)
    )
