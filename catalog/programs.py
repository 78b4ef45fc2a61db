"""The outside programs that metalfleet runs, and where each is published."""

import platform
from dataclasses import dataclass

from metalfleet.catalog import versions

CONDA_PACKAGES = {
    f"pulumi-core =={versions.PULUMI}": ("pulumi",),
    f"pulumi-sdk-python =={versions.PULUMI}": (),
    f"etcd =={versions.ETCD}": ("etcd",),
    f"kubernetes-server =={versions.SANDBOX_KUBERNETES}": ("kube-apiserver", "kube-controller-manager"),
    f"kubernetes-client =={versions.SANDBOX_KUBERNETES}": ("kubectl",),
    f"kubernetes-helm =={versions.HELM}": ("helm",),
}
"""From conda-forge, each with the programs that it puts on the path."""
CRANE_PACKAGE = f"crane =={versions.CRANE}"
BUNDLED_PACKAGES = {
    **{
        spec: names
        for spec, names in CONDA_PACKAGES.items()
        if not spec.startswith(("etcd", "kubernetes-server"))
    },
    CRANE_PACKAGE: ("crane",),
}
"""What a bundle carries: not the sandbox's servers."""
PLATFORM = "{}-{}".format(
    platform.system().lower(),
    {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
)


@dataclass(frozen=True)
class GoBuild:
    """How to build a program where its release cannot be downloaded."""

    module: str
    version: str
    main: str
    """The package to build, or `.` with `source`."""
    minutes: int
    """On two cores."""
    source: str | None = None


@dataclass(frozen=True)
class Program:
    """A release download: the program itself, or a `.tar.gz` that holds it."""

    name: str
    version: str
    source: str
    go: GoBuild | None = None

    @property
    def url(self) -> str:
        return self.source.format(version=self.version, platform=PLATFORM)

    @property
    def bundle_path(self) -> str:
        return f"programs/{PLATFORM}/{self.name}/{self.version}/{self.url.rpartition('/')[2]}"

    @property
    def is_plugin(self) -> bool:
        return self.name.startswith("pulumi-resource-")


def _plugin(name: str, version: str, go: GoBuild | None = None) -> Program:
    file = f"pulumi-resource-{name}-{{version}}-{{platform}}.tar.gz"
    source = f"https://github.com/pulumi/pulumi-{name}/releases/download/{{version}}/{file}"
    return Program(f"pulumi-resource-{name}", version, source, go)


# The module's own `main` embeds generated schemas that the module leaves out, and Python needs neither.
_PROVIDER_MODULE = "github.com/pulumi/pulumi-kubernetes/provider/v4"
_PROVIDER_MAIN = f"""package main

import "{_PROVIDER_MODULE}/pkg/provider"

func main() {{ provider.Serve("kubernetes", "{versions.KUBERNETES_PROVIDER[1:]}", []byte("{{}}"), []byte("{{}}")) }}
"""

KUBERNETES_PROVIDER = _plugin(
    "kubernetes",
    versions.KUBERNETES_PROVIDER,
    GoBuild(_PROVIDER_MODULE, versions.KUBERNETES_PROVIDER_MODULE, ".", 8, _PROVIDER_MAIN),
)
COMMAND_PROVIDER = _plugin("command", versions.COMMAND_PROVIDER)
CLUSTERCTL = Program(
    "clusterctl",
    versions.CLUSTER_API,
    "https://github.com/kubernetes-sigs/cluster-api/releases/download/{version}/clusterctl-{platform}",
    GoBuild("sigs.k8s.io/cluster-api", versions.CLUSTER_API, "sigs.k8s.io/cluster-api/cmd/clusterctl", 2),
)
KIND = Program("kind", versions.KIND, "https://kind.sigs.k8s.io/dl/{version}/kind-{platform}")

OPTIONAL = {program.name: program for program in (CLUSTERCTL, KIND, COMMAND_PROVIDER)}
"""Only `SelfManagedRancher` needs these, so they are installed when named."""
