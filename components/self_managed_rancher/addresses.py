"""The cluster's share of a stack's address plan, with Rancher's."""

from metalfleet.components.cluster_api import addresses
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.rancher.server_values import proxies
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs


def plans(args: SelfManagedRancherArgs) -> list[Plan]:
    return [*addresses.plans(args), Plan(args.cluster_name, proxies=proxies(args.rancher)).under("rancher")]
