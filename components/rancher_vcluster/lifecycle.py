"""Which changes to the virtual cluster are safe, and what they do."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from metalfleet.base.computed import derived
from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers, order
from metalfleet.catalog import versions
from metalfleet.components.common.lifecycle import ComponentSettings, immutable_edits
from metalfleet.components.common.marks import Identity, marked
from metalfleet.components.rancher import harvester
from metalfleet.components.rancher.content.projects import project_key
from metalfleet.components.rancher_vcluster import addon, host, keys, volume
from metalfleet.components.rancher_vcluster.args import (
    RancherVclusterArgs,
    addon_unsupported,
    unsupported_pair,
)
from metalfleet.components.rancher_vcluster.objects import vcluster_values
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.resources.guard import GuardLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_DEPRECATED_FROM = (1, 9)
_SUBJECT = "the virtual cluster"


def runs(args: RancherVclusterArgs) -> dict[str, str]:
    """By setting, what leaves its mark on the data."""
    versions = {each.setting: each.value for each in (args.vcluster_version, args.kubernetes_version)}
    return marked(args) | {"vcluster.distribution": args.distribution} | versions


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class VclusterSettings(ComponentSettings):
    route: str
    enabled: bool
    namespace: str
    runs: dict[str, str]
    values: str
    """A digest of the chart's values."""
    rancher: str
    harvester: str
    imports: bool
    content: list[str]
    ingress_class: str | None
    delete_on_removal: bool
    dns: host.Dns
    adopt: bool = False

    @classmethod
    def of(cls, args: RancherVclusterArgs) -> Self:
        # A secret reads as asterisks here, so the digest says nothing of it.
        values = json.dumps(vcluster_values(args), default=str, sort_keys=True)
        return cls(
            immutable=marked(args, Identity),
            versions=[args.vcluster_version, args.kubernetes_version],
            route=args.route,
            **({"adopt": True} if args.adopt else {}),
            enabled=args.enabled,
            namespace=args.vcluster.namespace,
            runs=runs(args),
            values=derived(_digest, values),
            rancher=args.chart_version,
            harvester=args.harvester_minor,
            imports=args.import_harvester,
            content=[
                *(
                    f"content.{key}"
                    for key in args.content.changed_keys()
                    if key not in ("adopt", "joinTimeoutSeconds")
                ),
                *(f"the import of {each.cluster}" for each in args.content.imports),
                *map(project_key, args.content.projects),
            ],
            ingress_class=args.ingress_class,
            delete_on_removal=args.storage.delete_on_removal,
            dns=host.Dns(
                hostname=args.hostname,
                address=args.ingress_address,
                split=args.split_dns,
                verify=args.verify_url,
            ),
        )

    def shown(self) -> dict[str, Any]:
        """Less what the objects and releases show themselves."""
        return {
            key: value for key, value in super().shown().items() if key not in ("runs", "values", "content")
        }


class VclusterLifecycle(GuardLifecycle):
    settings: VclusterSettings

    def assess(self, change: Change[VclusterSettings]) -> Iterator[Consequence]:
        old, new, api = change.old, change.new, self.cluster
        running = old if old and old.enabled else None
        if old and new:
            yield from immutable_edits(old.immutable, new.immutable)
            yield from _new_route(old, new, api) if old.route != new.route else ()
            for part in () if running and new.enabled else sorted({*old.content} - {*new.content}):
                yield refusal(
                    part, "cannot be taken out of a Rancher that is stopped; do that while it is enabled"
                )
        if api and new:
            yield from keys.effects(api, new.namespace, starting=new.enabled and not running)
        if new is None or not new.enabled:
            yield from _stopping(running, api) if running else ()
            return
        # The volume knows best: it outlives a removal, and does not count an upgrade that never started.
        ran = volume.last_run(api, new.namespace) if api else old.runs if old else {}
        yield from _upgrades(ran, new)
        if running and ran:
            yield from _restarts(running, new)
        if api is None:
            return
        if running is None or running.dns != new.dns:
            yield from host.dns_problems(new.dns, api)
        if running != new:
            yield from host.ingress_problems(new.ingress_class, api)
            yield from _harvester_problems(new, api, installing=not ran)


def _new_route(old: VclusterSettings, new: VclusterSettings, api: "Api | None") -> Iterator[Consequence]:
    """The routes install the same release on the same volume, but their defaults differ."""
    if new.route == "addon":
        if not (api and addon.is_still_in_charge(api)):
            yield refusal(
                "route", "cannot go from the chart to the addon, which Harvester is dropping; put it back"
            )
        return
    was, now = ({"version": each.rancher, **each.runs} for each in (old, new))
    edits = [
        f'`{setting}: "{value}"`'
        for setting, value in was.items()
        if value and str(value).removeprefix("v") != str(now.get(setting)).removeprefix("v")
    ]
    if edits := edits + ["`adopt: true`"] * (not new.adopt):
        yield refusal("route", f"the chart must take over just what the addon runs; set {', '.join(edits)}")
    elif old.enabled and new.enabled:
        effect = "is uninstalled as an addon and installed as a chart, on the same volume; Rancher is down meanwhile"
        yield Consequence(Level.IRREVERSIBLE, effect, _SUBJECT)


def _upgrades(ran: Mapping[str, str], new: VclusterSettings) -> Iterator[Consequence]:
    """vcluster checks these only inside its pod, after Helm has reported success."""
    versioned = {each.setting for each in new.versions}
    fixed = {setting: value for setting, value in new.runs.items() if setting not in versioned}
    yield from immutable_edits(ran, fixed, "start again without Rancher's data, which cannot be moved")
    for version in new.versions:
        was = ran.get(version.setting)
        if refusals := list(version.refusals(was)):
            yield from refusals
        elif was and order(was) != order(version.value):
            yield Consequence(Level.IRREVERSIBLE, f"goes from {was} to {version.value}", version.setting)


def _restarts(old: VclusterSettings, new: VclusterSettings) -> Iterator[Consequence]:
    setting = "vcluster.kubernetesVersion"
    kubernetes = new.runs[setting]
    if kubernetes != old.runs[setting] and (reason := unsupported_pair(old.rancher, kubernetes)):
        yield refusal(setting, f"{reason}; upgrade Rancher with one `up`, and Kubernetes with the next")
    if (old.values, old.runs) != (new.values, new.runs):
        yield Consequence(Level.DISRUPTIVE, addon.RESTARTS, _SUBJECT)


def _stopping(old: VclusterSettings, api: "Api | None") -> Iterator[Consequence]:
    effect = "stops: nobody can log in to Rancher or reach a cluster through it; their workloads keep running"
    yield Consequence(Level.DISRUPTIVE, effect, _SUBJECT)
    if old.imports:
        effect = "loses Rancher's agent, and its API restarts; virtual machines keep running"
        yield Consequence(Level.DISRUPTIVE, effect, "the host Harvester")
    if api:
        yield from volume.inner_losses(api, old.namespace, may_delete=old.delete_on_removal)
    elif old.delete_on_removal:
        yield Consequence(Level.DESTRUCTIVE, "loses every volume that was made inside it", _SUBJECT)


def _harvester_problems(new: VclusterSettings, api: "Api", *, installing: bool) -> Iterator[Consequence]:
    is_addon = new.route == "addon"
    if not harvester.is_harvester(api):
        if is_addon:
            yield refusal("route", "the host is not a Harvester, so it has no addons; use `route: chart`")
        if new.imports:
            yield refusal("importHarvester", "the host is not a Harvester; remove the setting")
        return
    yield from harvester.upgrade_refusals(api)
    if (running := host.released_version(api)) is None:
        return
    if is_addon and installing and running not in versions.VCLUSTER_ADDON:
        yield refusal("route", addon_unsupported(running))
    elif is_addon and installing and running != new.harvester:
        yield refusal("harvesterVersion", f'the host runs {running}; set it to "{running}"')
    elif is_addon and numbers(running) >= _DEPRECATED_FROM:
        yield Consequence(Level.NOTICE, "Harvester deprecates the addon from 1.9; prefer the chart", "route")
    floor = harvester.oldest_rancher(running)
    if new.imports and numbers(new.rancher)[:2] < (2, floor):
        yield refusal("version", f"Harvester {running} needs Rancher 2.{floor} or later to manage it")


class RemovalSettings(Settings):
    namespace: str
    delete_on_removal: bool


class RemovalLifecycle(GuardLifecycle):
    """For a Guard that is deleted before the control plane, and so can still refuse."""

    settings: RemovalSettings

    def assess(self, change: Change[RemovalSettings]) -> Iterator[Consequence]:
        if change.new is None and self.online:
            namespace, may_delete = self.settings.namespace, self.settings.delete_on_removal
            yield from volume.inner_losses(self.api, namespace, may_delete=may_delete)
            yield from () if may_delete else keys.removal_effects(self.api, namespace)
