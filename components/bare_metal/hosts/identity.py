"""Recognises one machine, however the address of its BMC is spelt."""

import re
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv6Address
from itertools import chain
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import unquote

from metalfleet.components.bare_metal.hosts.bmc import endpoint

_Holder = TypeVar("_Holder")
_NO_SYSTEM = ("", "redfish", "redfish/v1", "redfish/v1/systems")


class Place(NamedTuple):
    """Where a machine is reached, whatever the driver."""

    host: str
    port: int | None
    """None for a usual one."""
    system: str
    """Empty for the BMC's only system."""


def place(address: str) -> Place:
    """Somebody else's host can have an address that metalfleet would refuse, so this takes any text."""
    try:
        _, host, port, path = endpoint(_plain(address))
    except ValueError:
        return Place(address.lower(), None, "")
    if ":" in host:
        host = str(IPv6Address(host).ipv4_mapped or host)
    system = "/".join(filter(None, unquote(path).lower().split("/")))
    return Place(host, None if port in (80, 443) else port, "" if system in _NO_SYSTEM else system)


def _plain(address: str) -> str:
    """With one of two drivers, and without a login or the dot that may end a DNS name."""
    scheme, _, rest = address.strip().lower().rpartition("://")
    authority, slash, path = rest.partition("/")
    authority = re.sub(r"\.(?=:[0-9]+$|$)", "", authority.rpartition("@")[2])
    return f"{'ipmi' if scheme in ('', 'ipmi', 'libvirt') else 'redfish'}://{authority}{slash}{path}"


class Machines(Generic[_Holder]):
    """Who has which boot MAC and which BMC. Each look-up takes constant time."""

    def __init__(self) -> None:
        self._macs: dict[str, list[_Holder]] = defaultdict(list)
        self._bmcs: dict[tuple[str, int | None], dict[str, list[_Holder]]] = defaultdict(dict)

    def add(self, holder: _Holder, *, mac: str | None = None, bmc: str | None = None) -> None:
        if mac:
            self._macs[mac].append(holder)
        if bmc:
            host, port, system = place(bmc)
            self._bmcs[host, port].setdefault(system, []).append(holder)

    def with_mac(self, mac: str | None, *, besides: _Holder | None = None) -> _Holder | None:
        return _first(self._macs.get(mac or "", ()), besides)

    def with_bmc(self, bmc: str | None, *, besides: _Holder | None = None) -> _Holder | None:
        """One BMC can serve several systems, but an address without a system stands for its only one."""
        if not bmc:
            return None
        host, port, system = place(bmc)
        systems = self._bmcs.get((host, port), {})
        alike = (systems.get(system, []), systems.get("", [])) if system else systems.values()
        return _first(chain.from_iterable(alike), besides)


def _first(holders: Iterable[_Holder], besides: _Holder | None) -> _Holder | None:
    return next((holder for holder in holders if holder != besides), None)
