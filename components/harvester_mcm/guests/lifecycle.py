"""What an edit does to a guest, and when a guest works."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import SecretStr

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.base.versions import Versioned, order
from metalfleet.base.yaml_reading import Limits, YamlError, load
from metalfleet.components.harvester_mcm.guests.objects import PROTECTED
from metalfleet.components.harvester_mcm.guests.pools import (
    POOLS,
    declared_pools,
    edited_configs,
    pools_effects,
    pools_of,
    size,
)
from metalfleet.components.harvester_mcm.guests.readiness import deployments
from metalfleet.components.harvester_mcm.guests.rolling import RolledGuestLifecycle
from metalfleet.components.harvester_mcm.kinds import LOAD_BALANCER, MACHINE_CONFIG, VM
from metalfleet.components.rancher.fleet_targets import relabelling
from metalfleet.components.rancher.kinds import PROVISIONING_CLUSTER, setting
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule, immutable
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    MANAGER,
    SECRET,
    Object,
    annotation,
    condition,
    dig,
    without_zeros,
)

_IS_PROTECTED = "is protected, as deleting it deletes its VMs and volumes; apply `protect: false` on it first"


# The planner restarts RKE2 when a node's configuration or a file that it reads changes: see `restartStamp` in
# Rancher's pkg/capr/planner/config.go, which also turns a pool's labels and taints into that configuration.
_RESTARTS = Rule(Level.DISRUPTIVE, "restarts RKE2 on each node in turn")
_GLOBAL = "spec.rkeConfig.machineGlobalConfig"
_NETWORKS = ("cluster-cidr", "service-cidr", "cluster-dns", "cluster-domain")


def _is_protected(cluster: Object | None) -> bool:
    return cluster is not None and annotation(cluster, PROTECTED) != "false"


_PASSWORD = re.compile(r"password|\w*passwd|ssh_keys")


class GuestLifecycle(RolledGuestLifecycle):
    rules = {
        PROVISIONING_CLUSTER.kind: {
            f"spec.kubernetesVersion spec.rkeConfig.etcdSnapshotRestore.* metadata.annotations.{PROTECTED} {DELETED} "
            f"{POOLS} {POOLS}[] {POOLS}[].quantity {POOLS}[].machineConfigRef.name {POOLS}[].etcdRole "
            f"{POOLS}[].controlPlaneRole {POOLS}[].workerRole": ASSESSED,
            f"{POOLS}[].labels.*": Rule(
                Level.DISRUPTIVE, "restarts RKE2 on each node of a relabelled pool in turn"
            ),
            f"{POOLS}[].rollingUpdate.*": Rule(
                Level.NOTICE, "changes how many of a pool's VMs are replaced at a time"
            ),
            f"{POOLS}[].taints.*": Rule(
                Level.DISRUPTIVE,
                "restarts RKE2 on each node of a pool with other taints in turn; a node that gets a taint takes no "
                "pod that does not tolerate it, and NoExecute evicts those that run",
            ),
            f"{_GLOBAL}.*": _RESTARTS._replace(is_whole=False),
            f"{_GLOBAL}.system-default-registry spec.rkeConfig.registries.* "
            "spec.rkeConfig.machineSelectorFiles.* spec.rkeConfig.etcd.* "
            "spec.rkeConfig.rotateCertificates.*": _RESTARTS,
            " ".join(f"{_GLOBAL}.{key}" for key in _NETWORKS): immutable(
                "make another guest with that network"
            ),
            "spec.rkeConfig.upgradeStrategy.*": Rule(
                Level.NOTICE, "changes how later edits take its nodes in turn"
            ),
        },
        MACHINE_CONFIG.kind: {f"* {DELETED} {DROPPED}": ASSESSED},
        SECRET.kind: {
            "data.credential data.username data.password": _RESTARTS,
            f"data.harvestercredentialConfig-kubeconfigContent {DELETED}": HARMLESS,
        },
    }

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(PROVISIONING_CLUSTER)
        # What runs counts, since somebody may have scaled or upgraded it in Rancher.
        was = live if self.online else old
        if self.online and new and _version(new) != (was and _version(was)):
            yield from _unheard_of(change.key, _version(new), setting(self.api, "rke2-default-version"))
        if was is None:
            return
        if new is None and _is_protected(was):
            yield refusal(change.key, _IS_PROTECTED)
        elif new is None:
            yield Consequence(Level.DESTRUCTIVE, "deletes the guest's VMs and all its volumes", change.key)
        else:
            yield from version_effects(change.key, was, new)
            yield from pools_effects(
                change.key,
                was,
                new,
                declared=declared_pools(change),
                idle=self._idle(was),
                edited=edited_configs(change),
            )
            if live:
                yield from relabelling(self.api, live, new, MANAGER)
            if _restore(new) not in (None, _restore(was)):
                effect = "goes back to an etcd snapshot; every object that was written since is lost"
                yield Consequence(Level.DESTRUCTIVE, effect, change.key)
            if _is_protected(was) and not _is_protected(new):
                yield Consequence(Level.NOTICE, "is no longer protected from deletion", change.key)

    @classmethod
    def reviewed(cls, obj: Object) -> Object:
        """Its cloud-init key by key, and without the passwords, which a review would spread further than Rancher."""
        if "userData" not in obj:
            return obj
        try:
            return obj | {"userData": _without_passwords(load(obj["userData"], Limits()))}
        except YamlError:  # Pulumi blanks a secret wherever its text occurs.
            return obj | {"userData": MASK}

    @classmethod
    def summary(cls, obj: Object) -> Iterator[str]:
        pools = ", ".join(f"{size(pool)} in pool {name}" for name, pool in pools_of(obj).items())
        yield f"runs {obj['spec']['kubernetesVersion']} on these VMs: {pools}"

    def _idle(self, cluster: Object) -> set[str]:
        """The pools of which no machine has come up."""
        guest = cluster["metadata"]["name"]
        return {
            pool["metadata"]["name"].removeprefix(f"{guest}-")
            for pool in (deployments(self.api, guest) if self.online else ())
            if not dig(pool, "status", "readyReplicas")
        }

    def takes_along(self, change: MemberChange) -> Iterator[tuple[str, str, str]]:
        """The node driver deletes the VMs, and Harvester then deletes the guest's load balancers."""
        if guest := change.of(PROVISIONING_CLUSTER).old:
            yield VM.kind, "guestcluster.harvesterhci.io/name", guest["metadata"]["name"]
            yield LOAD_BALANCER.kind, "cloudprovider.harvesterhci.io/cluster", guest["metadata"]["name"]

    def deleting(self, live: Object) -> str:
        return condition(live, "Removed").get("message") or super().deleting(live)


def _restore(cluster: Object) -> Any:
    return without_zeros(dig(cluster, "spec", "rkeConfig", "etcdSnapshotRestore")) or None


def _version(cluster: Object) -> str:
    return str(cluster["spec"]["kubernetesVersion"])


def _unheard_of(subject: str, wanted: str, default: str) -> Iterator[Consequence]:
    """Rancher takes any version. It keeps its default at the newest release that its metadata recommends."""
    with suppress(Failure):  # It has no default before it has loaded that metadata.
        if order(wanted) > order(default):
            effect = (
                f"asks for {wanted}, which is newer than Rancher's default of v{default.removeprefix('v')}; "
                "if there is no such release, its nodes cannot install it. Look it up in Rancher's list of versions"
            )
            yield Consequence(Level.DISRUPTIVE, effect, subject)


def version_effects(subject: str, was: Object, new: Object) -> Iterator[Consequence]:
    current, wanted = _version(was), _version(new)
    if current == wanted:
        return
    yield from Versioned(f"{subject}: kubernetesVersion", wanted, wanted, one_minor=True).refusals(current)
    effect = f"restarts each node in turn to go from {current} to {wanted}; there is no way back"
    yield Consequence(Level.IRREVERSIBLE, effect, subject)


def _without_passwords(config: Any) -> Any:
    if isinstance(config, dict):
        return {
            key: SecretStr(json.dumps(value)) if _PASSWORD.fullmatch(str(key)) else _without_passwords(value)
            for key, value in config.items()
        }
    return [*map(_without_passwords, config)] if isinstance(config, list) else config
