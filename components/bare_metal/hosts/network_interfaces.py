"""Bonds, VLANs and routes that many hosts share, filled in with one host's addresses."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface, ip_network
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from metalfleet.base.model import Problem
from metalfleet.components.common.interfaces import Bond, Interface
from metalfleet.kube.objects import without_none

Address = IPv4Interface | IPv6Interface
ANYWHERE = {4: "0.0.0.0/0", 6: "::/0"}

# Parsing addresses is much of the time of a large fleet, and its hosts share gateways and routes.
parsed_address = lru_cache(maxsize=256)(ip_interface)
parsed_ip = lru_cache(maxsize=256)(ip_address)
_network = lru_cache(maxsize=256)(ip_network)


class HostBond(Bond):
    miimon: NonNegativeInt = 100
    """Milliseconds between checks of each link. With 0, the bond does not notice a dead one."""
    lacp_rate: Literal["slow", "fast"] | None = None


class HostInterface(Interface):
    """A physical interface, unless it has `bond` or `vlan`."""

    bond: HostBond | None = None
    prefix: Annotated[int, Field(ge=1, le=128)] | None = None
    """Each host must give it an address in `ipAddresses`. This is the length of one that is written without."""
    ipv6: Literal["dhcp", "slaac"] | None = None

    @property
    def is_static(self) -> bool:
        return self.prefix is not None

    @property
    def ports(self) -> list[str]:
        """The physical interfaces that it stands for."""
        return self.bond.interfaces if self.bond else [] if self.vlan else [self.interface]

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.gateway and not self.is_static:
            yield Problem("gateway", "needs a static address on this interface; add `prefix`")

    def addresses(self, written: str) -> list[Address]:
        """Raises ValueError."""
        return [self._address(each) for each in written.split()]

    def _address(self, text: str) -> Address:
        if "/" not in text and (":" in text) != ((self.prefix or 0) > 32):
            raise ValueError(
                f"{text} needs its own prefix, as the {self.prefix} of this interface does not fit"
            )
        address = parsed_address(text if "/" in text else f"{text}/{self.prefix}")
        network = address.network
        if address.version == 4 and network.prefixlen == 32:
            raise ValueError("Ironic takes no prefix of /32; give that of the host's network")
        ends = (network.network_address, network.broadcast_address)
        if address.version == 4 and network.prefixlen < 31 and address.ip in ends:
            raise ValueError(
                f"{address.ip} is the first or last address of {network}, which no host can have"
            )
        return address


def unreachable(router: str, addresses: Sequence[Address]) -> str | None:
    """Why an interface with these addresses cannot send to a router."""
    ip = parsed_ip(router)
    if any(ip == each.ip for each in addresses):
        return f"{ip} is the host's own address"
    if any(ip in each.network or (ip.is_link_local and ip.version == each.version) for each in addresses):
        return None
    networks = ", ".join(str(each.network) for each in addresses) or "as it has no static address"
    return f"{ip} is outside the host's network, {networks}"


def links(listed: Sequence[HostInterface], macs: Mapping[str, str | None]) -> list[dict[str, Any]]:
    """For network_data.json, each after those that carry it."""
    found: list[dict[str, Any]] = []
    for each in sorted(listed, key=lambda interface: bool(interface.vlan)):
        mac, link = macs[each.mac_source(listed)], {"id": each.interface, "mtu": each.mtu}
        found += [
            {"id": port, "mtu": each.mtu, "type": "phy", "ethernet_mac_address": macs[port]}
            for port in each.ports
        ]
        if each.bond:
            options = {
                "bond_links": each.bond.interfaces,
                "bond_mode": each.bond.mode,
                "bond_miimon": each.bond.miimon,
                "bond_xmit_hash_policy": each.bond.hash_policy,
                "bond_lacp_rate": each.bond.lacp_rate,
            }
            found.append({**link, "type": "bond", "ethernet_mac_address": mac, **options})
        elif each.vlan:
            tagged = {"vlan_link": each.vlan.link, "vlan_id": each.vlan.id, "vlan_mac_address": mac}
            found.append({**link, "type": "vlan", **tagged})
    return [without_none(link) for link in found]


def networks(
    interface: HostInterface,
    listed: Sequence[HostInterface],
    addresses: Sequence[Address],
    gateway: str | None,
) -> list[dict[str, Any]]:
    """Those of one interface. `gateway` is the host's, if this interface reaches it."""
    routes = [(ANYWHERE[parsed_ip(each).version], each) for each in (interface.gateway, gateway) if each]
    routes += [(route.to, route.via) for route in interface.routes]
    found: list[dict[str, Any]] = []
    for address in addresses:
        here = [route for route in routes if not unreachable(route[1], [address])]
        routes = [route for route in routes if route not in here]
        found.append(static_network(address, here))
    found += [{"type": "ipv4_dhcp"}] * interface.uses_dhcp(listed)
    found += [{"type": f"ipv6_{interface.ipv6}"}] * bool(interface.ipv6)
    names = [f"{interface.interface}:{number}" for number in range(len(found))]
    return [
        {"id": name, "network_id": name, "link": interface.interface, **network}
        for name, network in zip(names, found, strict=True)
    ]


def static_network(address: Address, routes: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Each route is a network and its router."""
    return {
        "type": f"ipv{address.version}",
        "ip_address": str(address.ip),
        "netmask": str(address.netmask),
        "routes": [_route(*route) for route in routes],
    }


def _route(to: str, via: str) -> dict[str, str]:
    network = _network(to)
    return {"network": str(network.network_address), "netmask": str(network.netmask), "gateway": via}
