"""Which upgrades and removals are allowed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.cluster_api import compatibility, kinds
from metalfleet.components.cluster_api.lifecycle import (
    ClusterVersions,
    HostsAtStake,
    VersionLifecycle,
    running_versions,
    unprotecting,
)
from metalfleet.components.cluster_api.providers import Provider, version_refusals
from metalfleet.components.cluster_api.settling import is_paused
from metalfleet.components.common.lifecycle import ComponentLifecycle
from metalfleet.kube.apply.ownership import OWNER, RELEASED, Owner
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Ref, label
from metalfleet.kube.resources.guard import GuardLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Identity(HostsAtStake):
    token_rotation: int | None = None
    """None in a state of the first release."""
    reclaimed: bool = False
    """A reclaim made this Guard, so the cluster was there before it."""


class IdentityLifecycle(ComponentLifecycle):
    settings: Identity

    def assess(self, change: Change[Identity]) -> Iterator[Consequence]:
        yield from super().assess(change)
        old, new = change.old, change.new
        yield from self.settings.newly_taken(old)
        if old and new and old.token_rotation is None and new.token_rotation:
            yield refusal("tokenRotation", "would leave the old token valid; run one `up` without it first")
        elif old and new and old.token_rotation and not new.token_rotation:
            yield refusal(
                "tokenRotation", f"the first token is revoked; keep it at {old.token_rotation}, or raise it"
            )


class ProviderVersion(Settings):
    type: str
    name: str
    namespace: str
    version: str
    setting: str


class Upgrades(ClusterVersions):
    rancher: str
    providers: list[ProviderVersion]
    """The core provider comes first."""

    def shown(self) -> dict[str, Any]:
        return {key: value for key, value in super().shown().items() if key != "providers"}


class UpgradeLifecycle(VersionLifecycle):
    settings: Upgrades

    def assess(self, change: Change[Upgrades]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if change.old and change.new:
            yield from _upgrades(change.old, change.new, self.cluster)


def _upgrades(old: Upgrades, new: Upgrades, api: "Api | None") -> Iterator[Consequence]:
    if new.rancher != old.rancher:
        # Rancher and the providers go first, so they must also run on the Kubernetes that is there.
        for problem in compatibility.problems(
            new.rancher, new.providers[0].version, running_versions(old, api)[0]
        ):
            yield refusal(
                "rancher.version",
                f"{problem.message}; upgrade Kubernetes with one `up`, and Rancher with the next",
            )
    for was, now in zip(old.providers, new.providers, strict=False):
        provider = Provider(now.type, now.name, now.namespace, now.version, {}, {})
        yield from version_refusals(
            now.setting, was.version, now.version, provider.installed(api) if api else None
        )


def dependents(api: "Api", cluster: Ref, *, of_other_stacks: bool = False) -> list[str]:
    """The other clusters whose machines this one manages."""
    found = {Ref.of(each): each for each in api.list(kinds.CLUSTER, metadata_only=True)}
    stack = Owner((label(found.pop(cluster, None), OWNER) or RELEASED).partition(".")[0], "")
    is_known = of_other_stacks and stack.token != RELEASED
    return [
        f"{ref.namespace}/{ref.name}"
        for ref, obj in found.items()
        if not (is_known and stack.same_stack(obj))
    ]


class Teardown(Settings):
    name: str
    namespace: str
    protected: bool


class TeardownLifecycle(GuardLifecycle):
    """For the component's last resource, which is the first to be deleted."""

    settings: Teardown

    def assess(self, change: Change[Teardown]) -> Iterator[Consequence]:
        old, api, subject = change.old, self.cluster, f"cluster {self.settings.name}"
        if old and change.new and old.protected and not change.new.protected:
            yield unprotecting(old.name)
        if not old or change.new:
            return
        cluster = kinds.CLUSTER.ref(old.name, old.namespace)
        # Pulumi itself holds a protected deletion back, unless somebody has lifted that in the state.
        if old.protected and api is None:
            yield refusal(
                subject,
                "is protected; set `deletionProtection: false` with one `up`, and remove it with the next",
            )
        # This stack's own cannot be declared without it, and are deleted before it moves.
        if api and (others := dependents(api, cluster, of_other_stacks=True)):
            yield refusal(
                subject, f"manages {abbreviate(others)}, which would be orphaned; delete or move them first"
            )
        if api and is_paused(api.get(cluster)):
            yield refusal(subject, "is paused, so it cannot be moved; unpause it first")
        yield Consequence(
            Level.DESTRUCTIVE, "its machines are deleted, with Rancher and all the data on them", subject
        )
