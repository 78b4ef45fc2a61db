"""Hosts that are nodes of a cluster: drained before they go down, and in service only once their Node is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.marks import NODE_OF, spec
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.apply import drain
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.client.connection import client
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.client.polling import fetch, until
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import NODE, Object, annotation, condition, dig, is_true

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def node_of(host: Object | None) -> tuple[str, str]:
    """The cluster and the Node's name, or two empty strings."""
    cluster, _, name = str(annotation(host, NODE_OF) or "").partition("/")
    return cluster, name


def _system(host: Object | None) -> str:
    """What it has been provisioned with. While that stays the same, the machine need not have rebooted."""
    if host is None or phase(host) != "provisioned":
        return ""
    return f"{host['metadata']['uid']} {dig(host, 'status', 'provisioning', 'image', 'url')}"


def _should_run(host: Object) -> bool:
    return bool(spec(host, "online")) and phase(host) in ("provisioned", "externally provisioned")


class Nodes:
    """:param clusters: By name, how to reach each. A host of any other counts as no node."""

    def __init__(self, clusters: Mapping[str, Any]) -> None:
        self._clusters = clusters

    def _api(self, host: Object) -> "Api":
        return client(self._clusters[node_of(host)[0]])

    def _read(self, hosts: Mapping[str, Object]) -> dict[str, Object | OutageError | None]:
        """By host that names a cluster: its Node, or why that cannot be read."""
        found: dict[str, Object | OutageError | None] = {}
        for cluster in self._clusters:
            refs = {
                key: NODE.ref(node_of(host)[1]) for key, host in hosts.items() if node_of(host)[0] == cluster
            }
            try:
                nodes = fetch(client(self._clusters[cluster]), refs.values()) if refs else {}
                found |= {key: nodes.get(ref) for key, ref in refs.items()}
            except OutageError as outage:
                found |= dict.fromkeys(refs, outage)
        return found

    def unready(self, hosts: Mapping[str, Object]) -> Iterator[tuple[str, State]]:
        """Of hosts that the operator has finished with: `provisioned` does not mean booted."""
        for key, node in self._read({key: host for key, host in hosts.items() if _should_run(host)}).items():
            cluster, name = node_of(hosts[key])
            if isinstance(node, OutageError):
                yield key, State("unknown", message=f"cluster {cluster}: {node}")
            elif node is None:
                yield key, State("not joined", message=f"cluster {cluster} has no Node {name}")
            elif not is_true(node, "Ready"):
                yield (
                    key,
                    State(
                        "not ready",
                        message=f"Node {name}: {condition(node, 'Ready').get('message', 'no report')}",
                    ),
                )
            elif (
                (was := drain.drained(node))
                and was.system != _system(hosts[key])
                and was.boot == drain.boot_of(node) != ""
            ):
                yield key, State("booting", message=f"Node {name} has not reported since it was drained")

    def refusals(self, changes: Sequence[MemberChange]) -> Iterator[Consequence]:
        hosts = {change.key: change.new[-1] for change in changes if _system(change.of(HOST).live)}
        for key, node in self._read(hosts).items():
            if not isinstance(node, dict):
                cluster = node_of(hosts[key])[0]
                why = (
                    "does not answer"
                    if node
                    else "has no Node of its `kubernetesNode`, by default the host's name"
                )
                yield refusal(
                    key,
                    f"cannot be drained, as cluster {cluster} {why}; mend that, or name the host in `rollout.down`",
                )

    def drain(self, changes: Sequence[MemberChange], timeout: int) -> None:
        # An idle host has nothing to move, and its cluster may not exist yet.
        busy = {change.key: change for change in changes if phase(change.of(HOST).live or {}) != "available"}
        nodes = []
        try:
            for key, node in self._read({key: change.new[-1] for key, change in busy.items()}).items():
                if isinstance(node, OutageError) and _system(busy[key].of(HOST).live):
                    raise node
                if isinstance(node, dict):
                    nodes.append((api := self._api(busy[key].new[-1]), node))
                    drain.cordon(api, node, _system(busy[key].of(HOST).live))
            until(f"the drain of {', '.join(busy)}", timeout, lambda: drain.evict_all(nodes))
        except Failure:
            with suppress(Failure):
                self.undrain(change.new[-1] for change in busy.values() if _system(change.of(HOST).live))
            raise

    def undrain(self, hosts: Iterable[Object]) -> None:
        for host in hosts:
            if node_of(host)[0] in self._clusters:
                drain.uncordon(self._api(host), node_of(host)[1])
