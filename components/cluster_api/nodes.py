"""A cluster's live Machines with their hosts, and which of them go when a group shrinks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.settling import machines
from metalfleet.components.common.metal3 import HOST, MAINTENANCE
from metalfleet.kube.objects import Object, Ref, annotation, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_DELETE_FIRST, _BY_US = "cluster.x-k8s.io/delete-machine", "metalfleet"


class Node(NamedTuple):
    machine: Object
    host: Object | None
    """For Metal3, once the Machine has claimed one."""

    @property
    def name(self) -> str:
        return Ref.of(self.host or self.machine).name

    def is_among(self, names: Iterable[str]) -> bool:
        return not {self.name, Ref.of(self.machine).name}.isdisjoint(names)


def nodes(api: "Api", cluster: Ref) -> list[Node]:
    hosts = api.list(HOST, cluster.namespace, labels=f"{kinds.CLUSTER_NAME}={cluster.name}")
    claimed = {dig(host, "spec", "consumerRef", "name"): host for host in hosts}
    found = (
        Node(each, claimed.get(each["spec"]["infrastructureRef"]["name"])) for each in machines(api, cluster)
    )
    return sorted(found, key=lambda each: each.name)


def cluster_of(group: Object) -> Ref:
    ref = Ref.of(group)
    return kinds.CLUSTER.ref(
        label(group, kinds.CLUSTER_NAME) or ref.name.removesuffix("-control-plane"), ref.namespace
    )


def nodes_of(api: "Api", group: Object, *, with_deleted: bool = False) -> list[Node]:
    """Those of a control plane or pool."""
    pool = Ref.of(group).name if group["kind"] == kinds.MACHINE_DEPLOYMENT.kind else None
    return [
        each
        for each in nodes(api, cluster_of(group))
        if label(each.machine, kinds.POOL_NAME) == pool
        and (with_deleted or not dig(each.machine, "metadata", "deletionTimestamp"))
    ]


def leaving(group: Object | None) -> list[str]:
    return [*filter(None, str(annotation(group, kinds.LEAVING) or "").split(","))]


def _in_maintenance(members: Iterable[Node]) -> str:
    return abbreviate([each.name for each in members if annotation(each.machine, MAINTENANCE)])


def resizing_refusals(subject: str, servers: Iterable[Node]) -> Iterator[Consequence]:
    """The RKE2 provider adds or removes no member of etcd while another is unhealthy: `preflightChecks`."""
    if held := _in_maintenance(servers):
        yield refusal(subject, f"cannot change its size while {held} is in maintenance; end that first")


def maintenance_refusals(subject: str, at_risk: Iterable[Node], way_out: str = "") -> Iterator[Consequence]:
    """Deleting such a Machine would wait for ever, and wipe the host as soon as it is back."""
    if held := _in_maintenance(at_risk):
        reason = f"could delete the Machine of {held}, which is in maintenance; end that first{way_out}"
        yield refusal(subject, reason)


def deprovisioning(going: Iterable[Node]) -> Iterator[Consequence]:
    """See `Delete` in the Metal3 provider's metal3machine_manager.go."""
    for name, host in ((each.name, each.host) for each in going if each.host):
        power = "rebooted" if dig(host, "spec", "disablePowerOff") else "powered off"
        disks = (
            "it has no `cleaning`, so its disks keep what they hold until it is claimed again"
            if dig(host, "spec", "automatedCleaningMode") == "disabled"
            else "the partition table of every disk is wiped"
        )
        yield Consequence(
            Level.DESTRUCTIVE, f"is deprovisioned and {power}, and returns to the pool; {disks}", name
        )


def shrinking(
    subject: str, was: Object, new: Object, members: Sequence[Node] | None
) -> Iterator[Consequence]:
    """Who goes. `members` is None without a cluster."""
    fewer = max(dig(was, "spec", "replicas", default=0) - new["spec"]["replicas"], 0)
    added = [name for name in leaving(new) if name not in leaving(was)]
    chosen = [each for each in members or () if each.is_among(leaving(new))]
    if not (fewer or added):
        return
    if strangers := [
        name for name in added if members and not any(each.is_among([name]) for each in members)
    ]:
        present = abbreviate([each.name for each in members or ()])
        yield refusal(subject, f"`leaving` names {abbreviate(strangers)}, but its machines are {present}")
    elif (named := max(len(added), len(chosen))) > fewer:
        yield refusal(
            subject, f"`leaving` names {named}, but `replicas` is lowered by {fewer}; make them agree"
        )
    elif members is None:
        yield from (Consequence(Level.DESTRUCTIVE, f"leaves {subject}", name) for name in added)
    elif len(chosen) == fewer or not new["spec"]["replicas"]:
        going = chosen if new["spec"]["replicas"] else members
        yield from maintenance_refusals(subject, going)
        yield from deprovisioning(going)
    else:
        yield from maintenance_refusals(subject, members, ", or name others in `leaving`")
        yield from deprovisioning(chosen)
        effect = f"may be chosen to leave {subject}, and is then deprovisioned; `leaving` chooses for you"
        others = (each for each in members if each.host and each not in chosen)
        yield from (Consequence(Level.DESTRUCTIVE, effect, each.name) for each in others)


def mark_leaving(api: "Api", live: Object, new: Object) -> None:
    """Before the group is written. A mark from a run that was then reverted is taken off."""
    if (more := new["spec"]["replicas"] - live["spec"].get("replicas", 0)) == 0 and leaving(new) == leaving(
        live
    ) != []:
        return  # It may still be shrinking.
    for each in nodes_of(api, new):
        wanted = _BY_US if more < 0 and each.is_among(leaving(new)) else None
        if (mark := annotation(each.machine, _DELETE_FIRST)) in (None, _BY_US) and mark != wanted:
            api.patch(Ref.of(each.machine), {"metadata": {"annotations": {_DELETE_FIRST: wanted}}})
