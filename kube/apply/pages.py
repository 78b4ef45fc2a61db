"""The `members` input of a set: each member's JSON text by its name. A large set has pages of such maps.

Pulumi's engine takes time that grows with the square of a map's keys. A page is a map and no text, so that
`pulumi preview --diff` leaves out the members that have not changed.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

_PAGED_FROM, _PAGES = 200, 64


def paged(members: Mapping[str, str]) -> dict[str, Any]:
    """A member's name alone decides its page, so an edit changes one page."""
    if len(members) < _PAGED_FROM:
        return dict(members)
    pages: dict[str, dict[str, str]] = defaultdict(dict)
    for key, text in members.items():
        pages[f"page {zlib.crc32(key.encode()) % _PAGES:02}"][key] = text
    return dict(pages)


def members_in(inputs: Mapping[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in inputs.get("members", {}).items():
        found.update(value if isinstance(value, Mapping) else {name: value})
    return dict(sorted(found.items()))
