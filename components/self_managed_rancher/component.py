"""The `SelfManagedRancher` component.

Pulumi deletes in reverse, so the order of its Steps is also the teardown:

    resource      on create                              on delete
    teardown      notes this machine                     deletes the temporary cluster
    bootstrap     makes both clusters
    machines                                             deletes the Cluster, from the temporary cluster
    (Rancher, on the final cluster)
    first-ironic  stops it                               starts it again
    (the second Ironic, and the providers)
    return                                               moves back
    pivot         moves in
    (the moved objects, for day two)
    drop          deletes the temporary cluster

`return` is apart from `pivot` because a create that fails is never deleted.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import kept_versions, kinds, providers
from metalfleet.components.cluster_api.addresses import sizes
from metalfleet.components.cluster_api.host_plan import HostPlan
from metalfleet.components.cluster_api.infrastructure.metal3 import Metal3
from metalfleet.components.cluster_api.kinds import NamedCluster
from metalfleet.components.cluster_api.login import Login, LoginHook, own_hook, revocable
from metalfleet.components.cluster_api.manager import Manager
from metalfleet.components.cluster_api.objects import cluster_objects, day_two_objects
from metalfleet.components.common import address_plan
from metalfleet.components.common.marks import Identity, Recorded, marked
from metalfleet.components.common.metal3 import HOST
from metalfleet.components.rancher.content.declare import configure_rancher
from metalfleet.components.rancher.server import install_rancher
from metalfleet.components.self_managed_rancher import addresses, lifecycle, protection
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.components.self_managed_rancher.declare import DayTwo
from metalfleet.components.self_managed_rancher.host_supply import HostSupply, Metal3Installation
from metalfleet.components.self_managed_rancher.pivot import actions
from metalfleet.components.self_managed_rancher.pivot.plan import Plan
from metalfleet.components.self_managed_rancher.plans import Plans
from metalfleet.components.self_managed_rancher.reclaim import is_reclaimed
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported, options
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.step import Step

_STAGES = 8
"""How many waits, each with the whole timeout, a Step has time for."""


class SelfManagedRancher(ConfiguredComponent):
    """An RKE2 cluster that runs Rancher and holds its own Cluster API objects.

    :param clusters: Those that `args.content` imports, by name.
    :param hosts: For Metal3.
    :param sources: Where charts and manifests come from; by default, upstream.
    """

    kubeconfig = Exported[str]("kubeconfig")
    backup_key = Exported[str]("backupKey")
    address = Exported[str]("address")
    url = Exported[str]("url")
    ca = Exported[str]("ca")
    imports = Exported[dict[str, dict[str, str]] | None]("imports")

    def __init__(
        self,
        name: str,
        args: SelfManagedRancherArgs,
        *,
        clusters: Mapping[str, Cluster] | None = None,
        hosts: HostSupply | None = None,
        sources: Sources | None = None,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("metalfleet:index:SelfManagedRancher", name, args, opts)
        if isinstance(args.infrastructure, Metal3) != (hosts is not None):
            raise Failure(f"{name}: `hosts` is for Metal3, which needs it")
        self._is_reclaimed = is_reclaimed(kept_versions.guard_names(name, opts), args)
        manager = Manager()
        planned = manager.plan(name, args, hosts.pool) if hosts else None
        racks = [*planned.racks(args)] if planned else []
        self._versions, self._newer = kept_versions.of(
            kept_versions.guard_names(name, opts, "-upgrades"), args
        )
        args = kept_versions.applied(args, self._versions)
        self._prefix, self._args = name, args
        self._protected = pulumi.ResourceOptions(protect=args.deletion_protection or None)
        self._plans = plans = Plans(args, sources or Sources(), hosts)
        objects = cluster_objects(args, plans.sources, racks)

        self._identity = self._guard_identity(planned, after)
        teardown = self._step(
            "teardown",
            plans.teardown(objects),
            [self._identity],
            create=actions.begin,
            delete=actions.teardown,
        )
        bootstrap = self._step("bootstrap", plans.bootstrap(objects), [teardown], create=actions.bootstrap)
        final = {"kubeconfig": self._login(bootstrap), "backupKey": bootstrap.secret("backupKey")}
        machines = self._step("machines", plans.place() | final, [bootstrap], delete=actions.delete_machines)
        self.cluster = cluster = Cluster(
            args.cluster_name,
            kubeconfig=final["kubeconfig"],
            sources=plans.sources,
            after=[machines],
            opts=pulumi.ResourceOptions(parent=self),
        )
        manager.settle_on(cluster)
        upgrades = self._guard_upgrades()

        address = pulumi.Output.unsecret(bootstrap.secret("address"))
        direct = None if args.rancher.tls.source == "external" else address
        rancher = install_rancher(
            name, args.rancher, cluster=cluster, parent=self, after=[upgrades], address=direct
        )
        day_two, (core, *others) = DayTwo(name, args, cluster, self), plans.providers
        pinned = day_two.core(core, [upgrades, rancher.ready])

        self.bare_metal: Metal3Installation | None = None
        if hosts:
            stopped = self._step(
                "first-ironic",
                plans.place() | plans.ironic() | final,
                [pinned],
                create=actions.stop_first_ironic,
                delete=actions.restart_first_ironic,
            )
            self.bare_metal = hosts.install(cluster, [stopped])
        # The Metal3 provider exits unless it can watch hosts.
        metal = self.bare_metal.installed if self.bare_metal else ()
        installed = day_two.providers(others, [upgrades, pinned, *metal])
        manager.providers |= {str(each): (each, installed) for each in others}
        ready = [installed, *metal]
        back = self._step("return", plans.furnishing() | final, ready, delete=actions.move_back)
        moved: After = [self._step("pivot", plans.moving() | final, [back], create=actions.pivot)]
        if self.bare_metal:
            self.bare_metal.enrol(moved)
            moved = [self.bare_metal.hosts]

        protected = self._protect_inside(moved)
        later = day_two_objects(args, plans.sources, racks)
        control_plane = day_two.machines("control-plane", later.control_plane, [upgrades, *protected])
        workers = day_two.machines("workers", later.workers, [upgrades, control_plane])
        drop = self._step("drop", plans.place() | final, [workers], create=actions.drop)
        # Other components start once it manages itself, and are removed before it moves back.
        cluster.access.extra_dependencies = [drop]  # type: ignore[attr-defined]
        content = configure_rancher(
            name, args.content, rancher=rancher, clusters=clusters or {}, parent=self, after=[drop]
        )
        done = Guard(
            f"{name}-removal",
            lifecycle.TeardownLifecycle,
            lifecycle.Teardown(
                name=args.cluster_name, namespace=args.namespace, protected=args.deletion_protection
            ),
            parent=self,
            cluster=cluster,
            after=[drop, *content.done],
            opts=self._protected,
        )
        self.rancher = replace(rancher, ready=done)
        self.managed = content.managed
        self.clusters = {args.cluster_name: cluster}
        self.outputs = {**final, "address": address, "url": rancher.url, "ca": rancher.ca}
        self.outputs |= {"imports": content.manual} if content.manual else {}
        self.register_outputs(self.outputs)

    def _step(self, role: str, plan: dict[str, Any], after: After, **actions: Any) -> Step:
        return Step(
            f"{self._prefix}-{role}",
            Plan(**plan),
            owner=self._identity.id,
            timeout=_STAGES * self._args.timeout_seconds,
            parent=self,
            after=after,
            opts=self._protected,
            **actions,
        )

    def _login(self, bootstrap: Step) -> pulumi.Output[str]:
        args, name = self._args, self._prefix
        given = Login(
            name=args.cluster_name,
            namespace=args.namespace,
            rotation=args.token_rotation,
            kubeconfig=bootstrap.secret("kubeconfig"),
        )
        if given.rotation:
            rotated = own_hook(f"{name}-login", LoginHook, given, options(self, (), self._protected))
            given = given.model_copy(update={"kubeconfig": rotated.credential})
        return revocable(name, given, machines=bootstrap, parent=self)

    def _guard_identity(self, planned: HostPlan | None, after: After) -> Guard:
        """What says which objects are ours cannot change even after a failed bootstrap. Its id is random."""
        args = self._args
        settings = lifecycle.Identity(
            immutable=marked(args, Identity) | {"infrastructure.provider": args.infrastructure.provider},
            token_rotation=args.token_rotation,
            **({"reclaimed": True} if self._is_reclaimed else {}),
            **(planned.at_stake(args) if planned else {}),
        )
        return Guard(
            self._prefix,
            lifecycle.IdentityLifecycle,
            settings.refusing(
                self.objections(
                    args,
                    lambda args: [
                        *args.upstream_problems(),
                        *sizes(args),
                        *address_plan.clashes(addresses.plans(args)),
                    ],
                )
            ),
            parent=self,
            after=after,
            opts=self._protected,
        )

    def _guard_upgrades(self) -> Guard:
        args, chosen = self._args, providers.provider_versions(self._args)
        settings = lifecycle.Upgrades(
            name=args.cluster_name,
            namespace=args.namespace,
            kubernetes=args.kubernetes,
            rancher=args.rancher.chart_version,
            providers=[
                lifecycle.ProviderVersion(**each._asdict(), setting=chosen[providers.key_of(each)].setting)
                for each in providers.providers(args)
            ],
            immutable=marked(args),
            recorded=marked(args, Recorded),
            versions=[*self._versions, *chosen.values()],
            newer=self._newer,
        )
        name = f"{self._prefix}-upgrades"
        return Guard(name, lifecycle.UpgradeLifecycle, settings, parent=self, cluster=self.cluster)

    def _protect_inside(self, after: After) -> After:
        args, infrastructure = self._args, self._args.infrastructure
        held = [
            infrastructure.kind("Cluster"),
            infrastructure.kind("Machine"),
            *[HOST] * bool(self.bare_metal),
        ]
        ref = kinds.CLUSTER.ref(args.cluster_name, args.namespace)
        policies = self.cluster.objects(
            f"{self._prefix}-protection",
            protection.policies(ref, held) if args.deletion_protection else {},
            parent=self,
            after=after,
            lifecycle=protection.ProtectionLifecycle,
        )
        if not args.deletion_protection:
            return [policies]
        enforced = self.cluster.wait(
            f"{self._prefix}-protected",
            protection.is_enforced,
            NamedCluster(**self._plans.cluster),
            what="deletion protection",
            parent=self,
            after=[policies],
        )
        return [enforced]
