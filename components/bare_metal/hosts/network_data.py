"""A host's static addresses, and OpenStack's network_data.json that carries them."""

import ipaddress
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator

from metalfleet.base.model import Model, Problem, join_path
from metalfleet.components.bare_metal.hosts.network_schema import schema_problems
from metalfleet.components.common.fields import IpAddress, Vlan, leaves

DOCUMENT_KEYS = ("links", "networks", "services")
SHORT_KEYS = ("address", "gateway", "nameservers", "vlan")

# Parsing addresses is much of the time of a large fleet, and its hosts share gateways.
_interface = lru_cache(maxsize=256)(ipaddress.ip_interface)
_ip = lru_cache(maxsize=256)(ipaddress.ip_address)


def _with_prefix(value: str) -> str:
    try:
        if "/" in value:
            return str(_interface(value))
    except ValueError:
        pass
    raise ValueError(f"{value!r} is not an address with its prefix; write it like 192.0.2.10/24")


class NetworkData(Model):
    """One address on the boot interface, or a whole network_data.json: links, networks and services."""

    address: Annotated[str, AfterValidator(_with_prefix)] | None = None
    gateway: IpAddress | None = None
    nameservers: list[IpAddress] | None = None
    vlan: Vlan | None = None
    links: list[dict[str, Any]] | None = None
    networks: list[dict[str, Any]] | None = None
    services: list[dict[str, Any]] | None = None

    def problems(self) -> Iterator[Problem]:
        if any(getattr(self, key) is not None for key in DOCUMENT_KEYS):
            yield from self._document_problems()
        elif self.address is None:
            yield Problem("address", "is required; for a host that uses DHCP, set networkData to null")
        elif self.gateway:
            own, gateway = _interface(self.address), _ip(self.gateway)
            if gateway == own.ip:
                yield Problem("gateway", f"{gateway} is the host's own address")
            elif gateway not in own.network and not (
                gateway.is_link_local and gateway.version == own.version
            ):
                yield Problem("gateway", f"{gateway} is outside the host's network, {own.network}")

    def _document_problems(self) -> Iterator[Problem]:
        for key in SHORT_KEYS:
            if getattr(self, key) is not None:
                yield Problem(key, "cannot be combined with links, networks and services; keep one form")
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

    def unworkable(self) -> Iterator[Problem]:
        if self.address is None:
            yield from schema_problems(self.document(None))
        elif self.address.endswith("/32") and ":" not in self.address:
            yield Problem("address", "Ironic takes no prefix of /32; give that of the host's network")

    @property
    def addresses(self) -> list[str]:
        """The host's static IP addresses, without prefixes, in either form."""
        written = [self.address, *(network.get("ip_address") for network in self.networks or ())]
        return [address.partition("/")[0] for address in written if isinstance(address, str)]

    def document(self, mac: str | None) -> dict[str, Any]:
        """The content of network_data.json, for the host that boots from `mac`."""
        if self.address is None:
            return {"services": [], **self.to_dict(*DOCUMENT_KEYS)}
        own = _interface(self.address)
        links: list[dict[str, Any]] = [{"id": "boot", "type": "phy", "ethernet_mac_address": mac}]
        if self.vlan:
            tagged = {"vlan_link": "boot", "vlan_id": self.vlan, "vlan_mac_address": mac}
            links.append({"id": f"vlan{self.vlan}", "type": "vlan", **tagged})
        anywhere = "0.0.0.0" if own.version == 4 else "::"
        default_route = {"network": anywhere, "netmask": anywhere, "gateway": self.gateway}
        network = {
            "id": "static",
            "network_id": "static",
            "type": f"ipv{own.version}",
            "link": links[-1]["id"],
            "ip_address": str(own.ip),
            "netmask": str(own.netmask),
            "routes": [default_route] if self.gateway else [],
        }
        services = [{"type": "dns", "address": server} for server in self.nameservers or ()]
        return {"links": links, "networks": [network], "services": services}
