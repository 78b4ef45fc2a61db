"""Kubernetes' quantities, such as 500m and 16Gi."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator

from metalfleet.base.errors import Failure
from metalfleet.components.common.fields import matching


class QuantityError(Failure, ValueError):
    """A `ValueError`, so that validation names the setting."""


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def amount(quantity: str) -> Decimal:
    from lightkube.utils.quantity import parse_quantity

    try:
        return parse_quantity(quantity) or Decimal(0)
    except ValueError:
        raise QuantityError(f"{quantity} is no quantity; write one such as 500m, 8 or 16Gi") from None


Quantity = Annotated[
    str,
    matching(r"(\d+(?:\.\d+)?)(m||k|M|G|T|P|Ki|Mi|Gi|Ti|Pi)", "a quantity, such as 500m, 8 or 16Gi"),
    BeforeValidator(_as_text, json_schema_input_type=str | int),
]
