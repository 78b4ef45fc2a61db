"""Reads data that travels in two halves: public JSON text with numbered slots, and the secrets that fill them."""

import json
from collections.abc import Sequence
from typing import Any

from metalfleet.base.masking import MASK

SLOT = "$secret"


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
