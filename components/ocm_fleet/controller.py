"""The fleetconfig-controller chart: a right that it lacks, and its CRDs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pulumi

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.chart_record import chart_crds, recorded_release
from metalfleet.components.ocm_fleet.images import controller_values
from metalfleet.components.ocm_fleet.kinds import (
    CLUSTER_SET,
    FLEETCONFIG,
    HUB,
    RELEASE,
    SPOKE,
)
from metalfleet.kube.accounts import binding
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import MemberChange, Settings
from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CRD,
    SERVICE_ACCOUNT,
    Object,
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
    if args.controller.existing:
        return cluster.wait(f"{name}-controller", is_installed, what=RELEASE, parent=parent, after=[guard])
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


def is_installed(api: "Api", params: Settings) -> None:
    if not api.serves(HUB):
        raise Failure(f"controller.existing: the cluster has no {RELEASE}; remove the setting to install it")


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
        for crd in chart_crds(recorded_release(self.api, self.settings.namespace), name.partition(".")[0]):
            if crd["metadata"]["name"] == name:
                return obj | {"spec": crd["spec"]}
        raise Failure(f"Helm release {RELEASE} has no CRD {name} in crds/; use upstream's chart")
