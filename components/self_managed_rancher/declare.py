"""The resources on the final cluster that later edits go through."""

from collections.abc import Sequence

import pulumi

from metalfleet.components.cluster_api import kinds, providers
from metalfleet.components.cluster_api.machines import MachineLifecycle
from metalfleet.components.cluster_api.providers import Provider, TurtlesLifecycle
from metalfleet.components.cluster_api.settling import Pools, has_settled
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.kube.objects import Members, merge
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After


class DayTwo:
    def __init__(
        self, name: str, args: SelfManagedRancherArgs, cluster: Cluster, parent: pulumi.Resource
    ) -> None:
        self.name, self.args, self.cluster, self.parent = name, args, cluster, parent

    def core(self, core: Provider, after: After) -> pulumi.Resource:
        rancher = self.args.rancher.chart_version
        turtles = self.cluster.wait(
            f"{self.name}-turtles",
            providers.turtles_is_running,
            providers.Turtles(core=core.version),
            what="Turtles",
            triggers=[rancher],
            parent=self.parent,
            after=after,
            timeout=self.args.timeout_seconds,
        )
        noted = {"metadata": {"annotations": {providers.WITH_RANCHER: rancher}}}
        patch = merge(core.new(providers.TURTLES_CORE), noted)
        return self._turtles_set("core", {str(core): [patch]}, [*after, turtles], patch=True)

    def providers(self, others: Sequence[Provider], after: After) -> pulumi.Resource:
        return self._turtles_set("providers", providers.members(others, turtles=True), after)

    def _turtles_set(
        self, role: str, members: Members, after: After, *, patch: bool = False
    ) -> pulumi.Resource:
        return self.cluster.objects(
            f"{self.name}-{role}",
            members,
            parent=self.parent,
            after=after,
            lifecycle=TurtlesLifecycle,
            patch=patch,
            timeout=self.args.timeout_seconds,
        )

    def machines(self, role: str, members: Members, after: After) -> pulumi.Resource:
        """Take over moved objects. They outlive the set, since only the temporary cluster can delete them."""
        name, args = f"{self.name}-{role}", self.args
        pools = [f"{args.cluster_name}-{pool.name}" for pool in args.workers]
        objects = self.cluster.objects(
            name,
            members,
            parent=self.parent,
            after=after,
            lifecycle=MachineLifecycle,
            needed_while=[kinds.CLUSTER],
            timeout=args.timeout_seconds,
        )
        return self.cluster.wait(
            f"{name}-settled",
            has_settled,
            Pools(
                name=args.cluster_name, namespace=args.namespace, pools=pools if role == "workers" else None
            ),
            what=f"the {role.replace('-', ' ')}",
            parent=self.parent,
            after=[objects],
            triggers=[objects.applied],
            timeout=args.timeout_seconds,
        )
