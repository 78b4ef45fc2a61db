"""Declares a Rancher's `imports`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pulumi

from metalfleet.components.common.made_cluster import MadeCluster
from metalfleet.components.rancher import joining, kinds
from metalfleet.components.rancher.content.args import ImportArgs, RancherContentArgs
from metalfleet.components.rancher.fleet_targets import ImportLabelLifecycle
from metalfleet.components.rancher.handle import Managed, RunningRancher
from metalfleet.components.rancher.imports import import_cluster, import_record
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.sites import DOWN
from metalfleet.kube.resources.wait import Wait


class Imported(NamedTuple):
    managed: dict[str, Managed]
    """Those that have a kubeconfig."""
    ids: dict[str, str]
    ready: dict[str, list[pulumi.Resource]]
    """By import, what to come after. A site that is down holds up none of it."""
    outputs: dict[str, dict[str, Any]]
    """For each manual one."""


def declare_consent(
    name: str, args: RancherContentArgs, clusters: Mapping[str, Cluster], parent: pulumi.Resource
) -> None:
    """`forceRemove`: for this run in a Guard, and for a later one on each site that is still declared."""
    if not args.force_remove:
        return
    consent = joining.ForceRemove(clusters=[*args.force_remove])
    Guard(
        f"{name}-force-remove",
        joining.ForceRemoveLifecycle,
        consent,
        parent=parent,
        force_remove=args.force_remove,
    )
    for key in clusters.keys() & args.force_remove:
        clusters[key].may_be_dropped = True


def declare_imports(
    name: str,
    args: RancherContentArgs,
    *,
    rancher: RunningRancher,
    clusters: Mapping[str, Cluster],
    parent: pulumi.Resource,
    after: After,
    opts: pulumi.ResourceOptions | None,
) -> Imported:
    declare_consent(name, args, clusters, parent)
    found = Imported(
        {}, {each.cluster: each.id or kinds.cluster_id(each.cluster) for each in args.imports}, {}, {}
    )
    homes = {
        key: (f"{key}-import", cluster)
        if isinstance(cluster := clusters.get(key), MadeCluster)
        else (f"{name}-import-{key}", parent)
        for key in found.ids
    }
    for each in args.imports:
        title, home = homes[each.cluster]
        given: dict[str, Any] = {
            "rancher": rancher,
            "harvester": each.harvester,
            "parent": home,
            "after": after,
            "known_as": each.cluster,
            "cluster_id": each.id,
            "node_agent": each.system_agent,
            "adopt": each.id is not None,
            "opts": opts,
        }
        if each.manual:
            found.ready[each.cluster] = [import_record(title, **given)]
        else:
            managed = import_cluster(title, cluster=clusters[each.cluster], **given)
            found.managed[each.cluster], found.ready[each.cluster] = managed, [managed.ready]
    sites = {key: each.cluster for key, each in found.managed.items() if each.cluster.is_site}
    manual = [each.cluster for each in args.imports if each.manual]
    if sites or manual:
        connections = _connections(name, args, found, sites, manual, rancher.cluster, parent)
        down = connections.value(DOWN)
        for key in (*sites, *manual):
            found.ready[key].append(connections)
        for key, site in sites.items():
            site.also_down_if(down.apply(lambda reasons, key=key: reasons.get(key, "")))  # type: ignore[misc]
        if manual:
            commands = rancher.cluster.wait(
                f"{name}-import-commands",
                joining.commands,
                joining.Imports(ids={key: found.ids[key] for key in manual}),
                what="the registration commands",
                parent=parent,
                after=[connections],
                # Rancher rotates the token every 30 days.
                recheck=joining.commands,
            )
            for key in manual:
                connected = down.apply(lambda reasons, key=key: key not in reasons)  # type: ignore[misc]
                found.outputs[key] = {"registrationCommand": commands.secret(key), "connected": connected}
    for each in args.imports:
        title, home = homes[each.cluster]
        _label(f"{title}-labels", each, found, rancher.cluster, home, opts)
    return found


def _connections(
    name: str,
    args: RancherContentArgs,
    found: Imported,
    sites: Mapping[str, Cluster],
    manual: list[str],
    rancher: Cluster,
    parent: pulumi.Resource,
) -> Wait:
    """The second Wait is apart, so that what it saves is what it finds after the first."""
    ids = {key: found.ids[key] for key in (*sites, *manual)}
    steps = [found.ready[key][0] for key in ids]
    joined = rancher.wait(
        f"{name}-imports-joining",
        joining.await_agents,
        joining.Joining(
            ids=ids,
            patience=args.join_timeout_seconds,
            silent={key: each.silence for key, each in sites.items()},
        ),
        what="Rancher to take up its imports",
        parent=parent,
        after=steps,
        triggers=[each.applied for each in steps],  # type: ignore[attr-defined]
    )
    return rancher.wait(
        f"{name}-imports-connections",
        joining.connections,
        joining.Imports(ids=ids, manual=manual),
        what="the imports' connections",
        parent=parent,
        after=[joined],
        recheck=joining.connections,
    )


def _label(
    name: str,
    args: ImportArgs,
    found: Imported,
    rancher: Cluster,
    parent: pulumi.Resource,
    opts: pulumi.ResourceOptions | None,
) -> None:
    """Rancher copies labels from the provisioning object only when it makes the management one.

    The set outlasts the last label, so that losing it is judged like any other edit.
    """
    rancher.objects(
        name,
        [kinds.MANAGEMENT_CLUSTER.new(found.ids[args.cluster], labels=args.labels)] if args.labels else [],
        parent=parent,
        after=found.ready[args.cluster],
        lifecycle=ImportLabelLifecycle,
        patch=True,
        opts=opts,
    )
