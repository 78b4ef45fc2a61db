"""How hosts leave service and come back: drains, the quorum of etcd, and the end of maintenance."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts import marks, quorum
from metalfleet.components.bare_metal.hosts.changes import HostSettings, edit_of
from metalfleet.components.bare_metal.hosts.nodes import Nodes, node_of
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.readiness import Progress, details
from metalfleet.kube.client.polling import TimedOutError, fetch
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Ref, annotation, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def interruptions(
    changes: Sequence[MemberChange], settings: HostSettings, nodes: Nodes | None
) -> Iterator[Consequence]:
    """For the nodes that keep their systems, and are rebooted, serviced or put into maintenance."""
    edits = {
        change.key: edit
        for change in changes
        if (edit := edit_of(change, online=nodes is not None)) and edit.interrupts
    }
    leaving = [change for change in changes if change.key in edits]
    if nodes is None:
        named = ((change.key, node_of(change.new[-1])[0]) for change in leaving)
        yield from (drained_first(key, cluster) for key, cluster in named if cluster)
        return
    places = nodes.places(leaving)
    for key, place in places.items():
        yield drained_first(key, place.cluster)
        if nodes.machines.of(edits[key].current):
            effect = "its Machine is exempt from remediation until it is back, and any Metal3Remediation is withdrawn"
            yield Consequence(Level.NOTICE, effect, key)
    maintained = {key for key in places if edits[key].enters_maintenance}
    consenting = {key for key in places if dig(settings.consents, key, "allowQuorumLoss")}
    yield from quorum.consequences(nodes, places, maintained, consenting)


def drained_first(key: str, cluster: str) -> Consequence:
    return Consequence(Level.DISRUPTIVE, f"is drained from cluster {cluster} first", key)


def follow_maintenance(
    api: "Api",
    peers: Mapping[str, Any],
    changes: Sequence[MemberChange],
    settings: HostSettings,
    in_service: Callable[[Mapping[str, Sequence[Ref]]], dict[str, State]],
) -> None:
    """After a write. The nodes that come back do so together, and before a rollout takes any other out."""
    concerned = [
        change
        for change in changes
        if marks.in_maintenance(change.new[-1])
        or annotation(change.of(HOST).live, marks.DRAINED) == marks.FOR_MAINTENANCE
    ]
    hosts = fetch(api, (Ref.of(change.new[-1]) for change in concerned))
    Nodes(api, peers).keep_out([host for host in hosts.values() if marks.in_maintenance(host)])
    returning = {change.key: change for change in concerned if not marks.in_maintenance(change.new[-1])}
    if not returning:
        return

    def observe(keys: Sequence[str]) -> dict[str, State]:
        return in_service({key: [*map(Ref.of, returning[key].new)] for key in keys})

    excused = {*settings.rollout.down}
    progress = Progress("nodes to come back from maintenance", returning.keys() - excused, observe)
    with suppress(TimedOutError):
        progress.wait(settings.timeout)
    states = progress.states | observe([*returning.keys() & excused])
    Nodes(api, peers).undrain([returning[key] for key, state in states.items() if state.done])
    if late := {key: state for key, state in sorted(progress.states.items()) if not state.done}:
        summary = f"{len(late)} did not come back from maintenance, and stay cordoned until an `up` finds them well:"
        if len(late) > settings.tolerate:
            raise Failure("\n".join([summary, *details(late)]))
        say("\n".join([summary, *details(late)]))
