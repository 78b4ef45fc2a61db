"""A host's network in each form that it can be written in, and the Secret's content that carries it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr

from metalfleet.base.model import Model, Problem, join_path, nearest, repeats
from metalfleet.components.bare_metal.hosts import network_interfaces
from metalfleet.components.bare_metal.hosts.macs import Mac
from metalfleet.components.bare_metal.hosts.network_interfaces import (
    ANYWHERE,
    Address,
    HostInterface,
    parsed_address,
    parsed_ip,
    unreachable,
)
from metalfleet.components.bare_metal.hosts.network_nmstate import public_part
from metalfleet.components.bare_metal.hosts.network_schema import document_problems
from metalfleet.components.common.fields import IpAddress, Secret, Vlan, leaves, readable
from metalfleet.components.common.interfaces import InterfaceName, interface_problems, second_gateways

DOCUMENT_KEYS = ("links", "networks", "services")
FORMS = {
    "nmstate": ("nmstate", "nmstateKey"),
    "links": DOCUMENT_KEYS,
    "interfaces": ("interfaces", "ipAddresses", "bootInterface", "gateway", "nameservers"),
    "address": ("address", "vlan", "gateway", "nameservers"),
}
"""The keys that each form takes. Any takes `macAddresses`, which only says what the machine has."""


def _with_prefix(value: str) -> str:
    try:
        if "/" in value:
            return str(parsed_address(value))
    except ValueError:
        pass
    raise ValueError(f"{value!r} is not an address with its prefix; write it like 192.0.2.10/24")


def _addresses(value: str) -> str:
    try:
        found = [(each, parsed_address(each)) for each in re.findall(r"[^\s|,;]+", value)]
    except ValueError:
        found = []
    if not found:
        raise ValueError(f"{value!r} is not an IP address; write it like 192.0.2.10 or 192.0.2.10/24")
    return " ".join(str(address if "/" in text else address.ip) for text, address in found)


def _nmstate(secret: SecretStr) -> SecretStr:
    if (text := readable(secret)) is not None:
        public_part(text)
    return secret


class NetworkData(Model):
    """One `address` on the boot interface, a list of `interfaces`, a whole network_data.json, or `nmstate`."""

    address: Annotated[str, AfterValidator(_with_prefix)] | None = None
    gateway: IpAddress | None = None
    """Of the default route. With `interfaces`, it goes to the one whose network holds it."""
    nameservers: list[IpAddress] | None = None
    vlan: Vlan | None = None
    interfaces: Annotated[list[HostInterface], Field(min_length=1, max_length=256)] | None = None
    """Interfaces, bonds and VLANs, usually from the defaults or a group. See [networks](host-networks.md)."""
    boot_interface: InterfaceName | None = None
    """The physical interface that has `bootMACAddress`, and so needs no entry in `macAddresses`."""
    mac_addresses: dict[InterfaceName, Mac] | None = None
    """By physical interface. In a table, a column such as `mac.eno1`."""
    ip_addresses: dict[InterfaceName, Annotated[str, AfterValidator(_addresses)]] | None = None
    """By interface, with spaces between several. In a table, a column such as `ip.bond0`."""
    links: list[dict[str, Any]] | None = None
    networks: list[dict[str, Any]] | None = None
    services: list[dict[str, Any]] | None = None
    nmstate: Annotated[Secret, AfterValidator(_nmstate)] | None = None
    """Text that is passed on unchanged, for a site whose images read NMState."""
    nmstate_key: Literal["nmstate", "networkData"] | None = None
    """Where its Secret holds it: `nmstate` for OpenShift, `networkData` for SUSE Edge."""

    def problems(self) -> Iterator[Problem]:
        given = [key for key, value in self.to_data().items() if value is not None and key != "macAddresses"]
        form = form_of(dict.fromkeys(given, True)) or "address"
        if strays := [key for key in given if key not in FORMS[form]]:
            other = "links, networks and services" if form == "links" else form
            instead = "give it in ipAddresses, or set interfaces to null" if form == "interfaces" else None
            for key in strays:
                way_out = key == "address" and instead
                yield Problem(key, f"cannot be combined with {other}; {way_out or 'keep one form'}")
        elif form == "nmstate":
            yield from self.paired("nmstate", "nmstate_key")
        elif form == "links":
            yield from self._document_problems()
        elif form == "interfaces":
            yield from self._interfaces_problems()
        elif self.address is None:
            yield Problem("address", "is required; for a host that uses DHCP, set networkData to null")
        elif self.gateway and (why := unreachable(self.gateway, [parsed_address(self.address)])):
            yield Problem("gateway", why)

    def _document_problems(self) -> Iterator[Problem]:
        for key in ("links", "networks"):
            if not getattr(self, key):
                yield Problem(key, "is required in a network_data.json document")
        links = [link.get("id") for link in self.links or ()]
        for index, network in enumerate(self.networks or ()):
            if links and network.get("link") not in links:
                yield Problem(f"networks[{index}].link", "must be the id of one of the links")
        for path, value in leaves(self.to_dict(*DOCUMENT_KEYS)):
            if not isinstance(value, str | int | float | None):
                yield Problem(join_path(path), "must be plain text or a number")

    def _interfaces_problems(self) -> Iterator[Problem]:
        if not (listed := self.interfaces):
            yield Problem(
                "interfaces", "is required, in hostDefaults or a group, to say what has each address"
            )
            return
        for problem in (*interface_problems(listed), *second_gateways(listed)):
            yield problem.under("interfaces")
        ports = [port for each in listed for port in each.ports]
        if self.boot_interface and self.boot_interface not in ports:
            reason = f"{self.boot_interface} is no physical interface of the list"
            yield Problem("bootInterface", f"{reason}; {nearest(self.boot_interface, ports)}")
        for port in ports:
            if port != self.boot_interface and port not in (self.mac_addresses or ()):
                reason = f"is required (in a table, as mac.{port}); or name it in bootInterface if it boots"
                yield Problem(f"macAddresses.{port}", reason)
        if found := [*self._address_problems(listed)]:
            yield from found
        else:
            yield from self._router_problems(listed)

    def _address_problems(self, listed: list[HostInterface]) -> Iterator[Problem]:
        written, named = self.ip_addresses or {}, {each.interface: each for each in listed}
        for name, each in named.items():
            if each.is_static and name not in written:
                yield Problem(
                    f"ipAddresses.{name}", f"is required, as in a column ip.{name}, since it has `prefix`"
                )
        for name, text in written.items():
            try:
                if name not in named:
                    raise ValueError(f"the host has no such interface; {nearest(name, named)}")
                if not named[name].is_static:
                    raise ValueError("its interface takes no static address; give that a `prefix`")
                named[name].addresses(text)
            except ValueError as error:
                yield Problem(f"ipAddresses.{name}", str(error))

    def _router_problems(self, listed: list[HostInterface]) -> Iterator[Problem]:
        for index, each in enumerate(listed):
            routers = {"gateway": each.gateway} | {
                f"routes[{n}].via": it.via for n, it in enumerate(each.routes)
            }
            for key, router in routers.items():
                if router and (why := unreachable(router, self._assigned[each.interface])):
                    yield Problem(f"interfaces[{index}].{key}", why)
            if self.gateway and each.gateway and (":" in self.gateway) == (":" in each.gateway):
                yield Problem("gateway", f"{each.interface} has the default route already; keep one")
        every = [address for addresses in self._assigned.values() for address in addresses]
        if self.gateway and (why := unreachable(self.gateway, every)):
            yield Problem("gateway", why)
        elif self.gateway and len(self._reaching_gateway()) > 1:
            yield Problem("gateway", "is reached from several interfaces; give it as the `gateway` of one")

    @cached_property
    def _assigned(self) -> dict[str, list[Address]]:
        written = self.ip_addresses or {}
        return {
            each.interface: each.addresses(written.get(each.interface, "")) for each in self.interfaces or ()
        }

    def _reaching_gateway(self) -> list[str]:
        assigned = self._assigned.items()
        return [
            name for name, addresses in assigned if self.gateway and not unreachable(self.gateway, addresses)
        ]

    @property
    def needs_boot_mac(self) -> str | None:
        """The key that refers to the host's boot MAC address, if one does."""
        return "address" if self.address else "bootInterface" if self.boot_interface else None

    def misfits(self, boot_mac: str) -> Iterator[Problem]:
        """What does not suit the host's boot MAC address."""
        macs = self._macs(boot_mac)
        if self.boot_interface and macs[self.boot_interface] != boot_mac:
            reason = f"differs from bootMACAddress, though {self.boot_interface} is the bootInterface"
            yield Problem(f"macAddresses.{self.boot_interface}", reason)
        names = [*macs]
        for index, first in repeats(macs.values()):
            reason = f"{macs[names[index]]} already belongs to {names[first]}; give each interface its own"
            yield Problem(f"macAddresses.{names[index]}", reason)

    def _macs(self, boot_mac: str | None) -> dict[str, str | None]:
        return {
            **({self.boot_interface: boot_mac} if self.boot_interface else {}),
            **(self.mac_addresses or {}),
        }

    def unworkable(self) -> Iterator[Problem]:
        if self.links:
            yield from document_problems(self.document(None))
        elif self.address and self.address.endswith("/32") and ":" not in self.address:
            yield Problem("address", "Ironic takes no prefix of /32; give that of the host's network")

    @cached_property
    def _public_nmstate(self) -> dict[str, Any]:
        text = readable(self.nmstate)
        return {} if text is None else public_part(text)

    @cached_property
    def addresses(self) -> list[str]:
        """The host's static IP addresses, without prefixes, in any form."""
        written = [self.address, *(network.get("ip_address") for network in self.networks or ())]
        written += " ".join((self.ip_addresses or {}).values()).split()
        written += [value for path, value in leaves(self._public_nmstate) if path[3::2] == ("address", "ip")]
        return [address.partition("/")[0] for address in written if isinstance(address, str)]

    @property
    def macs(self) -> list[str]:
        """Those that it names, in any form and spelling."""
        written = [link.get("ethernet_mac_address") for link in self.links or ()]
        written += [each.get("mac-address") for each in self._public_nmstate.get("interfaces", ())]
        return [each for each in (*written, *(self.mac_addresses or {}).values()) if isinstance(each, str)]

    def document(self, mac: str | None) -> dict[str, Any]:
        """The content of network_data.json, for the host that boots from `mac`."""
        services = [{"type": "dns", "address": server} for server in self.nameservers or ()]
        if listed := self.interfaces:
            networks, routed = [], self._reaching_gateway()
            for each in listed:
                gateway = self.gateway if each.interface in routed else None
                networks += network_interfaces.networks(each, listed, self._assigned[each.interface], gateway)
            links = network_interfaces.links(listed, self._macs(mac))
            return {"links": links, "networks": networks, "services": services}
        if self.address is None:
            return {"services": [], **self.to_dict(*DOCUMENT_KEYS)}
        links = [{"id": "boot", "type": "phy", "ethernet_mac_address": mac}]
        if self.vlan:
            tagged = {"vlan_link": "boot", "vlan_id": self.vlan, "vlan_mac_address": mac}
            links.append({"id": f"vlan{self.vlan}", "type": "vlan", **tagged})
        routes = [(ANYWHERE[parsed_ip(self.gateway).version], self.gateway)] if self.gateway else []
        network = network_interfaces.static_network(parsed_address(self.address), routes)
        network |= {"id": "static", "network_id": "static", "link": links[-1]["id"]}
        return {"links": links, "networks": [network], "services": services}

    def shown(self) -> dict[str, Any]:
        """For a review, which names each interface and holds no secret."""
        if self.nmstate:
            return self._public_nmstate
        shown = self.to_dict()
        if self.interfaces:
            shown["interfaces"] = [{"name": each.pop("interface"), **each} for each in shown["interfaces"]]
        else:
            shown.pop("macAddresses", None)
        return shown


def form_of(data: dict[str, Any]) -> str | None:
    """The form that these keys are part of. None if several forms take them all."""
    for form, keys in FORMS.items():
        if any(data.get(key) is not None for key in keys if key not in ("gateway", "nameservers")):
            return form
    return None
