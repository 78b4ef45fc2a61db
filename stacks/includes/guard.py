"""Refuses a run in which settings are gone because their file is no longer included."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.resources.guard import Guard, GuardLifecycle
from metalfleet.stacks.includes.files import DROPPED
from metalfleet.stacks.includes.layered import Layered, read
from metalfleet.stacks.includes.merge import shown
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.stack_file import INCLUDE

_DEPTH = 5
"""Down to the fields of a host in one instance of several."""


class Included(Settings):
    stack: str = ""
    files: dict[str, list[list[str]]] = {}
    """By included file, the addresses of the stack's settings that come from it."""
    dropped: list[str] = []

    def shown(self) -> dict[str, Any]:
        return {}


def included(config: Mapping[str, Any] | None, stack: str = "") -> Included:
    if not isinstance(config, Layered):
        return Included(stack=stack)
    given: dict[str, set[tuple[str, ...]]] = {file.path: set() for file in config.files}
    for _, address, node in config.root.walk():
        if node.origin.file in given:
            given[node.origin.file].update(address[:length] for length in range(1, _DEPTH + 1))
    files = {file.name: [[*at] for at in sorted(given[file.path])] for file in config.files}
    return Included(stack=stack, files=files, dropped=sorted(config.dropped))


def guard_includes(config: Mapping[str, Any] | None, stack: str) -> Guard:
    """Every stack has one, as a stack that has lost its `include` looks like any other."""
    return Guard("includes", IncludesLifecycle, included(config, stack), parent=None)


def losses(old: Included, new: Included, now: Layered | None) -> Iterator[Consequence]:
    """A file may go if other files have its settings, or a null removes them."""
    held, removed = (_addresses(now), now.removed) if now is not None else (set(), {})
    for name in sorted(old.files.keys() - new.files.keys() - {*new.dropped}):
        lost = [
            shown(at)
            for at in map(tuple, old.files[name])
            if at not in held and at not in removed and (len(at) == 1 or at[:-1] in held)
        ]
        if lost:
            yield refusal(
                name,
                f"is no longer included, and the stack would lose {abbreviate(lost)}. Put it back in {INCLUDE} "
                f"or, to go without those, list it there as `- {DROPPED}: PATH`",
            )


def _addresses(config: Layered) -> set[tuple[str, ...]]:
    return {each.address for each in config.root.walk() if len(each.address) <= _DEPTH}


class IncludesLifecycle(GuardLifecycle):
    settings: Included

    def assess(self, change: Change[Included]) -> Iterator[Consequence]:
        if change.old and change.new and change.old.files.keys() - change.new.files.keys():
            # Read here, since a Guard that held all of a stack's addresses would change with every edit.
            now = None
            with suppress(Failure):
                now = read(Project.around(Path()).stack_file(change.new.stack))
            yield from losses(change.old, change.new, now)
