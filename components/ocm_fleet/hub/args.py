"""The hub's settings, with the rules of upstream's Hub webhook."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from metalfleet.base.model import Model, Problem, reading, repeats
from metalfleet.components.apps.workload_args import WorkloadName
from metalfleet.components.common.fields import (
    ChartRepository,
    Computable,
    ComputableUrl,
    DnsName,
    HttpUrl,
    Name,
    Pem,
    Values,
    Version,
    reserved,
)
from metalfleet.components.common.marks import Immutable
from metalfleet.components.ocm_fleet.addresses import ServerUrl
from metalfleet.components.ocm_fleet.fields import ClusterArn, HubGates, Resources
from metalfleet.components.ocm_fleet.kinds import AGENT, LARGEST_WORK

OFFERS = {
    "argocd": ("argocd",),
    "governance-policy-framework": ("governance-policy-framework", "config-policy-controller"),
}
"""What each hub add-on lets a spoke enable."""
VERSIONED_BY_BUNDLE = {"images.tag": "set `bundleVersion`", "images.registry": "set `registry`"}


class Grpc(Model):
    endpoint_type: Literal["hostname", "loadBalancer"] = "hostname"
    server: Computable[str] | None = None
    auto_approved_identities: list[str] | None = None

    def problems(self) -> Iterator[Problem]:
        if self.endpoint_type == "hostname" and not self.server:
            yield Problem("server", "is required, unless `endpointType` is loadBalancer")


class RegistrationAuth(Model):
    """How spokes prove who they are."""

    driver: Literal["csr", "awsirsa", "grpc"] = "csr"
    hub_cluster_arn: ClusterArn | None = Field(None, alias="hubClusterARN")
    auto_approved_arn_patterns: list[str] | None = Field(None, alias="autoApprovedARNPatterns")
    grpc: Grpc | None = None

    def problems(self) -> Iterator[Problem]:
        if (self.driver == "grpc") != bool(self.grpc):
            yield Problem("grpc", "goes with `driver: grpc`; give both or neither")
        if (self.driver == "awsirsa") != bool(self.hub_cluster_arn):
            yield Problem("hubClusterARN", "goes with `driver: awsirsa`; give both or neither")
        if self.auto_approved_arn_patterns and self.driver != "awsirsa":
            yield Problem("autoApprovedARNPatterns", "needs `driver: awsirsa`")


class HubAddOn(Model):
    name: Literal["argocd", "governance-policy-framework"]
    install_namespace: Name | None = None
    create_namespace: bool | None = None
    """By default it is made for argocd, and for an `installNamespace`."""

    def spec(self) -> dict[str, Any]:
        return {"createNamespace": self.name == "argocd" or bool(self.install_namespace)} | self.to_dict()

    def problems(self) -> Iterator[Problem]:
        if self.name == "argocd" and self.install_namespace not in (None, "argocd"):
            yield Problem("installNamespace", "is ignored, as argocd always goes to `argocd`; remove it")


def _manifests(value: Any, base: Path) -> Any:
    if isinstance(value, str) and "\n" not in value:
        try:
            with (base / value).open(encoding="utf-8-sig") as file:
                value = file.read(LARGEST_WORK + 1)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", "it is not UTF-8")
            raise ValueError(f"cannot read {value} ({reason}); give a path, or the YAML itself") from None
    if isinstance(value, str) and not 0 < len(value.strip()) < LARGEST_WORK:
        raise ValueError(f"must hold YAML, and less than {LARGEST_WORK >> 10} KiB of it")
    return value


class AddOnConfig(Model):
    """One version of an add-on of your own. Of several versions, spokes run the last."""

    name: Name
    version: DnsName = "v0.0.1"
    manifests: Annotated[str, reading(_manifests)] | None = None
    """A file's path, or the YAML itself."""
    manifests_url: HttpUrl | None = Field(None, alias="manifestsURL")
    cluster_role_binding: str | None = None
    hub_registration: bool = False

    def problems(self) -> Iterator[Problem]:
        if bool(self.manifests) == bool(self.manifests_url):
            yield Problem("", "give either `manifests` or `manifestsURL`")


class ChartAddOn(Model):
    """An add-on that is a Helm chart, such as cluster-proxy or managed-serviceaccount."""

    name: WorkloadName
    """Of the release, and of the add-on as spokes enable it."""
    version: Version
    chart: Name | None = None
    """By default, `name`."""
    repository: ChartRepository | None = None
    """By default, OCM's own."""
    namespace: Name | None = None
    """On the hub; by default `ocm-addon-NAME`."""
    values: Values = {}

    @property
    def chart_name(self) -> str:
        return self.chart or self.name

    @property
    def home(self) -> str:
        return self.namespace or f"ocm-addon-{self.name}"


class HubArgs(Model):
    name: Annotated[Name, Immutable()] = "hub"
    namespace: Annotated[Name, Immutable()] = "ocm-hub"
    """Every spoke's agent can read the Secrets here, so keep none in it."""
    api_server: ComputableUrl[ServerUrl] | None = None
    """The address that spokes dial. Required once there is a remote spoke."""
    moved_from: str | None = None
    """The former `apiServer`, to confirm a change that joined spokes will not follow."""
    ca: Pem | None = None
    """Of `apiServer`. By default a new Hub gets its cluster's own, if `apiServer` uses that."""
    protect: bool = True
    """Refuse to delete the hub, which would unjoin every spoke."""
    feature_gates: HubGates = {}
    resources: Resources = Resources()
    use_bootstrap_token: bool = False
    registration_auth: RegistrationAuth = RegistrationAuth()
    hub_add_ons: list[HubAddOn] = []
    remove_add_ons: list[str] = []
    """Hub add-ons that may be uninstalled once they are out of `hubAddOns`."""
    add_on_configs: list[AddOnConfig] = []
    chart_add_ons: list[ChartAddOn] = []
    other_add_ons: list[DnsName] = []
    """ClusterManagementAddOns that were installed another way, and that spokes may enable."""
    timeout: PositiveInt | None = None
    """Seconds for each of clusteradm's own waits."""
    log_verbosity: Annotated[int, Field(ge=0, le=10)] | None = None
    values: Values = {}
    """Values of the cluster-manager chart."""

    @property
    def offered(self) -> list[str]:
        """The add-ons that a spoke may enable."""
        built_in = [name for each in self.hub_add_ons for name in OFFERS[each.name]]
        return [
            *built_in,
            *(each.name for each in self.add_on_configs),
            *(each.name for each in self.chart_add_ons),
            *self.other_add_ons,
        ]

    def problems(self) -> Iterator[Problem]:
        for index, _ in repeats(each.name for each in self.hub_add_ons):
            yield Problem(f"hubAddOns[{index}]", "is listed twice; keep one")
        for index, _ in repeats(f"{each.name}-{each.version}" for each in self.add_on_configs):
            yield Problem(f"addOnConfigs[{index}]", "repeats a name and version; give it a new `version`")
        taken = {AGENT, *(name for each in self.hub_add_ons for name in OFFERS[each.name])}
        for index, config in enumerate(self.add_on_configs):
            if config.name in taken:
                yield Problem(f"addOnConfigs[{index}].name", f"{config.name} is a built-in add-on; rename it")
        taken |= {*self.other_add_ons, *(each.name for each in self.add_on_configs)}
        for index, add_on in enumerate(self.chart_add_ons):
            if add_on.name in taken:
                yield Problem(f"chartAddOns[{index}].name", f"{add_on.name} is an add-on already; keep one")
            if add_on.home == self.namespace:
                yield Problem(
                    f"chartAddOns[{index}].namespace", "would let every spoke read its Secrets; use another"
                )
            taken.add(add_on.name)
        auth = self.registration_auth
        approves = auth.auto_approved_arn_patterns or (auth.grpc and auth.grpc.auto_approved_identities)
        if approves and not self.feature_gates.get("ManagedClusterAutoApproval"):
            yield Problem("featureGates", "automatic approval needs `ManagedClusterAutoApproval: true`")
        gates = {
            f"clusterManager.{part}Configuration.featureGates": "set `hub.featureGates`, which would win"
            for part in ("registration", "work", "addOnManager")
        }
        yield from reserved("values", self.values, VERSIONED_BY_BUNDLE | gates)
