"""Reads data that travels in two halves: public JSON text with numbered slots, and the secrets that fill them."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import SecretStr

from metalfleet.base.masking import MASK

SLOT, SHOWN = "$secret", "shown"


class Described(SecretStr):
    """A value that travels in a Secret without being one. Reviews show `shown`, which is saved in clear."""

    def __init__(self, value: str, shown: Any) -> None:
        super().__init__(value)
        self.shown = shown


def secrets_in(secrets: Any) -> dict[str, list[Any]] | None:
    """The values in a secret half; None if it is unknown, or was masked by Pulumi."""
    return json.loads(secrets) if isinstance(secrets, str) and secrets.startswith("{") else None


def unpack(public: str, hidden: Sequence[Any] | None = None) -> Any:
    """The data again. Without the hidden values, each reads as `MASK`."""

    def restore(value: dict[str, Any]) -> Any:
        if SLOT not in value:
            return value
        return hidden[value[SLOT]] if hidden else MASK

    return json.loads(public, object_hook=restore if SLOT in public else None)


def is_edited(old: str | None, new: str | None) -> bool:
    """Whether two public halves differ in more than their descriptions."""
    if old == new or old is None or new is None:
        return old != new
    return f'"{SHOWN}"' not in old + new or bool(unpack(old) != unpack(new))


def described(public: str) -> Any:
    """The data as a review shows it: each hidden value is its description, or `MASK`."""
    return json.loads(public, object_hook=lambda value: value.get(SHOWN, MASK) if SLOT in value else value)
