"""Guests that somebody else made. Their machine configs and credentials stay theirs, so no VM is rebuilt."""

from collections.abc import Iterator

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.model import nearest
from metalfleet.components.harvester_mcm.guests.args import AdoptedGuestArgs
from metalfleet.components.harvester_mcm.guests.lifecycle import version_effects
from metalfleet.components.harvester_mcm.guests.pools import POOLS, pools_effects, pools_of
from metalfleet.components.harvester_mcm.guests.rolling import RolledGuestLifecycle
from metalfleet.components.rancher.kinds import FLEET_DEFAULT, PROVISIONING_CLUSTER
from metalfleet.kube.apply.lifecycle import SetSettings
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, dig, merge, without_none


def guest_patch(guest: AdoptedGuestArgs) -> Object:
    pools = [{"name": name, "quantity": quantity} for name, quantity in sorted(guest.quantities.items())]
    spec = {
        "kubernetesVersion": guest.kubernetes_version,
        "rkeConfig": {"machinePools": pools} if pools else None,
    }
    return PROVISIONING_CLUSTER.new(guest.name, FLEET_DEFAULT, spec=without_none(spec))


class AdoptedGuest(SetSettings):
    id: str


class AdoptedGuestLifecycle(RolledGuestLifecycle):
    settings: AdoptedGuest
    rules = {
        PROVISIONING_CLUSTER.kind: {
            f"spec.kubernetesVersion {POOLS} {POOLS}[] {POOLS}[].quantity": ASSESSED,
            DELETED: HARMLESS,
        }
    }
    created_only = {PROVISIONING_CLUSTER.kind: ()}

    def desired(self, obj: Object, live: Object | None) -> Object:
        """Every pool is sent as it is, so that none loses a field when the stack stops naming it."""
        if not (theirs := pools_of(live)):
            return obj
        ours = pools_of(obj)
        pools = [pool | ours.get(name, {}) for name, pool in theirs.items()]
        return merge(obj, {"spec": {"rkeConfig": {"machinePools": pools}}})

    def keeps(self, live: Object) -> bool:
        return True

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(PROVISIONING_CLUSTER)
        if new is None:
            return
        if self.online and (reason := self._misfit(new, live)):
            yield refusal(change.key, reason)
        elif was := live or old:
            yield from version_effects(change.key, was, new)
            yield from pools_effects(change.key, was, self.desired(new, was), declared=())
        for name in () if self.online else sorted(pools_of(new).keys() - pools_of(old).keys()):
            effect = "deletes each VM that it has beyond its quantity, with whatever is on its own disks"
            yield Consequence(Level.DESTRUCTIVE, effect, f"{change.key} pool {name}")

    def _misfit(self, new: Object, live: Object | None) -> str | None:
        if live is None or not (theirs := pools_of(live)):
            return "this Rancher has provisioned no such cluster; to make one, list it under `guests`"
        if (id_ := dig(live, "status", "clusterName")) != self.settings.id:
            return f"has another id in Rancher; set `id: {id_}`"
        for name in sorted(pools_of(new).keys() - theirs.keys()):
            return f"has no pool {name}; {nearest(name, theirs)}"
        pools = pools_of(self.desired(new, live)).values()
        resized = any(pool.get("etcdRole") and pool != theirs[pool["name"]] for pool in pools)
        if (
            resized
            and (count := sum(pool.get("quantity", 1) for pool in pools if pool.get("etcdRole"))) % 2 == 0
        ):
            return f"would have {count} etcd machines; use an odd number"
        return None
