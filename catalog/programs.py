"""The outside programs that metalfleet runs, and where each is published."""

import platform
from dataclasses import dataclass

from metalfleet.catalog import versions

CONDA_PACKAGES = {
    f"etcd =={versions.ETCD}": ("etcd",),
    f"kubernetes-server =={versions.SANDBOX_KUBERNETES}": ("kube-apiserver", "kube-controller-manager"),
    f"kubernetes-client =={versions.SANDBOX_KUBERNETES}": ("kubectl",),
    f"kubernetes-helm =={versions.HELM}": ("helm",),
}
"""From conda-forge, each with the programs that it puts on the path."""
OLDEST_PULUMI_PACKAGES = tuple(
    f"{name} =={versions.OLDEST_PULUMI}" for name in ("pulumi-core", "pulumi-sdk-python")
)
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
    version_variable: str | None = None
    """Where the program keeps its version, if it needs to know it."""
    companions_from: tuple[str, ...] = ()
    """The conda-forge packages that have its companions, which the module does not."""


@dataclass(frozen=True)
class Program:
    """A release download: the program itself, or a `.tar.gz` that holds it."""

    name: str
    version: str
    source: str
    go: GoBuild | None = None
    companions: str | None = None
    """A pattern for the other files of the archive that it looks for beside itself."""

    @property
    def url(self) -> str:
        return self.source.format(
            version=self.version, platform=PLATFORM, x64=PLATFORM.replace("amd64", "x64")
        )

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


_PULUMI_MODULE = "github.com/pulumi/pulumi/pkg/v3"
PULUMI = Program(
    "pulumi",
    versions.PULUMI,
    "https://github.com/pulumi/pulumi/releases/download/{version}/pulumi-{version}-{x64}.tar.gz",
    GoBuild(
        _PULUMI_MODULE,
        versions.PULUMI,
        f"{_PULUMI_MODULE}/cmd/pulumi",
        4,
        version_variable="github.com/pulumi/pulumi/sdk/v3/go/common/version.Version",
        companions_from=OLDEST_PULUMI_PACKAGES,
    ),
    companions="pulumi-*python*",
)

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
