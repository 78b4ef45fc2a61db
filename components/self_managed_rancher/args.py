"""The settings of `SelfManagedRancher`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError

from metalfleet.base.model import Model, Problem, problems_in, repeats
from metalfleet.catalog import versions
from metalfleet.components.common.address_plan import AllowedOverlaps
from metalfleet.components.common.fields import (
    ChartRepository,
    Cidr,
    DnsName,
    Labels,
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
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.self_managed_rancher import compatibility
from metalfleet.components.self_managed_rancher.infrastructure import AnyInfrastructure
from metalfleet.components.self_managed_rancher.infrastructure.metal3 import Metal3

ShortName = Annotated[
    str,
    matching(r"[a-z]([-a-z0-9]*[a-z0-9])?", "a valid name; use lower-case letters, digits and '-'", limit=24),
]
"""Machines' host names are made from it, and may have only 63 characters."""
CONTROL_PLANE = "control-plane"


class BootstrapArgs(Model):
    """The temporary cluster. By default kind makes one, which is deleted after the pivot."""

    kubeconfig: str | Secret | None = None
    """Of a cluster that exists, such as Rancher Desktop: a path, or the text as a secret. It is never deleted."""
    context: str | None = None
    image: str | None = None
    """kind's node image."""
    docker_network: str | None = None
    """The Docker network for kind's node. For Metal3, a bridge to the provisioning network."""
    provisioning_interface: str | None = None
    """For Metal3: the temporary node's interface on the provisioning network."""
    node_selector: Labels | None = None
    """For Metal3: the temporary nodes that have that interface; by default, any."""
    operator_version: Version | None = None
    operator_repository: ChartRepository | None = None

    def problems(self) -> Iterator[Problem]:
        if self.context and not self.kubeconfig:
            yield Problem("kubeconfig", "is required with `context`; your own kubeconfig is never assumed")
        for key in self.to_dict("image", "docker_network") if self.kubeconfig else ():
            yield Problem(key, "is for kind, which `kubeconfig` replaces; keep one")


class ProviderArgs(Model):
    version: Version | None = None
    spec: Values = Field(default_factory=dict)
    """Other fields of the provider object on both clusters, such as `fetchConfig` or `manager.featureGates`."""

    def problems(self) -> Iterator[Problem]:
        if self.version and not self.version.startswith("v"):
            yield Problem("version", f"must start with v, as in v{self.version}")
        own = {"version": "use `version`", "enableAutomaticUpdate": "upgrades go through the preview"}
        yield from reserved(
            "spec", self.spec, own | dict.fromkeys(("name", "type", "configSecret"), "it is fixed")
        )


class ProvidersArgs(Model):
    core: ProviderArgs = ProviderArgs()
    rke2: ProviderArgs = ProviderArgs()
    infrastructure: ProviderArgs = ProviderArgs()
    ipam: ProviderArgs = ProviderArgs()
    """Only Metal3 has one."""


class S3Args(Model):
    endpoint: Annotated[str, matching(r"[-.\w]+(:\d+)?", "a host with no scheme, such as s3.amazonaws.com")]
    bucket: str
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


class ControlPlaneArgs(Model):
    replicas: Literal[1, 3, 5, 7] = 3
    max_surge: Literal[0, 1] = 1
    """0 removes a machine before its successor is made, for when there is no spare host."""
    machine: Values = Field(default_factory=dict)
    """Laid over `infrastructure.machine`."""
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


class PoolArgs(Model):
    name: ShortName
    replicas: NonNegativeInt
    max_surge: Literal[0, 1] = 1
    machine: Values = Field(default_factory=dict)
    """Laid over `infrastructure.machine`."""
    spec: Values = Field(default_factory=dict)
    """Other fields of its RKE2Config. Lists add to metalfleet's own."""


class SelfManagedRancherArgs(Model):
    """An RKE2 cluster that runs Rancher and holds its own Cluster API objects."""

    cluster_name: Annotated[ShortName, Identity()] = "rancher"
    """Its name in Cluster API, and the name by which other components use it."""
    namespace: Annotated[Name, Identity()] = "self-managed"
    """Of its Cluster API objects. For Metal3 it must be that of the hosts."""
    infrastructure: AnyInfrastructure
    rancher: RancherServerArgs
    content: RancherContentArgs = Field(default_factory=RancherContentArgs)
    """What is inside Rancher: settings, users, projects, Git repositories and imported clusters."""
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
    """By name, Secrets that a `spec` refers to, such as a registry's login. They move with the cluster."""
    providers: ProvidersArgs = ProvidersArgs()
    bootstrap: BootstrapArgs = BootstrapArgs()
    deletion_protection: bool = True
    """To tear the cluster down, set it to false, run `pulumi up`, and then `pulumi destroy`."""
    timeout_seconds: PositiveInt = 3600
    """For each stage, such as the machines' start or one rollout."""

    @property
    def kubernetes(self) -> str:
        return self.kubernetes_version or versions.RKE2

    @property
    def core_version(self) -> str:
        return self.providers.core.version or versions.CLUSTER_API

    @property
    def groups(self) -> dict[str, ControlPlaneArgs | PoolArgs]:
        """The control plane and each pool, by the path of its settings."""
        return {"controlPlane": self.control_plane} | {
            f"workers[{n}]": pool for n, pool in enumerate(self.workers)
        }

    @property
    def most_machines(self) -> int:
        """How many there are while every group rolls."""
        return sum(group.replicas + group.max_surge for group in self.groups.values() if group.replicas)

    def upstream_problems(self) -> Iterator[Problem]:
        """What Turtles or a provider cannot work with. It loads, so that a stack that has it can be destroyed."""
        yield from compatibility.core_problems(self.rancher.chart_version, self.core_version)
        yield from (each.under("infrastructure") for each in self.infrastructure.unworkable())
        inherited = [*self.infrastructure.machine.unworkable()]
        yield from dict.fromkeys(
            each.under(f"{'infrastructure' if each in inherited else path}.machine")
            for path, group in self.groups.items()
            for each in self.machine_of(group).unworkable()
        )

    def machine_of(self, group: ControlPlaneArgs | PoolArgs) -> Any:
        return self.infrastructure.machine_with(group.machine)

    def problems(self) -> Iterator[Problem]:
        yield from compatibility.problems(self.rancher.chart_version, self.core_version, self.kubernetes)
        yield from (problem.under("content") for problem in self.content.unmanaged())
        for path, cluster in self.content.uses().items():
            if cluster == self.cluster_name:
                yield Problem(
                    f"content.{path}", "is Rancher's own cluster, which it knows as `local`; remove it"
                )
        if self.rancher.features.get("turtles") is False:
            yield Problem("rancher.features.turtles", "is what manages this cluster; leave it on")
        if self.rancher.adopt or self.rancher.cert_manager.existing or self.rancher.cert_manager.adopt:
            yield Problem(
                "rancher", "the cluster is new, so there is nothing to adopt or to use; remove that"
            )
        if self.namespace == "default" or self.namespace.startswith(("kube-", "cattle-", "fleet-")):
            yield Problem(
                "namespace", f"a move takes all of {self.namespace}, which others use; choose another"
            )
        for index, _ in repeats([CONTROL_PLANE, *(pool.name for pool in self.workers)]):
            yield Problem(f"workers[{index - 1}].name", "is taken; give each pool its own")
        for path, group in self.groups.items():
            try:
                self.machine_of(group)
            except ValidationError as error:
                yield from (problem.under(f"{path}.machine") for problem in problems_in(error))
        if isinstance(self.infrastructure, Metal3):
            yield from self._metal3_problems(self.infrastructure)
        else:
            unused = [
                f"bootstrap.{key}"
                for key in self.bootstrap.to_dict("provisioning_interface", "node_selector")
            ]
            unused += ["providers.ipam"] * (self.providers.ipam != ProviderArgs())
            yield from (Problem(path, "is only for Metal3; remove it") for path in unused)

    def _metal3_problems(self, metal3: Metal3) -> Iterator[Problem]:
        if not (self.bootstrap.kubeconfig or self.bootstrap.docker_network):
            yield Problem(
                "bootstrap",
                "kind's own network cannot reach the provisioning network; set `dockerNetwork` to a Docker "
                "bridge on it, or `kubeconfig` to a cluster with a node on it",
            )
        if not self.bootstrap.provisioning_interface:
            yield Problem(
                "bootstrap.provisioningInterface", "is required, for the first Ironic; on kind it is eth0"
            )
        needed = self.most_machines
        for index, network in enumerate(metal3.networks):
            if network.cidr and network.size < needed:
                yield Problem(
                    f"infrastructure.networks[{index}].end",
                    f"the range has {network.size} addresses, and a rollout needs {needed}; widen it",
                )
