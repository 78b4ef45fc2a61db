"""Guests that somebody else made. Their machine configs and credentials stay theirs, so adopting rebuilds no VM."""

import json
from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.model import nearest
from metalfleet.components.common.lifecycle import pool_effects
from metalfleet.components.harvester_mcm.guests import adopted_pools
from metalfleet.components.harvester_mcm.guests.args import AdoptedGuestArgs
from metalfleet.components.harvester_mcm.guests.lifecycle import version_effects
from metalfleet.components.harvester_mcm.guests.objects import Addresses
from metalfleet.components.harvester_mcm.guests.pools import POOLS, pools_effects, pools_of
from metalfleet.components.harvester_mcm.guests.rolling import RolledGuestLifecycle
from metalfleet.components.harvester_mcm.kinds import MACHINE_CONFIG
from metalfleet.components.rancher.kinds import FLEET_DEFAULT, PROVISIONING_CLUSTER
from metalfleet.kube.apply.lifecycle import Apply, SetSettings
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, annotation, dig, merge, without_none

_VMS = "metalfleet.io/pools"
"""Annotation: by pool, what its VMs are to be. Only the cluster knows which machine config that comes to."""


def _vms(cluster: Object | None) -> dict[str, dict[str, Any]]:
    return dict(json.loads(annotation(cluster, _VMS) or "{}"))


def guest_patch(guest: AdoptedGuestArgs, images: Addresses, networks: Addresses) -> Object:
    declared = {"image": images, "network": networks}
    vms = {
        name: {key: declared.get(key, {}).get(value, value) for key, value in pool.to_dict().items()}
        for name, pool in guest.pools.items()
    }
    pools = [{"name": name, "quantity": quantity} for name, quantity in sorted(guest.quantities.items())]
    spec = {
        "kubernetesVersion": guest.kubernetes_version,
        "rkeConfig": {"machinePools": pools} if pools else None,
    }
    return PROVISIONING_CLUSTER.new(
        guest.name,
        FLEET_DEFAULT,
        annotations={_VMS: json.dumps(vms, sort_keys=True)} if vms else None,
        spec=without_none(spec),
    )


class AdoptedGuest(SetSettings):
    id: str


class AdoptedGuestLifecycle(RolledGuestLifecycle):
    settings: AdoptedGuest
    rules = {
        PROVISIONING_CLUSTER.kind: {
            f"spec.kubernetesVersion {POOLS} {POOLS}[] {POOLS}[].quantity": ASSESSED,
            f"{POOLS}[].machineConfigRef.name metadata.annotations.{_VMS}": ASSESSED,
            DELETED: HARMLESS,
        }
    }
    created_only = {PROVISIONING_CLUSTER.kind: ()}

    def desired(self, obj: Object, live: Object | None) -> Object:
        """Every pool is sent as it is, so that none loses a field when the stack stops naming it."""
        if not (theirs := pools_of(live)):
            return obj
        ours = pools_of(obj)
        for name, config in self._new_configs(obj, live).items():
            used = theirs[name]["machineConfigRef"] | {"name": config["metadata"]["name"]}
            ours[name] = ours.get(name, {}) | {"machineConfigRef": used}
        pools = [pool | ours.get(name, {}) for name, pool in theirs.items()]
        return merge(obj, {"spec": {"rkeConfig": {"machinePools": pools}}})

    def _configs(self, obj: Object, live: Object | None) -> dict[str, Object | None]:
        """Of the pools whose VMs are declared."""
        used = {
            name: dig(pools_of(live), name, "machineConfigRef", "name") for name in _vms(obj) if self.online
        }
        return {
            name: each and self.api.get(MACHINE_CONFIG.ref(each, FLEET_DEFAULT))
            for name, each in used.items()
        }

    def _new_configs(self, obj: Object, live: Object | None) -> dict[str, Object]:
        guest, wanted = obj["metadata"]["name"], _vms(obj)
        return {
            name: copy
            for name, config in self._configs(obj, live).items()
            if config and (copy := adopted_pools.edited(config, wanted[name], f"{guest}-{name}"))
        }

    def write(self, change: MemberChange, apply: Apply) -> None:
        """A new machine config is the guest's, like the one that it replaces, and so has no owner's mark."""
        _, new, live = change.of(PROVISIONING_CLUSTER)
        assert new is not None
        for config in self._new_configs(new, live).values():
            self.api.apply(config)
        apply(new, live)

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
        for name, vms in () if self.online or old is None else _vms(new).items():
            if not vms.items() <= _vms(old).get(name, {}).items():
                yield from pool_effects(f"{change.key} pool {name}", 1, 1, rebuilt=True)

    def _misfit(self, new: Object, live: Object | None) -> str | None:
        if live is None or not (theirs := pools_of(live)):
            return "this Rancher has provisioned no such cluster; to make one, list it under `guests`"
        if (id_ := dig(live, "status", "clusterName")) != self.settings.id:
            return f"has another id in Rancher; set `id: {id_}`"
        for name in sorted({*pools_of(new), *_vms(new)} - theirs.keys()):
            return f"has no pool {name}; {nearest(name, theirs)}"
        for name in (name for name, config in self._configs(new, live).items() if config is None):
            return f"pool {name} has no {MACHINE_CONFIG.kind}; take it out of `pools`"
        pools = pools_of(self.desired(new, live)).values()
        resized = any(pool.get("etcdRole") and pool != theirs[pool["name"]] for pool in pools)
        if (
            resized
            and (count := sum(pool.get("quantity", 1) for pool in pools if pool.get("etcdRole"))) % 2 == 0
        ):
            return f"would have {count} etcd machines; use an odd number"
        return None
