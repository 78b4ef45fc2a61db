"""The cluster's share of a stack's address plan."""

from collections.abc import Iterator

from metalfleet.base.model import Problem
from metalfleet.components.common.address_plan import PODS, SERVICES, Plan, Span, size_problems, spans
from metalfleet.components.rancher.server_values import proxies
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.components.self_managed_rancher.infrastructure.aws import Aws
from metalfleet.components.self_managed_rancher.infrastructure.metal3 import Metal3
from metalfleet.components.self_managed_rancher.infrastructure.vsphere import VSphere
from metalfleet.kube.objects import dig

_DEFAULT_VPC = "10.0.0.0/16"


def plans(args: SelfManagedRancherArgs) -> list[Plan]:
    name = args.cluster_name
    return [
        Plan(name, _internal(args), allowed=args.allowed_overlaps),
        Plan(name, proxies=proxies(args.rancher)).under("rancher"),
        _infrastructure(args).under("infrastructure"),
    ]


def sizes(args: SelfManagedRancherArgs) -> Iterator[Problem]:
    nodes = None if args.cni == "calico" else args.most_machines
    has_own_mask = "node-cidr-mask-size" in str(args.control_plane.spec)
    return size_problems(_internal(args), nodes, has_own_mask=has_own_mask)


def _internal(args: SelfManagedRancherArgs) -> list[Span]:
    return [*spans("podCidr", PODS, args.pod_cidr), *spans("serviceCidr", SERVICES, args.service_cidr)]


def _infrastructure(args: SelfManagedRancherArgs) -> Plan:
    given, local, assigned = args.infrastructure, [], []
    reached = spans("server", "the provider's server", getattr(given, "server", None))
    if isinstance(given, Metal3):
        reached += spans("dnsServers", "the DNS server", *given.dns_servers)
        reached += spans("machine.image.url", "the image's server", given.machine.image.url)
        for index, each in enumerate(given.networks):
            local += spans(f"networks[{index}].cidr", "the nodes' network", each.cidr)
            assigned += spans(f"networks[{index}]", "the nodes' range", f"{each.start}-{each.end}")
    if isinstance(given, Metal3 | VSphere):
        endpoint = spans("endpoint.address", "the cluster's endpoint", given.endpoint.address)
        local, assigned = local + endpoint, assigned + endpoint
    if isinstance(given, Aws):
        vpc = dig(given.spec, "network", "vpc", default={})
        default = None if dig(vpc, "id") or dig(vpc, "ipamPool") else _DEFAULT_VPC
        reached += spans("spec.network.vpc.cidrBlock", "the VPC", dig(vpc, "cidrBlock", default=default))
    return Plan(args.cluster_name, local=local, reached=reached, assigned=assigned)
