"""Refuses to take out the nodes that a cluster's etcd needs for its quorum."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.machines import node_name
from metalfleet.components.bare_metal.hosts.nodes import Nodes, Place
from metalfleet.components.common.metal3 import MAINTENANCE
from metalfleet.kube.apply.drain import drained
from metalfleet.kube.objects import NODE, Object, annotation, dig, is_true, label

_ROLES = [f"node-role.kubernetes.io/{role}" for role in ("etcd", "control-plane", "master")]
"""RKE2 and k3s name etcd's nodes. kubeadm runs it on every node of the control plane."""


class Etcd(NamedTuple):
    """Each member goes by its Node's name."""

    members: set[str]
    running: set[str]
    out: set[str]
    """Those that are drained or in maintenance, and may stop at any moment."""

    @property
    def quorum(self) -> int:
        return len(self.members) // 2 + 1


def _etcd(nodes: Nodes, place: Place) -> Etcd | None:
    """None where the cluster does not answer, for which the drain is refused."""
    try:
        api = nodes.api(place)
        listed = next(filter(None, (api.list(NODE, labels=role) for role in _ROLES)), list[Object]())
    except Failure:
        return None
    by_name = {node["metadata"]["name"]: node for node in listed}
    members = {*by_name}
    running = {name for name, node in by_name.items() if is_true(node, "Ready")}
    out = {name for name, node in by_name.items() if drained(node)}
    is_split = any(label(node, _ROLES[0]) is not None for node in listed)
    for machine in nodes.machines.control_plane(place.machine) if place.machine else ():
        name = node_name(machine) or machine["metadata"]["name"]
        if name not in members and not is_split:
            members.add(name)
            running |= {name} if node_name(machine) and not listed else set()
        if annotation(machine, MAINTENANCE) or dig(machine, "metadata", "deletionTimestamp"):
            out.add(name)
    return Etcd(members, running, out)


def _clusters(nodes: Nodes, places: Mapping[str, Place]) -> Iterator[tuple[Etcd, dict[str, Place]]]:
    """Each etcd, with those of the hosts that are its members."""
    by_cluster: dict[str, dict[str, Place]] = {}
    for key, place in places.items():
        by_cluster.setdefault(place.cluster_id, {})[key] = place
    for hosts in by_cluster.values():
        if etcd := _etcd(nodes, next(iter(hosts.values()))):
            yield etcd, {key: place for key, place in hosts.items() if place.node in etcd.members}


def members(nodes: Nodes, places: Mapping[str, Place]) -> dict[str, str]:
    """The hosts that run etcd, each with its cluster's id."""
    return {key: place.cluster_id for _, hosts in _clusters(nodes, places) for key, place in hosts.items()}


def consequences(
    nodes: Nodes, places: Mapping[str, Place], for_good: Collection[str], consenting: Collection[str]
) -> Iterator[Consequence]:
    """:param for_good: The hosts that go into maintenance, and so are out together. The rest reboot one at a time."""
    for etcd, hosts in _clusters(nodes, places):
        maintained = {place.node for key, place in hosts.items() if key in for_good}
        for key, place in hosts.items():
            left = etcd.running - etcd.out - maintained - {place.node}
            if place.node not in etcd.running or len(left) >= etcd.quorum:
                continue
            if nodes.runs_operator(place) and (key not in for_good or len(etcd.members) == 1):
                yield refusal(
                    key,
                    f"cluster {place.cluster} would lose its etcd quorum, and it runs the operator and Ironic, which "
                    "could not finish with the host; bring in more members first, or do this through its BMC",
                )
                continue
            if key in consenting:
                effect = f"cluster {place.cluster} loses its etcd quorum, and its API is down while the host is out"
                yield Consequence(Level.DISRUPTIVE, effect, key)
                continue
            yield refusal(
                key,
                f"cluster {place.cluster} would lose its etcd quorum, which takes {etcd.quorum} of "
                f"{len(etcd.members)} members, with {abbreviate(sorted(etcd.members - left))} out; take fewer out, "
                "bring the others back with an `up` of their own, or set `allowQuorumLoss: true` on the host",
            )
