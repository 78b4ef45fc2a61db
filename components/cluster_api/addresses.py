"""The cluster's share of a stack's address plan."""

from collections.abc import Iterator

from metalfleet.base.model import Problem
from metalfleet.components.cluster_api.args import Rke2ClusterArgs
from metalfleet.components.cluster_api.infrastructure.aws import Aws
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.cluster_api.infrastructure.vsphere import VSphere
from metalfleet.components.common.address_plan import PODS, SERVICES, Plan, Span, size_problems, spans
from metalfleet.kube.objects import dig

_DEFAULT_VPC = "10.0.0.0/16"


def plans(args: Rke2ClusterArgs) -> list[Plan]:
    name = args.cluster_name
    return [
        Plan(name, _internal(args), allowed=args.allowed_overlaps),
        *_nodes(args),
        _infrastructure(args).under("infrastructure"),
    ]


def _nodes(args: Rke2ClusterArgs) -> Iterator[Plan]:
    if not isinstance(args.infrastructure, Metal3):
        return
    pools: dict[str, Plan] = {}
    for _, path, each in args.infrastructure.ranges(
        {path: args.machine_of(group) for path, group in args.groups.items()}
    ):
        local = spans(f"{path}.cidr", "the nodes' network", each.cidr)
        assigned = spans(path, "the nodes' range", f"{each.start}-{each.end}")
        pools.setdefault(each.pool_name, Plan(args.cluster_name, local=local, assigned=assigned))
    yield from pools.values()


def sizes(args: Rke2ClusterArgs) -> Iterator[Problem]:
    nodes = None if args.cni == "calico" else args.most_machines
    has_own_mask = "node-cidr-mask-size" in str(args.control_plane.spec)
    return size_problems(_internal(args), nodes, has_own_mask=has_own_mask)


def _internal(args: Rke2ClusterArgs) -> list[Span]:
    return [*spans("podCidr", PODS, args.pod_cidr), *spans("serviceCidr", SERVICES, args.service_cidr)]


def _infrastructure(args: Rke2ClusterArgs) -> Plan:
    given, endpoint = args.infrastructure, []
    reached = spans("server", "the provider's server", getattr(given, "server", None))
    if isinstance(given, Metal3):
        reached += spans("dnsServers", "the DNS server", *given.dns_servers)
        reached += spans("machine.image.url", "the image's server", given.machine.image.url)
    if isinstance(given, Metal3 | VSphere):
        endpoint = spans("endpoint.address", "the cluster's endpoint", given.endpoint.address)
    if isinstance(given, Aws):
        vpc = dig(given.spec, "network", "vpc", default={})
        default = None if dig(vpc, "id") or dig(vpc, "ipamPool") else _DEFAULT_VPC
        reached += spans("spec.network.vpc.cidrBlock", "the VPC", dig(vpc, "cidrBlock", default=default))
    return Plan(args.cluster_name, local=endpoint, reached=reached, assigned=endpoint)
