"""The fleetconfig-controller chart: a right that it lacks, its CRDs, and what it loses with a Hub."""

import base64
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pulumi
import yaml

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.catalog.sources import read_objects
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.images import controller_values
from metalfleet.components.ocm_fleet.kinds import (
    ADD_ON,
    ADD_ON_TEMPLATE,
    CLUSTER_SET,
    FLEETCONFIG,
    HUB,
    RELEASE,
    SPOKE,
)
from metalfleet.kube.accounts import binding
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CRD,
    SERVICE_ACCOUNT,
    Object,
    Ref,
    dig,
    merge,
)
from metalfleet.kube.resources.cluster import Cluster

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_BINDER = f"{RELEASE}-bind-cluster-sets"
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
    group = CLUSTER_SET.api_version.partition("/")[0]
    rule = {"apiGroups": [group], "resources": ["managedclustersets/bind"], "verbs": ["create"]}
    account = SERVICE_ACCOUNT.ref(f"{RELEASE}-manager", namespace)
    binder = cluster.objects(
        f"{name}-binder",
        {_BINDER: [CLUSTER_ROLE.new(_BINDER, rules=[rule]), binding(_BINDER, account, _BINDER)]},
        parent=parent,
        after=[guard],
        lifecycle=BinderLifecycle,
        adopt=args.adopt,
        needed_while=[HUB, SPOKE],
    )
    release = cluster.release(
        RELEASE,
        artifacts.FLEETCONFIG_CONTROLLER.at(source=args.controller.repository),
        merge(chart_values(args), controller_values(args, cluster.sources)),
        namespace=namespace,
        version=args.chart,
        own_values="addonMode kubernetesProvider spokeConcurrentReconciles image.repository imagePullSecrets.*",
        parent=parent,
        after=[guard, binder, cert_manager(cluster, args.cert_manager), cluster.pull_secret(namespace)],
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


class BinderLifecycle(SetLifecycle):
    """The controller binds cluster sets as it starts, and for argocd. OCM's webhook lets only this role do that."""

    rules = {f"{CLUSTER_ROLE.kind} {CLUSTER_ROLE_BINDING.kind}": {f"rules.* subjects.* {DELETED}": HARMLESS}}

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        if change.new and not change.live and self.online and self.api.list(HUB, metadata_only=True):
            yield Consequence(
                Level.NOTICE, "lets the controller bind cluster sets, which its chart omits", change.key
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
        for crd in _chart_crds(_release(self.api, self.settings.namespace), name.partition(".")[0]):
            if crd["metadata"]["name"] == name:
                return obj | {"spec": crd["spec"]}
        raise Failure(f"Helm release {RELEASE} has no CRD {name} in crds/; use upstream's chart")


def _release(api: "Api", namespace: str) -> dict[str, Any]:
    """The content of Helm's last record, if there is one."""
    return next((record.content() for record in history(api, namespace, RELEASE)[-1:]), {})


def _chart_crds(release: dict[str, Any], named: str = "") -> Iterator[Object]:
    for file in dig(release, "chart", "files", default=[]):
        if file["name"].startswith("crds/") and named in file["name"]:
            yield from read_objects(base64.b64decode(file["data"]), file["name"])


def lost_objects(api: "Api", namespace: str) -> list[Object]:
    """Deleting a Hub deletes the chart's CRDs of OCM, and so the agent's add-on. Helm brings back neither."""
    release = _release(api, namespace)
    helms = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": RELEASE, "meta.helm.sh/release-namespace": namespace},
    }
    agent = [
        merge(obj, {"metadata": helms})
        for obj in yaml.load_all(release.get("manifest", ""), yaml.CSafeLoader)
        if obj and obj["kind"] in (ADD_ON.kind, ADD_ON_TEMPLATE.kind)
    ]
    lost = [obj for obj in agent if not api.get(Ref.of(obj))]
    return [*(crd for crd in _chart_crds(release) if not api.get(Ref.of(crd))), *lost]


def restore(api: "Api", namespace: str) -> None:
    for obj in lost_objects(api, namespace):
        api.apply(obj, manager="helm")
