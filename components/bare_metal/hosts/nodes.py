"""Hosts that are nodes of a cluster: drained before they go down, and in service only once their Node is.

A host is a node by its `nodeOf`, or because a Machine of Cluster API has claimed it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.machines import Machines, node_name
from metalfleet.components.bare_metal.hosts.marks import NODE_OF, spec
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.apply import drain
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.client.connection import client, uid_of
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.client.polling import concurrently, fetch, until
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import NODE, Object, Ref, annotation, condition, dig, is_true

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def node_of(host: Object | None) -> tuple[str, str]:
    """The cluster and the Node's name that its settings give, or two empty strings."""
    cluster, _, name = str(annotation(host, NODE_OF) or "").partition("/")
    return cluster, name


def _system(host: Object | None) -> str:
    """What it runs, and the last reboot that we asked for. While that stays the same, it need not have rebooted."""
    if host is None or phase(host) not in marks.RUNS:
        return ""
    system = f"{host['metadata']['uid']} {dig(host, 'status', 'provisioning', 'image', 'url')}"
    return f"{system} {last}" if (last := annotation(host, marks.REBOOT_ASKED)) else system


def _should_run(host: Object) -> bool:
    return bool(spec(host, "online")) and phase(host) in marks.RUNS and not marks.in_maintenance(host)


class Place(NamedTuple):
    """Where a host is a node."""

    cluster: str
    node: str
    machine: Object | None = None
    """Set where only that says so."""

    @property
    def cluster_id(self) -> str:
        return f"{self.machine['metadata']['namespace']}/{self.cluster}" if self.machine else self.cluster


class Nodes:
    """One look at the clusters.

    :param clusters: By name, how to reach each that a `nodeOf` names. A host of any other counts as no node.
    """

    def __init__(self, api: "Api", clusters: Mapping[str, Any]) -> None:
        self._hosts_api, self._clusters = api, clusters
        self._clients: dict[str, Api] = {}
        self.machines = Machines(api)

    def place(self, declared: Object, live: Object | None) -> Place | None:
        if node_of(declared)[0] in self._clusters:
            return Place(*node_of(declared))
        machine = self.machines.of(live)
        return Place(spec(machine, "clusterName"), node_name(machine), machine) if machine else None

    def places(self, changes: Sequence[MemberChange]) -> dict[str, Place]:
        return {
            each.key: place for each in changes if (place := self.place(each.new[-1], each.of(HOST).live))
        }

    def api(self, place: Place) -> "Api":
        if place.cluster_id not in self._clients:
            access = self.machines.access(place.machine) if place.machine else self._clusters[place.cluster]
            self._clients[place.cluster_id] = client(access)
        return self._clients[place.cluster_id]

    def runs_operator(self, place: Place) -> bool:
        """Whether that is the cluster which holds the hosts, as one that manages itself does."""
        return bool(uid_of(self.api(place)) == uid_of(self._hosts_api))

    def read(self, places: Mapping[str, Place]) -> dict[str, Object | Failure | None]:
        """Each host's Node, or why that cannot be read."""
        by_cluster: dict[str, dict[str, Ref]] = {}
        for key, place in places.items():
            if place.node:
                by_cluster.setdefault(place.cluster_id, {})[key] = NODE.ref(place.node)

        def read_cluster(refs: dict[str, Ref]) -> Mapping[str, Object | Failure | None]:
            place = places[next(iter(refs))]
            try:
                nodes = fetch(self.api(place), refs.values())
            except Failure as failure:
                if not (place.machine or isinstance(failure, OutageError)):
                    raise
                return dict.fromkeys(refs, failure)
            return {key: nodes.get(ref) for key, ref in refs.items()}

        found: dict[str, Object | Failure | None] = dict.fromkeys(places)
        for part in concurrently(read_cluster, by_cluster.values()):
            found.update(part)
        return found

    def unready(self, hosts: Mapping[str, Object], involved: set[str]) -> Iterator[tuple[str, State]]:
        """Of hosts that the operator has finished with: `provisioned` does not mean booted.

        :param involved: The ids of the clusters of Cluster API that count. Those of drained hosts always do.
        """
        places = {
            key: place
            for key, host in hosts.items()
            if _should_run(host)
            for counts in [annotation(host, marks.DRAINED)]
            if (place := self.place(host, host if counts or involved else None))
            and (not place.machine or counts or place.cluster_id in involved)
        }
        for key, node in self.read(places).items():
            cluster, name, machine = places[key]
            if isinstance(node, Failure):
                yield key, State("unknown", message=f"cluster {cluster}: {node}")
            elif node is None:
                if not machine:
                    yield key, State("not joined", message=f"cluster {cluster} has no Node {name}")
            elif not is_true(node, "Ready"):
                report = condition(node, "Ready").get("message", "no report")
                yield key, State("not ready", message=f"Node {name}: {report}")
            elif (
                (was := drain.drained(node))
                and was.system != _system(hosts[key])
                and was.boot == drain.boot_of(node) != ""
            ):
                yield key, State("booting", message=f"Node {name} has not reported since it was drained")

    def refusals(self, changes: Sequence[MemberChange]) -> Iterator[Consequence]:
        places = self.places([change for change in changes if _system(change.of(HOST).live)])
        for key, node in self.read(places).items():
            if isinstance(node, Failure):
                why = "does not answer" if isinstance(node, OutageError) else f"cannot be asked: {node}"
            elif node is None and not places[key].machine:
                why = "has no Node of its `kubernetesNode`, by default the host's name"
            else:
                continue
            way_out = "mend that, or name the host in `rollout.down`"
            yield refusal(key, f"cannot be drained, as cluster {places[key].cluster} {why}; {way_out}")

    def drain(self, changes: Sequence[MemberChange], timeout: int) -> None:
        # An idle host has nothing to move, and its cluster may not exist yet.
        busy = {change.key: change for change in changes if phase(change.of(HOST).live or {}) != "available"}
        places, nodes = self.places([*busy.values()]), []
        try:
            for key, node in self.read(places).items():
                live = busy[key].of(HOST).live
                if isinstance(node, Failure) and _system(live):
                    raise node
                if live and annotation(live, marks.DRAINED) != marks.FOR_MAINTENANCE:
                    self._mark(live, marks.FOR_ROLLOUT)
                if machine := self.machines.of(live):
                    self.machines.spare(machine)
                if isinstance(node, dict):
                    nodes.append((api := self.api(places[key]), node))
                    drain.cordon(api, node, _system(live))
            until(f"the drain of {', '.join(busy)}", timeout, lambda: drain.evict_all(nodes))
        except Failure:
            with suppress(Failure):
                untouched = [change for change in busy.values() if _system(change.of(HOST).live)]
                Nodes(self._hosts_api, self._clusters).undrain(untouched)
            raise

    def keep_out(self, hosts: Sequence[Object]) -> None:
        """For hosts in maintenance, drained or not."""

        def keep(host: Object) -> None:
            if annotation(host, marks.DRAINED) != marks.FOR_MAINTENANCE:
                self._mark(host, marks.FOR_MAINTENANCE)
            if machine := self.machines.of(host):
                self.machines.spare(machine, maintained_host=host["metadata"]["name"])

        concurrently(keep, [host for host in hosts if self.machines.of(host) or self.place(host, host)])

    def undrain(self, changes: Sequence[MemberChange]) -> None:
        """But for the hosts that are in maintenance now."""
        now = fetch(self._hosts_api, (Ref.of(change.new[-1]) for change in changes))
        for change in changes:
            if marks.in_maintenance(live := now.get(Ref.of(change.new[-1]))):
                continue
            if (place := self.place(change.new[-1], live)) and place.node:
                drain.uncordon(self.api(place), place.node)
            if machine := self.machines.of(live):
                self.machines.hand_back(machine)
            if live and annotation(live, marks.DRAINED):
                self._mark(live, None)

    def _mark(self, host: Object, why: str | None) -> None:
        self._hosts_api.patch(Ref.of(host), {"metadata": {"annotations": {marks.DRAINED: why}}})
