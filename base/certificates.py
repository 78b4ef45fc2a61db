"""Reads certificates."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from metalfleet.base.consequence import Consequence, Level

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_SOON = timedelta(days=30)


def parsed(text: str) -> "list[Certificate]":
    """Those in PEM text; none if it has none, or is damaged."""
    if "-----BEGIN CERTIFICATE-----" not in text:
        return []
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(text.encode())
    except ValueError:
        return []


def summary(text: str) -> str | None:
    """What a reviewer needs to know of the certificates in PEM text."""
    return (
        "; ".join(
            f"{each.subject.rfc4514_string() or 'no subject'}, serial {each.serial_number:x}, "
            f"expires {each.not_valid_after_utc:%Y-%m-%d}"
            for each in parsed(text)
        )
        or None
    )


class Ending(NamedTuple):
    """A certificate that ends within 30 days, or has ended."""

    where: str
    name: str
    end: datetime

    @property
    def is_over(self) -> bool:
        return self.end < datetime.now(UTC)

    @property
    def text(self) -> str:
        """With no count of days, which would give a review a new fingerprint every day."""
        return f"the certificate of {self.name} {'ended' if self.is_over else 'ends'} on {self.end:%Y-%m-%d}; renew it"

    def notice(self) -> Consequence:
        return Consequence(Level.NOTICE, self.text, self.where)


def ending(where: str, text: str) -> Iterator[Ending]:
    """Of those in PEM text. One that the same text holds a renewal of does not count."""
    last: dict[str, datetime] = {}
    for each in parsed(text):
        name = each.subject.rfc4514_string() or f"serial {each.serial_number:x}"
        last[name] = max(last.get(name, each.not_valid_after_utc), each.not_valid_after_utc)
    yield from (Ending(where, name, end) for name, end in last.items() if end < datetime.now(UTC) + _SOON)
