"""For policy packs and unit tests, which get a resource as a type and its inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from metalfleet.kube.objects import Object
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.kube.resources.release_lifecycle import HELM_RELEASE
from metalfleet.kube.resources.state import GUARD, HELM, HOOK, OBJECT_SET, PRECHECK, ResourceRecord
from metalfleet.stacks.declarations import objects_of

_PUBLIC = ("members", "rules", "settings")


def objects_in(resource_type: str, inputs: Mapping[str, Any]) -> Sequence[Object]:
    """The Kubernetes objects in one of metalfleet's resources, with each secret masked. Other resources have none.

    What is no object has the API version `metalfleet.io/v1`, such as a `HelmRelease` with its chart and values.
    """
    if resource_type == PRECHECK:
        own = lifecycle_of(_public(inputs), None).settings
        spec = {
            "chart": own.chart,
            "repository": own.source,
            "version": own.version.value,
            "values": own.values,
        }
        return [HELM_RELEASE.new(inputs["release"], inputs["namespace"], spec=spec)]
    if resource_type not in (OBJECT_SET, GUARD, HOOK, HELM):
        return []
    return objects_of(ResourceRecord("", resource_type, "", "", _public(inputs), (), False, False, ()))


def _public(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A policy fails on reading an input that is not known yet. These always are."""
    return {key: inputs[key] for key in _PUBLIC if key in [*inputs]}
