"""Which hosts each cluster may take, and whether they are enough. It needs no cluster.

The Metal3 provider takes any free host that matches, so a group counts only on what its rivals cannot take.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any, NamedTuple

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import Problem, nearest
from metalfleet.components.cluster_api.args import CONTROL_PLANE, GroupArgs, Rke2ClusterArgs
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.host_pool import PooledHost
from metalfleet.components.common.metal3 import FAILURE_DOMAIN

Selector = frozenset[tuple[str, str]]


class _Demand(NamedTuple):
    cluster: str
    path: str
    group: GroupArgs
    selector: Selector
    is_shared: bool


class HostPlan:
    """For the hosts of one namespace."""

    def __init__(self, hosts: Mapping[str, PooledHost]) -> None:
        self._hosts = hosts
        self._labelled: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, host in hosts.items():
            for pair in host.labels.items():
                self._labelled[pair].add(name)
        self._matches: dict[Selector, list[str]] = {}
        self._selectors: dict[str, list[Selector]] = defaultdict(list)
        self._by_selector: dict[Selector, list[_Demand]] = defaultdict(list)
        self._by_cluster: dict[str, list[_Demand]] = {}
        self._has_workloads = False

    def is_for(self, hosts: Mapping[str, PooledHost]) -> bool:
        return hosts is self._hosts or hosts == self._hosts

    def add(self, args: Rke2ClusterArgs) -> None:
        assert isinstance(args.infrastructure, Metal3)
        self._has_workloads |= not args.manages_itself
        self._by_cluster[args.cluster_name] = demands = [
            _Demand(
                args.cluster_name,
                path,
                group,
                frozenset(args.machine_of(group).selector.items()),
                args.infrastructure.shared_hosts,
            )
            for path, group in args.groups.items()
            if group.replicas
        ]
        for each in demands:
            self._by_selector[each.selector].append(each)
            if each.selector not in self._matches:
                fewest, *others = sorted((self._labelled[pair] for pair in each.selector), key=len)
                self._matches[each.selector] = sorted(fewest.intersection(*others))
                for name in self._matches[each.selector]:
                    self._selectors[name].append(each.selector)

    def _free(self, demand: _Demand) -> list[str]:
        return [name for name in self._matches[demand.selector] if not self._hosts[name].use]

    def at_stake(self, args: Rke2ClusterArgs) -> dict[str, Any]:
        """The fields of `HostsAtStake`."""
        hosts = sorted({name for each in self._by_cluster[args.cluster_name] for name in self._free(each)})
        return {"hosts": hosts, "cleaned": [name for name in hosts if self._hosts[name].is_cleaned]}

    def candidates(self, args: Rke2ClusterArgs) -> dict[str, list[str]]:
        """By the name of each control plane or pool that has machines, the hosts that it may take."""
        return {
            f"{args.cluster_name}-{getattr(each.group, 'name', CONTROL_PLANE)}": self._free(each)
            for each in self._by_cluster[args.cluster_name]
        }

    def racks(self, args: Rke2ClusterArgs) -> dict[str, list[str]]:
        """The hosts that a control plane is spread over, by their value of `spreadBy`."""
        found: dict[str, list[str]] = defaultdict(list)
        if key := args.control_plane.spread_by:
            for name in self._free(self._by_cluster[args.cluster_name][0]):
                found[self._hosts[name].labels.get(key, "")].append(name)
        return dict(sorted(found.items()))

    def problems(self, args: Rke2ClusterArgs) -> Iterator[Problem]:
        assert isinstance(args.infrastructure, Metal3)
        for demand in self._by_cluster[args.cluster_name]:
            machine = args.machine_of(demand.group)
            home = (
                f"{demand.path}.machine"
                if "hostSelector" in demand.group.machine
                else "infrastructure.machine"
            )
            trespasses = [*self._trespasses(demand)] if self._has_workloads else []
            yield from (Problem(f"{home}.hostSelector", each) for each in trespasses)
            yield from () if trespasses else self._shortages(demand)
            unaddressed = [name for name in self._free(demand) if not self._hosts[name].has_address]
            if unaddressed and not args.infrastructure.networks_of(machine):
                yield Problem(
                    "infrastructure.networks",
                    f"is required, as {abbreviate(unaddressed)} would have no address; or give them networkData",
                )
        for path, group in args.groups.items():
            for name in group.leaving:
                if name not in self._hosts and not name.startswith(f"{args.cluster_name}-"):
                    yield Problem(f"{path}.leaving", f"there is no host {name}; {nearest(name, self._hosts)}")
        yield from (Problem("controlPlane.spreadBy", each) for each in self._uneven(args))

    def _trespasses(self, demand: _Demand) -> Iterator[str]:
        used: dict[str, list[str]] = defaultdict(list)
        for name in self._matches[demand.selector]:
            if use := self._hosts[name].use:
                used[use].append(name)
        for use, names in used.items():
            yield f"reaches {abbreviate(names)}, which {use}; narrow it, or label that differently"
        for selector, names in self._contested(self._free(demand)).items():
            rivals = (each for each in self._by_selector[selector] if each.cluster != demand.cluster)
            if rival := next((each for each in rivals if not (each.is_shared and demand.is_shared)), None):
                yield (
                    f"reaches {abbreviate(names)}, which cluster {rival.cluster} may take too; give each cluster its "
                    "own label, or set `infrastructure.sharedHosts: true` on both"
                )

    def _contested(self, hosts: list[str]) -> dict[Selector, list[str]]:
        found: dict[Selector, list[str]] = defaultdict(list)
        for name in hosts:
            for selector in self._selectors[name]:
                found[selector].append(name)
        return found

    def _sure(self, demand: _Demand, hosts: list[str]) -> int:
        """A cluster's groups can take turns with one spare. Another cluster may be rolling at the same time."""
        lost = 0
        for selector, names in self._contested(hosts).items():
            rivals = [each for each in self._by_selector[selector] if each is not demand]
            rolling = {each.cluster for each in rivals if each.group.max_surge} - {demand.cluster}
            lost += min(sum(each.group.replicas for each in rivals) + len(rolling), len(names))
        return max(len(hosts) - lost, 0)

    def _shortages(self, demand: _Demand) -> Iterator[Problem]:
        hosts, group = self._free(demand), demand.group
        sure = self._sure(demand, hosts)
        found = f"{len(hosts)} new hosts without an image match its hostSelector"
        found += f", and other pools may take {len(hosts) - sure} of them" if sure < len(hosts) else ""
        if sure < group.replicas:
            yield Problem(f"{demand.path}.replicas", f"is {group.replicas}, but {found}; label more hosts")
        elif sure < group.most_machines:
            yield Problem(
                f"{demand.path}.maxSurge",
                f"a rollout needs a spare host, but {found}; add one, or set this to 0",
            )

    def _uneven(self, args: Rke2ClusterArgs) -> Iterator[str]:
        """The RKE2 provider picks the rack with the fewest new machines. If that is full, any host is taken."""
        racks, group = self.racks(args), args.control_plane
        if bare := racks.get(""):
            yield f"{abbreviate(bare)} may be taken, and has no label {group.spread_by}; add it"
        elif len(racks) == 1:
            yield f"all its hosts have {group.spread_by}={next(iter(racks))}; add hosts with another, or remove it"
        else:
            # With more racks than machines, a successor always finds a rack that the control plane is not in.
            spare = group.max_surge * (len(racks) <= group.replicas)
            for rack, hosts in racks.items():
                needed = ceil(group.replicas / len(racks)) + spare
                if other := [name for name in hosts if self._hosts[name].labels.get(FAILURE_DOMAIN) != rack]:
                    yield f"{abbreviate(other)} must have the label {FAILURE_DOMAIN}={rack}, and no other value of it"
                elif (sure := self._sure(self._by_cluster[args.cluster_name][0], hosts)) < needed:
                    yield (
                        f"it can count on {sure} hosts with {group.spread_by}={rack} and needs {needed}, or the "
                        f"provider would silently take one elsewhere; add hosts there{', or set `maxSurge: 0`' * spare}"
                    )
