"""What an edit does to the VMs of a guest's pools. Rancher deletes a VM's own disks with it."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.common.lifecycle import pool_effects
from metalfleet.components.harvester_mcm.guests.args import ROLES, machines
from metalfleet.components.harvester_mcm.kinds import MACHINE_CONFIG
from metalfleet.components.rancher.kinds import PROVISIONING_CLUSTER
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, Ref, dig

POOLS = "spec.rkeConfig.machinePools"
_ONLY_MEMBER = (
    "is the guest's only etcd member, so a failed hand-over to its new VM loses the cluster; "
    "take a snapshot off the VM, or scale to 3 first"
)


def pools_of(cluster: Object | None) -> dict[str, Object]:
    return {pool["name"]: pool for pool in dig(cluster, "spec", "rkeConfig", "machinePools", default=[])}


def size(pool: Object | None) -> int:
    return int(pool.get("quantity", 1)) if pool else 0


def _config(pool: Object) -> Any:
    return dig(pool, "machineConfigRef", "name")


def _at_once(pool: Object | None) -> int:
    """How many of its VMs a pool replaces at the same time, at most."""
    rolling, quantity = dig(pool, "rollingUpdate", default={}), size(pool)
    surge = machines(rolling.get("maxSurge", 1), quantity, math.ceil)
    return max(1, min(surge + machines(rolling.get("maxUnavailable", 0), quantity), quantity))


def declared_pools(change: MemberChange) -> set[str]:
    """The pools that the stack has written. One from a run that did not finish is known by its config alone."""
    old, _, live = change.of(PROVISIONING_CLUSTER)
    configs = {ref.name for ref in map(Ref.of, change.old) if ref.type == MACHINE_CONFIG}
    return {*pools_of(old), *(name for name, pool in pools_of(live).items() if _config(pool) in configs)}


def edited_configs(change: MemberChange) -> set[str]:
    """The machine configs that somebody changed in place, as Rancher's form does, and that are put back."""
    return {
        new["metadata"]["name"]
        for new in change.new
        if new["kind"] == MACHINE_CONFIG.kind and (live := change.live.get(Ref.of(new)))
        if any((live.get(key) or None) != (value or None) for key, value in new.items() if key != "metadata")
    }


def pools_effects(
    guest: str,
    was: Object,
    new: Object,
    declared: Collection[str],
    idle: Collection[str] = (),
    edited: Collection[str] = (),
) -> Iterator[Consequence]:
    """
    :param idle: The pools of which no machine has come up.
    :param edited: The machine configs that change under the same name.
    """
    before, after = pools_of(was), pools_of(new)
    # A pool that somebody added in Rancher is theirs, and stays.
    after = {name: pool for name, pool in before.items() if name not in declared} | after
    etcd = {name: size(pool) for name, pool in before.items() if pool.get("etcdRole") and size(pool)}
    for name, pool in before.items():
        subject, now = f"{guest} pool {name}", after.get(name)
        if now and any(bool(pool.get(f"{role}Role")) != bool(now.get(f"{role}Role")) for role in ROLES):
            yield refusal(
                subject, "cannot change its roles; add a pool with the new roles, then remove this one"
            )
        rebuilt = bool(now and size(now) and (_config(now) != _config(pool) or _config(now) in edited))
        yield from pool_effects(subject, size(pool), size(now), rebuilt=rebuilt, at_once=_at_once(now))
        if rebuilt and etcd == {name: 1}:
            yield Consequence(Level.DESTRUCTIVE, _ONLY_MEMBER, subject)
    members = [name for name in etcd if name not in idle]
    if (
        members
        and dig(was, "status", "ready", default="status" not in was)
        and not any(size(after.get(name)) for name in members)
    ):
        yield refusal(
            guest,
            "would lose every etcd machine at once, and its data with them; add the new pool with one `up`, "
            "and remove the old once that runs. Keep the total odd: 3 and 2, then 0 and 3",
        )
