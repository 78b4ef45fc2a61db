"""What the Guards of both sorts of cluster judge: Kubernetes' version, and the hosts that may be taken."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import Versioned, order
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.built_versions import built_versions
from metalfleet.components.cluster_api.settling import machines
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.common.metal3 import may_be_taken
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class HostsAtStake(ComponentSettings):
    hosts: list[str] = []
    """Those that Cluster API is free to take."""
    cleaned: list[str] = []

    def newly_taken(self, old: "HostsAtStake | None") -> Iterator[Consequence]:
        cleaned = {*self.cleaned}
        for host in sorted({*self.hosts} - {*(old.hosts if old else ())}):
            yield may_be_taken(host, is_cleaned=host in cleaned, is_first=not old)


class ClusterVersions(ComponentSettings):
    name: str
    namespace: str
    kubernetes: str
    newer: dict[str, str] = {}
    """By setting, today's default where the stack keeps an earlier one."""

    def shown(self) -> dict[str, Any]:
        """`versions` has the same."""
        return {key: value for key, value in super().shown().items() if key not in ("kubernetes", "newer")}


def running_versions(settings: ClusterVersions, api: "Api | None") -> Sequence[str]:
    """Oldest first. What runs counts: an upgrade that never began can be taken back, and not leapt over."""
    everyone = machines(api, kinds.CLUSTER.ref(settings.name, settings.namespace)) if api else ()
    live = {each["spec"].get("version") for each in everyone if dig(each, "status", "nodeRef")} - {None}
    return sorted(live or {settings.kubernetes}, key=order)


def unprotecting(name: str) -> Consequence:
    return Consequence(
        Level.NOTICE, "loses its deletion protection; `pulumi destroy` will delete it", f"cluster {name}"
    )


class VersionLifecycle(ComponentLifecycle):
    settings: ClusterVersions

    def recovered(self) -> dict[str, str]:
        return built_versions(self.api, self.settings.name, self.settings.namespace)

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if not (new := change.new):
            return
        running, wanted = running_versions(change.old or new, self.cluster), new.kubernetes
        yield from Versioned("kubernetesVersion", wanted, wanted, one_minor=True).refusals(running[0])
        if order(wanted) < order(running[-1]):
            yield refusal(
                "kubernetesVersion", f"{wanted} is a downgrade from {running[-1]}; keep that or go forward"
            )
        for each in new.versions:
            if newer := new.newer.get(each.setting):
                effect = (
                    f'stays at {each.value}; set it to "{newer}", which new clusters get, to roll that out'
                )
                yield Consequence(Level.NOTICE, effect, each.setting)
        if change.old and self.cluster is None:
            yield from _named_defaults(change.old, new)


def _named_defaults(old: ClusterVersions, new: ClusterVersions) -> Iterator[Consequence]:
    """Two revisions build the same objects when one names today's default, but the stack may keep an earlier one."""
    defaults = {each.setting: each.default for each in old.versions if each.named is None}
    for each in new.versions:
        if not each.setting.startswith("providers.") and each.named == each.default == defaults.get(
            each.setting
        ):
            effect = "replaces the machines if the stack has kept an earlier default, which only a real preview sees"
            yield Consequence(Level.DESTRUCTIVE, effect, each.setting)
