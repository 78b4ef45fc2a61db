"""Renaming an instance. Its name is in that of every resource, so Pulumi would delete them all and start again."""

from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.resources.guard import Guard, GuardLifecycle
from metalfleet.stacks.component_config import ComponentConfig
from metalfleet.stacks.environment import Environment

_NAMES = "component-names"
"""The Guard that every component comes after."""


def former_name(environment: Environment, entry: ComponentConfig) -> str | None:
    """Unless it says otherwise, the first of a list is what the single instance was."""
    default = type(entry).model_fields["name"].default
    taken = any(default in (each.name, each.renamed_from) for each in environment.components)
    first = environment.of_key(entry.key)[0] is entry
    return entry.renamed_from or (default if first and not taken else None)


def guard_names(environment: Environment) -> Guard:
    names: dict[str, dict[str, str | None]] = {}
    for entry in environment.components:
        names.setdefault(entry.key, {})[entry.name] = former_name(environment, entry)
    renamed = {each.name: each.renamed_from for each in environment.components if each.renamed_from}
    return Guard(_NAMES, NamesLifecycle, Names(names=names, renamed_from=renamed), parent=None)


class Names(Settings):
    names: dict[str, dict[str, str | None]]
    """By key, each instance's name with its former one."""
    renamed_from: dict[str, str] = {}

    def shown(self) -> dict[str, Any]:
        return {"renamedFrom": self.renamed_from}

    @classmethod
    def upgrade(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        return {"names": saved}


class NamesLifecycle(GuardLifecycle):
    settings: Names

    def assess(self, change: Change[Names]) -> Iterator[Consequence]:
        if not (change.old and change.new):
            return
        for key, now in change.new.names.items():
            before = change.old.names.get(key, {})
            added = [name for name in now if name not in before and now[name] not in before]
            followed = {former for name, former in now.items() if name not in before}
            gone = sorted(before.keys() - now.keys() - followed)
            for name in added if gone else ():
                yield refusal(
                    f"{key} {name}",
                    f"would be built while {abbreviate(gone)} is torn down. If it is the same one, set "
                    f"`renamedFrom: {gone[0]}` on it; if not, remove with one `up` and add with the next",
                )
