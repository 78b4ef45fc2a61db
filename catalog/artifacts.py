"""Where each chart and manifest is published."""

from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from metalfleet.catalog import versions


@dataclass(frozen=True)
class Artifact:
    """One version of something that upstream publishes."""

    name: str
    version: str
    source: str
    """A chart's repository, or a manifest's URL with `{version}` in it."""

    def at(self, version: str | None = None, source: str | None = None) -> Self:
        """The same artifact, with whichever of the two the user chose."""
        return replace(self, version=version or self.version, source=source or self.source)


class Chart(Artifact):
    """A Helm chart in an `https://` or `oci://` repository."""

    @property
    def url(self) -> str:
        return self.source

    @property
    def bundle_path(self) -> str:
        return f"charts/{self.name}-{self.version}.tgz"

    @property
    def for_helm(self) -> tuple[str, str | None]:
        """The chart and the repository with which Helm fetches its own copy."""
        if self.source.startswith("oci://"):
            return f"{self.source.rstrip('/')}/{self.name}", None
        return self.name, self.source


class Manifest(Artifact):
    """A file of YAML documents."""

    @property
    def url(self) -> str:
        return self.source.replace("{version}", self.version)

    @property
    def bundle_path(self) -> str:
        return f"manifests/{self.name}-{self.version}.yaml"


class ImageList(Artifact):
    """Upstream's own list of the images of a release."""

    @property
    def url(self) -> str:
        return self.source.replace("{version}", quote(self.version))

    @property
    def bundle_path(self) -> str:
        return f"lists/{self.name}-{self.version}.txt"


@dataclass(frozen=True)
class BootFile:
    """A file that machines download themselves, such as an agent or a disk image."""

    url: str

    @property
    def bundle_path(self) -> str:
        parts = urlsplit(self.url)
        return f"files/{parts.netloc}{unquote(parts.path)}"


@dataclass(frozen=True)
class ChartFile:
    """An archive whose URL is one of a chart's default values."""

    chart: Chart
    value: str
    """Its dotted key."""

    @property
    def url(self) -> str:
        return f"{self.value} of {self.chart.bundle_path}"

    @property
    def bundle_path(self) -> str:
        return f"chart-files/{self.chart.name}-{self.chart.version}.tgz"


@dataclass(frozen=True)
class Rendering:
    """The images that a chart names once Helm has rendered it."""

    chart: Chart
    values: str
    """As JSON, with no secret."""
    both: bool = False
    """Also those that it names with no values."""


def github_release(repository: str, file: str) -> str:
    return f"https://github.com/{repository}/releases/download/{{version}}/{file}"


CERT_MANAGER = Chart("cert-manager", versions.CERT_MANAGER, "https://charts.jetstack.io")
RANCHER = Chart("rancher", versions.RANCHER, "https://releases.rancher.com/server-charts/latest")
RANCHER_BACKUP, RANCHER_BACKUP_CRD = (
    Chart(name, versions.RANCHER_BACKUP[versions.RANCHER.rpartition(".")[0]], "https://charts.rancher.io")
    for name in ("rancher-backup", "rancher-backup-crd")
)
CLUSTER_API_OPERATOR = Chart(
    "cluster-api-operator",
    versions.CLUSTER_API_OPERATOR,
    "https://kubernetes-sigs.github.io/cluster-api-operator",
)
VCLUSTER = Chart("vcluster", versions.VCLUSTER, "https://charts.loft.sh")
HARVESTER_UI_EXTENSION = Chart(
    "harvester", versions.HARVESTER_UI_EXTENSION, "https://harvester.github.io/harvester-ui-extension"
)
HARVESTER_ISO = "https://releases.rancher.com/harvester/{version}/harvester-{version}-amd64.iso"
HARVESTER_NETWORK_BOOT = [
    HARVESTER_ISO.replace("amd64.iso", part)
    for part in ("vmlinuz-amd64", "initrd-amd64", "rootfs-amd64.squashfs")
]
FLEETCONFIG_CONTROLLER = Chart(
    "fleetconfig-controller",
    versions.FLEETCONFIG_CONTROLLER,
    "https://open-cluster-management.io/helm-charts",
)
CLUSTER_PROXY = Chart("cluster-proxy", versions.CLUSTER_PROXY, FLEETCONFIG_CONTROLLER.source)
MANAGED_SERVICEACCOUNT = Chart(
    "managed-serviceaccount", versions.MANAGED_SERVICEACCOUNT, FLEETCONFIG_CONTROLLER.source
)

BARE_METAL_OPERATOR = Manifest(
    "baremetal-operator",
    versions.BARE_METAL_OPERATOR,
    github_release("metal3-io/baremetal-operator", "baremetal-operator.yaml"),
)
IRONIC_OPERATOR = Manifest(
    "ironic-standalone-operator",
    versions.IRONIC_OPERATOR,
    github_release("metal3-io/ironic-standalone-operator", "install.yaml"),
)

RANCHER_IMAGES = ImageList(
    "rancher-images", f"v{versions.RANCHER}", github_release("rancher/rancher", "rancher-images.txt")
)
RKE2_IMAGES = ImageList(
    "rke2-images", versions.RKE2, github_release("rancher/rke2", "rke2-images-all.linux-amd64.txt")
)
VCLUSTER_IMAGES = ImageList(
    "vcluster-images", f"v{versions.VCLUSTER}", github_release("loft-sh/vcluster", "images.txt")
)
