"""A host's management controller: its address, its login and what its driver can do."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, SecretStr, model_validator

from metalfleet.base.model import Model, Problem, nearest
from metalfleet.components.common.fields import DnsName, Secret, readable


class Driver(NamedTuple):
    redfish: bool
    """Only the Redfish drivers have secure boot and hardware RAID."""
    network_boot: bool
    needs_mac: bool


# baremetal-operator, pkg/hardwareutils/bmc.
_REDFISH = {
    **dict.fromkeys(("redfish", "ilo5-redfish", "idrac-redfish"), Driver(True, True, True)),
    **dict.fromkeys(
        ("redfish-virtualmedia", "ilo5-virtualmedia", "idrac-virtualmedia"), Driver(True, False, False)
    ),
    "redfish-uefihttp": Driver(True, False, True),
}
_PLAIN = {"ipmi": Driver(False, True, False), "libvirt": Driver(False, True, True), **_REDFISH}
DRIVERS = _PLAIN | {f"{name}+{web}": driver for name, driver in _REDFISH.items() for web in ("http", "https")}

_ADDRESS = re.compile(
    r"(?:(?P<scheme>[^:/]*)://)?(?P<host>\[[^]/]*\]|[^:/?#]*)(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<path>/[^?#\s]*)?(?:\?[^#\s]*)?"
)
_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = re.compile(rf"(?![0-9.]+$){_LABEL}(?:\.{_LABEL})*")


class Endpoint(NamedTuple):
    """The parts of a BMC address, spelt so that two addresses can be compared."""

    scheme: str
    host: str
    port: int | None
    """None for the protocol's own."""
    system: str
    """The Redfish system's path, or nothing."""

    @property
    def driver(self) -> Driver:
        return DRIVERS[self.scheme]

    @property
    def origin(self) -> str:
        """Where a Redfish BMC answers."""
        web = "http" if self.scheme.endswith("+http") else "https"
        return f"{web}://{_bracketed(self.host)}{f':{self.port}' if self.port else ''}"


def known_scheme(scheme: str) -> str:
    if scheme.lower() in DRIVERS:
        return scheme.lower()
    if scheme.lower() in ("http", "https"):
        raise ValueError(f"{scheme} does not say how the host boots; use redfish or redfish-virtualmedia")
    raise ValueError(f"{scheme!r} is not a BMC scheme that the operator knows; {nearest(scheme, _PLAIN)}")


@lru_cache(maxsize=32768)
def endpoint(address: str) -> Endpoint:
    """Take an address apart. As for the operator, one without a scheme is IPMI."""
    if "@" in address:
        raise ValueError("holds a login, which the cluster would show; use bmc.username and bmc.password")
    if not (parts := _ADDRESS.fullmatch(address)):
        raise ValueError(
            f"{address!r} is not a BMC address; write it like redfish://192.0.2.1/redfish/v1/Systems/1 "
            "or ipmi://[2001:db8::1]:623"
        )
    scheme = known_scheme("ipmi" if parts["scheme"] is None else parts["scheme"])
    port = int(parts["port"]) if parts["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError(f"{address!r} has the port {port}; use one from 1 to 65535")
    redfish = DRIVERS[scheme].redfish
    usual = 623 if not redfish else 80 if scheme.endswith("+http") else 443
    system = (parts["path"] or "").rstrip("/") if redfish else ""
    return Endpoint(scheme, _host(parts["host"].lower()), None if port == usual else port, system)


def _host(text: str) -> str:
    if len(text) <= 253 and _DNS_NAME.fullmatch(text):
        return text
    try:
        return str(ipaddress.IPv6Address(text[1:-1]) if text[:1] == "[" else ipaddress.IPv4Address(text))
    except ValueError:
        raise ValueError(f"{text!r} is neither an IP address nor a DNS name") from None


def _bracketed(host: str) -> str:
    try:
        return f"[{ipaddress.IPv6Address(host)}]" if ":" in host else host
    except ValueError:
        return host


def with_scheme(address: str, scheme: str | None, port: str | None = None) -> str | None:
    """A full address from a host, an IP with its prefix or a web URL. None if that takes a missing scheme."""
    web, separator, rest = address.rpartition("://")
    if separator and web.lower() not in ("http", "https"):
        return address
    if scheme is None:
        return None
    if web.lower() == "http" and scheme in _REDFISH:
        scheme += "+http"
    host, slash, path = re.sub(r"^([^/]+)/[0-9]{1,3}$", r"\1", rest).partition("/")
    host = _bracketed(host)
    if port and not re.search(r":[0-9]+$", host):
        host += f":{port}"
    return f"{scheme}://{host}{slash}{path}"


def _valid_address(address: str) -> str:
    # Kept as typed: the operator refuses any change to the address of a host that it manages.
    endpoint(address)
    return address


def _not_blank(secret: SecretStr) -> SecretStr:
    if (text := readable(secret)) is not None and not text.strip():
        raise ValueError("is empty, which the operator refuses")
    return secret


Login = Annotated[Secret, AfterValidator(_not_blank)]


class Bmc(Model):
    """How Ironic reaches a host's management controller."""

    address: Annotated[str, AfterValidator(_valid_address)]
    """Such as `redfish-virtualmedia://192.0.2.1/redfish/v1/Systems/1`. The scheme chooses the driver."""
    username: Login | None
    password: Login | None
    credentials_name: DnsName | None = None
    """In place of those two: a Secret in the hosts' namespace that has them. It is left as it is."""
    disable_certificate_verification: bool = False

    @model_validator(mode="before")
    @classmethod
    def _login_elsewhere(cls, data: Any) -> Any:
        is_elsewhere = isinstance(data, Mapping) and (
            data.get("credentialsName") or data.get("credentials_name")
        )
        return {"username": None, "password": None, **data} if is_elsewhere else data

    def problems(self) -> Iterator[Problem]:
        for key in ("username", "password"):
            if self.credentials_name and getattr(self, key) is not None:
                yield Problem(key, "cannot go with `credentialsName`; keep one, or set the other to null")
            elif not self.credentials_name and getattr(self, key) is None and key in self.model_fields_set:
                yield Problem(key, "is required")

    @property
    def endpoint(self) -> Endpoint:
        return endpoint(self.address)

    @property
    def host(self) -> str:
        """The IP address, without brackets, or the DNS name."""
        return self.endpoint.host

    @property
    def network_boot(self) -> bool:
        """Whether the host boots from the provisioning network, and so needs DHCP."""
        return self.endpoint.driver.network_boot
