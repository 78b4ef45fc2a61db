"""How a workload cluster is written, takes its turn in a rollout, and is removed.

A whole cluster is one member, so that a rollout counts clusters. `MachineLifecycle` judges each of its objects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.cluster_api import kinds, nodes
from metalfleet.components.cluster_api.machines import GROUPS, MachineLifecycle, rolls
from metalfleet.components.cluster_api.settling import complaints, is_paused, require_settled
from metalfleet.components.common.metal3 import HOST, may_be_taken
from metalfleet.kube.apply.lifecycle import READY, Apply, SetSettings, State
from metalfleet.kube.apply.ownership import OWNER, RELEASED
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Object, Ref, dig, label


class WorkloadSettings(SetSettings):
    is_down: bool = False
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
            if self.online and any(rolls(each) or _grows(each) for each in parts):
                yield from self._unplanned_hosts(member)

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

    def _unplanned_hosts(self, member: MemberChange) -> Iterator[Consequence]:
        """The provider also sees hosts that are in no inventory of this stack."""
        cluster = Ref.of(member.new[-1])
        selectors = {
            ",".join(f"{key}={value}" for key, value in labels.items())
            for obj in member.new
            if (labels := dig(obj, "spec", "template", "spec", "hostSelector", "matchLabels"))
        }
        found = (
            host for each in sorted(selectors) for host in self.api.list(HOST, cluster.namespace, labels=each)
        )
        hosts = {Ref.of(host).name: host for host in found}
        foreign = []
        for name, host in hosts.items():
            user = label(host, kinds.CLUSTER_NAME) if dig(host, "spec", "consumerRef") else None
            if self.owner.same_stack(host) or user == cluster.name:
                continue
            if label(host, OWNER) not in (None, RELEASED) or (user and not self.settings.shares_hosts):
                foreign.append(name)
            else:
                is_cleaned = dig(host, "spec", "automatedCleaningMode") != "disabled"
                yield may_be_taken(name, is_cleaned=is_cleaned, is_first=not member.old)
        if foreign:
            reason = f"a hostSelector reaches {abbreviate(foreign)}, of another stack or cluster; narrow it"
            yield refusal(member.key, reason)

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
            return State("not settled", message=str(reason).partition("\n")[0])
        return READY

    def write(self, change: MemberChange, apply: Apply) -> None:
        """Workers may never be newer than the control plane, so they wait until that has been replaced."""
        parts, cluster = [each for each in _parts(change) if each.new], Ref.of(change.new[-1])
        pools = [each for each in parts if each.of(kinds.MACHINE_DEPLOYMENT).new]
        rest = [each for each in parts if not each.of(kinds.MACHINE_DEPLOYMENT).new]
        for each in rest:
            super().write(each, apply)
        is_edited = any(each.old != each.new or rolls(each) for each in pools)
        if is_edited and any(map(rolls, rest)) and not self.settings.is_down:
            what = f"the control plane of {change.key}"
            until(what, self.settings.timeout, lambda: require_settled(self.api, cluster, workers=False))
        for each in pools:
            super().write(each, apply)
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


def _grows(part: MemberChange) -> bool:
    return any(
        dig(new, "spec", "replicas", default=0) > dig(live, "spec", "replicas", default=0)
        for _, new, live in map(part.of, GROUPS)
    )
