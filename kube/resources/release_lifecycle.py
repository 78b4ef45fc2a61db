"""What a new version or new values do to a Helm release."""

from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.base.versions import Versioned
from metalfleet.kube.edits import ASSESSED, Rule, changed, rows, rule_for
from metalfleet.kube.lifecycle import Change, Lifecycle, MemberChange, Settings
from metalfleet.kube.objects import Kind, without_none

HELM_RELEASE = Kind("metalfleet.io/v1", "HelmRelease")
"""No cluster has this kind. It stands for a release in `render` and in rules."""


class ReleaseSettings(Settings):
    chart: str | None = None
    source: str | None = None
    """Either is None where it is not known."""
    version: Versioned
    values: dict[str, Any]
    own_values: str = ""


class ReleaseLifecycle(Lifecycle):
    settings: ReleaseSettings

    def rule(self, kind: str, path: str) -> Rule:
        return rule_for(
            tuple(rows({kind: {self.settings.own_values: ASSESSED}})), kind, path.removeprefix("values.")
        )

    def upgrade(self, subject: str, old: ReleaseSettings) -> list[Consequence]:
        was, now = ([HELM_RELEASE.new(subject, values=_pruned(each.values))] for each in (old, self.settings))
        return self.judge(Change(old, self.settings, [MemberChange(subject, was, now)]))

    def assess(self, change: Change[ReleaseSettings]) -> Iterator[Consequence]:
        assert change.old
        [member], version, current = change.members, self.settings.version, change.old.version.value
        yield from version.refusals(current)
        if change.old.chart not in (None, self.settings.chart):
            effect = (
                f"goes from the chart {change.old.chart} to {self.settings.chart}, and loses what that lacks"
            )
            yield Consequence(Level.DISRUPTIVE, effect, member.key)
        elif current.removeprefix("v") != version.value.removeprefix("v"):
            level = Level.IRREVERSIBLE if version.one_minor or version.forward_only else Level.DISRUPTIVE
            yield Consequence(level, f"restarts to go from {current} to {version.value}", member.key)
        elif change.old.source not in (None, self.settings.source):
            effect = "is upgraded from another source, which restarts nothing if the chart is the same"
            yield Consequence(Level.NOTICE, effect, member.key)
        if any(changed(member.old[0], member.new[0])):
            yield Consequence(Level.DISRUPTIVE, "gets new values, which may restart it", member.key)


def _pruned(value: Any) -> Any:
    """Without the nulls and empty parts, of which Helm's record may lack some."""
    if isinstance(value, list | tuple):
        return [*map(_pruned, value)] or None
    if isinstance(value, dict):
        return without_none({key: _pruned(item) for key, item in value.items()}) or None
    return value
