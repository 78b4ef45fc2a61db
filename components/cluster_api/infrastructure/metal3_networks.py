"""The interfaces and addresses of a Metal3 node, as the provider's data template and address pools."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_network
from typing import Annotated

from pydantic import AfterValidator

from metalfleet.base.model import Problem, invalid, repeats
from metalfleet.components.cluster_api.fixes import METAL3_INTERFACE_NAMES
from metalfleet.components.cluster_api.infrastructure.base import Place
from metalfleet.components.cluster_api.kinds import IP_POOL
from metalfleet.components.common.fields import Cidr, DnsName, IpAddress
from metalfleet.components.common.interfaces import Interface, interface_problems
from metalfleet.kube.objects import Object, without_none

RANGE = ("cidr", "start", "end", "gateway")
_LARGEST_MTU = 9000
_MONITORED_ANYWAY = ("802.3ad", "balance-alb", "balance-tlb")
"""The kernel turns link monitoring on for these modes."""


class Network(Interface):
    """One interface, bond or VLAN of every node. A physical interface goes by the name that inspection found."""

    cidr: Cidr | None = None
    start: IpAddress | None = None
    end: IpAddress | None = None
    pool: DnsName | None = None
    """The name of its address pool; by default the interface's. Give the old name when a range moves to a bond."""

    @property
    def is_static(self) -> bool:
        return self.cidr is not None

    @property
    def pool_name(self) -> str:
        return self.pool or self.interface.lower().replace("_", "-")

    @property
    def size(self) -> int:
        return int(ip_address(str(self.end))) - int(ip_address(str(self.start))) + 1

    def holds(self, address: str) -> bool:
        return (
            bool(self.cidr) and 0 <= int(ip_address(address)) - int(ip_address(str(self.start))) < self.size
        )

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if (self.mtu or 0) > _LARGEST_MTU:
            yield Problem("mtu", f"the Metal3 provider takes at most {_LARGEST_MTU}; lower it")
        given = self.to_dict(*RANGE, "pool")
        if missing := [key for key in ("cidr", "start", "end") if given and key not in given]:
            yield from (Problem(key, "is required for static addresses") for key in missing)
        elif self.cidr:
            addresses = self.to_dict("start", "end", "gateway")
            addresses |= {f"routes[{index}].via": each.via for index, each in enumerate(self.routes)}
            for key, address in addresses.items():
                if ip_address(address) not in ip_network(self.cidr):
                    yield Problem(key, f"{address} is outside {self.cidr}")
                elif key not in ("start", "end") and self.holds(address):
                    yield Problem(key, f"{address} is in the nodes' range; narrow the range")
            if self.size < 1:
                yield Problem("end", f"{self.end} comes before {self.start}; swap them")
            for index, _ in repeats(each["network"] for each in _routes(self)):
                reason = "starts at the same address as another route, and the provider takes only one"
                yield Problem(f"routes[{index - bool(self.gateway)}].to", reason)


def _between(listed: Sequence[Network]) -> Iterator[Problem]:
    yield from interface_problems(listed)
    bonds = [each.interface for each in listed if each.bond]
    for index, each in enumerate(listed):
        # Most versions of cloud-init choose these names, whatever they are told.
        name = f"bond{bonds.index(each.interface)}" if each.bond else each.interface
        name = f"{each.vlan.link}.{each.vlan.id}" if each.vlan else name
        if name != each.interface:
            yield Problem(f"[{index}].interface", f"cloud-init will call it {name}; use that name")
    for index, first in repeats(each.vlan and each.vlan.id for each in listed):
        yield Problem(
            f"[{index}].vlan.id", f"{listed[first].interface} has it, and the provider takes each once"
        )
    for index, first in repeats(each.cidr and each.pool_name for each in listed):
        if listed[index].interface != listed[first].interface:
            yield Problem(f"[{index}].pool", f"is that of {listed[first].interface}; name another")


def _checked(listed: list[Network]) -> list[Network]:
    if problems := [*_between(listed)]:
        raise invalid(problems)
    return listed


Networks = Annotated[list[Network], AfterValidator(_checked)]


def ip_pool(place: Place, network: Network) -> Object:
    name = f"{place.name}-{network.pool_name}"
    spec = {
        "clusterName": place.name,
        "namePrefix": name,
        "pools": [network.to_dict("start", "end")],
        "gateway": network.gateway,
        "prefix": ip_network(str(network.cidr)).prefixlen,
    }
    return IP_POOL.new(name, place.namespace, spec=without_none(spec))


def _routes(network: Network) -> list[Object]:
    routes: list[Object] = []
    if network.gateway:
        anywhere = "::" if ":" in network.gateway else "0.0.0.0"
        routes.append({"network": anywhere, "gateway": {"string": network.gateway}})
    for each in network.routes:
        address, _, prefix = each.to.partition("/")
        routes.append({"network": address, "prefix": int(prefix), "gateway": {"string": each.via}})
    return routes


def _links(place: Place, listed: Sequence[Network]) -> Iterator[tuple[str, Object]]:
    def link(name: str, mac_source: str, mtu: int | None, **fields: object) -> Object:
        named = name if METAL3_INTERFACE_NAMES in place.fixes else None
        common = {"id": name, "name": named, "mtu": mtu, "macAddress": {"fromHostInterface": mac_source}}
        return without_none(common | fields)

    for each in listed:
        own = each.interface, each.mac_source(listed), each.mtu
        if bond := each.bond:
            yield from (("ethernets", link(name, name, each.mtu, type="phy")) for name in bond.interfaces)
            # The provider would pass on an empty policy. Its CRD demands a parameter, and takes only maps as values.
            fixed: Object = {
                "bondXmitHashPolicy": bond.hash_policy or "layer2",
                "parameters": [{"name": "unused"}],
            }
            yield "bonds", link(*own, bondMode=bond.mode, bondLinks=bond.interfaces, **fixed)
        elif each.vlan:
            yield "vlans", link(*own, vlanID=each.vlan.id, vlanLink=each.vlan.link)
        else:
            yield "ethernets", link(*own, type="phy")


def network_data(place: Place, listed: Sequence[Network], dns_servers: Sequence[str]) -> Object | None:
    links, networks = dict[str, list[Object]](), dict[str, list[Object]]()
    for sort, link in _links(place, listed):
        links.setdefault(sort, []).append(link)
    for each in listed:
        entry: Object = {"id": each.interface, "link": each.interface}
        if each.cidr:
            entry |= {
                "ipAddressFromIPPool": f"{place.name}-{each.pool_name}",
                "routes": _routes(each) or None,
            }
            networks.setdefault(f"ipv{ip_network(each.cidr).version}", []).append(without_none(entry))
        elif each.uses_dhcp(listed):
            networks.setdefault("ipv4DHCP", []).append(entry)
    services = {"dns": dns_servers} if dns_servers else None
    return without_none({"links": links, "networks": networks, "services": services}) if links else None


def link_monitoring(listed: Sequence[Network]) -> Object:
    """RKE2 settings without which a bond would not notice a dead link. A data template cannot carry `miimon`."""
    bonds = [each.interface for each in listed if each.bond and each.bond.mode not in _MONITORED_ANYWAY]
    if not bonds:
        return {}
    rules = "".join(
        f'ACTION=="add", SUBSYSTEM=="net", KERNEL=="{name}", ATTR{{bonding/miimon}}="100"\n' for name in bonds
    )
    return {
        "files": [{"path": "/etc/udev/rules.d/90-metalfleet-bonds.rules", "content": rules}],
        "preRKE2Commands": [f"echo 100 > /sys/class/net/{name}/bonding/miimon" for name in bonds],
    }
