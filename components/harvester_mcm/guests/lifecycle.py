"""What an edit does to a guest, and when a guest works."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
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
from metalfleet.components.harvester_mcm.kinds import LOAD_BALANCER, MACHINE_CONFIG, VM
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.fleet_targets import relabelling
from metalfleet.components.rancher.kinds import MANAGEMENT_CLUSTER, PROVISIONING_CLUSTER
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule, immutable
from metalfleet.kube.lifecycle import MemberChange, Settings
from metalfleet.kube.objects import (
    MANAGER,
    SECRET,
    Kind,
    Object,
    annotation,
    condition,
    dig,
    is_true,
    secret_text,
)

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_IS_PROTECTED = "is protected, as deleting it deletes its VMs and volumes; apply `protect: false` on it first"
_CONDITIONS = ("Provisioned", "Updated", "Ready")
_USUAL_CAUSES = (
    "If this does not move: each VM needs an address from DHCP on its first network, a running "
    "qemu-guest-agent to report it, and a route to Rancher and to port 6443 of Harvester's VIP"
)


# The planner restarts RKE2 when a node's configuration or a file that it reads changes: see `restartStamp` in
# Rancher's pkg/capr/planner/config.go, which also turns a pool's labels and taints into that configuration.
_RESTARTS = Rule(Level.DISRUPTIVE, "restarts RKE2 on each node in turn")
_GLOBAL = "spec.rkeConfig.machineGlobalConfig"
_NETWORKS = ("cluster-cidr", "service-cidr", "cluster-dns", "cluster-domain")


def _is_protected(cluster: Object | None) -> bool:
    return cluster is not None and annotation(cluster, PROTECTED) != "false"


_PASSWORD = re.compile(r"password|\w*passwd|ssh_keys")


class GuestLifecycle(SetLifecycle):
    rules = {
        PROVISIONING_CLUSTER.kind: {
            f"spec.kubernetesVersion spec.rkeConfig.etcdSnapshotRestore.* metadata.annotations.{PROTECTED} {DELETED} "
            f"{POOLS} {POOLS}[] {POOLS}[].quantity {POOLS}[].machineConfigRef.name {POOLS}[].etcdRole "
            f"{POOLS}[].controlPlaneRole {POOLS}[].workerRole": ASSESSED,
            f"{POOLS}[].labels.*": Rule(
                Level.DISRUPTIVE, "restarts RKE2 on each node of a relabelled pool in turn"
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
    awaited = ()

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(PROVISIONING_CLUSTER)
        # What runs counts, since somebody may have scaled or upgraded it in Rancher.
        was = live if self.online else old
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
            for pool in (_deployments(self.api, guest) if self.online else ())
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
    return dig(cluster, "spec", "rkeConfig", "etcdSnapshotRestore") or None


def version_effects(subject: str, was: Object, new: Object) -> Iterator[Consequence]:
    current, wanted = (each["spec"]["kubernetesVersion"] for each in (was, new))
    if current == wanted:
        return
    yield from Versioned(f"{subject}: kubernetesVersion", wanted, wanted, one_minor=True).refusals(current)
    effect = f"restarts each node in turn to go from {current} to {wanted}; there is no way back"
    yield Consequence(Level.IRREVERSIBLE, effect, subject)


class NamedGuest(Settings):
    guest: str


def is_ready(api: "Api", params: NamedGuest) -> None:
    """The conditions stay true for a while after an edit, so the nodes must bear them out."""
    cluster = api.get(PROVISIONING_CLUSTER.ref(params.guest, kinds.FLEET_DEFAULT))
    if cluster is None:
        raise Failure(f"guest {params.guest} was deleted in Rancher; run `pulumi refresh`, then `up`")
    id_ = dig(cluster, "status", "clusterName") or kinds.cluster_id(params.guest)
    record = api.get(MANAGEMENT_CLUSTER.ref(id_))
    wanted, nodes = cluster["spec"]["kubernetesVersion"], sum(map(size, pools_of(cluster).values()))
    version = dig(record, "status", "version", "gitVersion", default="")
    count = dig(record, "status", "nodeCount", default=0)
    if unmet := [name for name in _CONDITIONS if not is_true(cluster, name)]:
        said = dict.fromkeys(filter(None, (condition(cluster, name).get("message") for name in unmet)))
        reason = "; ".join(said) or f"it is not {unmet[0]}"
    elif dig(cluster, "status", "observedGeneration") != cluster["metadata"]["generation"]:
        reason = "Rancher has not seen the edit yet"
    elif condition(record, "Connected").get("status") != "True":
        reason = "its agent is not connected"
    elif not version or order(version) != order(wanted) or count != nodes:
        reason = f"it has {count} of {nodes} nodes and runs {version or 'no version'}"
    elif rolling := _rolling(api, params.guest):
        reason = f"it is replacing the VMs of {abbreviate(rolling)}"
    else:
        return
    raise Pending(f"{reason}\n{_USUAL_CAUSES}")


def _deployments(api: "Api", guest: str) -> list[Object]:
    """One for each pool."""
    for version in ("v1beta2", "v1beta1"):
        kind = Kind(f"cluster.x-k8s.io/{version}", "MachineDeployment")
        if pools := api.list(kind, kinds.FLEET_DEFAULT, labels=f"cluster.x-k8s.io/cluster-name={guest}"):
            return pools
    return []


def _rolling(api: "Api", guest: str) -> list[str]:
    """Rancher writes a pool's MachineDeployment before it marks an edit as seen, so this misses no rebuild."""
    rolling = []
    for pool in _deployments(api, guest):
        status, wanted = pool.get("status", {}), pool["spec"]["replicas"]
        # Cluster API renamed the counter between its two versions.
        fresh = status.get("upToDateReplicas", status.get("updatedReplicas", 0))
        seen = status.get("observedGeneration") == pool["metadata"]["generation"]
        if not (seen and status.get("replicas", 0) == fresh == wanted):
            rolling.append(pool["metadata"]["name"])
    return rolling


def token(api: "Api", params: NamedGuest) -> dict[str, SecretStr]:
    """From the kubeconfig that Rancher writes, whose own address works only inside Rancher's cluster."""
    if found := secret_text(api.get(SECRET.ref(f"{params.guest}-kubeconfig", kinds.FLEET_DEFAULT)), "token"):
        return {"token": SecretStr(found)}
    raise Pending("Rancher has not written its kubeconfig yet")


def _without_passwords(config: Any) -> Any:
    if isinstance(config, dict):
        return {
            key: SecretStr(json.dumps(value)) if _PASSWORD.fullmatch(str(key)) else _without_passwords(value)
            for key, value in config.items()
        }
    return [*map(_without_passwords, config)] if isinstance(config, list) else config
