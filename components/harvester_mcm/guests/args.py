"""Settings for a guest RKE2 cluster."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from metalfleet.base.model import Model, Problem, join_path, repeats
from metalfleet.components.common.fields import (
    DnsName,
    LabelKey,
    Labels,
    LabelValue,
    Name,
    Rke2Version,
    Values,
    leaves,
    matching,
    reserved,
)
from metalfleet.components.common.marks import Immutable
from metalfleet.components.harvester_mcm.fields import OwnNamespace, Reference, is_system_namespace

Role = Literal["etcd", "controlPlane", "worker"]
ROLES: tuple[Role, ...] = ("etcd", "controlPlane", "worker")

_DERIVED = "it follows from the guest's other settings"
_RESERVED_SPEC = {
    "kubernetesVersion": "use `kubernetesVersion`",
    "cloudCredentialSecretName": _DERIVED,
    "rkeConfig.machinePools": "use `pools`",
    "rkeConfig.machineSelectorConfig": "use `spec.rkeConfig.machineGlobalConfig`",
    "rkeConfig.machineGlobalConfig.cni": "use `cni`",
    "rkeConfig.machineGlobalConfig.cloud-provider-name": _DERIVED,
    "rkeConfig.machineGlobalConfig.cloud-provider-config": _DERIVED,
    "rkeConfig.chartValues.harvester-cloud-provider.cloudConfigPath": _DERIVED,
    "rkeConfig.chartValues.harvester-cloud-provider.global.cattle.clusterName": _DERIVED,
}
_RESERVED_CONFIG = {
    **dict.fromkeys(
        ["cloudConfig", "clusterName", "clusterId", "clusterType", "kubeconfigContent"], _DERIVED
    ),
    "vmNamespace": "use the guest's `namespace`, which all its pools share",
    "userData": "use `userData`",
    "diskInfo": "use `image`, `diskGib` and `extraDisks`",
    "networkInfo": "use `network` and `extraNetworks`",
    "sshPassword": "the node driver makes its own key",
}
_KUBERNETES_LABEL = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/.*")
_KUBELET_MAY_SET = re.compile(
    r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/.*|(beta\.)?kubernetes\.io/(os|arch)|kubernetes\.io/hostname|"
    r"(topology|failure-domain\.beta)\.kubernetes\.io/(zone|region)|beta\.kubernetes\.io/instance-type"
)
"""See `IsKubeletLabel` in k8s.io/kubelet. Rancher passes a pool's labels as `node-label`."""


class TaintArgs(Model):
    key: LabelKey
    value: LabelValue | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class DiskArgs(Model):
    """An empty disk of each VM. It is deleted with the VM, so it is for data that a rebuild may lose."""

    size_gib: PositiveInt
    storage_class: DnsName = "harvester-longhorn"
    """On Harvester."""


_Count = NonNegativeInt | Annotated[str, matching(r"(100|[1-9]?\d)%", "a count, or a percentage such as 20%")]


def machines(count: int | str, quantity: int, rounded: Callable[[float], int] = math.floor) -> int:
    """How many of a pool a count or a percentage comes to."""
    return count if isinstance(count, int) else rounded(int(count.removesuffix("%")) * quantity / 100)


class RollingUpdateArgs(Model):
    """How a pool replaces its VMs. Each is a count, or a percentage of `quantity`."""

    max_surge: _Count = 1
    """How many new VMs it may run beyond `quantity`. With 0, Harvester needs no room for a spare."""
    max_unavailable: _Count = 0
    """How many VMs it may be short of."""

    def problems(self) -> Iterator[Problem]:
        if {self.max_surge, self.max_unavailable} <= {0, "0%"}:
            yield Problem("maxUnavailable", "no VM could ever be replaced with `maxSurge: 0`; set it to 1")

    def missing(self, quantity: int) -> int:
        """How many VMs can be away at once. Where both round to none, Cluster API takes one."""
        surge = machines(self.max_surge, quantity, math.ceil)
        return min(machines(self.max_unavailable, quantity) or int(not surge), quantity)


class PoolArgs(Model):
    """VMs that are all alike. Changing anything about the VM itself rebuilds them."""

    name: Name
    roles: tuple[Role, ...] = Field(default=ROLES, min_length=1)
    quantity: int = Field(default=1, ge=0)
    image: Reference
    network: Reference
    """It must reach Rancher and port 6443 of Harvester's VIP."""
    extra_networks: tuple[Reference, ...] = ()
    ssh_user: str = Field(min_length=1)
    """The image's own user, such as `ubuntu`."""
    cpu_count: PositiveInt = 2
    memory_gib: PositiveInt = 4
    disk_gib: PositiveInt = 40
    extra_disks: tuple[DiskArgs, ...] = ()
    rolling_update: RollingUpdateArgs | None = None
    """By default, a new VM joins before each old one goes."""
    user_data: Values = {}
    """cloud-config, as a map."""
    install_guest_agent: bool = True
    """False if the image has `qemu-guest-agent` running already."""
    labels: Labels = {}
    taints: tuple[TaintArgs, ...] = ()
    machine_config: Values = {}
    """Extra fields of the HarvesterConfig, such as `enableEfi`."""

    def problems(self) -> Iterator[Problem]:
        yield from reserved("machineConfig", self.machine_config, _RESERVED_CONFIG)
        for key in self.labels:
            if _KUBERNETES_LABEL.fullmatch(key) and not _KUBELET_MAY_SET.fullmatch(key):
                yield Problem(
                    f"labels.{key}",
                    "would stop the kubelet, which may not set it; use node.kubernetes.io/ or a domain of your own",
                )
        if self.machine_config.get("enableSecureBoot") and not self.machine_config.get("enableEfi"):
            yield Problem("machineConfig.enableSecureBoot", "needs `enableEfi: true`")
        for key, value in self.machine_config.items():
            if not isinstance(value, str | bool):
                yield Problem(
                    f"machineConfig.{key}", "must be true, false or plain text; put numbers in quotes"
                )
        for key in ("packages", "runcmd"):
            if not isinstance(self.user_data.get(key, []), list):
                yield Problem(f"userData.{key}", "must be a list")
        for path, value in leaves(self.user_data):
            if not isinstance(value, str | int | None):
                yield Problem(
                    join_path(["userData", *path]), "cannot be a secret, because Rancher stores it in clear"
                )


class AdoptedPoolArgs(Model):
    """The VMs of a pool that exists. What is not named stays, and a change rebuilds them."""

    cpu_count: PositiveInt | None = None
    memory_gib: PositiveInt | None = None
    disk_gib: PositiveInt | None = None
    image: Reference | None = None
    """That of its first disk."""
    network: Reference | None = None
    """That of its first interface."""


class AdoptedGuestArgs(Model):
    """A guest that the Rancher has provisioned already. Only these fields are managed, and it stays on removal."""

    name: Name
    id: Name
    """Rancher's id for it, such as `c-m-x7k2m9qp`."""
    kubernetes_version: Rke2Version
    quantities: dict[Name, NonNegativeInt] = {}
    """By pool, how many VMs it has. Other pools are left as they are."""
    pools: dict[Name, AdoptedPoolArgs] = {}
    """By pool, what its VMs are."""


class GuestArgs(Model):
    """An RKE2 cluster in VMs, made by Rancher through the Harvester node driver."""

    name: Name
    namespace: Annotated[OwnNamespace | None, Immutable("vm_namespace")] = None
    """On Harvester, for its VMs and volumes. By default, the guest's name."""
    kubernetes_version: Rke2Version
    pools: tuple[PoolArgs, ...] = Field(min_length=1)
    cni: Annotated[Literal["calico", "canal", "cilium", "none"], Immutable()] = "calico"
    labels: Labels = {}
    """For Fleet's selectors."""
    spec: Values = {}
    """Extra fields of the provisioning Cluster's `spec`."""
    protect: bool = True
    """Apply `false` before removing the guest, which deletes its VMs and volumes."""

    @property
    def vm_namespace(self) -> str:
        return self.namespace or self.name

    def count(self, role: Role) -> int:
        return sum(pool.quantity for pool in self.pools if role in pool.roles)

    def problems(self) -> Iterator[Problem]:
        if len(self.name) < 2 or re.fullmatch(r"local|c-.{5}", self.name):
            yield Problem("name", f"Rancher refuses {self.name}; avoid one letter, `local` and `c-xxxxx`")
        elif is_system_namespace(self.vm_namespace):
            yield Problem("namespace", f"is required, since the namespace {self.name} is reserved")
        for index, _ in repeats(pool.name for pool in self.pools):
            yield Problem(f"pools[{index}].name", "is taken; give each pool its own")
        for role in ROLES:
            if not self.count(role):
                yield Problem("pools", f"no machine has the role {role}, so the guest would never be ready")
        if (members := self.count("etcd")) and members % 2 == 0:
            yield Problem(
                "pools",
                f"{members} etcd machines survive no more failures than {members - 1}; "
                f"use an odd number, such as {members + 1}",
            )
        yield from self._quorum_problems()
        yield from reserved("spec", self.spec, _RESERVED_SPEC)

    def _quorum_problems(self) -> Iterator[Problem]:
        """Pools roll at the same time, so what each may be short of adds up."""
        members, missing = self.count("etcd"), 0
        for index, pool in enumerate(self.pools):
            if "etcd" in pool.roles and pool.rolling_update and pool.quantity:
                missing += pool.rolling_update.missing(pool.quantity)
                if missing > (spare := (members - 1) // 2):
                    yield Problem(
                        f"pools[{index}].rollingUpdate",
                        f"could take {missing} of {members} etcd machines away at once, and etcd survives "
                        f"{spare}; use `maxSurge: 1` and `maxUnavailable: 0`",
                    )
