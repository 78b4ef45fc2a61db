"""How a workload cluster is written, takes its turn in a rollout, and is removed.

A whole cluster is one member, so that a rollout counts clusters. `MachineLifecycle` judges each of its objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.cluster_api import kinds, nodes
from metalfleet.components.cluster_api.health_checks import end_reboots
from metalfleet.components.cluster_api.machines import GROUPS, MachineLifecycle, rolls
from metalfleet.components.cluster_api.settling import complaints, is_paused, require_settled
from metalfleet.components.workload_cluster.live_hosts import GroupHosts
from metalfleet.kube.apply.lifecycle import READY, Apply, SetSettings, State
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Object, Ref, dig


class WorkloadSettings(SetSettings):
    hosts: dict[str, list[str]] = {}
    """By control plane or pool, those of the stack that it may take."""
    shares_hosts: bool = False


def _subject(member: str, ref: Ref) -> str:
    role = ref.name.removeprefix(f"{member.removeprefix('cluster ')}-")
    parts = {
        kinds.CONTROL_PLANE.kind: "control plane",
        kinds.MACHINE_DEPLOYMENT.kind: f"pool {role}",
        kinds.HEALTH_CHECK.kind: "health checks",
    }
    return f"{parts.get(ref.kind, ref)} of {member}"


def _parts(member: MemberChange) -> list[MemberChange]:
    """A change for each object."""
    old, new = ({Ref.of(obj): obj for obj in objects} for objects in (member.old, member.new))
    return [
        replace(
            member,
            key=_subject(member.key, ref),
            old=[old[ref]] if ref in old else [],
            new=[new[ref]] if ref in new else [],
            live={ref: member.live[ref]} if ref in member.live else {},
            repairs={ref: member.repairs[ref]} if member.repairs.get(ref) else {},
        )
        for ref in {**old, **new}
    ]


class WorkloadLifecycle(MachineLifecycle):
    settings: WorkloadSettings
    awaited = (kinds.CLUSTER.kind,)
    is_rolled_apart = True
    _is_removed = False

    @classmethod
    def summary(cls, obj: Object) -> Iterator[str]:
        yield f"is made on {obj['spec']['infrastructureRef']['kind'].removesuffix('Cluster')} machines"

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        for member in change.members:
            if not member.new:
                yield from self._removal(member)
                continue
            parts = _parts(member)
            yield from super().assess(replace(change, members=parts))
            if self.online and self.settings.hosts:
                yield from self._hosts(member, parts)

    def _removal(self, member: MemberChange) -> Iterator[Consequence]:
        _, _, live = member.of(kinds.CLUSTER)
        if live or not self.online:
            yield Consequence(
                Level.DESTRUCTIVE, "its machines are deleted, with all the data on them", member.key
            )
        if is_paused(live):
            yield refusal(member.key, "is paused, so its deletion would never end; unpause it first")
        if live:
            going = nodes.nodes(self.api, Ref.of(live))
            yield from nodes.maintenance_refusals(member.key, going)
            yield from nodes.deprovisioning(going)

    def _hosts(self, member: MemberChange, parts: Sequence[MemberChange]) -> Iterator[Consequence]:
        returned = sum(max(-_growth(part), 0) for part in parts)
        for part in (each for each in parts if rolls(each) or _growth(each) > 0):
            [group] = part.new
            if (planned := self.settings.hosts.get(Ref.of(group).name)) is None:
                continue
            hosts = GroupHosts(self.api, group, member.new, planned)
            shares = self.settings.shares_hosts
            yield from hosts.trespasses(member.key, self.owner, shares=shares, is_first=not member.old)
            yield from hosts.missing_interfaces(part.key)
            strategy = dig(group, "spec", "rolloutStrategy") or dig(group, "spec", "rollout", "strategy")
            surge = dig(strategy, "rollingUpdate", "maxSurge", default=1) if rolls(part) else 0
            yield from hosts.shortage(part.key, surge, returned)

    def takes_out(self, change: MemberChange) -> bool:
        return any(
            rolls(part) and dig(live if self.online else old, "spec", "replicas")
            for part in _parts(change)
            for old, _, live in map(part.of, GROUPS)
        )

    def state(self, live: Object) -> State:
        try:
            require_settled(self.api, Ref.of(live))
        except Pending as reason:
            return State("not settled", message="; ".join(str(reason).splitlines()))
        return READY

    def write(self, change: MemberChange, apply: Apply) -> None:
        """Workers may never be newer than the control plane, so they wait until that has been replaced."""
        parts, cluster = [each for each in _parts(change) if each.new], Ref.of(change.new[-1])
        pools = [each for each in parts if each.of(kinds.MACHINE_DEPLOYMENT).new]
        rest = [each for each in parts if not each.of(kinds.MACHINE_DEPLOYMENT).new]
        for each in rest:
            super().write(each, apply)
        is_edited = any(each.old != each.new or rolls(each) for each in pools)
        if is_edited and any(map(rolls, rest)) and change.key not in self.settings.rollout.down:
            what = f"the control plane of {change.key}"
            until(what, self.settings.timeout, lambda: require_settled(self.api, cluster, workers=False))
        for each in pools:
            super().write(each, apply)
        end_reboots(self.api, change)
        self._hand_to_cluster(change)

    def _hand_to_cluster(self, change: MemberChange) -> None:
        """What is no longer declared stays for the machines that use it, and goes with the Cluster."""
        declared, cluster = {*map(Ref.of, change.new)}, change.of(kinds.CLUSTER).live
        for ref, live in change.live.items():
            if cluster and ref not in declared and not dig(live, "metadata", "ownerReferences"):
                owner = {key: cluster[key] for key in ("apiVersion", "kind")}
                owner |= {key: cluster["metadata"][key] for key in ("name", "uid")}
                self.api.patch(ref, {"metadata": {"ownerReferences": [owner]}})

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        self._is_removed = bool(changes)

    def keeps(self, live: Object) -> bool:
        return not self._is_removed and super().keeps(live)

    def deleting(self, live: Object) -> str:
        return complaints(live) or super().deleting(live)


def _growth(part: MemberChange) -> int:
    return sum(
        dig(new, "spec", "replicas", default=0) - dig(live, "spec", "replicas", default=0)
        for _, new, live in map(part.of, GROUPS)
    )
