"""The temporary cluster with a mirror."""

from typing import Any

from metalfleet.catalog.artifacts import Chart
from metalfleet.catalog.images import Image
from metalfleet.catalog.sources import Sources
from metalfleet.kube.apply.registry import pull_secrets
from metalfleet.kube.objects import Object

_OPERATOR_IMAGE = "registry.k8s.io/capi-operator/cluster-api-operator"


def operator_values(chart: Chart, sources: Sources) -> Object:
    if sources.registry is None:
        return {}
    image = Image.parse(sources.image(f"{_OPERATOR_IMAGE}:v{chart.version.removeprefix('v')}"))
    return {"image": {"manager": {"repository": image.repository, "tag": image.tag}}, **pull_secrets(sources)}


def kind_node(image: str, sources: Sources) -> dict[str, Any]:
    """Settings of the temporary cluster. Its pods have pull Secrets, so its node needs only the CA."""
    registry = sources.registry
    trust = {"trust": {registry.host: registry.ca}} if registry and registry.ca else {}
    return {"image": sources.image(image), **trust}
