"""How `SelfManagedRancher` takes its hosts and Ironic from `BareMetalOperator`."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import pulumi

from metalfleet.base.model import Problem
from metalfleet.catalog.sources import Sources
from metalfleet.components.bare_metal import operators
from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.component import BareMetalOperator, Pivot, host_members, host_settings
from metalfleet.components.bare_metal.hosts.lifecycle import HostLifecycle
from metalfleet.components.bare_metal.ironic import objects as ironic_objects
from metalfleet.components.bare_metal.ironic.lifecycle import IronicLifecycle
from metalfleet.components.bare_metal.pool import pooled
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.cluster_api.kinds import CLUSTER
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.components.self_managed_rancher.host_supply import (
    HostSupply,
    Objects,
)
from metalfleet.kube.apply.lifecycle import SetSettings
from metalfleet.kube.objects import Ref
from metalfleet.kube.resources.cluster import Cluster, Credentials
from metalfleet.kube.resources.component import After


def host_supply(
    name: str,
    args: BareMetalOperatorArgs,
    sources: Sources | None = None,
    opts: pulumi.ResourceOptions | None = None,
    node_clusters: Mapping[str, Cluster | Credentials] = MappingProxyType({}),
) -> HostSupply:
    """The `hosts` of a `SelfManagedRancher`, which then declares a `BareMetalOperator` of that name."""
    sources = sources or Sources()

    def install(cluster: Cluster, first_ironic_stopped: After) -> BareMetalOperator:
        pivot = Pivot(first_ironic_stopped, CLUSTER)
        return BareMetalOperator(
            name, args, cluster=cluster, node_clusters=node_clusters, pivot=pivot, opts=opts
        )

    return HostSupply(
        pool=pooled(args.hosts),
        operator=Objects(operators.bare_metal_operator(args, sources), operators.OperatorLifecycle),
        ironic_operator=Objects(operators.ironic_operator(args.ironic, sources), operators.OperatorLifecycle),
        ironic_secrets=Objects(
            {str(Ref.of(obj)): [obj] for obj in ironic_objects.prerequisites(args.ironic)}, IronicLifecycle
        ),
        ironic=Objects(
            {"Ironic": [ironic_objects.ironic_object(args.ironic, sources, is_pivoted=args.mode == "pivot")]},
            IronicLifecycle,
            SetSettings(timeout=args.timeout_seconds),
        ),
        hosts=Objects(
            host_members(args),
            HostLifecycle,
            host_settings(args).model_copy(
                update={"timeout": args.timeout_seconds, "tolerate": args.tolerate_failures}
            ),
        ),
        install=install,
    )


def conflicts(
    args: SelfManagedRancherArgs, metal3: Metal3, name: str, supply: BareMetalOperatorArgs
) -> Iterator[Problem]:
    """What is wrong between the two; `name` is that of the second."""
    if supply.mode != "pivot":
        yield Problem(
            "infrastructure",
            f"{name} is in {supply.mode} mode, so its hosts could not move; set `mode: pivot` there",
        )
        return
    if supply.namespace != args.namespace:
        yield Problem(
            "namespace",
            f"Cluster API claims only hosts in its own namespace; set it to {supply.namespace}, as in {name}",
        )
    if supply.cert_manager != args.rancher.cert_manager:
        yield Problem(
            "rancher.certManager", f"differs from that of {name}, on the same cluster; give both the same"
        )
    networking = supply.ironic.networking
    servers = metal3.networks_of(args.machine_of(args.control_plane))
    if servers and not any(each.cidr and each.interface == networking.interface for each in servers):
        yield Problem(
            "infrastructure.networks",
            f"needs a range for {networking.interface}: keepalived adds Ironic's address only beside a static one",
        )
