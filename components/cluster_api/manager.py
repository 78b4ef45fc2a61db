"""What the clusters that live on one management cluster share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api.args import Rke2ClusterArgs
from metalfleet.components.cluster_api.host_plan import HostPlan
from metalfleet.components.cluster_api.providers import Provider
from metalfleet.components.common.host_pool import PooledHost
from metalfleet.kube.resources.cluster import Cluster


@dataclass
class Manager:
    providers: dict[str, tuple[Provider, pulumi.Resource]] = field(default_factory=dict)
    """Those that are declared so far, by their titles, with what to come after."""
    plans: dict[str, HostPlan] = field(default_factory=dict)
    """By namespace."""

    def settle_on(self, cluster: Cluster) -> "Manager":
        """Returns the cluster's, which is this one unless it had one."""
        return cluster.once("Cluster API", None, lambda: self)

    def plan(self, name: str, args: Rke2ClusterArgs, hosts: Mapping[str, PooledHost]) -> HostPlan:
        """With that component's cluster added. It fails unless the hosts are enough for those before it too."""
        plan = self.plans.get(args.namespace)
        if plan is None or not plan.is_for(hosts):
            self.plans[args.namespace] = plan = HostPlan(hosts)
        plan.add(args)
        if problems := [*dict.fromkeys(plan.problems(args))]:
            raise Failure("\n".join(f"{name}: {problem}" for problem in problems))
        return plan
