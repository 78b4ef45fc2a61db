"""A cluster, and everything that a component declares on it."""

import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pulumi
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned
from metalfleet.catalog.artifacts import Chart
from metalfleet.catalog.sources import Sources
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.apply.registry import PULL_SECRET, PullSecretLifecycle, login_objects
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.apply.waves import RolloutPolicy
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.kube.ids import id_of
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import NAMESPACE, Kind, Object, Ref, without_none
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.component import After, Component, options
from metalfleet.kube.resources.declared import end_of_declarations, transformed
from metalfleet.kube.resources.flags import not_replaced, on_the_same_cluster
from metalfleet.kube.resources.guard import lifecycle_inputs, require_guard_ran
from metalfleet.kube.resources.helm_release import HelmLifecycle, HelmRelease, HelmSettings
from metalfleet.kube.resources.hook import Hook, HookLifecycle
from metalfleet.kube.resources.identity import ClusterIdentity
from metalfleet.kube.resources.lost_owner import AWAITS_RECLAIM
from metalfleet.kube.resources.object_set import NOT_ALL_DECLARED, ObjectSet, OwnedSet, set_is_ready
from metalfleet.kube.resources.packing import as_inputs
from metalfleet.kube.resources.provider import FAILURE, MAY_FAIL
from metalfleet.kube.resources.release import NOT_REPLACEABLE, ReleaseFinalizer, ReleasePrecheck
from metalfleet.kube.resources.release_lifecycle import ReleaseLifecycle, ReleaseSettings
from metalfleet.kube.resources.rollout import SetRollout
from metalfleet.kube.resources.site_answer import SiteAnswer
from metalfleet.kube.resources.state import RELEASE, WAIT
from metalfleet.kube.resources.wait import Probe, S, Wait

if TYPE_CHECKING:
    import pulumi_kubernetes

T = TypeVar("T")

_TIMEOUT = 600
_NOT_REPLACED = f"{NOT_REPLACEABLE}; to undo hand edits, run `pulumi up --refresh`"


class Credentials(NamedTuple):
    """A cluster that nothing is declared on. Unlike a `Cluster`, it costs no resource and need not answer."""

    kubeconfig: pulumi.Input[str] | SecretStr
    """A path, or the text itself."""
    context: str | None = None


def unquotable(kubeconfig: T) -> T | pulumi.Output[Any]:
    """An error quotes a path that cannot be read. So a secret Output that names no file counts as the text itself."""
    if not isinstance(kubeconfig, pulumi.Output):
        return kubeconfig

    def as_text(known: Sequence[Any]) -> Any:
        text, is_secret = known
        is_line = is_secret and isinstance(text, str) and text and not is_inline(text)
        return f"{text}\n" if is_line and not os.path.exists(os.path.expanduser(text)) else text  # noqa: PTH110, PTH111

    return pulumi.Output.all(kubeconfig, kubeconfig.is_secret()).apply(as_text)


def _connections(clusters: Mapping[str, "Cluster | Credentials"]) -> pulumi.Output[str]:
    given = {
        name: {"kubeconfig": unquotable(each.kubeconfig), "context": each.context}
        for name, each in clusters.items()
    }
    return pulumi.Output.secret(as_inputs(given)).apply(lambda found: json.dumps(found, sort_keys=True))


class Cluster(Component):
    """A Kubernetes cluster that exists, or that an earlier resource makes.

    :param kubeconfig: A path from the project's folder, or the text itself, which is kept secret.
    :param context: Needed when the kubeconfig has several.
    :param sources: Where charts and manifests for this cluster come from; by default, upstream.
    :param uid: The UID of `kube-system`. Set it to accept that the cluster was rebuilt.
    :param owner: A fixed token to mark what the stack owns there, in place of a random one. It is for a
        cluster whose content outlives the stack's state, and is taken up again when it is declared anew.
    :param site: The stack goes on without it while it does not answer. Its releases need `helm`, not `release`.
    :param after: What must be done before the cluster can be used.
    """

    def __init__(
        self,
        name: str,
        *,
        kubeconfig: pulumi.Input[str] | SecretStr | Path,
        context: str | None = None,
        sources: Sources | None = None,
        uid: str | None = None,
        owner: str | None = None,
        site: bool = False,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("metalfleet:kube:Cluster", name, opts)
        self.name = name
        self.sources = sources or Sources()
        self.context = context
        self.kubeconfig: pulumi.Input[str]
        kubeconfig = unquotable(kubeconfig)
        if isinstance(kubeconfig, Path) or (isinstance(kubeconfig, str) and not is_inline(kubeconfig)):
            self.kubeconfig = str(kubeconfig)
        else:
            self.kubeconfig = pulumi.Output.secret(as_inputs(kubeconfig))
        self.connection: Inputs = {"cluster": name, "kubeconfig": self.kubeconfig, "context": context}
        self.is_site = site
        self._answer = SiteAnswer(name, kubeconfig, context) if site and self.sources.fetch else None
        self.silence: pulumi.Input[str] = self._answer.silence if self._answer else ""
        """Empty, unless it is a site that does not answer."""
        self._down: list[pulumi.Input[str]] = [name, self.silence]
        as_site = {sites.SITE: True, sites.DOWN: self._down} if site else {}
        self.may_be_dropped = False
        """Set it to consent to a later run, such as a `destroy`, removing this site while it does not answer."""

        async def consent() -> bool | None:
            # Of all on a cluster, its identity is deleted last.
            await end_of_declarations()
            return self.may_be_dropped or None

        own: Inputs = {
            "uid": uid,
            "token": owner,
            sites.MAY_BE_DROPPED: pulumi.Output.from_input(consent()) if site else None,
        }
        # Only a replacement can give it the id that a later reclaim finds.
        late = pulumi.ResourceOptions(replace_on_changes=[AWAITS_RECLAIM] if site else None)
        self.access = ClusterIdentity(name, {**self.connection, **as_site, **own}, options(self, after, late))
        self.inputs: Inputs = {**self.connection, **as_site, "uid": self.access.uid}
        """What each resource saves of the cluster that it is on."""
        self.outlives_state = owner is not None
        self._owner = self.access.urn.apply(lambda _: owner) if owner else self.access.id
        self._declared: dict[str, tuple[str, type[SetLifecycle]]] = {}
        self._shared: dict[str, tuple[Any, Any]] = {}
        self.register_outputs({})

    def is_known_to_be_down(self) -> bool:
        return bool(self._answer and self._answer.is_known_to_be_down())

    def also_down_if(self, reason: pulumi.Input[str]) -> None:
        """For whatever is declared on this site from now on. An empty reason is none."""
        self._down = [*self._down, reason]
        self.inputs = self.inputs | {sites.DOWN: self._down}

    @cached_property
    def provider(self) -> "pulumi_kubernetes.Provider":
        """For resources of your own. It is declared on first use, as starting it takes a second."""
        import pulumi_kubernetes

        # Replacing it would replace every release.
        checks = not_replaced(self.name, "pulumi:providers:kubernetes", self, _NOT_REPLACED)
        return pulumi_kubernetes.Provider(
            self.name,
            kubeconfig=self.kubeconfig,
            context=self.context,
            # So that no new address or credential replaces anything; `ClusterIdentity` tells clusters apart.
            cluster_identifier="metalfleet",
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            opts=options(self, [self.access], checks.merge(on_the_same_cluster(self.inputs))),
        )

    def once(self, what: str, settings: Any, declare: Callable[[], T]) -> T:
        """Something that components share, declared by the first that asks. All must agree on `settings`."""
        if what not in self._shared:
            self._shared[what] = settings, declare()
        agreed, declared = self._shared[what]
        if agreed != settings:
            raise Failure(f"components on cluster {self.name} disagree about {what}; give them the same")
        shared: T = declared
        return shared

    def pull_secret(self, namespace: str, name: str = PULL_SECRET) -> ObjectSet | None:
        """What to come after for pods in a namespace to have the registry's login, if there is one."""
        if not (secrets := login_objects(self.sources, namespace, name)):
            return None
        title, objects = f"{self.name}/{namespace}/{name}", [NAMESPACE.new(namespace), *secrets]
        return self.once(
            f"Secret {title}",
            None,
            lambda: self.objects(f"{title}-login", objects, parent=self, lifecycle=PullSecretLifecycle),
        )

    def objects(
        self,
        name: str,
        members: Mapping[str, Sequence[Object]] | Iterable[Object],
        *,
        parent: pulumi.Resource,
        after: After = (),
        lifecycle: type[SetLifecycle] = SetLifecycle,
        settings: SetSettings | None = None,
        patch: bool = False,
        adopt: bool | Collection[str] = False,
        reclaim: bool = False,
        hands_over: bool = True,
        if_exists: str | None = None,
        needed_while: Sequence[Kind] = (),
        wait: bool = True,
        timeout: int = _TIMEOUT,
        tolerate: int = 0,
        rollout: SetRollout | None = None,
        needs: "Cluster | None" = None,
        peers: Mapping[str, "Cluster | Credentials"] | None = None,
        held_if: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> ObjectSet:
        """Declare objects. Any value in them may be a `SecretStr` or an `Output`.

        A member's objects are applied in order and deleted in reverse; members are handled concurrently.

        :param members: Objects grouped by a name, or single objects that go by their own address.
        :param settings: For a `lifecycle` that has settings of its own.
        :param patch: The objects are somebody else's and must exist. Only the given fields are set, and
            removal takes those fields out again.
        :param adopt: Take over objects that exist: of every member, or of those named.
        :param reclaim: What is adopted was metalfleet's before, so it goes on removal like the rest.
        :param hands_over: False if no object can move from it to another set. It then need not be told what
            the others hold, which for hundreds of sets is quadratic.
        :param if_exists: The way out to offer when an object exists and is not adopted.
        :param needed_while: Deleting the set leaves it in place while an object of such a kind exists.
        :param wait: False to go on without waiting for the members to be ready.
        :param timeout: Seconds to wait for the members to be ready, or to be gone.
        :param tolerate: How many members may fail to become ready.
        :param rollout: From `rollout`, for a lifecycle that `is_rolled_apart`.
        :param needs: While that site is down, members are only added. They must hold no secrets.
        :param peers: By name, other clusters that the lifecycle contacts.
        :param held_if: Unless it is empty, the reason to leave the set as it is. With it, a failure is the set's
            output `failure` and stops nothing: the caller must fail the run.
        """
        grouped = members if isinstance(members, Mapping) else {str(Ref.of(obj)): [obj] for obj in members}
        grouped = transformed(grouped, self.name)
        if not patch:
            self._register(name, grouped, lifecycle)
        policy = {
            "patch": patch,
            "adopt": adopt if isinstance(adopt, bool) else sorted(adopt),
            "reclaim": reclaim,
            "if_exists": if_exists,
            "needed_while": [*needed_while],
            "no_wait": not wait,
            "timeout": timeout,
            "tolerate": tolerate,
        }

        async def elsewhere() -> str:
            if hands_over and not patch and not await end_of_declarations():
                return NOT_ALL_DECLARED
            others = self._declared.items() if hands_over else ()
            return "\n".join(key for key, (by, sort) in others if by != name and sort is lifecycle)

        result = ObjectSet(
            name,
            grouped,
            lifecycle,
            (settings or SetSettings()).model_copy(
                update={key: value for key, value in policy.items() if value}
            ),
            {
                **self.inputs,
                "owner": self._owner,
                "declaredByOtherSets": pulumi.Output.from_input(elsewhere()),
                **({sites.NEEDS: needs._down} if needs and needs.is_site else {}),
                **({"peers": _connections(peers)} if peers else {}),
                **self._may_fail(held_if),
            },
            options(parent, after, opts).merge(
                rollout.ahead_of(grouped) if rollout else pulumi.ResourceOptions()
            ),
        )
        if rollout:
            rollout.enlist(result.declared)
            rollout.after += after
        is_awaited = any(obj["kind"] in lifecycle.awaited for objects in grouped.values() for obj in objects)
        if wait and is_awaited and held_if is None:
            params = OwnedSet(owner=self.access.id, set=name)
            ready = self.wait(f"{name}-ready", set_is_ready, params, what=name, parent=parent, after=[result])
            result.extra_dependencies = [ready]
        return result

    def _may_fail(self, held_if: pulumi.Input[str] | None) -> Inputs:
        return {} if held_if is None else {MAY_FAIL: True, FAILURE: None, sites.DOWN: [*self._down, held_if]}

    def helm(
        self,
        lifecycle: type[HelmLifecycle],
        settings: HelmSettings,
        *,
        parent: pulumi.Resource,
        after: After = (),
        held_if: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> HelmRelease:
        """Like `release`, through Helm's own program, which works on a site too. Volumes and CRDs are kept."""
        address = {"release": settings.release, "namespace": settings.namespace}
        self.once(f"Helm release {settings.namespace}/{settings.release}", object(), lambda: None)
        inputs = {**self.inputs, **address, "owner": self._owner, **self._may_fail(held_if)}
        return HelmRelease(
            f"{self.name}/{settings.namespace}/{settings.release}",
            inputs | lifecycle_inputs(lifecycle, settings),
            options(parent, [*after, self.access], opts),
        )

    def rollout(
        self, name: str, policy: RolloutPolicy, *, what: str, parent: pulumi.Resource, timeout: int
    ) -> SetRollout:
        """Rolls the edits of the sets that are given it, a few members at a time.

        :param timeout: Seconds for each wave.
        """
        return SetRollout(
            name, policy, {**self.inputs, "owner": self._owner, "what": what, "timeout": timeout}, parent
        )

    def _register(
        self, name: str, members: Mapping[str, Sequence[Object]], lifecycle: type[SetLifecycle]
    ) -> None:
        for ref in (Ref.of(obj) for objects in members.values() for obj in objects):
            if not all(isinstance(part, str | None) for part in ref):
                continue
            other, _ = self._declared.setdefault(ref.identity, (name, lifecycle))
            if other != name and ref.kind != NAMESPACE.kind:
                raise Failure(f"{other} and {name} both declare {ref} on cluster {self.name}; keep one")

    def wait(
        self,
        name: str,
        probe: Probe[S],
        params: S | None = None,
        *,
        what: str,
        parent: pulumi.Resource,
        after: After = (),
        triggers: Sequence[pulumi.Input[Any]] = (),
        reread: bool = False,
        recheck: Probe[S] | None = None,
        timeout: int = _TIMEOUT,
        opts: pulumi.ResourceOptions | None = None,
    ) -> Wait:
        """Wait until `probe` is satisfied, and again whenever `params` or `triggers` change.

        Findings are unknown in such a preview, so wait for credentials apart from readiness.

        :param what: Completes "waiting for ...".
        :param reread: Let `pulumi refresh` update the findings.
        :param recheck: A probe that is asked once in every run. The Wait is repeated if that is not
            satisfied, or finds something new. A digest of its findings is saved in clear.
        """
        inputs: Inputs = {"what": what, "timeout": timeout, "triggers": [*triggers] or None}
        inputs |= {"reread": reread or None, "recheck": recheck and id_of(recheck)}
        opts = options(parent, [*after, self.access], opts)
        return Wait(name, probe, params or Settings(), {**self.inputs, **inputs}, opts)

    def hook(
        self,
        name: str,
        lifecycle: type[HookLifecycle],
        settings: Settings,
        *,
        what: str,
        parent: pulumi.Resource,
        after: After = (),
        triggers: Sequence[pulumi.Input[Any]] = (),
        timeout: int = _TIMEOUT,
        opts: pulumi.ResourceOptions | None = None,
    ) -> Hook:
        """Run the lifecycle's `apply` until it is satisfied. The other parameters are those of `wait`."""
        inputs = {
            "what": what,
            "timeout": timeout,
            "triggers": [*triggers] or None,
            "applied": None,
            **self.inputs,
        }
        # Format version 1 of the state has a Wait in its place.
        opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(aliases=[pulumi.Alias(type_=WAIT)]))
        return Hook(
            name, inputs | lifecycle_inputs(lifecycle, settings), options(parent, [*after, self.access], opts)
        )

    def release(
        self,
        name: str,
        chart: Chart,
        values: Mapping[str, Any],
        *,
        namespace: str,
        version: Versioned,
        own_values: str = "",
        parent: pulumi.Resource,
        after: After = (),
        adopt: bool = False,
        reclaim: bool = False,
        if_exists: str = "set `adopt: true` to manage it",
        needed_while: Sequence[Kind] = (),
        timeout: int = _TIMEOUT,
        opts: pulumi.ResourceOptions | None = None,
    ) -> ReleaseFinalizer:
        """Install a chart as Helm release `name`, and wait for it. Its namespace is made and never deleted.

        The resources are named after the cluster, so that renaming a component reinstalls nothing. The
        result's `revision` is a trigger for a Wait. The other parameters are those of `objects`.

        :param own_values: The paths in `values`, as in `Lifecycle.rules`, that at worst restart the release.
            A change to any other is unjudged.
        """
        from pulumi_kubernetes.helm.v3 import Release, RepositoryOptsArgs

        title = f"{self.name}/{namespace}/{name}"
        if self.is_site:
            raise Failure(
                f"{title}: Pulumi cannot leave a Helm release for later; declare its cluster without `site`"
            )
        self.once(f"Helm release {namespace}/{name}", object(), lambda: None)
        location, repository = self.sources.chart(chart.at(version.value))
        target = {**self.inputs, "release": name, "namespace": namespace}
        target["owner"] = self._owner
        wanted = json.dumps(version._asdict(), sort_keys=True)
        declared = ReleaseSettings(
            chart=chart.name,
            source=repository or location,
            version=version,
            values=dict(values),
            own_values=own_values,
        )
        precheck = ReleasePrecheck(
            title,
            {**target, "version": wanted, "adopt": adopt, "ifExists": if_exists}
            | lifecycle_inputs(ReleaseLifecycle, declared),
            options(parent, [*after, self.access], opts),
        )
        retained = (adopt and not reclaim) or bool(options(parent, (), opts).retain_on_delete)
        own = pulumi.ResourceOptions(
            provider=self.provider,
            retain_on_delete=retained or None,
            depends_on=[require_guard_ran(precheck, title, precheck.version, wanted)],
        ).merge(not_replaced(title, RELEASE, parent, _NOT_REPLACED))
        release = Release(
            title,
            name=name,
            namespace=namespace,
            create_namespace=True,
            chart=location,
            version=version.value,
            repository_opts=RepositoryOptsArgs(repo=repository) if repository else None,
            values=as_inputs(values),
            description=precheck.description,
            replace=True,
            max_history=10,
            timeout=timeout,
            opts=pulumi.ResourceOptions.merge(options(parent, [*after, precheck], opts), own),
        )
        outcome = {
            "revision": release.status.apply(lambda status: status and status.revision),
            "adopted": False if reclaim else precheck.adopted,
            "retained": retained,
            "neededWhile": [list(kind) for kind in needed_while],
        }
        return ReleaseFinalizer(title, without_none({**target, **outcome}), options(parent, [release], opts))
