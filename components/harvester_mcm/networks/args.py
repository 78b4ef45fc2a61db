"""Settings for uplinks, VLAN networks and load-balancer pools."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from itertools import combinations
from typing import Annotated, Literal

from pydantic import Field

from metalfleet.base.model import Model, Problem, repeats
from metalfleet.components.common.fields import Labels, Name, matching
from metalfleet.components.harvester_mcm.fields import Ipv4, Ipv4Cidr, Nic, Reference, SharedNamespace

MANAGEMENT = "mgmt"
"""The cluster network that every Harvester has."""
DEFAULT_MTU = 1500
Mtu = Annotated[int, Field(ge=576, le=9000)]
BondMode = Literal[
    "active-backup", "802.3ad", "balance-rr", "balance-xor", "broadcast", "balance-tlb", "balance-alb"
]
ClusterNetworkName = Annotated[Name, matching(".*", "a name", limit=12)]


class UplinkArgs(Model):
    """The interfaces that carry a cluster network on some nodes."""

    name: Name = "all"
    nics: tuple[Nic, ...] = Field(min_length=1)
    node_selector: Labels = {}
    bond_mode: BondMode = "active-backup"
    miimon: Annotated[int, Field(ge=0)] | None = None

    def shares_nodes_with(self, other: "UplinkArgs") -> bool:
        """True if every node of one is certainly a node of the other."""
        ours, theirs = self.node_selector.items(), other.node_selector.items()
        return ours <= theirs or theirs <= ours


class ClusterNetworkArgs(Model):
    """A bridge on the hosts, apart from the management network."""

    name: ClusterNetworkName
    uplinks: tuple[UplinkArgs, ...] = Field(min_length=1)
    mtu: Mtu = DEFAULT_MTU
    adopt: bool = False

    def problems(self) -> Iterator[Problem]:
        if self.name == MANAGEMENT:
            yield Problem("name", "mgmt exists already and takes no uplink; name it in `networks` as it is")
        for index, _ in repeats(uplink.name for uplink in self.uplinks):
            yield Problem(f"uplinks[{index}].name", "is taken; give each uplink its own")
        for (_, first), (index, second) in combinations(enumerate(self.uplinks), 2):
            if first.shares_nodes_with(second):
                yield Problem(
                    f"uplinks[{index}].nodeSelector",
                    f"selects nodes that uplink {first.name} has; a node takes one per cluster network",
                )


class RouteArgs(Model):
    cidr: Ipv4Cidr
    gateway: Ipv4

    def problems(self) -> Iterator[Problem]:
        if ip_address(self.gateway) not in ip_network(self.cidr):
            yield Problem("gateway", f"{self.gateway} is outside {self.cidr}")


class NetworkArgs(Model):
    """A VLAN for VMs. It hands out no addresses, so it needs a DHCP server."""

    name: Name
    namespace: SharedNamespace = "default"
    cluster_network: ClusterNetworkName = MANAGEMENT
    vlan: int = Field(ge=0, le=4094)
    """0 is untagged."""
    route: RouteArgs | None = None
    """Written at creation. Without it Harvester asks the VLAN's DHCP server."""
    adopt: bool = False

    @property
    def address(self) -> str:
        return f"{self.namespace}/{self.name}"


class RangeArgs(Model):
    subnet: Ipv4Cidr
    range_start: Ipv4 | None = None
    range_end: Ipv4 | None = None
    gateway: Ipv4 | None = None

    @property
    def span(self) -> range:
        """The addresses, as numbers."""
        subnet = ip_network(self.subnet)
        first, last = (
            ip_address(each) for each in (self.range_start or subnet[0], self.range_end or subnet[-1])
        )
        return range(int(first), int(last) + 1)

    @property
    def text(self) -> str:
        return f"{ip_address(self.span.start)}-{ip_address(self.span.stop - 1)}"

    def overlaps(self, other: "RangeArgs") -> bool:
        return max(self.span.start, other.span.start) < min(self.span.stop, other.span.stop)

    def problems(self) -> Iterator[Problem]:
        for key, address in self.to_dict("range_start", "range_end", "gateway").items():
            if ip_address(address) not in ip_network(self.subnet):
                yield Problem(key, f"{address} is outside {self.subnet}")
        if self.range_start and self.range_end and not self.span:
            yield Problem("rangeEnd", f"{self.range_end} comes before {self.range_start}; swap them")


class IpPoolArgs(Model):
    """Addresses for the guests' LoadBalancer Services, not for their nodes."""

    name: Name
    network: Reference
    ranges: tuple[RangeArgs, ...] = Field(min_length=1)
    guests: tuple[Name, ...] = Field(min_length=1)
    """Whom it serves. A pool is never global, as that would serve other networks too."""
    priority: int = Field(default=0, ge=0)
    adopt: bool = False
