"""Declares what guests need on Harvester: namespaces, uplinks, networks, images and address pools."""

from functools import partial

import pulumi

from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs
from metalfleet.components.harvester_mcm.networks.args import DEFAULT_MTU
from metalfleet.components.harvester_mcm.networks.ip_pools import IpPoolLifecycle, pool_object
from metalfleet.components.harvester_mcm.networks.lifecycle import NetworkLifecycle, UplinkLifecycle
from metalfleet.components.harvester_mcm.networks.objects import network_object, uplink_objects
from metalfleet.components.harvester_mcm.set_lifecycle import NamespaceLifecycle, NamespaceSettings
from metalfleet.components.harvester_mcm.vm_images import ImageLifecycle, image_object
from metalfleet.kube.objects import NAMESPACE
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After


def declare_namespaces(
    name: str, args: HarvesterMcmArgs, *, cluster: Cluster, parent: pulumi.Resource, after: After
) -> dict[str, pulumi.Resource]:
    """A set for each, so that the engine deletes it after its guest, whose accounts are in it."""
    lent = {each.namespace for each in args.workloads}
    lent |= {namespace for project in args.content.projects for namespace in project.namespaces}
    return {
        namespace: cluster.objects(
            f"{name}-namespace-{namespace}",
            [NAMESPACE.new(namespace)],
            parent=parent,
            after=after,
            lifecycle=NamespaceLifecycle,
            settings=NamespaceSettings(delete=args.delete_namespaces and namespace not in lent),
        )
        for namespace in args.vm_namespaces
    }


def declare_prerequisites(
    name: str, args: HarvesterMcmArgs, *, cluster: Cluster, parent: pulumi.Resource, after: After
) -> After:
    objects = partial(cluster.objects, parent=parent, timeout=args.timeout)
    uplinks = networks = pools = None
    if args.cluster_networks:
        bridges = {f"cluster network {each.name}": each for each in args.cluster_networks}
        uplinks = objects(
            f"{name}-uplinks",
            {key: uplink_objects(each) for key, each in bridges.items()},
            after=after,
            lifecycle=UplinkLifecycle,
            adopt=[key for key, each in bridges.items() if each.adopt],
        )
    if args.networks:
        vlans = {f"network {each.address}": each for each in args.networks}
        mtus = {each.name: each.mtu for each in args.cluster_networks}
        networks = objects(
            f"{name}-networks",
            {
                key: [network_object(each, mtus.get(each.cluster_network, DEFAULT_MTU))]
                for key, each in vlans.items()
            },
            after=[*after, uplinks],
            lifecycle=NetworkLifecycle,
            adopt=[key for key, each in vlans.items() if each.adopt],
        )
    if args.ip_pools:
        lenders = {f"pool {each.name}": each for each in args.ip_pools}
        pools = objects(
            f"{name}-ip-pools",
            {
                key: [pool_object(each, args.network_addresses.get(each.network, each.network), args.guests)]
                for key, each in lenders.items()
            },
            after=[*after, networks],
            lifecycle=IpPoolLifecycle,
            adopt=[key for key, each in lenders.items() if each.adopt],
        )
    # A set for each source: the engine then makes the new image, moves the guests, and deletes the old last.
    images = [
        objects(
            f"{name}-image-{image.address}",
            {f"image {image.address}": [image_object(image)]},
            after=after,
            lifecycle=ImageLifecycle,
            adopt=bool(image.id),
            if_exists="use it by writing its `namespace/name` in the pool",
        )
        for image in args.images
    ]
    return [uplinks, networks, pools, *images]
