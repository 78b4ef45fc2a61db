"""MAC addresses, as people spell them."""

import re
from typing import Annotated

from pydantic import AfterValidator

_SIX_GROUPS = re.compile(r"[0-9a-f]{1,2}([-:. ])(?:[0-9a-f]{1,2}\1){4}[0-9a-f]{1,2}")
_LONG_GROUPS = re.compile(r"[0-9a-f]{4}(?:[-:. ][0-9a-f]{4}){2}|[0-9a-f]{6}[-:]?[0-9a-f]{6}")


def mac_address(value: str) -> str:
    """A MAC address in any usual spelling, in lower case with colons."""
    text = value.strip().lower()
    if groups := _SIX_GROUPS.fullmatch(text):
        return ":".join([group.zfill(2) for group in text.split(groups[1])])
    if _LONG_GROUPS.fullmatch(text):
        return bytes.fromhex(re.sub("[-:. ]", "", text)).hex(":")
    if re.fullmatch(r"[0-9]{1,11}|[0-9]+([.,][0-9]+)?e\+[0-9]+|[0-9]+[.,]0+", text):
        raise ValueError(
            f"{value!r} is not a MAC address; if a spreadsheet made a number of it, type it as text"
        )
    raise ValueError(f"{value!r} is not a MAC address; write it like 52:54:00:aa:10:07")


Mac = Annotated[str, AfterValidator(mac_address)]
