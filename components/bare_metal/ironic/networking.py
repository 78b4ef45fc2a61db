"""Ironic's network settings, with the rules of its webhook and those that nobody upstream checks."""

from collections.abc import Iterator
from functools import cached_property
from ipaddress import ip_address, ip_network
from itertools import combinations
from typing import Annotated, NamedTuple

from pydantic import Field

from metalfleet.base.model import Model, Problem
from metalfleet.components.bare_metal.hosts.macs import Mac
from metalfleet.components.common.fields import (
    Cidr,
    Computable,
    ComputableAddress,
    ComputableUrl,
    DnsName,
    HttpUrl,
    IpAddress,
    Port,
)


class _Range(NamedTuple):
    path: str
    network: str
    begin: str
    end: str

    def holds(self, address: str) -> bool:
        begin, wanted = ip_address(self.begin), ip_address(address)
        return begin.version == wanted.version and int(begin) <= int(wanted) <= int(ip_address(self.end))

    def problems(self, gateway: str | None) -> Iterator[Problem]:
        for key, address in {
            "rangeBegin": self.begin,
            "rangeEnd": self.end,
            "gatewayAddress": gateway,
        }.items():
            if address and ip_address(address) not in ip_network(self.network):
                yield Problem(key, f"{address} is outside networkCIDR {self.network}")
        if int(ip_address(self.begin)) > int(ip_address(self.end)):
            yield Problem("rangeBegin", f"{self.begin} comes after rangeEnd {self.end}; swap them")
        if gateway and self.holds(gateway):
            yield Problem("gatewayAddress", in_range(gateway, self))


def in_range(address: str, dhcp: _Range) -> str:
    return f"{address} is in the DHCP range {dhcp.begin}-{dhcp.end}, so a host could be given it; move one"


class ExtraRange(Model):
    """A network that reaches Ironic through a DHCP relay."""

    network_cidr: Cidr = Field(alias="networkCIDR")
    range_begin: IpAddress
    range_end: IpAddress
    gateway_address: IpAddress | None = None

    def problems(self) -> Iterator[Problem]:
        yield from _Range("", self.network_cidr, self.range_begin, self.range_end).problems(
            self.gateway_address
        )
        if ip_network(self.network_cidr).prefixlen == 0:
            yield Problem("networkCIDR", "covers every address; give the relayed network")
        if self.gateway_address and ":" in self.gateway_address:
            yield Problem("gatewayAddress", "is for IPv4 only; IPv6 hosts learn their router themselves")


class Dhcp(Model):
    """Runs dnsmasq on the provisioning network, for hosts that boot from it."""

    network_cidr: Cidr | None = Field(None, alias="networkCIDR")
    range_begin: IpAddress | None = None
    range_end: IpAddress | None = None
    gateway_address: IpAddress | None = None
    dns_address: IpAddress | None = None
    serve_dns: bool | None = Field(None, alias="serveDNS")
    hosts: list[str] | None = None
    """dnsmasq `dhcp-host` entries."""
    ignore: list[str] | None = None
    """dnsmasq `dhcp-ignore` entries."""
    extra_ranges: list[ExtraRange] | None = None

    @cached_property
    def ranges(self) -> list[_Range]:
        named: dict[str, Dhcp | ExtraRange] = {"": self}
        named |= {f"extraRanges[{index}]": each for index, each in enumerate(self.extra_ranges or ())}
        return [
            _Range(path, each.network_cidr, each.range_begin, each.range_end)
            for path, each in named.items()
            if each.network_cidr and each.range_begin and each.range_end
        ]

    def clash(self, address: str | None) -> str | None:
        """Why a static address cannot be used, if a range holds it."""
        return next(
            (in_range(address, each) for each in self.ranges if address and each.holds(address)), None
        )

    def problems(self) -> Iterator[Problem]:
        main = {"networkCIDR": self.network_cidr, "rangeBegin": self.range_begin, "rangeEnd": self.range_end}
        if all(main.values()):
            yield from self.ranges[0].problems(self.gateway_address)
        elif any(main.values()) or not self.extra_ranges:
            yield from (Problem(key, "is required for DHCP") for key, value in main.items() if not value)
        for first, second in combinations(self.ranges, 2):
            if first.holds(second.begin) or second.holds(first.begin):
                yield Problem(second.path, f"overlaps the range {first.begin}-{first.end}")
        if self.serve_dns and self.dns_address:
            yield Problem("dnsAddress", "cannot be combined with serveDNS; keep one")
        if clash := self.clash(self.dns_address):
            yield Problem("dnsAddress", clash)


class AdditionalVip(Model):
    ip_address: IpAddress
    interface: str
    prefix: Annotated[int, Field(ge=0, le=128)] | None = None


class Keepalived(Model):
    """Holds `ipAddress` on whichever node runs Ironic. It uses VRRP router id 1."""

    enabled: bool = True
    additional_vips: list[AdditionalVip] | None = Field(None, alias="additionalVIPs")


class Ingress(Model):
    host: Computable[DnsName]
    ingress_class_name: str | None = None
    annotations: dict[str, str] | None = None


class Networking(Model):
    """The `networking` of the Ironic object."""

    interface: str | None = None
    """On the provisioning network."""
    ip_address: ComputableAddress[IpAddress] | None = None
    """Where hosts reach Ironic."""
    mac_addresses: list[Mac] | None = None
    dhcp: Dhcp | None = None
    keepalived: Keepalived | None = None
    bind_interface: bool | None = None
    disable_host_network: bool | None = None
    external_ip: ComputableAddress[IpAddress] | None = Field(None, alias="externalIP")
    external_callback_url: ComputableUrl[HttpUrl] | None = Field(None, alias="externalCallbackURL")
    image_server_external_url: ComputableUrl[HttpUrl] | None = Field(None, alias="imageServerExternalURL")
    ingress: Ingress | None = None
    api_port: Port | None = None
    image_server_port: Port | None = None
    image_server_tls_port: Port | None = Field(None, alias="imageServerTLSPort")
    rpc_port: Port | None = None

    def given(self, *keys: str) -> list[str]:
        """Those of the keys that are set."""
        fields = self.to_dict()
        return [key for key in keys if fields.get(key)]

    def problems(self) -> Iterator[Problem]:
        urls = ("externalCallbackURL", "imageServerExternalURL")
        on_the_node = ("bindInterface", "dhcp", "interface", "ipAddress", "macAddresses", "keepalived")
        for key, excluded in {"disableHostNetwork": on_the_node, "externalIP": ("ingress", *urls)}.items():
            for other in self.given(*excluded) if self.given(key) else ():
                yield Problem(other, f"cannot be combined with {key}; keep one")
        if not self.ingress and len(given := self.given(*urls)) == 1:
            yield Problem(given[0], f"needs its pair: give both {' and '.join(urls)}, or an ingress")
        if self.keepalived and self.keepalived.enabled and not (self.ip_address and self.interface):
            yield Problem("keepalived", "needs both ipAddress and interface")
        if self.dhcp:
            yield from self._dhcp_problems(self.dhcp)

    def _dhcp_problems(self, dhcp: Dhcp) -> Iterator[Problem]:
        if not self.given("ipAddress", "interface", "macAddresses"):
            yield Problem("dhcp", "needs ipAddress, interface or macAddresses, to know where to listen")
        if (
            self.ip_address
            and dhcp.network_cidr
            and ip_address(self.ip_address) not in ip_network(dhcp.network_cidr)
        ):
            yield Problem("ipAddress", f"{self.ip_address} is outside dhcp.networkCIDR {dhcp.network_cidr}")
        static = {"ipAddress": self.ip_address, "externalIP": self.external_ip}
        for index, vip in enumerate((self.keepalived and self.keepalived.additional_vips) or ()):
            static[f"keepalived.additionalVIPs[{index}].ipAddress"] = vip.ip_address
        yield from (Problem(key, clash) for key, address in static.items() if (clash := dhcp.clash(address)))


def shared_network(ours: list[str], theirs: list[str]) -> str | None:
    """A network that two DHCP servers would both serve."""
    return next(
        (a for a in ours for b in theirs if ip_network(a).overlaps(ip_network(b, strict=False))), None
    )
