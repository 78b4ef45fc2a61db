"""What only one component of a stack can have. Each states its claims, and they are compared here."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import Problem, repeats

if TYPE_CHECKING:
    from metalfleet.components.bare_metal.hosts.args import Host


class RancherUrl(NamedTuple):
    url: str
    setting: str
    """The one that gives the hostname."""


class ManagedCluster(NamedTuple):
    """A cluster has one `cattle-cluster-agent`, which a second Rancher would take over."""

    name: str
    how: Literal["provisions", "imports"]


class Hosts(NamedTuple):
    """Their boot MACs and BMCs."""

    hosts: "Sequence[Host]"


class DhcpNetworks(NamedTuple):
    cidrs: list[str]


Claim = RancherUrl | ManagedCluster | Hosts | DhcpNetworks
C = TypeVar("C", bound=Claim, covariant=True)


class Owned(NamedTuple, Generic[C]):
    claim: C
    owner: str
    path: str
    """Where the stack file has the owner."""


def clashes(claims: Sequence[Owned[Claim]]) -> Iterator[Problem]:
    """A problem for each claim to something that an earlier component has."""
    yield from _urls(_of(RancherUrl, claims))
    yield from _managers(_of(ManagedCluster, claims))
    if len(networks := _of(DhcpNetworks, claims)) > 1:
        yield from _networks(networks)
    if len(hosts := _of(Hosts, claims)) > 1:
        yield from _machines(hosts)


def _of(sort: type[C], claims: Sequence[Owned[Claim]]) -> list[Owned[C]]:
    return [Owned(claim, owner, path) for claim, owner, path in claims if isinstance(claim, sort)]


def _urls(claims: list[Owned[RancherUrl]]) -> Iterator[Problem]:
    for index, first in repeats(each.claim.url for each in claims):
        claim, _, path = claims[index]
        yield Problem(
            f"{path}.{claim.setting}", f"{claims[first].owner} has it too; give each Rancher its own"
        )


def _managers(claims: list[Owned[ManagedCluster]]) -> Iterator[Problem]:
    claims = sorted(claims, key=lambda each: each.claim.how == "imports")
    for index, first in repeats(each.claim.name for each in claims):
        earlier, owner, _ = claims[first]
        yield Problem(
            claims[index].path,
            f"imports {earlier.name}, which {owner} {earlier.how}; a cluster takes one Rancher, so keep one",
        )


def _networks(claims: list[Owned[DhcpNetworks]]) -> Iterator[Problem]:
    from metalfleet.components.bare_metal.ironic.networking import shared_network

    for first, second in combinations(claims, 2):
        if network := shared_network(second.claim.cidrs, first.claim.cidrs):
            yield Problem(
                f"{second.path}.ironic.networking.dhcp",
                f"{first.owner} serves DHCP on {network} too; keep one",
            )


def _machines(claims: list[Owned[Hosts]]) -> Iterator[Problem]:
    from metalfleet.components.bare_metal.hosts.identity import Machines

    machines = Machines[str]()
    for claim, owner, path in claims:
        taken: dict[str, list[str]] = {}
        for host in claim.hosts:
            if other := machines.with_mac(host.boot_mac_address) or machines.with_bmc(host.bmc.address):
                taken.setdefault(other, []).append(host.name)
        for other, names in taken.items():
            yield Problem(
                f"{path}.hosts", f"{abbreviate(names)}: {other} has the same boot MAC or BMC; keep one"
            )
        for host in claim.hosts:
            machines.add(owner, mac=host.boot_mac_address, bmc=host.bmc.address)
