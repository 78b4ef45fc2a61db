"""When a cluster has settled."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds
from metalfleet.components.common.metal3 import MAINTENANCE
from metalfleet.kube.apply.ownership import OWNER, RELEASED
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import Object, Ref, annotation, condition, dig, is_true, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_BUSY = ("RollingOut", "ScalingUp", "ScalingDown", "Remediating")
# https://github.com/rancher/cluster-api-provider-rke2/issues/919
_STALL_ADVICE = (
    "If the control plane makes no progress although its machines are healthy, restart Deployment "
    "rke2-control-plane-system/rke2-control-plane-controller-manager and run again"
)


def is_paused(cluster: Object | None) -> bool:
    return bool(dig(cluster, "spec", "paused")) or annotation(cluster, kinds.PAUSED) is not None


def machines(api: "Api", cluster: Ref) -> list[Object]:
    return api.list(kinds.MACHINE, cluster.namespace, labels=f"{kinds.CLUSTER_NAME}={cluster.name}")


def pools(api: "Api", cluster: Ref) -> list[Object]:
    return api.list(
        kinds.MACHINE_DEPLOYMENT, cluster.namespace, labels=f"{kinds.CLUSTER_NAME}={cluster.name}"
    )


def complaints(obj: Object) -> str:
    """Upstream's own words on what is wrong with an object."""
    messages = (each.get("message") for each in dig(obj, "status", "conditions", default=[]))
    return "; ".join(dict.fromkeys(" ".join(message.split()) for message in messages if message))


def unplaced(members: Sequence[Object]) -> list[str]:
    """A line for each Machine that is still coming or going."""
    return [
        f"{Ref.of(each)} is {dig(each, 'status', 'phase', default='new')}: {complaints(each)}".removesuffix(
            ": "
        )
        for each in members
        if not dig(each, "status", "nodeRef") or dig(each, "metadata", "deletionTimestamp")
    ]


def _built_from(group: Object) -> list[Object]:
    """The templates of a pool or a MachineSet."""
    machine = group["spec"]["template"]["spec"]
    return [machine["infrastructureRef"], machine["bootstrap"].get("configRef")]


def _up_to_date(api: "Api", group: Object, members: Sequence[Object]) -> int:
    """At most how many. The group's own counter follows the Machines' conditions, which lag behind an edit."""
    spec, metadata = group["spec"], group["metadata"]
    if group["kind"] == kinds.CONTROL_PLANE.kind:
        # The provider moves `observedGeneration` even if it fails first. It sets this right after the Machines'.
        inspected = condition(group, "ControlPlaneComponentsHealthy").get("observedGeneration")
        if inspected not in (None, metadata["generation"]):
            return 0
        return sum(each["spec"].get("version") == spec["version"] for each in members)
    sets = api.list(kinds.MACHINE_SET, metadata["namespace"], labels=f"{kinds.POOL_NAME}={metadata['name']}")
    current = {each["metadata"]["uid"] for each in sets if _built_from(each) == _built_from(group)}
    return sum(
        each["spec"].get("version") == spec["template"]["spec"].get("version")
        and any(owner["uid"] in current for owner in dig(each, "metadata", "ownerReferences", default=[]))
        for each in members
    )


def _out_for_maintenance(members: Sequence[Object]) -> int:
    """How many are not ready, if all of those are in maintenance, where a technician may switch them off."""
    unready = [each for each in members if condition(each, "Ready").get("status") in ("False", "Unknown")]
    return len(unready) if all(annotation(each, MAINTENANCE) for each in unready) else 0


def _unfinished(api: "Api", group: Object, members: Sequence[Object]) -> str | None:
    wanted, status = group["spec"].get("replicas", 1), group.get("status", {})
    total, ready, fresh = (status.get(key, 0) for key in ("replicas", "readyReplicas", "upToDateReplicas"))
    fresh = min(fresh, _up_to_date(api, group, members))
    ready = min(total, ready + _out_for_maintenance(members))
    seen = status.get("observedGeneration") == group["metadata"]["generation"]
    busy = any(condition(group, each).get("status") == "True" for each in _BUSY)
    if seen and not busy and total == ready == fresh == wanted:
        return None
    counts = f"{Ref.of(group)} has {total} of {wanted} machines, {ready} ready and {fresh} up to date"
    counts += "" if seen else ", and its controller has not seen the last edit"
    return f"{counts}: {complaints(group)}".removesuffix(": ")


def require_settled(api: "Api", ref: Ref, *, workers: bool = True) -> None:
    """Raise `Pending`, naming what is stuck, unless the cluster is available, whole, unpaused and at rest.

    :param workers: False to judge the control plane alone, so that a sick pool cannot block the edit that mends it.
    """
    cluster = api.get(ref)
    if cluster is None or is_paused(cluster):
        raise Pending(f"{ref} is {'paused' if cluster else 'missing'}")
    everything = machines(api, ref)
    control_plane = api.get(
        kinds.CONTROL_PLANE.ref(cluster["spec"]["controlPlaneRef"]["name"], ref.namespace)
    )
    if control_plane is None:
        raise Pending(f"{ref} has no control plane")
    servers = [each for each in everything if not label(each, kinds.POOL_NAME)]
    reasons = [stalled := _unfinished(api, control_plane, servers)]
    for pool in pools(api, ref) if workers else ():
        name = pool["metadata"]["name"]
        reasons.append(
            _unfinished(api, pool, [each for each in everything if label(each, kinds.POOL_NAME) == name])
        )
    reasons += unplaced(everything if workers else servers)
    # One worker that is off makes its pool, and so the Cluster, unavailable.
    is_excused = _out_for_maintenance(everything) and is_true(cluster, "ControlPlaneAvailable")
    if workers and not (is_true(cluster, "Available") or is_excused):
        reasons.append(f"{ref} is not available: {complaints(cluster)}".removesuffix(": "))
    if any(reasons):
        raise Pending("\n".join(filter(None, [*reasons, stalled and _STALL_ADVICE])))


class Pools(kinds.NamedCluster):
    pools: list[str] | None
    """The worker pools. None to wait for the control plane alone."""


def has_settled(api: "Api", params: Pools) -> None:
    from metalfleet.kube.client.api import UnreachableError

    ref, workers = kinds.CLUSTER.ref(params.name, params.namespace), params.pools is not None
    try:
        for pool in pools(api, ref) if workers else ():
            if label(pool, OWNER) == RELEASED and (name := pool["metadata"]["name"]) not in (
                params.pools or ()
            ):
                raise Failure(
                    f"workers: the bootstrap made a pool {name.removeprefix(f'{ref.name}-')}, which is no longer "
                    "listed; put it back with `replicas: 0` for one `up`, then remove it"
                )
        require_settled(api, ref, workers=workers)
    except UnreachableError as error:
        # The cluster is replacing the very nodes that answer us.
        raise Pending(str(error)) from None
