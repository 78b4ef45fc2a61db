"""The fleetconfig-controller chart, and the two CRDs that have to follow it."""

import base64
from typing import Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.catalog.sources import read_objects
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.images import controller_values
from metalfleet.components.ocm_fleet.kinds import FLEETCONFIG, HUB, RELEASE, SPOKE
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.edits import HARMLESS
from metalfleet.kube.objects import CRD, Object, merge
from metalfleet.kube.resources.cluster import Cluster

_VERSION = "metalfleet.io/chart-version"


def chart_values(args: OcmFleetArgs) -> dict[str, Any]:
    provider = args.kubernetes_provider
    ours = {
        # The chart's own Hub and Spoke would outlive an uninstall.
        "fleetConfig": {"enabled": False},
        "addonMode": args.has_agents,
        "kubernetesProvider": "GKE-Ingress" if provider == "GKE" else provider,
        "spokeConcurrentReconciles": args.controller.spoke_concurrent_reconciles,
    }
    return merge(ours, args.controller.values)


def install(
    name: str, args: OcmFleetArgs, cluster: Cluster, parent: pulumi.Resource, guard: pulumi.Resource
) -> pulumi.Resource:
    """What to come after for the controller to be working."""
    namespace = args.controller.namespace
    release = cluster.release(
        RELEASE,
        artifacts.FLEETCONFIG_CONTROLLER.at(source=args.controller.repository),
        merge(chart_values(args), controller_values(args, cluster.sources)),
        namespace=namespace,
        version=args.chart,
        own_values="addonMode kubernetesProvider spokeConcurrentReconciles image.repository imagePullSecrets.*",
        parent=parent,
        after=[guard, cert_manager(cluster, args.cert_manager), cluster.pull_secret(namespace)],
        adopt=args.adopt,
        needed_while=[HUB, SPOKE],
    )
    version = {_VERSION: args.chart.value}
    return cluster.objects(
        f"{name}-crds",
        [CRD.new(f"{plural}.{FLEETCONFIG}", annotations=version) for plural in ("hubs", "spokes")],
        parent=parent,
        after=[release],
        lifecycle=ChartCrdLifecycle,
        settings=ChartCrds(namespace=namespace),
        patch=True,
    )


class ChartCrds(SetSettings):
    namespace: str


class ChartCrdLifecycle(SetLifecycle):
    """Helm installs a chart's `crds/` and never upgrades them. Its record of the release holds the files."""

    settings: ChartCrds
    rules = {CRD.kind: {f"spec.* metadata.annotations.{_VERSION}": HARMLESS}}
    """They follow the release, which is judged by itself."""

    def desired(self, obj: Object, live: Object | None) -> Object:
        name = obj["metadata"]["name"]
        for record in history(self.api, self.settings.namespace, RELEASE)[-1:]:
            for file in record.content()["chart"].get("files") or ():
                if file["name"].startswith("crds/") and name.partition(".")[0] in file["name"]:
                    for crd in read_objects(base64.b64decode(file["data"]), file["name"]):
                        if crd["metadata"]["name"] == name:
                            return obj | {"spec": crd["spec"]}
        raise Failure(f"Helm release {RELEASE} has no CRD {name} in crds/; use upstream's chart")
