"""The settings of `SelfManagedRancher`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from metalfleet.base.model import Model, Problem
from metalfleet.catalog import versions
from metalfleet.components.cluster_api import compatibility
from metalfleet.components.cluster_api.args import (
    ONLY_METAL3,
    ProviderArgs,
    ProvidersArgs,
    Rke2ClusterArgs,
    ShortName,
)
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.common.fields import (
    ChartRepository,
    Labels,
    Name,
    Secret,
    Version,
)
from metalfleet.components.common.marks import Identity
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.server_args import RancherServerArgs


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


class OwnProvidersArgs(ProvidersArgs):
    core: ProviderArgs = ProviderArgs()


class SelfManagedRancherArgs(Rke2ClusterArgs):
    """An RKE2 cluster that runs Rancher and holds its own Cluster API objects."""

    manages_itself = True

    cluster_name: Annotated[ShortName, Identity()] = "rancher"
    """Its name in Cluster API, and the name by which other components use it."""
    namespace: Annotated[Name, Identity()] = "self-managed"
    """Of its Cluster API objects. For Metal3 it must be that of the hosts."""
    rancher: RancherServerArgs
    content: RancherContentArgs = Field(default_factory=RancherContentArgs)
    """What is inside Rancher: settings, users, projects, Git repositories and imported clusters."""
    providers: OwnProvidersArgs = OwnProvidersArgs()
    bootstrap: BootstrapArgs = BootstrapArgs()

    @property
    def core_version(self) -> str:
        return self.providers.core.version or versions.CLUSTER_API

    def upstream_problems(self) -> Iterator[Problem]:
        yield from compatibility.core_problems(self.rancher.chart_version, self.core_version)
        yield from super().upstream_problems()

    def problems(self) -> Iterator[Problem]:
        yield from compatibility.problems(self.rancher.chart_version, self.core_version, self.kubernetes)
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
        if (restore := self.rancher.backup and self.rancher.backup.restore) and restore.rancher is None:
            yield Problem(
                "rancher.backup.restore.file",
                "is not one of metalfleet's backups, and may bring back the Machines of another cluster; "
                "adopt that Rancher with `metalfleet:rancher` and its `backup`, and restore one of those files",
            )
        if self.namespace == "default" or self.namespace.startswith(("kube-", "cattle-", "fleet-")):
            yield Problem(
                "namespace", f"a move takes all of {self.namespace}, which others use; choose another"
            )
        yield from super().problems()
        if isinstance(self.infrastructure, Metal3):
            yield from self._bootstrap_problems()
        else:
            for key in self.bootstrap.to_dict("provisioning_interface", "node_selector"):
                yield Problem(f"bootstrap.{key}", ONLY_METAL3)

    def _bootstrap_problems(self) -> Iterator[Problem]:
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
