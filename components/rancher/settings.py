"""Rancher's settings and feature flags. Both exist already, so they are patched."""

import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal, unjudged
from metalfleet.base.masking import MASK
from metalfleet.base.model import nearest
from metalfleet.components.rancher import system_agent
from metalfleet.components.rancher.kinds import FEATURE, SETTING, is_on, registered_clusters, setting
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Kind, Members, Object, dig

_RESTARTING = re.compile(
    r"continuous-delivery|fleet|imported-day-2-ops|multi-cluster-management|rke2|ui-sql-cache|uiextension|turtles|"
    r"v3-public|oidc-provider|scim|(cluster|node|pod)-shell"
)
"""What a review assumes. A live Feature says itself whether it is dynamic."""
_HARMLESS_FLAGS = re.compile(
    r"harvester(-baremetal-container-workload)?|istio-virtual-service-ui|unsupported-storage-drivers"
)
"""They show or hide pages."""
_HARMLESS = re.compile(
    r"ui-(pl|brand|banners?.*|community-links|custom-links|favicon|issues|logo-.*|login-background-.*|"
    r"(primary|link)-color|default-landing|feedback-form)|telemetry-opt|first-login|eula-agreed|password-min-length|"
    r"auth-user-session-ttl-minutes|kubeconfig-default-token-ttl-minutes"
)
"""The settings that change only how Rancher looks, or what it issues from now on."""
NEW_URL = "changes for every browser and kubeconfig; it is refused once a cluster is registered"
_EXIT_DELAY = 5.0
"""Rancher's pods exit three seconds after such a flag changes, and look healthy until then."""


def setting_members(settings: Mapping[str, Any]) -> Members:
    return {f"setting {name}": [SETTING.new(name, value=value)] for name, value in settings.items()}


def feature_members(features: Mapping[str, bool]) -> Members:
    return {f"feature {name}": [FEATURE.new(name, spec={"value": on})] for name, on in features.items()}


def _unknown(lifecycle: SetLifecycle, kind: Kind, change: MemberChange) -> Iterator[Consequence]:
    """Before Rancher has started there is nothing to compare with, and the patch itself is the check."""
    if lifecycle.online and change.new and not change.live:
        names = [each["metadata"]["name"] for each in lifecycle.api.list(kind, metadata_only=True)]
        if names:
            hint = nearest(change.new[0]["metadata"]["name"], names)
            yield refusal(change.key, f"this Rancher has none of that name; {hint}")


class SettingLifecycle(SetLifecycle):
    rules = {SETTING.kind: {f"value {DELETED}": ASSESSED}}
    awaited = ()

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        yield from _unknown(self, SETTING, change)
        old, new, live = change.of(SETTING)
        name, was = change.key.removeprefix("setting "), dig(live or old, "value")
        if new is None:
            yield Consequence(Level.NOTICE, "goes back to Rancher's default", change.key)
        elif new["value"] in (was, MASK):
            return
        elif live:
            yield from self._overwrite(change, live, ours=old is not None)
            if name == system_agent.DEFAULT and new["value"] not in ("", "true"):
                yield from system_agent.switch_off_effects(self.api, system_agent.DEFAULT)
        if name == "server-url" and new and was:
            yield Consequence(Level.DISRUPTIVE, NEW_URL, change.key)
        elif name not in ("server-url", system_agent.DEFAULT) and not _HARMLESS.fullmatch(name):
            yield unjudged(change.key, ["changing its value"])

    def _overwrite(self, change: MemberChange, live: Object, *, ours: bool) -> Iterator[Consequence]:
        name = live["metadata"]["name"]
        if live.get("source") == "env":
            yield refusal(
                change.key, "is fixed by Rancher's environment; change it where Rancher is installed"
            )
        elif name == "server-url" and live.get("value") and (clusters := registered_clusters(self.api)):
            reason = f"agents dial {setting(self.api, name)}, so this would cut off {abbreviate(clusters)}; put it back"
            yield refusal(change.key, reason)
        elif live.get("value") not in (None, "", live.get("default")) and not (ours or self.settings.adopt):
            yield refusal(change.key, "has another value already; set `adopt: true` to overwrite it")


class FeatureLifecycle(SetLifecycle):
    """With `if_exists`, a flag that somebody has set the other way is refused unless it is adopted."""

    rules = {FEATURE.kind: {f"spec.value {DELETED}": ASSESSED}}
    awaited = ()

    @property
    def _defers(self) -> bool:
        return bool(self.settings.if_exists) and not self.settings.adopt

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        yield from _unknown(self, FEATURE, change)
        old, new, live = change.of(FEATURE)
        wanted, locked = dig(new, "spec", "value"), dig(live, "status", "lockedValue")
        if change.key == f"feature {system_agent.FEATURE}" and is_on(live) and wanted is False:
            yield from system_agent.switch_off_effects(self.api, system_agent.FEATURE)
        if new and locked not in (None, wanted):
            yield refusal(change.key, f"Rancher has locked it {'on' if locked else 'off'}; leave it so")
        elif old is None and dig(live, "spec", "value") not in (None, wanted) and self._defers:
            yield refusal(change.key, f"was set the other way in Rancher; {self.settings.if_exists}")
        elif _switches(change) if live else old != new:
            yield from _switching(change)

    def write(self, change: MemberChange, apply: Apply) -> None:
        super().write(change, apply)
        if _restarts(change):
            time.sleep(_EXIT_DELAY)


def _switching(change: MemberChange) -> Iterator[Consequence]:
    _, new, live = change.of(FEATURE)
    name, wanted = change.key.removeprefix("feature "), dig(new, "spec", "value")
    if _restarts(change) if live else _RESTARTING.fullmatch(name):
        yield Consequence(Level.DISRUPTIVE, "restarts every Rancher pod at once", change.key)
    elif name == "token-hashing":
        if wanted:
            yield Consequence(Level.IRREVERSIBLE, "hashes every token, and cannot be turned off", change.key)
    elif name == "hide-local-auth-provider":
        if wanted:
            effect = "local users, admin included, cannot log in while an outside provider is on"
            yield Consequence(Level.DISRUPTIVE, effect, change.key)
    elif not _HARMLESS_FLAGS.fullmatch(name):
        yield unjudged(change.key, ["switching it"])


def _switches(change: MemberChange) -> bool:
    _, new, live = change.of(FEATURE)
    return live is not None and is_on({**live, "spec": dig(new, "spec", default={})}) != is_on(live)


def _restarts(change: MemberChange) -> bool:
    return _switches(change) and not dig(change.of(FEATURE).live, "status", "dynamic")
