"""Settings that the hub and the spokes share."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator

from metalfleet.base.model import Model, Problem, invalid, nearest
from metalfleet.components.common.fields import matching
from metalfleet.components.common.quantities import Quantity, amount
from metalfleet.kube.objects import Object

Provider = Literal["Generic", "EKS", "GKE"]

# From feature/feature.go of open-cluster-management.io/api v1.3.0.
_BOTH_SIDES = ("AddonManagement", "V1beta1CSRAPICompatibility", "AllAlpha", "AllBeta")
_HUB_GATES = (
    "DefaultClusterSet",
    "ResourceCleanup",
    "ManagedClusterAutoApproval",
    "ClusterProfile",
    "ClusterImporter",
    "ManifestWorkReplicaSet",
    "CleanUpCompletedManifestWork",
    "NilExecutorValidating",
    "CloudEventsDrivers",
)
_KLUSTERLET_GATES = (
    "ClusterClaim",
    "ClusterProperty",
    "MultipleHubs",
    "ExecutorValidatingCaches",
    "RawFeedbackJsonString",
)
_PLACES = {
    **dict.fromkeys(_HUB_GATES, "hub.featureGates"),
    **dict.fromkeys(_KLUSTERLET_GATES, "a spoke's klusterlet.featureGates"),
    "PlacementDebugServer": "hub.values.clusterManager.placementConfiguration.featureGates",
}


def _gates(*known: str) -> AfterValidator:
    """Upstream takes any name, and fails on a wrong one only when it runs clusteradm."""

    def way_out(name: str) -> str:
        return f"it belongs in {_PLACES[name]}" if name in _PLACES else nearest(name, known)

    def check(gates: dict[str, bool]) -> dict[str, bool]:
        if unknown := [name for name in gates if name not in known]:
            raise invalid(Problem(name, f"is no feature gate here; {way_out(name)}") for name in unknown)
        return gates

    return AfterValidator(check)


HubGates = Annotated[dict[str, bool], _gates(*_BOTH_SIDES, *_HUB_GATES)]
KlusterletGates = Annotated[dict[str, bool], _gates(*_BOTH_SIDES, *_KLUSTERLET_GATES)]


def gate_text(gates: Mapping[str, bool]) -> str | None:
    return ",".join(f"{name}={str(on).lower()}" for name, on in sorted(gates.items())) or None


def enabled_hub_gates(text: str) -> list[str]:
    """Those that are on, given the Hub's `featureGates`."""
    named = {name: on == "true" for name, _, on in (each.partition("=") for each in text.split(","))}
    beta = ("AddonManagement", "ResourceCleanup")
    return [
        name
        for name in ("AddonManagement", "V1beta1CSRAPICompatibility", *_HUB_GATES)
        if named.get(
            name, named.get("AllBeta" if name in beta else "AllAlpha", name in (*beta, "DefaultClusterSet"))
        )
    ]


ARN = r"arn:aws:eks:[a-zA-Z0-9-]+:(\d{12}):cluster/([a-zA-Z0-9-]+)"
ClusterArn = Annotated[
    str, matching(ARN, "like arn:aws:eks:eu-west-1:111122223333:cluster/name; OCM takes no '_' in the name")
]


class Amounts(Model):
    cpu: Quantity | None = None
    memory: Quantity | None = None


class Resources(Model):
    """For OCM's own pods. `qosClass` follows from whether there are requests or limits."""

    requests: Amounts = Amounts()
    limits: Amounts = Amounts()
    best_effort: bool = False

    def problems(self) -> Iterator[Problem]:
        requests, limits = self.requests.to_dict(), self.limits.to_dict()
        if self.best_effort and (requests or limits):
            yield Problem("bestEffort", "allows no requests or limits; keep one or the other")
        for key, request in requests.items():
            if key in limits and amount(request) > amount(limits[key]):
                yield Problem(f"requests.{key}", f"{request} is over the limit of {limits[key]}; lower it")

    def spec(self) -> Object | None:
        if amounts := {key: value for key, value in self.to_dict("requests", "limits").items() if value}:
            return {"qosClass": "ResourceRequirement", **amounts}
        return {"qosClass": "BestEffort"} if self.best_effort else None


def given(fields: Object) -> Object:
    """The fields that are neither empty nor false, which upstream reads as it does absent ones."""
    return {key: value for key, value in fields.items() if value}
