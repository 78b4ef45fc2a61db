"""Add-ons that are Helm charts. Each is a release on the hub, which then puts its agent on spokes."""

from collections.abc import Iterator
from typing import Any

import pulumi

from metalfleet.base.consequence import Consequence, Level
from metalfleet.catalog import artifacts
from metalfleet.catalog.artifacts import Chart
from metalfleet.catalog.images import Image
from metalfleet.catalog.sources import Sources
from metalfleet.components.apps import declare
from metalfleet.components.apps.charts import AppChartLifecycle, AppChartSettings
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.hub.args import ChartAddOn
from metalfleet.components.ocm_fleet.kinds import ADD_ON
from metalfleet.components.ocm_fleet.pins import UPSTREAM
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import Object, dig, merge
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After


def _mirror_values(add_on: ChartAddOn, sources: Sources) -> dict[str, Any]:
    """For the charts whose values are known. Those of any other name the mirror themselves."""
    name = add_on.chart_name
    if sources.registry is None or name not in (
        artifacts.CLUSTER_PROXY.name,
        artifacts.MANAGED_SERVICEACCOUNT.name,
    ):
        return {}
    tag = add_on.values.get("tag") or f"v{add_on.version.removeprefix('v')}"
    image = Image.parse(sources.image(f"{UPSTREAM}/{name}:{tag}")).repository
    if name == artifacts.MANAGED_SERVICEACCOUNT.name:
        return {"image": image}
    return {"registry": image.rpartition("/")[0], "proxyServerImage": image, "proxyAgentImage": image}


def install(args: OcmFleetArgs, cluster: Cluster, parent: pulumi.Resource, after: After) -> After:
    return [
        declare.release(
            each.name,
            each.home,
            Chart(each.chart_name, each.version, each.repository or artifacts.FLEETCONFIG_CONTROLLER.source),
            merge(_mirror_values(each, cluster.sources), each.values),
            cluster=cluster,
            parent=parent,
            after=after,
            lifecycle=AddOnChartLifecycle,
            adopt=args.adopt,
            timeout=args.timeout_seconds or 600,
        )
        for each in args.hub.chart_add_ons
    ]


class AddOnChartLifecycle(AppChartLifecycle):
    def assess(self, change: Change[AppChartSettings]) -> Iterator[Consequence]:
        yield from super().assess(change)
        old, new, subject = change.old, change.new, self.settings.subject
        if new is None:
            yield Consequence(Level.DISRUPTIVE, "takes its agent off every spoke that has it", subject)
        elif old and (old.version, old.values) != (new.version, new.values):
            yield Consequence(Level.DISRUPTIVE, "may restart its agent on every spoke at once", subject)

    def inspect(self, objects: list[Object], change: Change[AppChartSettings]) -> Iterator[Consequence]:
        yield from super().inspect(objects, change)
        for add_on in (obj for obj in objects if obj["kind"] == ADD_ON.kind and not change.old):
            for each in dig(add_on, "spec", "installStrategy", "placements", default=[]):
                effect = (
                    f"puts its agent on every spoke that Placement {each['namespace']}/{each['name']} chooses"
                )
                yield Consequence(Level.NOTICE, effect, self.settings.subject)
