"""Declares one workload on one cluster."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi

from metalfleet.catalog.artifacts import Chart, Rendering
from metalfleet.catalog.sources import Sources
from metalfleet.components.apps import leftovers
from metalfleet.components.apps.charts import AppChartLifecycle, AppChartSettings
from metalfleet.kube.apply.registry import mirrored, pod_spec
from metalfleet.kube.objects import NAMESPACE, Object, Ref
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.helm_release import HelmRelease


def with_namespace(objects: Sequence[Object], namespace: str | None) -> list[Object]:
    is_missing = namespace and NAMESPACE.ref(namespace) not in map(Ref.of, objects)
    return [NAMESPACE.new(namespace), *objects] if is_missing else [*objects]


def manifest(
    objects: Sequence[Object], namespace: str | None, cluster: Cluster
) -> tuple[list[Object], After]:
    """The objects with their namespace and the mirror's images, and what they must come after."""
    objects = mirrored(objects, cluster.sources)
    spaces = {Ref.of(obj).namespace for obj in objects if pod_spec(obj)}
    return with_namespace(objects, namespace), [*map(cluster.pull_secret, sorted(filter(None, spaces)))]


def without_secrets(values: Mapping[str, Any]) -> str:
    """As JSON. Where an object goes, and which image it runs, does not depend on a secret."""
    return json.dumps(values, default=lambda _: "secret")


def mirror_of(chart: Chart, values: Mapping[str, Any], sources: Sources) -> dict[str, Any]:
    """Puts the chart's images in the bundle. Returns the settings with which a preview checks them."""
    if sources.registry:
        sources.need(Rendering(chart, without_secrets(values), both=True))
    return {
        "registry": sources.registry.host if sources.registry and sources.air_gapped else None,
        "inside": [*sources.inside] if sources.air_gapped else [],
    }


def release(
    name: str,
    namespace: str,
    chart: Chart,
    values: Mapping[str, Any],
    *,
    cluster: Cluster,
    parent: pulumi.Resource,
    after: After = (),
    lifecycle: type[AppChartLifecycle] = AppChartLifecycle,
    adopt: bool,
    timeout: int,
    wait: bool = True,
    held_if: pulumi.Input[str] | None = None,
    opts: pulumi.ResourceOptions | None = None,
) -> HelmRelease:
    sources = cluster.sources
    location, _ = sources.chart(chart)
    settings = AppChartSettings(
        release=name,
        namespace=namespace,
        chart=chart.name,
        version=chart.version,
        repository=chart.source if sources.bundle is None else None,
        archive=None if sources.bundle is None else location,
        values=dict(values),
        adopt=adopt,
        waits=wait,
        timeout=timeout,
        **mirror_of(chart, values, sources),
    )
    leftovers.declared_on(cluster).add((HelmRelease.type, f"{cluster.name}/{namespace}/{name}"))
    after = [*after, cluster.pull_secret(namespace), leftovers.sweep(cluster)]
    return cluster.helm(lifecycle, settings, parent=parent, after=after, held_if=held_if, opts=opts)
