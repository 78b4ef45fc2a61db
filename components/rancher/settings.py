"""Rancher's settings and feature flags. Both exist already, so they are patched."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.masking import MASK
from metalfleet.base.model import nearest
from metalfleet.components.rancher import system_agent
from metalfleet.components.rancher.kinds import FEATURE, SETTING, is_on, registered_clusters, setting
from metalfleet.kube.apply.lifecycle import Apply, Lifecycle, MemberChange
from metalfleet.kube.objects import Kind, Members, Object, dig

_RESTARTING = (
    "continuous-delivery",
    "fleet",
    "imported-day-2-ops",
    "multi-cluster-management",
    "rke2",
    "ui-sql-cache",
    "uiextension",
)
"""What a review assumes. A live Feature says itself whether it is dynamic."""
_EXIT_DELAY = 5.0
"""Rancher's pods exit three seconds after such a flag changes, and look healthy until then."""


def setting_members(settings: Mapping[str, Any]) -> Members:
    return {f"setting {name}": [SETTING.new(name, value=value)] for name, value in settings.items()}


def feature_members(features: Mapping[str, bool]) -> Members:
    return {f"feature {name}": [FEATURE.new(name, spec={"value": on})] for name, on in features.items()}


def _unknown(lifecycle: Lifecycle, kind: Kind, change: MemberChange) -> Iterator[Consequence]:
    """Before Rancher has started there is nothing to compare with, and the patch itself is the check."""
    if lifecycle.online and change.new and not change.live:
        names = [each["metadata"]["name"] for each in lifecycle.api.list(kind, metadata_only=True)]
        if names:
            hint = nearest(change.new[0]["metadata"]["name"], names)
            yield refusal(change.key, f"this Rancher has none of that name; {hint}")


class SettingLifecycle(Lifecycle):
    awaited = ()

    def consequences(self, changes: Sequence[MemberChange], before: int, after: int) -> Iterator[Consequence]:
        for change in changes:
            yield from _unknown(self, SETTING, change)
            old, new, live = change.of(SETTING)
            if new is None:
                yield Consequence(Level.NOTICE, "goes back to Rancher's default", change.key)
            elif live and new["value"] not in (live.get("value"), MASK):
                yield from self._overwrite(change, live, ours=old is not None)
                if live["metadata"]["name"] == system_agent.DEFAULT and new["value"] not in ("", "true"):
                    yield from system_agent.switch_off_effects(self.api, system_agent.DEFAULT)

    def _overwrite(self, change: MemberChange, live: Object, *, ours: bool) -> Iterator[Consequence]:
        name = live["metadata"]["name"]
        if live.get("source") == "env":
            yield refusal(
                change.key, "is fixed by Rancher's environment; change it where Rancher is installed"
            )
        elif name == "server-url" and live.get("value") and (clusters := registered_clusters(self.api)):
            reason = f"agents dial {setting(self.api, name)}, so this would cut off {abbreviate(clusters)}; put it back"
            yield refusal(change.key, reason)
        elif live.get("value") not in (None, "", live.get("default")) and not (
            ours or self.settings.get("adopt")
        ):
            yield refusal(change.key, "has another value already; set `adopt: true` to overwrite it")


class FeatureLifecycle(Lifecycle):
    """With `if_exists`, a flag that somebody has set the other way is refused unless it is adopted."""

    awaited = ()

    @property
    def _defers(self) -> bool:
        return "ifExists" in self.settings and not self.settings.get("adopt")

    def consequences(self, changes: Sequence[MemberChange], before: int, after: int) -> Iterator[Consequence]:
        for change in changes:
            yield from _unknown(self, FEATURE, change)
            old, new, live = change.of(FEATURE)
            wanted, locked = dig(new, "spec", "value"), dig(live, "status", "lockedValue")
            if change.key == f"feature {system_agent.FEATURE}" and is_on(live) and wanted is False:
                yield from system_agent.switch_off_effects(self.api, system_agent.FEATURE)
            if new and locked not in (None, wanted):
                yield refusal(change.key, f"Rancher has locked it {'on' if locked else 'off'}; leave it so")
            elif old is None and dig(live, "spec", "value") not in (None, wanted) and self._defers:
                yield refusal(change.key, f"was set the other way in Rancher; {self.settings['ifExists']}")
            elif (
                _restarts(change)
                if live
                else old != new and change.key.removeprefix("feature ") in _RESTARTING
            ):
                yield Consequence(Level.DISRUPTIVE, "restarts every Rancher pod at once", change.key)
            elif change.key == "feature token-hashing" and wanted and not is_on(live):
                yield Consequence(
                    Level.IRREVERSIBLE, "hashes every token, and cannot be turned off", change.key
                )

    def write(self, change: MemberChange, apply: Apply) -> None:
        super().write(change, apply)
        if _restarts(change):
            time.sleep(_EXIT_DELAY)


def _restarts(change: MemberChange) -> bool:
    _, new, live = change.of(FEATURE)
    if live is None or dig(live, "status", "dynamic"):
        return False
    return is_on({**live, "spec": dig(new, "spec", default={})}) != is_on(live)
