"""The `BareMetalOperator` component."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import NamedTuple

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.bare_metal import operators
from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.hosts.changes import HostSettings
from metalfleet.components.bare_metal.hosts.lifecycle import HostLifecycle
from metalfleet.components.bare_metal.hosts.objects import consents, host_objects
from metalfleet.components.bare_metal.ironic import objects as ironic_objects
from metalfleet.components.bare_metal.ironic.images import LendLoginHook, image_problems
from metalfleet.components.bare_metal.ironic.lifecycle import IronicLifecycle, ironic_login
from metalfleet.components.bare_metal.ironic.restarts import RestartHook
from metalfleet.components.bare_metal.lifecycle import BareMetalLifecycle, BareMetalSettings, has_host_kind
from metalfleet.components.bare_metal.pool import pooled
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.components.common.host_pool import HostPool
from metalfleet.components.common.marks import Recorded, marked
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.apply.consequence_report import report_notes
from metalfleet.kube.apply.registry import has_login
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import NAMESPACE, Kind, Members, without_none
from metalfleet.kube.resources.cluster import Cluster, Credentials
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.guard import Guard


class Pivot(NamedTuple):
    """For a cluster that the hosts are moved into, with their Cluster API objects. The caller calls `enrol`."""

    first_ironic_stopped: After
    needed_while: Kind
    """The hosts stay as they are on removal while such an object exists: they move out again with it."""


def host_members(args: BareMetalOperatorArgs) -> Members:
    return {
        host.name: host_objects(host, args.namespace, movable=args.mode == "pivot") for host in args.hosts
    }


def host_settings(args: BareMetalOperatorArgs) -> HostSettings:
    given = {host.name: each for host in args.hosts if (each := consents(host))}
    settings = HostSettings(consents=given, removing_hosts=args.removing_hosts)
    policy = args.rollout.policy()
    return settings.model_copy(update={"rollout": policy}) if policy.model_fields_set else settings


class BareMetalOperator(ConfiguredComponent):
    """Metal3 on a cluster, and the hosts that it manages.

    :param node_clusters: By name, each cluster that a host's `nodeOf` names.
    :param after: What must be done before anything is installed.
    """

    namespace = Exported[str]("namespace")
    host_count = Exported[int]("hosts")
    ironic_url = Exported[str | None]("ironicUrl")
    ironic_username = Exported[str | None]("ironicUsername")
    ironic_password = Exported[str | None]("ironicPassword")
    ironic_ca = Exported[str | None]("ironicCa")
    operator_environment = Exported[dict[str, str] | None]("operatorEnvironment")

    def __init__(
        self,
        name: str,
        args: BareMetalOperatorArgs,
        *,
        cluster: Cluster,
        node_clusters: Mapping[str, Cluster | Credentials] = MappingProxyType({}),
        after: After = (),
        pivot: Pivot | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        for each in args.node_clusters.keys() - node_clusters.keys():
            raise Failure(f"{name}: {args.node_clusters[each]}: nodeOf: pass {each} in `node_clusters`")
        super().__init__("metalfleet:index:BareMetalOperator", name, args, opts)
        self._node_clusters = {each: node_clusters[each] for each in args.node_clusters}
        self.outputs = {"namespace": args.namespace, "hosts": len(args.hosts)}
        for note in args.notes:
            pulumi.log.warn(note, self)
        report_notes(f"{name}: {note}" for note in args.notes)
        settings = BareMetalSettings(
            mode=args.mode,
            immutable=marked(args),
            recorded=marked(args, Recorded),
            versions=[*_versions(args)],
        ).refusing(
            self.objections(
                args, lambda args: [*args.unworkable(), *image_problems(args.ironic, cluster.sources)]
            )
        )
        guard = Guard(name, BareMetalLifecycle, settings, parent=self, after=[*after, cluster.access])
        namespace = cluster.objects(
            f"{name}-namespace", [NAMESPACE.new(args.namespace)], parent=self, after=[guard]
        )
        self.installed: After = [guard, namespace, *self._install(name, args, cluster, guard, pivot)]
        self._prefix, self._args, self._cluster, self._pivot = name, args, cluster, pivot
        if pivot is None:
            self.enrol()
        self.register_outputs(self.outputs)

    @cached_property
    def pool(self) -> HostPool:
        """For a `WorkloadCluster` that this cluster manages."""
        return HostPool(self._args.namespace, pooled(self._args.hosts), [self.hosts])

    def enrol(self, after: After = ()) -> None:
        """Declare the hosts."""
        args = self._args
        self.hosts = self._cluster.objects(
            f"{self._prefix}-hosts",
            host_members(args),
            parent=self,
            after=[*self.installed, *after],
            lifecycle=HostLifecycle,
            settings=host_settings(args),
            needed_while=[self._pivot.needed_while] if self._pivot else (),
            adopt=[host.name for host in args.hosts if host.adopt],
            if_exists="set `adopt: true` on the host, or in hostDefaults, to manage it as it is",
            # In developer mode the operator starts later, from this stack's outputs.
            wait=args.wait_for_hosts and args.mode != "developer",
            timeout=args.timeout_seconds,
            tolerate=args.tolerate_failures,
            peers=self._node_clusters,
        )

    def _install(
        self, name: str, args: BareMetalOperatorArgs, cluster: Cluster, guard: Guard, pivot: Pivot | None
    ) -> After:
        if args.mode == "existing":
            return [
                cluster.wait(f"{name}-existing", has_host_kind, what="Metal3", parent=self, after=[guard])
            ]
        certificates = cert_manager(cluster, args.cert_manager)
        # Whoever's hosts are on the cluster need all of this, to be managed and even to be removed.
        install = partial(
            cluster.objects,
            parent=self,
            adopt=args.adopt,
            if_exists="set `mode: existing` to use this Metal3 as it is, or `adopt: true` to manage it",
            needed_while=[HOST],
        )
        operator = install(
            f"{name}-operator",
            operators.bare_metal_operator(args, cluster.sources),
            lifecycle=operators.OperatorLifecycle,
            after=[guard, certificates],
        )
        self.outputs |= without_none({"ironicUrl": ironic_objects.endpoint(args.ironic)})
        if not args.installs_ironic:
            return [operator]
        ironic_operator = install(
            f"{name}-ironic-operator",
            operators.ironic_operator(args.ironic, cluster.sources),
            lifecycle=operators.OperatorLifecycle,
            after=[guard, certificates],
        )
        secrets = install(
            f"{name}-ironic-secrets",
            ironic_objects.prerequisites(args.ironic),
            lifecycle=IronicLifecycle,
            after=[guard, certificates],
        )
        before: list[pulumi.Resource] = [guard, ironic_operator, secrets]
        if has_login(cluster.sources):
            what = "Ironic's pull Secret"
            before.append(
                cluster.hook(
                    f"{name}-ironic-pull",
                    LendLoginHook,
                    Settings(),
                    what=what,
                    parent=self,
                    after=[ironic_operator],
                )
            )
        server = install(
            f"{name}-ironic",
            [ironic_objects.ironic_object(args.ironic, cluster.sources, is_pivoted=args.mode == "pivot")],
            lifecycle=IronicLifecycle,
            after=[*before, *(pivot.first_ironic_stopped if pivot else ())],
            timeout=args.timeout_seconds,
        )
        restarted = cluster.hook(
            f"{name}-ironic-restart",
            RestartHook,
            Settings(),
            what="Ironic to run again",
            parent=self,
            after=[server],
            triggers=[secrets.applied, ironic_operator.applied],
            timeout=args.timeout_seconds,
        )
        if args.mode == "developer":
            login = cluster.wait(
                f"{name}-ironic-login",
                ironic_login,
                what="Ironic's login",
                parent=self,
                after=[restarted],
                triggers=[secrets.applied, server.applied],
                reread=True,
            )
            self.outputs |= {
                "operatorEnvironment": {
                    "IRONIC_ENDPOINT": self.outputs["ironicUrl"],
                    **operators.operator_environment(args),
                },
                "ironicUsername": login.secret("username"),
                "ironicPassword": login.secret("password"),
                "ironicCa": login.value("ca"),
            }
        return [operator, server, restarted]


def _versions(args: BareMetalOperatorArgs) -> Iterator[Versioned]:
    if args.mode != "existing":
        yield Versioned("operator.version", args.operator.version, versions.BARE_METAL_OPERATOR)
    if args.installs_ironic:
        yield Versioned("ironic.version", args.ironic.version, versions.IRONIC)
        yield Versioned("ironic.operator.version", args.ironic.operator.version, versions.IRONIC_OPERATOR)
