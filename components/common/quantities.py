"""Kubernetes' quantities, such as 500m and 16Gi."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from metalfleet.components.common.fields import matching

_UNITS = {
    "m": Decimal("0.001"),
    "": Decimal(1),
    **{unit: Decimal(1000) ** power for power, unit in enumerate("kMGTP", 1)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTP", 1)},
}
_QUANTITY = rf"(\d+(?:\.\d+)?)({'|'.join(_UNITS)})"


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def amount(quantity: str) -> Decimal:
    """A form that settings cannot hold counts as unlimited."""
    found = re.fullmatch(_QUANTITY, quantity)
    return Decimal(found[1]) * _UNITS[found[2]] if found else Decimal("Infinity")


Quantity = Annotated[
    str,
    matching(_QUANTITY, "a quantity, such as 500m, 8 or 16Gi"),
    BeforeValidator(_as_text, json_schema_input_type=str | int),
]
