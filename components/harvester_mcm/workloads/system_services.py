"""What a workload must leave alone, and what in it would stall a Harvester upgrade."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.harvester_mcm.fields import is_system_namespace
from metalfleet.components.harvester_mcm.kinds import BUDGET
from metalfleet.kube.objects import CRD, DEFAULT_CLASS, NAMESPACE, Object, Ref, annotation, dig

_CHARTS = {
    "Rancher": ("rancher", "fleet", "system-upgrade-controller"),
    "Harvester": ("harvester", "kubevirt", "cdi", "kube-vip", "rke2"),
    "Longhorn": ("longhorn",),
    "monitoring": ("rancher-monitoring", "kube-prometheus", "prometheus-operator"),
    "logging": ("rancher-logging", "logging-operator"),
}
_GROUPS = {
    "cattle.io": "Rancher",
    "cluster.x-k8s.io": "Rancher",
    "harvesterhci.io": "Harvester",
    "kubevirt.io": "Harvester",
    "longhorn.io": "Longhorn",
    "monitoring.coreos.com": "monitoring",
    "logging.banzaicloud.io": "logging",
}
_FOR_WORKLOADS = (
    "ServiceMonitor",
    "PodMonitor",
    "PrometheusRule",
    "Probe",
    "AlertmanagerConfig",
    "Flow",
    "Output",
)
"""The kinds through which a workload uses monitoring and logging."""

STALLS_UPGRADE = "allows no eviction, so it will stall the next Harvester upgrade; loosen it or add a replica"


def service_of_chart(chart: str) -> str | None:
    """The system service that a chart would install again, if any."""
    matches = [
        (len(name), service)
        for service, names in _CHARTS.items()
        for name in names
        if f"{chart}-".startswith(f"{name}-")
    ]
    return max(matches)[1] if matches else None


def trespass(obj: Object) -> str | None:
    """Why an object is not a workload's to write, if it is not."""
    ref = Ref.of(obj)
    namespace = ref.name if ref.kind == NAMESPACE.kind else ref.namespace
    if namespace and is_system_namespace(namespace):
        return f"would touch {namespace}, which is Harvester's; keep the workload in its own namespace"
    group = ref.name.partition(".")[2] if ref.kind == CRD.kind else ref.api_version.rpartition("/")[0]
    for suffix, service in _GROUPS.items():
        if f".{group}".endswith(f".{suffix}") and ref.kind not in _FOR_WORKLOADS:
            return f"would touch the hosts' own {service}, which Harvester manages; take it out"
    if annotation(obj, DEFAULT_CLASS) == "true":
        return "would change the storage class of new VM disks; do not make it the default"
    return None


def stalling_budgets(objects: Sequence[Object]) -> Iterator[Consequence]:
    """A notice for each disruption budget that would let no pod of these objects go."""
    for budget in (obj for obj in objects if obj["kind"] == BUDGET.kind):
        spec, pods = budget.get("spec", {}), _replicas(budget, objects)
        least = spec.get("minAvailable")
        needs_all = least == "100%" or (pods and least is not None and _of(least, pods) >= pods)
        if spec.get("maxUnavailable") in (0, "0%") or needs_all:
            yield Consequence(Level.NOTICE, STALLS_UPGRADE, str(Ref.of(budget)))


def _replicas(budget: Object, objects: Sequence[Object]) -> int:
    wanted = dig(budget, "spec", "selector", "matchLabels", default={}).items()
    counts = [
        dig(obj, "spec", "replicas", default=1)
        for obj in objects
        if obj["kind"] in ("Deployment", "StatefulSet")
        and Ref.of(obj).namespace == Ref.of(budget).namespace
        and wanted <= dig(obj, "spec", "template", "metadata", "labels", default={}).items()
    ]
    return sum(count for count in counts if isinstance(count, int))


def _of(amount: Any, pods: int) -> int:
    """A number or a percentage as a count, rounded up as Kubernetes does. The API server judges the rest."""
    if isinstance(amount, str) and amount.removesuffix("%").isdecimal():
        return math.ceil(int(amount.removesuffix("%")) * pods / 100)
    return amount if isinstance(amount, int) else 0
