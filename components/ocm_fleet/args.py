"""The settings of `OcmFleet`."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Annotated, Any, Literal

from pydantic import PositiveInt, field_validator
from pydantic.json_schema import SkipJsonSchema

from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import versions
from metalfleet.components.common.cert_manager import CertManagerArgs
from metalfleet.components.common.fields import ChartRepository, Name, Values, Version, reserved
from metalfleet.components.common.marks import Immutable, Recorded
from metalfleet.components.ocm_fleet import pins
from metalfleet.components.ocm_fleet.fields import Provider, enabled_hub_gates, gate_text
from metalfleet.components.ocm_fleet.hub.args import HubArgs
from metalfleet.components.ocm_fleet.kinds import ANNOTATION_PREFIX, BUILT_IN_SETS, WORK_REPLICA_SET
from metalfleet.components.ocm_fleet.placements import ClusterSetArgs, PlacementArgs
from metalfleet.components.ocm_fleet.spokes.args import SpokeArgs, SpokeSettings
from metalfleet.components.ocm_fleet.spokes.discovery import MAX_SPOKES, TOO_MANY, SpokesFrom
from metalfleet.components.ocm_fleet.spokes.resolved import ResolvedSpokes, Spoke, SpokeSources
from metalfleet.components.ocm_fleet.workloads.args import PlacedWorkloadArgs, misfits

_OLDEST_CHART = "0.3.5"
_BUNDLES = ("v1.1.0", "v1.1.1", "v1.1.3", "v1.2.0", "v1.2.1", "v1.3.0", "v1.3.1")
"""Those compiled into that chart's image: pkg/version/version.go of clusteradm v1.3.1."""
_FIRST_WITH_ROLLOUTS = "v1.2.0"
_PROVIDERS = {"generic": "Generic", "eks": "EKS", "gke": "GKE", "gke-ingress": "GKE"}
_BATCH_SECONDS, _JOINS_PER_WORKER = 1800, 20


class ControllerArgs(Model):
    """The fleetconfig-controller chart."""

    existing: Annotated[bool, Recorded()] = False
    """Use the one that the cluster has, and leave it alone. `addonMode` must say how it runs."""
    namespace: Annotated[Name, Immutable()] = "fleetconfig-system"
    version: Version | None = None
    repository: ChartRepository | None = None
    spoke_concurrent_reconciles: PositiveInt = 5
    """How many spokes join at once."""
    values: Values = {}
    """Extra chart values."""

    def problems(self) -> Iterator[Problem]:
        if self.existing and {*self.changed_keys()} - {"existing", "namespace"}:
            yield Problem("existing", "leaves the controller alone, so only its `namespace` can be set")
        if self.version and numbers(self.version) < numbers(_OLDEST_CHART):
            yield Problem("version", f"{self.version} loses changes of feature gates; use {_OLDEST_CHART}")
        instead = {
            "fleetConfig": "set `hub`, `hubAsSpoke` and `spokes`",
            "addonMode": "set `addonMode`",
            "kubernetesProvider": "set `kubernetesProvider`",
            "global.kubernetesProvider": "set `kubernetesProvider`",
            "spokeConcurrentReconciles": "set `controller.spokeConcurrentReconciles`",
            "fullnameOverride": "the controller relies on the chart's own names",
        }
        yield from reserved("values", self.values, instead)


class OcmFleetArgs(Model):
    """An Open Cluster Management hub and its spokes."""

    kubernetes_provider: Provider = "Generic"
    """What the hub runs on."""
    addon_mode: Annotated[bool | None, Immutable("has_agents")] = None
    """Whether an agent on each spoke does its upgrades and its unjoin. True by default, except on EKS."""
    bundle_version: Version | None = None
    """OCM's version, for the hub and every klusterlet."""
    registry: str | None = None
    """Where OCM's images are, in place of upstream's."""
    registry_login: Annotated[Literal["nodes"] | SkipJsonSchema[Literal["spec"]] | None, Recorded()] = None
    """Required for a `metalfleet:registry` with a login: says that the nodes of the hub and every spoke have it."""
    hub: HubArgs = HubArgs()
    hub_as_spoke: bool = False
    """Join the hub to itself, as spoke `hub-as-spoke`."""
    spokes: list[SpokeArgs] = []
    spokes_from: SpokesFrom = None
    """A folder with a kubeconfig for each spoke, or one kubeconfig with a context for each."""
    spoke_defaults: SpokeSettings = SpokeSettings()
    force_remove: list[Name] = []
    """Dead spokes whose removal skips the unjoin and drops their ManifestWorks."""
    removing_spokes: PositiveInt | None = None
    """Consent to unjoin more than half of the spokes at once: exactly how many."""
    cluster_sets: list[ClusterSetArgs] = []
    placements: list[PlacementArgs] = []
    workloads: list[PlacedWorkloadArgs] = []
    """They need `hub.featureGates.ManifestWorkReplicaSet`."""
    controller: ControllerArgs = ControllerArgs()
    cert_manager: CertManagerArgs = CertManagerArgs()
    adopt: bool = False
    """Manage the release, hub, sets and Placements that the cluster has. They stay on removal."""
    timeout_seconds: PositiveInt | None = None
    """For the hub, and for all spokes, to be ready or gone. By default it grows with the fleet."""
    join_timeout_seconds: PositiveInt | None = None
    """For spokes that are offline or not joining, by default 180. They are then [left for a later `up`](sites.md)."""

    @field_validator("kubernetes_provider", mode="before")
    @classmethod
    def _provider(cls, value: Any) -> Any:
        if str(value).lower() in ("aks", "azure"):
            raise ValueError(
                "fleetconfig-controller does not support AKS yet; run the hub on Generic, EKS or GKE"
            )
        return _PROVIDERS.get(str(value).lower(), value)

    @property
    def has_agents(self) -> bool:
        return self.kubernetes_provider != "EKS" if self.addon_mode is None else self.addon_mode

    @property
    def uses_iam(self) -> bool:
        return self.hub.registration_auth.driver == "awsirsa"

    @property
    def bundle(self) -> Versioned:
        return Versioned("bundleVersion", self.bundle_version, versions.OCM_BUNDLE, forward_only=True)

    @property
    def tag(self) -> str:
        return f"v{self.bundle.value.removeprefix('v')}"

    @property
    def pinned_images(self) -> dict[str, str]:
        """Empty unless the registry has a port."""
        return pins.images(self.registry, self.tag) if pins.has_port(self.registry) else {}

    @property
    def chart(self) -> Versioned:
        default = versions.FLEETCONFIG_CONTROLLER
        return Versioned("controller.version", self.controller.version, default, forward_only=True)

    @cached_property
    def resolved_spokes(self) -> ResolvedSpokes:
        return ResolvedSpokes(
            SpokeSources(
                self.spokes,
                self.spokes_from,
                self.spoke_defaults,
                self.hub,
                self.hub_as_spoke,
                self.kubernetes_provider,
                self.uses_iam,
            )
        )

    @property
    def placed_workloads(self) -> list[tuple[PlacedWorkloadArgs, PlacementArgs]]:
        return [(each, each.placements_in(self.placements)[0]) for each in self.workloads]

    @property
    def timeout(self) -> int:
        batch = _JOINS_PER_WORKER * self.controller.spoke_concurrent_reconciles
        return self.timeout_seconds or _BATCH_SECONDS * (1 + len(self.resolved_spokes.spokes) // batch)

    def problems(self) -> Iterator[Problem]:
        yield from self.resolved_spokes.problems
        yield from self._hub_problems()
        yield from self._placement_problems()
        yield from self._workload_problems()
        spokes = self.resolved_spokes.spokes
        if len(spokes) > MAX_SPOKES:
            yield Problem("spokes", TOO_MANY)
        for spoke in spokes:
            yield from self._spoke_problems(spoke)
        for index, first in repeats(spoke.arn for spoke in spokes):
            yield Problem(spokes[index].path, f"has the same clusterARN as {spokes[first].name}; keep one")

    def unworkable(self) -> Iterator[Problem]:
        if self.registry_login == "spec":
            yield Problem(
                "registryLogin",
                "`spec` is withdrawn, as it shows the login to whoever reads the Hub or a Spoke; give the login to "
                "the nodes of the hub and of every spoke, set `registryLogin: nodes`, and then change the password",
            )
        places = {
            (self._place(spoke, "klusterlet", "klusterlet.annotations"), key): None
            for spoke in self.resolved_spokes.spokes
            for key in spoke.settings.klusterlet.annotations
            if "/" in key.removeprefix(f"{ANNOTATION_PREFIX}/")
        }
        for path, key in places:
            yield Problem(
                path,
                f"{key} cannot have that prefix, as upstream puts {ANNOTATION_PREFIX}/ before it; "
                f"write {key.partition('/')[2]}",
            )

    def _place(self, spoke: Spoke, field: str, key: str) -> str:
        """A mistake in the defaults is reported once, not for every spoke."""
        inherited = getattr(spoke.settings, field) == getattr(self.spoke_defaults, field)
        return f"{'spokeDefaults' if inherited else spoke.path}.{key}"

    def _hub_problems(self) -> Iterator[Problem]:
        bundle, hub = numbers(self.bundle.value), self.hub
        beyond_us = bundle > numbers(_BUNDLES[-1]) and numbers(self.chart.value) > numbers(_OLDEST_CHART)
        if self.tag not in _BUNDLES and not beyond_us:
            yield Problem(
                "bundleVersion",
                f"the controller cannot install {self.bundle.value}; use one of {', '.join(_BUNDLES)}, "
                "or for a later one raise controller.version",
            )
        on_eks = self.kubernetes_provider == "EKS"
        if on_eks and self.addon_mode:
            yield Problem("addonMode", "upstream has no addon mode on EKS; remove it")
        if on_eks and not self.uses_iam:
            yield Problem(
                "hub.registrationAuth.driver",
                "EKS issues no certificates to spokes; use `awsirsa`, with `hubClusterARN`",
            )
        if self.uses_iam and not on_eks:
            yield Problem("kubernetesProvider", "must be EKS for `driver: awsirsa`")
        remote = any(not spoke.is_hub for spoke in self.resolved_spokes.spokes)
        if not hub.api_server and (remote or self.kubernetes_provider != "Generic"):
            yield Problem("hub.apiServer", "is required: the https:// address at which spokes reach the hub")
        if hub.namespace == self.controller.namespace and not self.adopt:
            yield Problem("hub.namespace", "would let every spoke read the controller's Secrets; use another")
        if self.has_agents and hub.feature_gates.get("AddonManagement") is False:
            yield Problem("hub.featureGates.AddonManagement", "is needed unless `addonMode` is false")

    def _spoke_problems(self, spoke: Spoke) -> Iterator[Problem]:
        settings, offered, at = spoke.settings, self.hub.offered, partial(self._place, spoke)
        for name in (each.config_name for each in settings.add_ons if each.config_name not in offered):
            yield Problem(
                at("add_ons", "addOns"),
                f"{name} is not in hub.hubAddOns, addOnConfigs or otherAddOns; {nearest(name, offered)}",
            )
        joinable = ["default", *(each.name for each in self.cluster_sets if each.match_labels is None)]
        if settings.cluster_set and settings.cluster_set not in joinable:
            yield Problem(
                at("cluster_set", "clusterSet"),
                f"{settings.cluster_set} is no set that a spoke joins by name; "
                + nearest(settings.cluster_set, joinable),
            )
        if settings.namespace and not settings.adopt:
            yield Problem(
                at("namespace", "namespace"),
                "is only for `adopt: true`; in a shared namespace, spokes can read each other's kubeconfigs",
            )
        if self.has_agents and settings.klusterlet.feature_gates.get("AddonManagement") is False:
            path = at("klusterlet", "klusterlet.featureGates.AddonManagement")
            yield Problem(path, "is needed unless `addonMode` is false")
        if self.uses_iam and not spoke.arn:
            yield Problem(f"{spoke.path}.clusterARN", "is required: every spoke of an EKS hub is on EKS")
        if spoke.arn and not self.uses_iam:
            yield Problem(f"{spoke.path}.clusterARN", "is only for a hub with `driver: awsirsa`; remove it")

    def _workload_problems(self) -> Iterator[Problem]:
        yield from misfits(self.workloads, self.placements)
        gate = WORK_REPLICA_SET.kind
        if self.workloads and gate not in enabled_hub_gates(gate_text(self.hub.feature_gates) or ""):
            yield Problem(f"hub.featureGates.{gate}", "must be true for `workloads`")
        if self.workloads and numbers(self.bundle.value) < numbers(_FIRST_WITH_ROLLOUTS):
            yield Problem(
                "bundleVersion",
                f"cannot hold a rollout of `workloads` until they work; use {_FIRST_WITH_ROLLOUTS} or later",
            )

    def _placement_problems(self) -> Iterator[Problem]:
        for index, _ in repeats(each.name for each in self.cluster_sets):
            yield Problem(f"clusterSets[{index}].name", "is taken; keep one")
        for index, _ in repeats((each.namespace, each.name) for each in self.placements):
            yield Problem(f"placements[{index}].name", "is taken in that namespace; keep one")
        known = [*(each.name for each in self.cluster_sets), *BUILT_IN_SETS]
        for index, placement in enumerate(self.placements):
            for name in (name for name in placement.cluster_sets if name not in known):
                yield Problem(
                    f"placements[{index}].clusterSets", f"there is no {name}; {nearest(name, known)}"
                )
