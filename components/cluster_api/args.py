"""The settings of an RKE2 cluster, wherever its Cluster API objects live."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from metalfleet.base.model import Model, Problem, problems_in, repeats
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.infrastructure import AnyInfrastructure
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.address_plan import AllowedOverlaps
from metalfleet.components.common.fields import (
    Cidr,
    Computable,
    DnsName,
    LabelKey,
    Name,
    Pem,
    Rke2Version,
    Secret,
    Values,
    Version,
    matching,
    reserved,
)
from metalfleet.components.common.marks import Identity, Immutable

ShortName = Annotated[
    str,
    matching(r"[a-z]([-a-z0-9]*[a-z0-9])?", "a valid name; use lower-case letters, digits and '-'", limit=24),
]
"""Machines' host names are made from it, and may have only 63 characters."""
CONTROL_PLANE = "control-plane"
ONLY_METAL3 = "is only for Metal3; remove it"


class ProviderArgs(Model):
    version: Version | None = None
    spec: Values = Field(default_factory=dict)
    """Other fields of the provider object, such as `fetchConfig` or `manager.featureGates`."""

    def problems(self) -> Iterator[Problem]:
        if self.version and not self.version.startswith("v"):
            yield Problem("version", f"must start with v, as in v{self.version}")
        own = {"version": "use `version`", "enableAutomaticUpdate": "upgrades go through the preview"}
        yield from reserved(
            "spec", self.spec, own | dict.fromkeys(("name", "type", "configSecret"), "it is fixed")
        )


class ProvidersArgs(Model):
    rke2: ProviderArgs = ProviderArgs()
    infrastructure: ProviderArgs = ProviderArgs()
    ipam: ProviderArgs = ProviderArgs()
    """Only Metal3 has one."""


class S3Args(Model):
    endpoint: Computable[
        Annotated[str, matching(r"[-.\w]+(:\d+)?", "a host with no scheme, such as s3.amazonaws.com")]
    ]
    bucket: Computable[str]
    region: str | None = None
    folder: str | None = None
    access_key: Secret | None = None
    secret_key: Secret | None = None
    """With `accessKey`. Without them, the nodes' instance profile is used."""
    ca: Pem | None = None

    def problems(self) -> Iterator[Problem]:
        yield from self.paired("access_key", "secret_key")


class SnapshotArgs(Model):
    schedule: Annotated[
        str, matching(r"(\S+ ){4}\S+|@\w+( \w+)?", "a cron schedule, such as 0 */6 * * *")
    ] = "0 */6 * * *"
    retention: PositiveInt = 28
    s3: S3Args | None = None
    """Without it, snapshots stay on their node and vanish with it."""


class GroupArgs(Model):
    """The control plane, or a pool of workers."""

    replicas: NonNegativeInt
    max_surge: Literal[0, 1] = 1
    """0 removes a machine before its successor is made, for when there is no spare host."""
    machine: Values = Field(default_factory=dict)
    """Laid over `infrastructure.machine`."""
    replace_machines: NonNegativeInt = 0
    """Raise it to replace only these machines."""
    leaving: list[DnsName] = Field(default_factory=list)
    """The hosts or Machines that go when `replicas` is lowered."""

    @property
    def most_machines(self) -> int:
        return self.replicas and self.replicas + self.max_surge


class ControlPlaneArgs(GroupArgs):
    replicas: Literal[1, 3, 5, 7] = 3
    spread_by: LabelKey | None = None
    """For Metal3: a label of the hosts, such as `rack`. The machines are spread over its values."""
    spec: Values = Field(default_factory=dict)
    """Other fields of the RKE2ControlPlane. Lists add to metalfleet's own."""

    def problems(self) -> Iterator[Problem]:
        if self.replicas == 1 and self.max_surge == 0:
            yield Problem(
                "maxSurge", "0 would delete the only machine, and the cluster with it; use 3 replicas"
            )
        own = {
            "version": "use kubernetesVersion",
            "replicas": "use `replicas`",
            "rolloutStrategy": "use `maxSurge`",
            "registrationMethod": "nodes always join through the cluster's endpoint",
            "machineTemplate.spec.infrastructureRef": "use `machine`",
            "serverConfig.cni": "use `cni`",
            "serverConfig.etcd.backupConfig": "use `snapshots`",
        }
        yield from reserved("spec", self.spec, own)


class PoolArgs(GroupArgs):
    name: ShortName
    spec: Values = Field(default_factory=dict)
    """Other fields of its RKE2Config. Lists add to metalfleet's own."""


class HealthCheckArgs(Model):
    """What Cluster API does by itself about a dead node. Choose `reboot` or `replace`."""

    reboot: bool = False
    """For Metal3: switch its host off and on. That is repeated until the node is back."""
    replace: bool = False
    """Consent to delete its machine, with the data on its disks."""
    unhealthy_seconds: Annotated[int, Field(ge=60)] = 300
    """How long a node may be not ready."""
    reboot_seconds: Annotated[int, Field(ge=100)] = 900
    """How long a host has to come back from a reboot."""
    max_unhealthy: PositiveInt = 1
    """With more dead workers than this, such as a whole rack, nothing is done."""

    def problems(self) -> Iterator[Problem]:
        if not (self.reboot or self.replace):
            yield Problem("", "does nothing; set `reboot: true` or `replace: true`, or remove it")
        elif self.reboot and self.replace:
            # It sets only the deprecated condition OwnerRemediated, which no controller reads any more.
            yield Problem("replace", "would never happen, as the Metal3 provider only reboots; keep one")


class Rke2ClusterArgs(Model):
    """A subclass gives the first two their defaults."""

    cluster_name: Annotated[ShortName, Identity()]
    namespace: Annotated[Name, Identity()]
    infrastructure: AnyInfrastructure
    kubernetes_version: Rke2Version | None = None
    control_plane: ControlPlaneArgs = ControlPlaneArgs()
    workers: list[PoolArgs] = Field(default_factory=list)
    cni: Annotated[Literal["canal", "calico", "cilium"], Immutable()] = "canal"
    pod_cidr: Annotated[Cidr, Immutable()] = "10.45.0.0/16"
    service_cidr: Annotated[Cidr, Immutable()] = "10.46.0.0/16"
    allowed_overlaps: AllowedOverlaps = None
    """Networks that may overlap those two, for a cluster that runs so already."""
    snapshots: SnapshotArgs = SnapshotArgs()
    secrets: dict[DnsName, dict[str, Secret]] = Field(default_factory=dict)
    """By name, Secrets that a `spec` refers to, such as a registry's login. They stay with the cluster's objects."""
    providers: ProvidersArgs = ProvidersArgs()
    health_checks: HealthCheckArgs | None = None
    replace_machines: NonNegativeInt = 0
    """Raise it to replace every machine with no other edit, for new certificates or a patched image."""
    token_rotation: NonNegativeInt = 0
    """Raise it to give metalfleet a new token on the cluster, and to revoke the old one."""
    deletion_protection: bool = True
    """To tear the cluster down, set it to false, run `pulumi up`, and then remove the cluster."""
    timeout_seconds: PositiveInt = 3600
    """For each stage, such as the machines' start or one rollout."""

    manages_itself: ClassVar[bool] = False

    @property
    def kubernetes(self) -> str:
        return self.kubernetes_version or versions.RKE2

    @property
    def groups(self) -> dict[str, GroupArgs]:
        """The control plane and each pool, by the path of its settings."""
        return {"controlPlane": self.control_plane} | {
            f"workers[{n}]": pool for n, pool in enumerate(self.workers)
        }

    @property
    def most_machines(self) -> int:
        """How many there are while every group rolls."""
        return sum(group.most_machines for group in self.groups.values())

    def machine_of(self, group: GroupArgs) -> Any:
        return self.infrastructure.machine_with(group.machine)

    def upstream_problems(self) -> Iterator[Problem]:
        """What a provider cannot work with. It loads, so that a stack that has it can be destroyed."""
        yield from (each.under("infrastructure") for each in self.infrastructure.unworkable())
        if isinstance(self.infrastructure, Metal3):
            servers = self.machine_of(self.control_plane)
            found = self.infrastructure.endpoint_problems(servers, strictly=not self.manages_itself)
            yield from (each.under("infrastructure") for each in found)
        inherited = [*self.infrastructure.machine.unworkable()]
        yield from dict.fromkeys(
            each.under(f"{'infrastructure' if each in inherited else path}.machine")
            for path, group in self.groups.items()
            for each in self.machine_of(group).unworkable()
        )

    def problems(self) -> Iterator[Problem]:
        for index, _ in repeats([CONTROL_PLANE, *(pool.name for pool in self.workers)]):
            yield Problem(f"workers[{index - 1}].name", "is taken; give each pool its own")
        machines = {}
        for path, group in self.groups.items():
            try:
                machines[path] = self.machine_of(group), group.most_machines
            except ValidationError as error:
                yield from (problem.under(f"{path}.machine") for problem in problems_in(error))
        if isinstance(self.infrastructure, Metal3):
            yield from self.infrastructure.pool_problems(machines)
            return
        only_metal3 = {
            "providers.ipam": self.providers.ipam != ProviderArgs(),
            "controlPlane.spreadBy": self.control_plane.spread_by,
            "healthChecks.reboot": self.health_checks and self.health_checks.reboot,
        }
        yield from (Problem(path, ONLY_METAL3) for path, is_set in only_metal3.items() if is_set)
