"""The providers that a manager's workload clusters need. Each is installed once, and only if it is missing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pulumi

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.versions import Versioned
from metalfleet.components.cluster_api import images, kinds
from metalfleet.components.cluster_api.args import ProviderArgs, Rke2ClusterArgs
from metalfleet.components.cluster_api.manager import Manager
from metalfleet.components.cluster_api.providers import (
    Provider,
    TurtlesLifecycle,
    is_available,
    key_of,
    provider_versions,
    providers,
    turtles_is_running,
    version_refusals,
)
from metalfleet.components.common.fields import readable
from metalfleet.components.rancher.handle import RunningRancher
from metalfleet.kube.apply.lifecycle import READY, SetSettings, State
from metalfleet.kube.apply.ownership import OWNER, RELEASED
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import Kind, Object, Ref, dig, label
from metalfleet.kube.resources.component import After

_TIMEOUT = 1200


class SharedProvider(SetSettings):
    title: str
    type: str
    address: Ref
    name: str
    version: Versioned
    is_configured: bool
    """Whether the settings give it a `spec`."""
    serves: Kind
    """One of the kinds that the clusters are made of."""


class SharedProviderLifecycle(TurtlesLifecycle):
    settings: SharedProvider

    def _theirs(self) -> Object | None:
        """The same provider, if somebody else has installed it. People name it `harvester` or `metal3ipam` too."""
        given = self.settings
        for each in self.api.list(kinds.CAPI_PROVIDER):
            name = dig(each, "spec", "name", default=each["metadata"]["name"])
            is_ours = Ref.of(each) == given.address and (
                self.owner.same_stack(each) or label(each, OWNER) == RELEASED
            )
            if (
                each["spec"]["type"] == given.type
                and name.startswith(given.name.partition("-")[0])
                and not is_ours
            ):
                return each
        return None

    def is_supplied(self) -> bool:
        return self._theirs() is not None

    def to_try_again(self) -> list[str]:
        is_gone = self.api.serves(kinds.CAPI_PROVIDER) and not (
            self.api.get(self.settings.address) or self._theirs()
        )
        return [self.settings.title] * is_gone

    def member_state(self, refs: Sequence[Ref], live: Mapping[Ref, Object], *, whole: bool = False) -> State:
        if (theirs := self._theirs()) is None:
            return super().member_state(refs, live, whole=whole)
        return READY if is_available(theirs) else State("not ready", message=f"see {Ref.of(theirs)}")

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        old, new = change.old, change.new
        if new is None:
            return
        if self.online and (theirs := self._theirs()):
            yield from self._as_it_is(theirs, is_new=old is None)
            return
        live = self.api.get(new.address) if self.online else None
        applied = old.version.value if old else dig(live, "status", "installedVersion")
        yield from new.version.refusals(applied)
        if applied:
            yield from version_refusals(new.version.setting, applied, new.version.value, live)

    def _as_it_is(self, theirs: Object, *, is_new: bool) -> Iterator[Consequence]:
        given, installed = self.settings, dig(theirs, "status", "installedVersion")
        whose = f"somebody else has installed it as {Ref.of(theirs)}"
        if given.is_configured or given.version.named not in (None, installed):
            yield refusal(given.title, f"{whose}; change it there, and take it out of `providers`")
        elif installed and not self.api.serves(given.serves):
            yield refusal(
                given.title, f"{whose}, and {installed} lacks {given.serves.api_version}; upgrade it there"
            )
        elif is_new:
            yield Consequence(
                Level.NOTICE, f"{whose}, so it is used with their version and credentials", given.title
            )


def require_providers(name: str, args: Rke2ClusterArgs, rancher: RunningRancher, after: After) -> After:
    """What to come after for the manager to have every provider that this cluster needs.

    :param after: What the infrastructure provider needs to start.
    """
    manager = Manager().settle_on(rancher.cluster)
    for wanted in providers(args):
        if str(wanted) not in manager.providers:
            needs = after if wanted.type == "infrastructure" else ()
            manager.providers[str(wanted)] = wanted, _declare(wanted, args, rancher, needs)
        elif reason := _disagreement(wanted, manager.providers[str(wanted)][0], args):
            raise Failure(
                f"{name}: {reason} from that of another cluster on {rancher.cluster.name}, "
                f"and they share the {wanted}; give both the same"
            )
    return [manager.providers[str(each)][1] for each in providers(args)]


def _disagreement(wanted: Provider, declared: Provider, args: Rke2ClusterArgs) -> str | None:
    is_given = getattr(args.providers, key_of(wanted)) != ProviderArgs()
    if is_given and (wanted.version, wanted.spec) != (declared.version, declared.spec):
        return f"providers.{key_of(wanted)}: differs"
    ours, theirs = ([*map(readable, each.variables.values())] for each in (wanted, declared))
    return "infrastructure.credentials: differs" if None not in ours + theirs and ours != theirs else None


def _declare(
    provider: Provider, args: Rke2ClusterArgs, rancher: RunningRancher, after: After
) -> pulumi.Resource:
    """It is named after the manager, so it does not matter which cluster asked first."""
    cluster = rancher.cluster
    turtles = cluster.once(
        "Turtles",
        None,
        lambda: cluster.wait(
            f"{cluster.name}/turtles",
            turtles_is_running,
            what="Turtles",
            parent=cluster,
            # Rancher's `ready` may come after its content, which may need these clusters.
            triggers=[rancher.url],
            recheck=turtles_is_running,
        ),
    )
    members = images.preloaded(provider, cluster.sources).members(turtles=True)
    served = {
        "bootstrap": kinds.CONFIG_TEMPLATE,
        "controlPlane": kinds.CONTROL_PLANE,
        "ipam": kinds.IP_POOL,
        "infrastructure": args.infrastructure.kind("Cluster"),
    }
    return cluster.objects(
        f"{cluster.name}/{provider.type.lower()}-{provider.name}",
        {str(provider): [obj for objects in members.values() for obj in objects]},
        parent=cluster,
        after=[turtles, *after],
        lifecycle=SharedProviderLifecycle,
        settings=SharedProvider(
            title=str(provider),
            type=provider.type,
            address=provider.on_turtles,
            name=provider.name,
            version=provider_versions(args)[key_of(provider)],
            is_configured=bool(provider.spec),
            serves=served[provider.type],
        ),
        hands_over=False,
        timeout=_TIMEOUT,
    )
