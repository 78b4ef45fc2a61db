"""The settings of `RancherVcluster`."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, SecretStr

from metalfleet.base.model import Model, Problem, join_path
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.components.common.fields import (
    ChartRepository,
    Computable,
    ComputableAddress,
    DnsName,
    IpAddress,
    Name,
    Port,
    Values,
    Version,
    leaves,
    matching,
    reserved,
)
from metalfleet.components.common.marks import Identity, Immutable
from metalfleet.components.rancher import releases
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.kube.objects import dig

_OLDEST_CHART, _CHART_WITHOUT_K3S = (0, 30), (0, 33)
_FORM = "only Harvester's form has it, and the chart refuses it; use the setting of the component"
_RESERVED = {
    **dict.fromkeys(("hostname", "rancherVersion", "bootstrapPassword"), _FORM),
    "global.hostname": "use `hostname`",
    "global.rancherVersion": "use `version`",
    "global.bootstrapPassword": "use `bootstrapPassword`, which reaches Rancher by Secret",
    **{f"controlPlane.distro.{each}.enabled": "use `vcluster.distribution`" for each in ("k3s", "k8s")},
    **{
        f"controlPlane.distro.{key}": "use `vcluster.kubernetesVersion`"
        for key in ("k3s.image.tag", "k8s.image.tag", "k8s.version")
    },
    **{
        f"controlPlane.backingStore.{store}.enabled": "use `vcluster.backingStore`"
        for store in (
            "database.embedded",
            "database.external",
            "etcd.embedded",
            "etcd.external",
            "etcd.deploy",
        )
    },
    **{
        f"controlPlane.{workload}.persistence.{key}": "use `storage`"
        for workload in ("statefulSet", "backingStore.etcd.deploy.statefulSet")
        for key in ("volumeClaim", "volumeClaimTemplates", "dataVolume")
    },
    "controlPlane.backingStore.etcd.deploy.statefulSet.highAvailability": "`storage` is one volume",
    "controlPlane.statefulSet.image.tag": "it follows `vcluster.version`",
    "controlPlane.statefulSet.resources.limits.memory": "use `vcluster.memoryGib`",
    **{
        f"controlPlane.service.{key}": "the API is reached by `vcluster.nodePort`"
        for key in ("enabled", "httpsNodePort", "spec.type", "spec.ports")
    },
    "sync.toHost.ingresses.enabled": "Rancher is reached through the host's ingress controller",
    "exportKubeConfig.insecure": "TLS is always verified",
}


class Pins(NamedTuple):
    """The default versions."""

    chart: str
    kubernetes: str
    rancher: str


class VclusterArgs(Model):
    """The virtual cluster. A change to any of this but `apiAddress` restarts its control plane."""

    version: Version | None = None
    """Of the vcluster chart."""
    repository: ChartRepository | None = None
    kubernetes_version: Version | None = None
    distribution: Annotated[Literal["k8s", "k3s"] | None, Immutable()] = None
    """By default k3s for the addon, as upstream has it, and k8s for the chart."""
    backing_store: Annotated[Literal["sqlite", "etcd"], Immutable()] = "sqlite"
    namespace: Annotated[Name, Identity()] = RELEASE
    """On the host."""
    memory_gib: Annotated[int, Field(ge=2)] = 8
    """The control plane's limit. It needs more as Rancher gains clusters."""
    node_port: Port | None = None
    """The host's port for the virtual cluster's API. By default Kubernetes chooses one."""
    api_address: Computable[IpAddress | DnsName] | None = None
    """Where this machine reaches that port. By default Harvester's VIP, else the host's API or a node."""
    values: Values = Field(default_factory=dict)
    """Extra values of the vcluster chart."""

    def problems(self) -> Iterator[Problem]:
        yield from reserved("values", self.values, _RESERVED)
        if self.version and numbers(self.version) < _OLDEST_CHART:
            yield Problem("version", f"{self.version} is too old for today's Kubernetes; use 0.30 or later")
        replicas = dig(self.values, "controlPlane", "statefulSet", "highAvailability", "replicas", default=1)
        if replicas != 1 and self.backing_store == "sqlite":
            yield Problem("backingStore", "SQLite serves one replica of the control plane; set it to etcd")


class StorageArgs(Model):
    """The volume that holds all of Rancher's state."""

    size_gib: Annotated[int, Field(ge=10)] = 20
    """It can grow, but never shrink."""
    class_name: DnsName | None = None
    """By default, the host's default class."""
    delete_on_removal: bool = False
    """Let removing the component delete it, and let an uninstall delete volumes made inside the cluster."""


class RancherVclusterArgs(RancherServerArgs):
    """Rancher in a virtual cluster. Only `hostname` and `bootstrapPassword` are required."""

    route: Literal["chart", "addon"] = "chart"
    """The vcluster chart, on any cluster, or Harvester's `rancher-vcluster` Addon, which can become the chart."""
    enabled: bool = True
    """False stops the virtual cluster and keeps its data."""
    harvester_version: (
        Annotated[str, matching(r"v?\d+\.\d+(\.\d+.*)?", 'a version, such as "1.8"')] | None
    ) = None
    """Chooses the addon's default versions. A stack reads it from the cluster."""
    import_harvester: bool = False
    """Import the host into this Rancher."""
    split_dns: bool = False
    """The hostname resolves differently here, or not at all; connect by address and trust the record."""
    ingress_address: ComputableAddress[IpAddress] | None = None
    """What the hostname must resolve to. By default Harvester's VIP."""
    replicas: Annotated[int, Field(ge=1)] = 1
    vcluster: VclusterArgs = Field(default_factory=VclusterArgs)
    storage: StorageArgs = Field(default_factory=StorageArgs)
    content: RancherContentArgs = Field(default_factory=RancherContentArgs)
    """What is inside Rancher: settings, users, login, roles, projects, Git repositories and other clusters."""
    adopt: bool = False
    """Take over a virtual cluster that metalfleet made: as an addon, or for a stack whose state is lost."""

    @property
    def harvester_minor(self) -> str:
        return minor(self.harvester_version or versions.VCLUSTER_ADDON_HARVESTER)

    @property
    def pins(self) -> Pins:
        plain = Pins(versions.VCLUSTER, versions.VCLUSTER_KUBERNETES, versions.RANCHER)
        row = versions.VCLUSTER_ADDON.get(self.harvester_minor)
        return Pins(*row) if row and self.route == "addon" else plain

    @property
    def distribution(self) -> str:
        return self.vcluster.distribution or ("k3s" if self.route == "addon" else "k8s")

    @property
    def chart_version(self) -> str:
        return self.versioned().value

    def versioned(self, default: str | None = None) -> Versioned:
        return super().versioned(default or self.pins.rancher)

    @property
    def vcluster_version(self) -> Versioned:
        named = self.vcluster.version
        if named and self.route == "chart":
            named = named.removeprefix("v")
        return Versioned("vcluster.version", named, self.pins.chart, one_minor=True)

    @property
    def kubernetes_version(self) -> Versioned:
        named = self.vcluster.kubernetes_version
        return Versioned("vcluster.kubernetesVersion", named, self.pins.kubernetes, one_minor=True)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self.version_problems()
        if self.route == "addon":
            yield from self._addon_problems()
        elif self.harvester_version:
            yield Problem("harvesterVersion", "only chooses the addon's versions; set `route: addon`")
        if self.cert_manager.existing:
            yield Problem("certManager.existing", "the virtual cluster cannot use the host's; remove it")

    def version_problems(self) -> Iterator[Problem]:
        """The pairs of versions that do not work together."""
        if self.route == "addon" and self.harvester_minor not in versions.VCLUSTER_ADDON:
            yield Problem("route", addon_unsupported(self.harvester_minor))
            return
        if reason := unsupported_pair(self.chart_version, self.kubernetes_version.value):
            yield Problem("vcluster.kubernetesVersion", f"{reason}; set it, or `version`, to match")
        chart = self.vcluster_version.value
        if self.distribution == "k3s" and numbers(chart) >= _CHART_WITHOUT_K3S:
            yield Problem("vcluster.version", f"{chart} has no k3s; with that distribution, stay below 0.33")

    def _addon_problems(self) -> Iterator[Problem]:
        if "." not in self.hostname:
            yield Problem("hostname", f"Harvester wants a full name, such as {self.hostname}.example.com")
        if self.vcluster.namespace != RELEASE:
            yield Problem("vcluster.namespace", f"the addon's is always {RELEASE}; remove the setting")
        if (self.vcluster.repository or "").startswith("oci://"):
            yield Problem("vcluster.repository", "an Addon takes no OCI registry; use `route: chart`")
        for path, value in leaves(self.vcluster.values):
            if isinstance(value, SecretStr):
                where = join_path(["vcluster.values", *path])
                yield Problem(where, "is a secret, which the Addon would show; use `route: chart`")


def minor(version: str) -> str:
    return "{}.{}".format(*numbers(version))


def addon_unsupported(harvester: str) -> str:
    supported = ", ".join(versions.VCLUSTER_ADDON)
    return f"the addon works on Harvester {supported}, not {harvester}; use `route: chart`"


def unsupported_pair(rancher: str, kubernetes: str) -> str | None:
    supported = releases.kubernetes_minors(rancher)
    if supported is None or numbers(kubernetes)[1] in supported:
        return None
    return f"Rancher {rancher} supports Kubernetes 1.{supported[0]} to 1.{supported[-1]}, not {kubernetes}"
