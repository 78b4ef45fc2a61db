"""Declares the workloads. A chart is rendered and inspected before it is installed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pulumi
import yaml

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned
from metalfleet.catalog.artifacts import Chart
from metalfleet.components.harvester_mcm import images
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.components.harvester_mcm.system_services import stalling_budgets, trespass
from metalfleet.components.harvester_mcm.workload_args import ChartArgs, WorkloadArgs, documents, placed
from metalfleet.kube.apply.lifecycle import MemberChange
from metalfleet.kube.apply.registry import mirrored, pod_spec
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CRD, DEPLOYMENT, NAMESPACE, STATEFUL_SET, Object, Ref, dig, without_none
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard, Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_RENDER_TIMEOUT = 180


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
    settings: dict[str, Any] = {
        "release": workload.name,
        "namespace": workload.namespace,
        "chart": location,
        "repository": repository,
        "version": args.version,
        # The guard's settings are saved in clear, and where an object goes does not depend on a secret.
        "values": json.loads(json.dumps(workload.values, default=lambda _: "secret")),
        "adopt": workload.adopt,
    }
    settings |= images.chart_settings(chart, settings["values"], cluster.sources)
    guard = Guard(name, parent=parent, assess=inspect_chart, settings=settings, cluster=cluster, after=after)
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
    return cluster.wait(
        # Named like the release, so that it is deleted whenever that is.
        f"{cluster.name}/{workload.namespace}/{workload.name}-volumes",
        mark_volumes,
        {"release": workload.name, "namespace": workload.namespace},
        what=f"the volumes of workload {workload.name}",
        parent=parent,
        after=[release],
        triggers=[release.revision],
        on_delete=spare_volumes,
    )


def _is_kept(obj: Object) -> bool:
    return obj["kind"] in WorkloadLifecycle.kept


def mark_volumes(api: "Api", params: Mapping[str, Any]) -> None:
    """Helm's upgrade spares an object that has left the chart if the live one says so."""
    for record in history(api, params["namespace"], params["release"])[-1:]:
        for obj in filter(_is_kept, _objects(record.content()["manifest"], params["namespace"])):
            api.patch(Ref.of(obj), {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})


def spare_volumes(api: "Api", params: Mapping[str, Any]) -> None:
    """Helm's uninstall asks only its own record, and removes only what that lists."""
    for record in history(api, params["namespace"], params["release"])[-1:]:
        objects = _objects(record.content()["manifest"], params["namespace"])
        if any(map(_is_kept, objects)):
            record.rewrite(api, {"manifest": yaml.safe_dump_all(obj for obj in objects if not _is_kept(obj))})


class WorkloadLifecycle(HarvesterLifecycle):
    awaited = (CRD.kind, DEPLOYMENT.kind, STATEFUL_SET.kind)
    kept = (*HarvesterLifecycle.kept, "PersistentVolume")

    def consequences(self, changes: Sequence[MemberChange], before: int, after: int) -> Iterator[Consequence]:
        yield from super().consequences(changes, before, after)
        yield from stalling_budgets([obj for change in changes for obj in change.new])

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        if not change.new and change.old[0]["kind"] not in self.kept:
            yield Consequence(Level.DISRUPTIVE, "is deleted from the hosts", change.key)


def inspect_chart(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    if old and not old["adopt"] and (new is None or new["namespace"] != old["namespace"]):
        yield Consequence(Level.DISRUPTIVE, "is uninstalled; its volumes stay", f"workload {old['release']}")
    if api and new and new != old:
        objects = _rendered(new, api)
        for obj in objects:
            if reason := trespass(obj):
                yield refusal(f"workload {new['release']}", f"{Ref.of(obj)} {reason}")
        yield from stalling_budgets(objects)
        yield from images.outside_images(new, objects)


def _rendered(release: Settings, api: "Api") -> list[Object]:
    from metalfleet.catalog.charts import helm

    flags = {
        "namespace": release["namespace"],
        "repo": release["repository"],
        "version": release["version"],
        "kube-version": api.request("GET", "/version")["gitVersion"],
        "api-versions": ",".join(_api_versions(api)) or None,
        "values": "-",
    }
    command = ["template", "--include-crds", "--skip-tests", "--skip-schema-validation"]
    command += [f"--{key}={value}" for key, value in without_none(flags).items()]
    command += ["--", release["release"], release["chart"]]
    manifest, error = helm(*command, stdin=json.dumps(release["values"]), timeout=_RENDER_TIMEOUT)
    if error:
        raise Failure(f"workload {release['release']}: Helm cannot render its chart: {error}")
    return _objects(manifest, release["namespace"])


def _objects(manifest: str, namespace: str) -> list[Object]:
    """Less the hooks that have only a `generateName`."""
    return placed([each for each in documents(manifest) if dig(each, "metadata", "name")], namespace)


def _api_versions(api: "Api") -> Iterator[str]:
    """What a chart may ask of `.Capabilities` beyond the built-in kinds."""
    for group in api.request("GET", "/apis")["groups"]:
        for version in group["versions"]:
            yield version["groupVersion"]
    for crd in api.list(CRD):
        for version in crd["spec"]["versions"]:
            yield f"{crd['spec']['group']}/{version['name']}/{crd['spec']['names']['kind']}"
