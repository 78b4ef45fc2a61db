"""The `WorkloadCluster` component."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import addresses, kept_versions
from metalfleet.components.cluster_api.host_plan import HostPlan
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.cluster_api.login import Login, LoginHook, following, revocable
from metalfleet.components.cluster_api.manager import Manager
from metalfleet.components.cluster_api.objects import day_two_objects
from metalfleet.components.common import address_plan
from metalfleet.components.common.host_pool import HostPool
from metalfleet.components.common.made_cluster import MadeCluster
from metalfleet.components.common.marks import Identity, Recorded, marked
from metalfleet.components.rancher.content.args import ImportArgs, RancherContentArgs
from metalfleet.components.rancher.content.imports import declare_imports
from metalfleet.components.rancher.handle import RunningRancher, await_rancher
from metalfleet.components.workload_cluster.args import WorkloadClusterArgs
from metalfleet.components.workload_cluster.guard import Workload, WorkloadGuardLifecycle
from metalfleet.components.workload_cluster.lifecycle import WorkloadLifecycle, WorkloadSettings
from metalfleet.components.workload_cluster.providers import require_providers
from metalfleet.kube.apply.waves import RolloutPolicy
from metalfleet.kube.objects import NAMESPACE, Object, merge
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.declared import end_of_declarations
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.rollout import SetRollout

_LOGIN_TIMEOUT = 600


class WorkloadCluster(ConfiguredComponent):
    """An RKE2 cluster whose Cluster API objects live on a management cluster.

    :param manager: The Rancher that this program brings up there, or the cluster of one that runs already.
    :param hosts: For Metal3: the `pool` of the `BareMetalOperator` on the manager.
    :param is_imported: False if the caller imports it, with the `content` of that Rancher.
    """

    kubeconfig: pulumi.Output[str]
    cluster_name = Exported[str]("name")
    namespace = Exported[str]("namespace")

    def __init__(
        self,
        name: str,
        args: WorkloadClusterArgs,
        *,
        manager: RunningRancher | Cluster,
        hosts: HostPool | None = None,
        is_imported: bool = True,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("metalfleet:index:WorkloadCluster", name, args, opts)
        if "cluster_name" not in args.model_fields_set:
            args = type(args).from_data(args.to_data() | {"clusterName": name})
        if isinstance(args.infrastructure, Metal3) != (hosts is not None):
            raise Failure(f"{name}: `hosts` is for Metal3, which needs it")
        if hosts and hosts.namespace != args.namespace:
            raise Failure(
                f"{name}: namespace: Cluster API claims only hosts in its own; set it to {hosts.namespace}"
            )
        on = manager.cluster if isinstance(manager, RunningRancher) else manager
        planned = Manager().settle_on(on).plan(name, args, hosts.hosts) if hosts else None
        versions, newer = kept_versions.of(kept_versions.guard_names(name, opts), args)
        self._args = args = kept_versions.applied(args, versions)
        self._protected = pulumi.ResourceOptions(protect=args.deletion_protection or None)
        self._manager, place = on, {"name": args.cluster_name, "namespace": args.namespace}
        fixed = {"infrastructure.provider": args.infrastructure.provider, "manager": on.name}
        settings = Workload(
            **place,
            kubernetes=args.kubernetes,
            immutable=marked(args, Identity) | marked(args) | fixed,
            recorded=marked(args, Recorded),
            versions=versions,
            newer=newer,
            protected=args.deletion_protection,
            is_rancher_declared=on is not manager,
            **(planned.at_stake(args) if planned else {}),
        ).refusing(
            self.objections(
                args,
                lambda args: [
                    *args.upstream_problems(),
                    *addresses.sizes(args),
                    *address_plan.clashes(addresses.plans(args)),
                ],
            )
        )
        guard = Guard(
            name, WorkloadGuardLifecycle, settings, parent=self, cluster=on, after=after, opts=self._protected
        )
        self.rancher = manager if isinstance(manager, RunningRancher) else _running(on)
        enrolled = hosts.enrolled if hosts else ()
        ready = [guard, *enrolled, *require_providers(name, args, self.rancher, enrolled)]
        self._machines(name, planned, ready)
        self.outputs = {"kubeconfig": self.kubeconfig, **place}
        if is_imported:
            import_workload(name, args, self.rancher, self.cluster, self)
        self.register_outputs(self.outputs)

    def _machines(self, name: str, planned: HostPlan | None, after: After) -> None:
        args, on = self._args, self._manager
        key, is_down = f"cluster {args.cluster_name}", args.cluster_name in args.rollout.down
        shares = isinstance(args.infrastructure, Metal3) and args.infrastructure.shared_hosts
        objects = on.objects(
            f"{name}-cluster",
            {key: _objects(args, on, [*planned.racks(args)] if planned else [])},
            parent=self,
            after=[*after, _namespace(on, args.namespace)],
            lifecycle=WorkloadLifecycle,
            settings=WorkloadSettings(
                hosts=planned.candidates(args) if planned else {},
                shares_hosts=shares,
                rollout=RolloutPolicy(down=[key] * is_down),
            ),
            hands_over=False,
            if_exists="choose another `clusterName` or `namespace`",
            rollout=_rollout(on, args),
            timeout=args.timeout_seconds,
            opts=self._protected,
        )
        login = Login(name=args.cluster_name, namespace=args.namespace, rotation=args.token_rotation)
        issued = on.hook(
            f"{name}-login",
            LoginHook,
            login,
            what=f"a login to {key}",
            parent=self,
            after=[objects],
            timeout=_LOGIN_TIMEOUT,
        )
        login = login.model_copy(update={"kubeconfig": issued.credential})
        self.kubeconfig = following(revocable(name, login, machines=objects, parent=self), objects)

    @cached_property
    def cluster(self) -> Cluster:
        """For other components."""
        opts = pulumi.ResourceOptions(parent=self)
        return MadeCluster(
            self._args.cluster_name, kubeconfig=self.kubeconfig, sources=self._manager.sources, opts=opts
        )


def import_workload(
    name: str, args: WorkloadClusterArgs, rancher: RunningRancher, cluster: Cluster, parent: pulumi.Resource
) -> None:
    content = RancherContentArgs(imports=(ImportArgs(cluster=args.cluster_name, labels=args.labels),))
    clusters = {args.cluster_name: cluster}
    declare_imports(name, content, rancher=rancher, clusters=clusters, parent=parent, after=(), opts=None)


def _objects(args: WorkloadClusterArgs, on: Cluster, racks: list[str]) -> list[Object]:
    """The Cluster comes last, so that it is deleted first: its controllers need the rest to take the machines down."""
    control_plane, workers = day_two_objects(args, on.sources, racks)
    *infrastructure, cluster = control_plane.pop("cluster")
    rest = [obj for objects in (*control_plane.values(), *workers.values()) for obj in objects]
    return [*infrastructure, *rest, merge({"metadata": {"labels": args.labels}}, cluster)]


def _running(on: Cluster) -> RunningRancher:
    return on.once("its Rancher", None, lambda: await_rancher(f"{on.name}/rancher", cluster=on, parent=on))


def _namespace(on: Cluster, namespace: str) -> pulumi.Resource:
    title = f"{on.name}/{namespace}-namespace"
    return on.once(title, None, lambda: on.objects(title, [NAMESPACE.new(namespace)], parent=on))


@dataclass
class _Turns:
    rollout: SetRollout | None = None
    timeouts: list[int] = field(default_factory=list)


def _rollout(on: Cluster, args: WorkloadClusterArgs) -> SetRollout:
    turns = on.once("the `rollout` of workload clusters", args.rollout, _Turns)
    turns.timeouts.append(args.timeout_seconds)

    async def longest() -> int:
        await end_of_declarations()
        return max(turns.timeouts)

    if turns.rollout is None:
        timeout: Any = pulumi.Output.from_input(longest())
        policy = args.rollout.policy(lambda name: f"cluster {name}")
        what = f"the clusters of {on.name}"
        turns.rollout = on.rollout(
            f"{on.name}/workload-clusters", policy, what=what, parent=on, timeout=timeout
        )
    return turns.rollout
