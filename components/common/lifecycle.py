"""What the lifecycles of several components share: fields that cannot change, versions, and pools of machines."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.model import Problem
from metalfleet.base.versions import Versioned
from metalfleet.kube.edits import cannot_change
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.resources.guard import GuardLifecycle


class ComponentSettings(Settings):
    immutable: dict[str, Any] = {}
    recorded: dict[str, Any] = {}
    """Each has the fields with that mark; see `marks`."""
    versions: list[Versioned] = []
    unworkable: list[tuple[str, str]] = []
    """Settings that load and are refused: the path of each, and why."""

    def refusing(self, problems: Iterable[Problem]) -> Self:
        found = [*map(tuple, problems)]
        return self.model_copy(update={"unworkable": found}) if found else self

    def shown(self) -> dict[str, Any]:
        fields = super().shown()
        del fields["immutable"], fields["recorded"], fields["versions"], fields["unworkable"]
        versions = {each.setting: each.named or f"{each.default} by default" for each in self.versions}
        return fields | self.immutable | self.recorded | versions


class ComponentLifecycle(GuardLifecycle):
    settings: ComponentSettings

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from (refusal(*each) for each in (change.new.unworkable if change.new else ()))
        if change.old and change.new:
            yield from immutable_edits(change.old.immutable, change.new.immutable)
            applied = {each.setting: each.value for each in change.old.versions}
            for version in change.new.versions:
                yield from version.refusals(applied.get(version.setting))


def immutable_edits(
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    way_out: str = "remove the component on purpose and declare it anew",
) -> Iterator[Consequence]:
    for path in new:
        if path in old and old[path] != new[path]:
            yield refusal(path, cannot_change(old[path], new[path], way_out))


def pool_effects(pool: str, was: int, now: int, *, rebuilt: bool, at_once: int = 1) -> Iterator[Consequence]:
    """For a pool of machines that goes from one size to another. A machine's own disks go with it."""
    if (fewer := was - now) > 0:
        effect = f"drains and deletes {fewer} of its machines, with the data on their own disks"
        yield Consequence(Level.DESTRUCTIVE, effect, pool)
    if rebuilt and was and now:
        pace = "one" if at_once == 1 else f"up to {at_once}"
        effect = f"its machines are replaced {pace} at a time, and the data on their own disks is lost"
        yield Consequence(Level.DESTRUCTIVE, effect, pool)
