"""Declares the workloads."""

import json

import pulumi

from metalfleet.base.versions import Versioned
from metalfleet.catalog.artifacts import Chart, Rendering
from metalfleet.components.harvester_mcm.workloads.args import ChartArgs, WorkloadArgs
from metalfleet.components.harvester_mcm.workloads.lifecycle import (
    ChartLifecycle,
    ChartSettings,
    KeepVolumesHook,
    Release,
    WorkloadLifecycle,
)
from metalfleet.kube.apply.registry import mirrored, pod_spec
from metalfleet.kube.objects import NAMESPACE, Ref
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard


def declare(
    name: str, workload: WorkloadArgs, *, cluster: Cluster, parent: pulumi.Resource, after: After
) -> pulumi.Resource:
    if workload.chart:
        return _release(name, workload, workload.chart, cluster, parent, after)
    objects = mirrored(workload.objects, cluster.sources)
    spaces = {obj["metadata"]["namespace"] for obj in objects if pod_spec(obj)}
    after = [*after, *map(cluster.pull_secret, sorted(spaces))]
    if NAMESPACE.ref(workload.namespace) not in map(Ref.of, objects):
        objects = [NAMESPACE.new(workload.namespace), *objects]
    return cluster.objects(
        name, objects, parent=parent, after=after, lifecycle=WorkloadLifecycle, adopt=workload.adopt
    )


def _release(
    name: str,
    workload: WorkloadArgs,
    args: ChartArgs,
    cluster: Cluster,
    parent: pulumi.Resource,
    after: After,
) -> pulumi.Resource:
    chart = Chart(args.name, args.version, args.repository)
    location, repository = cluster.sources.chart(chart)
    sources = cluster.sources
    # The guard's settings are saved in clear, and where an object goes does not depend on a secret.
    values = json.dumps(workload.values, default=lambda _: "secret")
    if sources.registry:
        sources.need(Rendering(chart, values, both=True))
    settings = ChartSettings(
        release=workload.name,
        namespace=workload.namespace,
        chart=location,
        repository=repository,
        version=args.version,
        values=json.loads(values),
        adopt=workload.adopt,
        registry=sources.registry.host if sources.registry and sources.air_gapped else None,
        inside=[*sources.inside] if sources.air_gapped else [],
    )
    guard = Guard(name, ChartLifecycle, settings, parent=parent, cluster=cluster, after=after)
    release = cluster.release(
        workload.name,
        chart,
        workload.values,
        namespace=workload.namespace,
        version=Versioned(f"workload {workload.name}: chart.version", args.version, args.version),
        parent=parent,
        after=[guard, cluster.pull_secret(workload.namespace)],
        adopt=workload.adopt,
    )
    return cluster.hook(
        # Named like the release, so that it is deleted whenever that is.
        f"{cluster.name}/{workload.namespace}/{workload.name}-volumes",
        KeepVolumesHook,
        Release(release=workload.name, namespace=workload.namespace),
        what=f"the volumes of workload {workload.name}",
        parent=parent,
        after=[release],
        triggers=[release.revision],
    )
