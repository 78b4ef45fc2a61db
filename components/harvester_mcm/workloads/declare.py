"""Declares the workloads."""

import json

import pulumi

from metalfleet.base.versions import Versioned
from metalfleet.catalog.artifacts import Chart
from metalfleet.components.apps import declare as apps
from metalfleet.components.harvester_mcm.workloads.args import WorkloadArgs
from metalfleet.components.harvester_mcm.workloads.lifecycle import (
    ChartLifecycle,
    ChartSettings,
    KeepVolumesHook,
    Release,
    WorkloadLifecycle,
)
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard


def declare(
    name: str, workload: WorkloadArgs, *, cluster: Cluster, parent: pulumi.Resource, after: After
) -> pulumi.Resource:
    if workload.chart:
        return _release(name, workload, workload.chart.artifact, cluster, parent, after)
    objects, logins = apps.manifest(workload.objects, workload.namespace, cluster)
    after = [*after, *logins]
    return cluster.objects(
        name, objects, parent=parent, after=after, lifecycle=WorkloadLifecycle, adopt=workload.adopt
    )


def _release(
    name: str,
    workload: WorkloadArgs,
    chart: Chart,
    cluster: Cluster,
    parent: pulumi.Resource,
    after: After,
) -> pulumi.Resource:
    location, repository = cluster.sources.chart(chart)
    settings = ChartSettings(
        release=workload.name,
        namespace=workload.namespace,
        chart=location,
        repository=repository,
        version=chart.version,
        # The guard's settings are saved in clear.
        values=json.loads(apps.without_secrets(workload.values)),
        adopt=workload.adopt,
        **apps.mirror_of(chart, workload.values, cluster.sources),
    )
    guard = Guard(name, ChartLifecycle, settings, parent=parent, cluster=cluster, after=after)
    release = cluster.release(
        workload.name,
        chart,
        workload.values,
        namespace=workload.namespace,
        version=Versioned(f"workload {workload.name}: chart.version", chart.version, chart.version),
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
