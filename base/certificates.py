"""Reads certificates."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.x509 import Certificate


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
