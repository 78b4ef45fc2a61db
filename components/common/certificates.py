"""Checks on a certificate that the user brings."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise
from typing import TYPE_CHECKING

from metalfleet.base.certificates import parsed
from metalfleet.base.model import Problem

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_BLOCK = re.compile(r"-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----", re.DOTALL)


def blocks(bundle: str) -> dict[str, str]:
    """Each certificate's PEM text, by a key that ignores how its lines are broken."""
    return {"".join(found[1].split()): found[0] for found in _BLOCK.finditer(bundle)}


def certificate_problems(
    hostname: str, *, certificate: str | None, key: str | None, ca: str | None
) -> Iterator[Problem]:
    """Why a client would not accept these for `hostname`. What is absent is not checked."""
    found = {path: parsed(text) for path, text in {"certificate": certificate, "ca": ca}.items() if text}
    if broken := [path for path, certificates in found.items() if not certificates]:
        yield from (
            Problem(path, "is cut short or damaged; give the PEM file's whole content") for path in broken
        )
        return
    chain, authorities = found.get("certificate", []), found.get("ca", [])
    for each in chain:
        if reason := _untimely(each):
            yield Problem("certificate", reason)
    if authorities and all(map(_untimely, authorities)):
        yield Problem("ca", str(_untimely(authorities[0])))
    if chain:
        yield from _name_problems(chain[0], hostname)
        yield from _chain_problems(chain, authorities)
        yield from _key_problems(chain[0], key) if key else ()


def _untimely(certificate: "Certificate") -> str | None:
    now, subject = datetime.now(UTC), certificate.subject.rfc4514_string()
    if now > certificate.not_valid_after_utc:
        return f"{subject} expired on {certificate.not_valid_after_utc:%Y-%m-%d}; renew it"
    if now < certificate.not_valid_before_utc:
        return f"{subject} is not valid until {certificate.not_valid_before_utc:%Y-%m-%d %H:%M} UTC; wait"
    return None


def _name_problems(certificate: "Certificate", hostname: str) -> Iterator[Problem]:
    from cryptography import x509

    names = [
        name.lower()
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value.get_values_for_type(x509.DNSName)
    ]
    if not {hostname, f"*.{hostname.partition('.')[2]}"} & {*names}:
        yield Problem(
            "certificate",
            f"its first certificate is for {', '.join(names) or 'no DNS name'}, not {hostname}; "
            "put the server's own first, with the hostname among its subject alternative names",
        )


def _chain_problems(chain: "list[Certificate]", authorities: "list[Certificate]") -> Iterator[Problem]:
    if not all(_signed(each, issuer) for each, issuer in pairwise(chain)):
        yield Problem("certificate", "is out of order; each certificate must be followed by its issuer")
    elif authorities and not any(_signed(each, issuer) for each in chain for issuer in authorities):
        yield Problem(
            "ca",
            f"does not hold {chain[-1].issuer.rfc4514_string()}, which signed the certificate; "
            "give that CA, or add the intermediate certificates after the server's",
        )
    elif not authorities and _signed(chain[0], chain[0]):
        yield Problem("ca", "is required for a self-signed certificate; give the certificate here too")


def _signed(certificate: "Certificate", issuer: "Certificate") -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def _key_problems(certificate: "Certificate", key: str) -> Iterator[Problem]:
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        private = load_pem_private_key(key.encode(), None)
    except TypeError:
        yield Problem("key", "has a passphrase; give it without one, as `openssl pkey` prints it")
    except ValueError:
        yield Problem("key", "is not a private key in PEM text; give the file's whole content")
    else:
        if private.public_key() != certificate.public_key():
            yield Problem("key", "does not belong to the certificate; give the key that it was issued for")


def is_rsa_key(key: str) -> bool:
    """In PEM text, with no passphrase."""
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        return isinstance(load_pem_private_key(key.encode(), None), RSAPrivateKey)
    except (TypeError, ValueError):
        return False
