"""Field types that several components share."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SecretStr,
    WithJsonSchema,
)

from metalfleet.base import computed
from metalfleet.base.model import Problem, invalid, join_path, reading
from metalfleet.catalog import versions
from metalfleet.kube.objects import mapped


class Ciphertext(SecretStr):
    """Stands for an encrypted value under `check` and `render`, which have no passphrase."""


def readable(secret: SecretStr | None) -> str | None:
    """A secret's text for a check to look at; None if it is absent, still encrypted, or an Output."""
    if secret is None or isinstance(secret, Ciphertext | computed.ComputedSecret):
        return None
    return secret.get_secret_value()


def _secret(value: Any) -> SecretStr:
    if isinstance(value, SecretStr | str):
        return SecretStr(value) if isinstance(value, str) else value
    if computed.is_output(value):
        return computed.secret_stand_in(value)
    raise ValueError("must be text; put it in quotes, or set it with `pulumi config set --secret --path`")


SECURE = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}
T = TypeVar("T")
_LARGEST_PEM = 1 << 20
"""What a Secret can hold."""


def _computable(form: str) -> BeforeValidator:
    return BeforeValidator(
        lambda value: computed.stand_in(value, form) if computed.is_output(value) else value
    )


if TYPE_CHECKING:
    # A field has one type for its argument and its value. With `Any` in it, a caller may give an Output,
    # and code that reads the field is still checked against the other member.
    Secret: TypeAlias = SecretStr | Any
    Computable: TypeAlias = T | Any
    ComputableUrl: TypeAlias = T | Any
    ComputableAddress: TypeAlias = T | Any
    _ComputablePem: TypeAlias = T | Any
else:
    Secret = Annotated[
        SecretStr, PlainValidator(_secret), WithJsonSchema({"anyOf": [{"type": "string"}, SECURE]})
    ]
    """Text that is encrypted in state and masked everywhere else, however it was given. It may be an Output."""
    Computable = Annotated[T, _computable(computed.TEXT)]
    """Public text that may be an Output. `base/computed.py` says what code may do with it."""
    ComputableUrl = Annotated[T, _computable(computed.URL)]
    ComputableAddress = Annotated[T, _computable(computed.ADDRESS)]
    _ComputablePem = Annotated[T, _computable(computed.PEM)]


def matching(pattern: str, description: str, *, limit: int = 253) -> AfterValidator:
    """A check for text that must match a pattern; `description` completes "x is not ..."."""
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if len(value) > limit:
            raise ValueError(f"has {len(value)} characters; the limit is {limit}")
        if not compiled.fullmatch(value):
            raise ValueError(f"{value!r} is not {description}")
        return value

    return AfterValidator(check)


_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"

Name = Annotated[str, matching(_LABEL, "a valid name; use lower-case letters, digits and '-'", limit=63)]
"""A DNS label, as namespaces need."""
DnsName = Annotated[
    str, matching(rf"{_LABEL}(\.{_LABEL})*", "a valid name; use lower-case letters, digits, '-' and '.'")
]
Version = Annotated[str, matching(r"v?\d+\.\d+\.\d+([-+][-+.\w]+)?", "an exact version, such as v1.2.3")]
Rke2Version = Annotated[str, matching(r"v1\.\d+\.\d+\+rke2r\d+", f"an RKE2 release, such as {versions.RKE2}")]
LabelKey = Annotated[
    str,
    matching(rf"({_LABEL}(\.{_LABEL})*/)?{_WORD}", "a label key, such as example.com/rack", limit=317),
]
LabelValue = Annotated[
    str, matching(f"({_WORD})?", "a label value; use letters, digits, '-', '_' and '.'", limit=63)
]
Labels = dict[LabelKey, LabelValue]


@lru_cache(maxsize=1024)
def _address(value: str) -> str:
    try:
        return str(ipaddress.ip_address(value))
    except ValueError:
        raise ValueError(f"{value!r} is not an IP address") from None


def _network(value: str) -> str:
    try:
        network = ipaddress.ip_network(value, strict=False)
    except ValueError:
        network = None
    if network is None or "/" not in value:
        raise ValueError(f"{value!r} is not a network; write it like 192.0.2.0/24")
    return str(network)


def bracketed(address: str) -> str:
    """As it stands in a URL."""
    return f"[{address}]" if ":" in address else address


Port = Annotated[int, Field(ge=1, le=65535)]
Vlan = Annotated[int, Field(ge=1, le=4094)]
IpAddress = Annotated[str, AfterValidator(_address)]
Cidr = Annotated[str, AfterValidator(_network)]


def url(*schemes: str) -> AfterValidator:
    """A check for a URL. One with a login in it is refused, as the cluster would show the password."""

    def check(value: str) -> str:
        if "@" in value.partition("://")[2].partition("/")[0]:
            raise ValueError("holds a login, which previews and the cluster would show; take it out")
        parts = urlsplit(value)
        located = value.startswith("file:///") or parts.hostname
        if parts.scheme not in schemes or not located or re.search(r"\s", value):
            raise ValueError(f"{value!r} is not a URL that starts with {' or '.join(schemes)}://")
        return value

    return AfterValidator(check)


HttpUrl = Annotated[str, url("http", "https")]
HttpsUrl = Annotated[str, url("https")]
ChartRepository = Annotated[str, url("https", "http", "oci")]


def _pem(value: Any) -> Any:
    if isinstance(value, str) and "PRIVATE KEY-----" in value:
        raise ValueError("holds a private key, which would be shown; give only the certificates")
    if isinstance(value, str) and "-----BEGIN CERTIFICATE-----" not in value:
        raise ValueError("is not PEM text; give the file's content, from -----BEGIN CERTIFICATE----- on")
    return value


def _pem_file(value: Any, base: Path) -> Any:
    """An error does not quote the value, which may be a key that was pasted into the wrong place."""
    if not isinstance(value, str) or not value or "\n" in value or "-----" in value:
        return value
    with suppress(OSError, ValueError, RuntimeError):
        if (file := base / Path(value).expanduser()).is_file() and file.stat().st_size <= _LARGEST_PEM:
            return file.read_text(encoding="utf-8-sig")
    raise ValueError(
        "is not PEM text, nor the path of a PEM file of at most 1 MiB that can be read; "
        "give the text from -----BEGIN CERTIFICATE----- on, or a path from the project's folder"
    )


Pem: TypeAlias = _ComputablePem[Annotated[str, BeforeValidator(_pem), reading(_pem_file)]]
"""One or more certificates, as text or as the path of a file."""


def leaves(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Every scalar in nested maps and lists, with its path."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


OPAQUE = ContextVar("opaque", default=False)
"""True while settings are validated that hold a secret at an unknown place: any free-form text may be it."""


def outputs_as_secrets(data: Any) -> Any:
    """For free-form data. Whether an Output is secret is known too late to choose where it goes."""
    if not any(computed.is_output(value) for _, value in leaves(data)):
        return data
    return mapped(data, lambda each: computed.secret_stand_in(each) if computed.is_output(each) else each)


def _values(values: Any) -> Any:
    values = values if computed.is_output(values) else outputs_as_secrets(values)
    problems = [
        Problem(join_path(path), f"YAML read this as the number {value}; put it in quotes")
        for path, value in leaves(values)
        if isinstance(value, float)
        or (type(value) is int and path and str(path[-1]).lower().endswith(("tag", "version")))
    ]
    if problems:
        raise invalid(problems)
    return (
        mapped(values, lambda each: SecretStr(each) if isinstance(each, str) else each)
        if OPAQUE.get()
        else values
    )


Values = Annotated[dict[str, Any], BeforeValidator(_values)]
"""Extra chart values or object fields, laid over the component's own. Secrets in it stay secret."""


def reserved(path: str, values: Mapping[str, Any], settings: Mapping[str, str]) -> Iterator[Problem]:
    """Problems for extra values that would override a dotted key; `settings` says what to use instead."""
    for leaf in {join_path(where) for where, _ in leaves(values)}:
        for key, instead in settings.items():
            if f"{leaf}.".startswith((f"{key}.", f"{key}[")) or key.startswith(f"{leaf}."):
                yield Problem(f"{path}.{key}", f"cannot be overridden here; {instead}")
