"""Which upgrades and removals are allowed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.versions import Versioned, numbers, order
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.common.metal3 import may_be_taken
from metalfleet.components.self_managed_rancher import compatibility, kinds
from metalfleet.components.self_managed_rancher.machines import is_paused, machines
from metalfleet.components.self_managed_rancher.providers import Provider
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Ref, dig
from metalfleet.kube.resources.guard import GuardLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class HostsAtStake(ComponentSettings):
    hosts: list[str]
    """Those that Cluster API is free to take."""
    cleaned: list[str] = []


class IdentityLifecycle(ComponentLifecycle):
    settings: HostsAtStake

    def assess(self, change: Change[HostsAtStake]) -> Iterator[Consequence]:
        yield from super().assess(change)
        old, cleaned = change.old, {*self.settings.cleaned}
        for host in sorted({*self.settings.hosts} - {*(old.hosts if old else ())}):
            yield may_be_taken(host, is_cleaned=host in cleaned, is_first=not old)


class ProviderVersion(Settings):
    type: str
    name: str
    namespace: str
    version: str
    setting: str


class Upgrades(ComponentSettings):
    name: str
    namespace: str
    kubernetes: str
    rancher: str
    providers: list[ProviderVersion]
    """The core provider comes first."""
    newer: dict[str, str] = {}
    """By setting, today's default where the stack keeps an earlier one."""

    def shown(self) -> dict[str, Any]:
        """`versions` has the same."""
        return {
            key: value
            for key, value in super().shown().items()
            if key not in ("kubernetes", "providers", "newer")
        }


class UpgradeLifecycle(ComponentLifecycle):
    settings: Upgrades

    def assess(self, change: Change[Upgrades]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if change.new:
            yield from _upgrades(change.old, change.new, self.cluster)
            for each in change.new.versions:
                if newer := change.new.newer.get(each.setting):
                    effect = f'stays at {each.value}; set it to "{newer}", which new clusters get, to roll that out'
                    yield Consequence(Level.NOTICE, effect, each.setting)
        if change.old and change.new and self.cluster is None:
            yield from _named_defaults(change.old, change.new)


def _named_defaults(old: Upgrades, new: Upgrades) -> Iterator[Consequence]:
    """Two revisions build the same objects when one names today's default, but the stack may keep an earlier one."""
    defaults = {each.setting: each.default for each in old.versions if each.named is None}
    of_providers = {each.setting for each in new.providers}
    for each in new.versions:
        if each.setting not in of_providers and each.named == each.default == defaults.get(each.setting):
            effect = "replaces the machines if the stack has kept an earlier default, which only a real preview sees"
            yield Consequence(Level.DESTRUCTIVE, effect, each.setting)


def _upgrades(old: Upgrades | None, new: Upgrades, api: "Api | None") -> Iterator[Consequence]:
    """What runs counts, where it can be seen: an upgrade that never began can be taken back, and not leapt over."""
    before, wanted = old or new, new.kubernetes
    everyone = machines(api, kinds.CLUSTER.ref(new.name, new.namespace)) if api else ()
    live = {each["spec"].get("version") for each in everyone if dig(each, "status", "nodeRef")} - {None}
    running = sorted(live or {before.kubernetes}, key=order)
    yield from Versioned("kubernetesVersion", wanted, wanted, one_minor=True).refusals(running[0])
    if order(wanted) < order(running[-1]):
        yield refusal(
            "kubernetesVersion", f"{wanted} is a downgrade from {running[-1]}; keep that or go forward"
        )
    if new.rancher != before.rancher:
        # Rancher and the providers go first, so they must also run on the Kubernetes that is there.
        for problem in compatibility.problems(new.rancher, new.providers[0].version, running[0]):
            yield refusal(
                "rancher.version",
                f"{problem.message}; upgrade Kubernetes with one `up`, and Rancher with the next",
            )
    for was, now in zip(before.providers, new.providers, strict=False) if old else ():
        provider = Provider(now.type, now.name, now.namespace, now.version, {}, {})
        current = dig(api and provider.installed(api), "status", "installedVersion", default=was.version)
        # The operator goes back within a minor version, and somebody may have installed a later patch by hand.
        if numbers(current)[:2] != numbers(now.version)[:2] or current == was.version:
            yield from Versioned(now.setting, now.version, now.version, one_minor=True).refusals(current)


def dependents(api: "Api", cluster: Ref) -> list[str]:
    """The other clusters whose machines this one manages."""
    found = map(Ref.of, api.list(kinds.CLUSTER, metadata_only=True))
    return [f"{ref.namespace}/{ref.name}" for ref in found if ref != cluster]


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
            yield Consequence(
                Level.NOTICE, "loses its deletion protection; `pulumi destroy` will delete it", subject
            )
        if not old or change.new:
            return
        cluster = kinds.CLUSTER.ref(old.name, old.namespace)
        # Pulumi itself holds a protected deletion back, unless somebody has lifted that in the state.
        if old.protected and api is None:
            yield refusal(
                subject,
                "is protected; set `deletionProtection: false` with one `up`, and remove it with the next",
            )
        if api and (others := dependents(api, cluster)):
            yield refusal(
                subject, f"manages {abbreviate(others)}, which would be orphaned; delete or move them first"
            )
        if api and is_paused(api.get(cluster)):
            yield refusal(subject, "is paused, so it cannot be moved; unpause it first")
        yield Consequence(
            Level.DESTRUCTIVE, "its machines are deleted, with Rancher and all the data on them", subject
        )
