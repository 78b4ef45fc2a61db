"""Keeps secrets out of messages."""

import json
import re
from collections.abc import Iterable
from typing import Any

MASK = "[secret]"


def scrub(message: str, hidden: Iterable[Any]) -> str:
    """A message from elsewhere, without any hidden value that it quotes."""
    for value in sorted({each for each in hidden if isinstance(each, str) and each}, key=len, reverse=True):
        spellings = f"(?:{re.escape(value)}|{re.escape(json.dumps(value)[1:-1])})"
        # Masking a short value inside a longer word would garble the message and give the value away.
        message = re.sub(spellings if len(value) >= 8 else rf"(?<!\w){spellings}(?!\w)", MASK, message)
    return message


def maskable(hidden: Iterable[Any]) -> list[Any]:
    """The secrets of six characters or more. Masking a user name such as `metal` would garble every message."""
    return [each for each in hidden if len(str(each)) >= 6]
