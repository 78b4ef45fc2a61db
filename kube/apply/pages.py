"""The `members` input of a set: JSON text for each member or, in a large set, for each page of members.

Pulumi's engine takes time that grows with the square of a map's keys, and its SDK handles each key many times over.
A page is a JSON object, so `pulumi preview --diff` still shows the one field that changed.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

_PAGED_FROM, _PAGES = 200, 64
_DECODER = json.JSONDecoder()


def paged(members: Mapping[str, str]) -> dict[str, str]:
    """A member's name alone decides its page, so an edit changes one page."""
    if len(members) < _PAGED_FROM:
        return dict(members)
    pages = defaultdict(list)
    for key in sorted(members):
        pages[f"page {zlib.crc32(key.encode()) % _PAGES:02}"].append(f"{json.dumps(key)}:{members[key]}")
    return {name: "{" + ",\n".join(lines) + "}" for name, lines in pages.items()}


def members_in(inputs: Mapping[str, Any]) -> dict[str, str]:
    """A page is split by line, since Pulumi's blanking of a secret can leave text that is no JSON."""
    found = {}
    for name, text in inputs.get("members", {}).items():
        if not text.startswith("{"):
            found[name] = text
            continue
        for line in text[1:-1].split(",\n"):
            key, end = _DECODER.raw_decode(line)
            found[key] = line[end + 1 :]
    return dict(sorted(found.items()))
