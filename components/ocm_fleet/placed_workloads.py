"""Declares the workloads, and what follows their delivery."""

import hashlib
import json
import math
from collections.abc import Sequence

import pulumi

from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.kinds import CLUSTER_SET, PLACEMENT
from metalfleet.components.ocm_fleet.placements import cluster_labels
from metalfleet.components.ocm_fleet.workloads.delivery import DeliveryHook, Rolled, Workloads, undelivered
from metalfleet.components.ocm_fleet.workloads.lifecycle import WorkLifecycle
from metalfleet.components.ocm_fleet.workloads.objects import replica_set
from metalfleet.components.ocm_fleet.workloads.selection import Delivery, DeliveryLifecycle, Placed
from metalfleet.kube.apply.registry import mirrored
from metalfleet.kube.objects import Object, Ref
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.object_set import ObjectSet


def moves(
    name: str, args: OcmFleetArgs, selecting: Sequence[Object], cluster: Cluster, parent: pulumi.Resource
) -> Guard | None:
    """Names the spokes that gain or lose a workload. `selecting` has the cluster sets and the Placements."""
    if not args.workloads:
        return None
    specs = {Ref.of(obj): obj.get("spec", {}) for obj in selecting}
    workloads = {}
    for each, placement in args.placed_workloads:
        ref = PLACEMENT.ref(placement.name, placement.namespace)
        digest = hashlib.sha256(json.dumps(each.objects, sort_keys=True).encode()).hexdigest()[:16]
        workloads[each.name] = Placed(address=str(ref), placement=specs[ref], digest=digest)
    delivery = Delivery(
        labels={spoke.name: cluster_labels(spoke.settings) for spoke in args.resolved_spokes.spokes},
        sets={ref.name: spec for ref, spec in specs.items() if ref.type == CLUSTER_SET},
        workloads=workloads,
    )
    return Guard(f"{name}-delivery", DeliveryLifecycle, delivery, parent=parent, cluster=cluster)


def deliver(
    name: str, args: OcmFleetArgs, choosing: Sequence[ObjectSet], cluster: Cluster, parent: pulumi.Resource
) -> pulumi.Resource | None:
    """:param choosing: The sets whose edits can make a Placement choose other spokes."""
    if not args.workloads:
        return None
    members, rolled, timeout = {}, [], 0
    for each, placement in args.placed_workloads:
        # The nodes of the spokes have the registry's login.
        members[each.name] = [
            replica_set(each, placement, mirrored(each.objects, cluster.sources, login=False))
        ]
        rolled.append(
            Rolled(
                name=each.name,
                namespace=placement.namespace,
                timeout=each.timeout_seconds,
                **each.rollout.to_dict("max_unavailable", "stop_after_failures"),
            )
        )
        spokes = len(args.resolved_spokes.spokes)
        waves = math.ceil(spokes / rolled[-1].limit(spokes))
        timeout = max(
            timeout, args.timeout + waves * (each.timeout_seconds + each.rollout.min_success_seconds)
        )
    written = cluster.objects(
        f"{name}-workloads",
        members,
        parent=parent,
        after=choosing,
        lifecycle=WorkLifecycle,
        adopt=args.adopt,
        wait=False,
    )
    settings = Workloads(workloads=rolled)
    delivered = cluster.hook(
        f"{name}-workloads-delivered",
        DeliveryHook,
        settings,
        what="the workloads to reach their spokes",
        parent=parent,
        after=[written],
        triggers=[each.applied for each in (written, *choosing)],
        timeout=timeout,
    )
    return cluster.wait(
        f"{name}-workloads-deferred",
        undelivered,
        settings,
        what="the workloads of offline spokes",
        parent=parent,
        after=[delivered],
        triggers=[delivered.applied],
        recheck=undelivered,
    )
