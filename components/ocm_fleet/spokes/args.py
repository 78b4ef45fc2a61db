"""A spoke's settings, with the rules of upstream's Spoke webhook."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from metalfleet.base.model import Model, Problem, repeats
from metalfleet.components.common.fields import (
    ComputableUrl,
    DnsName,
    HttpUrl,
    LabelKey,
    Labels,
    Name,
    Pem,
    Values,
    reserved,
)
from metalfleet.components.ocm_fleet.addresses import ServerUrl
from metalfleet.components.ocm_fleet.fields import ClusterArn, KlusterletGates, Resources
from metalfleet.components.ocm_fleet.hub.args import VERSIONED_BY_BUNDLE
from metalfleet.components.ocm_fleet.kinds import AGENT, FLEETCONFIG, SET_LABEL
from metalfleet.components.ocm_fleet.spokes.discovery import KubeconfigSetting


class Klusterlet(Model):
    feature_gates: KlusterletGates = {}
    resources: Resources = Resources()
    singleton: bool = False
    force_internal_endpoint_lookup: bool | None = None
    """Dial the hub's `cluster-info` address, not `apiServer`. By default hub-as-spoke does, without `hub.ca`."""
    addon_kube_client_registration_auth: Literal["csr", "token"] | None = None
    addon_token_expiration_seconds: NonNegativeInt | None = None
    annotations: dict[LabelKey, str] = {}
    """For its ManagedCluster. Upstream puts `agent.open-cluster-management.io/` before each key."""
    values: Values = {}
    """Values of the klusterlet chart."""

    def problems(self) -> Iterator[Problem]:
        theirs = ("grpcConfig", "bootstrapHubKubeConfig", "klusterlet.clusterName", "klusterlet.mode")
        instead = {
            **VERSIONED_BY_BUNDLE,
            **dict.fromkeys(theirs, "the controller sets it"),
            "klusterlet.registrationConfiguration.clusterLabels": "OCM ignores it; set the spoke's `labels`",
        }
        yield from reserved("values", self.values, instead)


class SpokeAddOn(Model):
    config_name: DnsName
    annotations: dict[LabelKey, str] = {}
    deployment_config: Values = {}


class CleanupConfig(Model):
    """What removing the spoke does. A change must be applied before the removal."""

    force_cluster_drain: bool = False
    """Delete the workloads that Placements put there, instead of refusing."""
    purge_agent_namespace: bool = False
    purge_klusterlet_operator: bool = True


class SpokeSettings(Model):
    """What `spokeDefaults` can hold. A spoke's maps are merged over these; its lists replace them."""

    labels: Labels = {}
    """For its ManagedCluster."""
    cluster_set: Name | None = None
    add_ons: list[SpokeAddOn] = []
    """Each is a name, or a map with `configName`."""
    klusterlet: Klusterlet = Klusterlet()
    cleanup_config: CleanupConfig = CleanupConfig()
    proxy_url: ComputableUrl[HttpUrl] | None = None
    proxy_ca: Pem | None = None
    sync_labels: bool = False
    distinct: bool = False
    """It is a cluster of its own, although it shares its address, CA or token with the hub or another spoke."""
    adopt: bool = False
    """Manage a Spoke, or a cluster that has joined, as it is. It stays joined on removal."""
    namespace: Name | None = None
    """Where an adopted Spoke is. Any other gets a namespace of its own."""

    @field_validator("add_ons", mode="before", json_schema_input_type=list[str | SpokeAddOn])
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return [{"configName": each} if isinstance(each, str) else each for each in value]

    def problems(self) -> Iterator[Problem]:
        for key in self.labels:
            if key == SET_LABEL:
                yield Problem(f"labels.{key}", "set `clusterSet` instead")
            elif key.startswith((f"{FLEETCONFIG}/", "feature.open-cluster-management.io/")):
                yield Problem(f"labels.{key}", "belongs to the controller; choose another key")
        names = [each.config_name for each in self.add_ons]
        for index, _ in repeats(names):
            yield Problem(f"addOns[{index}]", f"{names[index]} is listed twice; keep one")
        if AGENT in names:
            yield Problem("addOns", f"{AGENT} is added wherever `addonMode` needs it; remove it")


class SpokeArgs(SpokeSettings):
    """With neither `cluster` nor `kubeconfig`, it adds to the spoke of that name from `spokesFrom`."""

    name: Name
    cluster: Name | None = None
    """A cluster that the stack knows."""
    kubeconfig: KubeconfigSetting = None
    """A path from the project's folder, or the file's text as a secret."""
    kubeconfig_secret: DnsName | None = None
    """In place of those, for an adopted Spoke: the Secret in its `namespace` that it names. It is left as it is."""
    context: str | None = None
    server: ServerUrl | None = None
    """The address at which the hub's pods reach it, where that is not the kubeconfig's."""
    cluster_arn: ClusterArn | None = Field(None, alias="clusterARN")

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.cluster and self.kubeconfig:
            yield Problem("", "give either `cluster` or `kubeconfig`")
        if self.kubeconfig_secret and (self.cluster or self.kubeconfig or self.context or self.server):
            yield Problem(
                "kubeconfigSecret",
                "is used as it is; take out `cluster`, `kubeconfig`, `context` and `server`",
            )
