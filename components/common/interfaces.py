"""A server's interfaces, bonds, VLANs and routes. Each component adds where the addresses come from."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal

from pydantic import Field

from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.components.common.fields import Cidr, IpAddress, Vlan, matching

InterfaceName = Annotated[
    str, matching(r"[a-zA-Z]([-.\w]*[a-zA-Z0-9])?", "an interface's name, such as eno1", limit=15)
]
DEFAULT_MTU = 1500


class Bond(Model):
    interfaces: Annotated[list[InterfaceName], Field(min_length=1)]
    """The bond takes the MAC address of the first."""
    mode: Literal[
        "802.3ad", "active-backup", "balance-alb", "balance-rr", "balance-tlb", "balance-xor", "broadcast"
    ]
    hash_policy: Literal["layer2", "layer2+3", "layer3+4"] | None = None


class TaggedLink(Model):
    id: Vlan
    link: InterfaceName
    """The listed interface or bond that carries it."""


class Route(Model):
    to: Cidr
    via: IpAddress

    def problems(self) -> Iterator[Problem]:
        if ip_network(self.to).version != ip_address(self.via).version:
            yield Problem("via", f"{self.via} cannot lead to {self.to}; use an address of the same family")


class Interface(Model):
    """A physical interface, unless it has `bond` or `vlan`."""

    interface: InterfaceName
    """Its name in the server's own system."""
    bond: Bond | None = None
    vlan: TaggedLink | None = None
    mtu: Annotated[int, Field(ge=1280, le=9216)] | None = None
    """A bond gives it to its interfaces. Unset, it is 1500."""
    dhcp: bool | None = None
    """Unset, it uses DHCP unless it has a static address or carries a VLAN."""
    gateway: IpAddress | None = None
    """Of the default route."""
    routes: list[Route] = Field(default_factory=list)

    @property
    def is_static(self) -> bool:
        raise NotImplementedError

    def uses_dhcp(self, listed: Sequence["Interface"]) -> bool:
        carries = any(each.vlan and each.vlan.link == self.interface for each in listed)
        return not (self.is_static or carries) if self.dhcp is None else self.dhcp

    def mac_source(self, listed: Sequence["Interface"]) -> str:
        """The physical interface whose MAC address it has."""
        if self.vlan:
            return next(each for each in listed if each.interface == self.vlan.link).mac_source(listed)
        return self.bond.interfaces[0] if self.bond else self.interface

    def problems(self) -> Iterator[Problem]:
        if self.bond and self.vlan:
            yield Problem("vlan", "cannot be combined with `bond`; list the VLAN as an interface of its own")
        if self.dhcp and self.is_static:
            yield Problem("dhcp", "cannot be combined with a static address; keep one")
        if self.routes and not self.is_static:
            yield Problem("routes", "need a static address on this interface; add one, or let DHCP give them")


def interface_problems(listed: Sequence[Interface]) -> Iterator[Problem]:
    """What is wrong between the interfaces of one server. Each path starts with a position in the list."""
    named = {each.interface: each for each in listed}
    for index, _ in repeats(each.interface for each in listed):
        yield Problem(f"[{index}].interface", "is listed twice; keep one")
    bonded: dict[str, str] = {}
    for index, each in enumerate(listed):
        for member in each.bond.interfaces if each.bond else ():
            if member in named:
                yield Problem(f"[{index}].bond.interfaces", f"{member} has an entry of its own; remove that")
            elif member in bonded:
                yield Problem(
                    f"[{index}].bond.interfaces", f"{member} is in {bonded[member]} already; keep one"
                )
            bonded[member] = each.interface
        if each.vlan is None:
            continue
        carriers = [name for name, other in named.items() if not other.vlan]
        if each.vlan.link not in carriers:
            reason = f"{each.vlan.link} is no listed interface or bond; {nearest(each.vlan.link, carriers)}"
            yield Problem(f"[{index}].vlan.link", reason)
        elif (each.mtu or DEFAULT_MTU) > (most := named[each.vlan.link].mtu or DEFAULT_MTU):
            yield Problem(f"[{index}].mtu", f"is more than the {most} of {each.vlan.link}; set both alike")
    for index, first in repeats(each.vlan and (each.vlan.link, each.vlan.id) for each in listed):
        yield Problem(f"[{index}].vlan", f"is the same as that of {listed[first].interface}; keep one")


def second_gateways(listed: Sequence[Interface]) -> Iterator[Problem]:
    """With two default routes of one family, which one traffic takes is left to chance."""
    for index, first in repeats(each.gateway and ip_address(each.gateway).version for each in listed):
        reason = f"{listed[first].interface} has the default route already; use `routes` here"
        yield Problem(f"[{index}].gateway", reason)
