"""What a `pulumi` command line asks for, as far as that decides which resources are deleted or replaced."""

import argparse
import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from metalfleet.kube.resources.state import ResourceRecord

_VERBS = {
    **dict.fromkeys(("up", "update", "preview", "pre", "watch"), "up"),
    **dict.fromkeys(("destroy", "down", "dn"), "destroy"),
    "refresh": "refresh",
}
OPTION_PREFIX = "PULUMI_OPTION_"
"""A variable with this prefix stands for a flag that is not on the command line."""


@dataclass(frozen=True)
class CommandLine:
    verb: str = ""
    """`up`, also for a preview; `destroy`; `refresh`; or empty for any other."""
    stack: str | None = None
    targets: Sequence[str] = ()
    excludes: Sequence[str] = ()
    replaces: Sequence[str] = ()
    switches: frozenset[str] = frozenset()
    """The long flags that are on, such as `target-dependents`."""

    @classmethod
    def parse(cls, arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> Self:
        """:param variables: The `OPTION_PREFIX` variables that this version of Pulumi obeys."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        # Each is listed so that its value is not taken for the verb, and so that `-ys prod` can be split.
        valued = ("-s --stack", "-t --target", "-x --exclude", "--replace", "--target-replace", "-C --cwd")
        for names in (*valued, "-m --message", "-c --config", "-p --parallel", "-v --verbose"):
            parser.add_argument(*names.split(), action="append", nargs="?", const="", default=[])
        for letter in "defjqQry":
            parser.add_argument(f"-{letter}", action="store_true")
        # Pulumi takes `-r=true`, which argparse does not.
        given, rest = parser.parse_known_args(
            [re.sub(r"^(-\w+)=(true|false)$", r"\1", word) for word in arguments]
        )
        switches = {word[2:].removesuffix("=true") for word in rest if word.startswith("--")}
        for variable, value in (variables or {}).items():
            name = variable.removeprefix(OPTION_PREFIX).lower()
            flag = name.replace("_", "-")
            if getattr(given, name, None) == [] and value:
                setattr(given, name, next(csv.reader([value])))
            elif value.lower() in ("true", "1") and f"{flag}=false" not in switches:
                switches.add(flag)
        return cls(
            next((_VERBS[word] for word in rest if word in _VERBS), ""),
            given.stack[-1] if given.stack else None,
            (*given.target, *given.target_replace),
            tuple(given.exclude),
            (*given.replace, *given.target_replace),
            frozenset(switches),
        )

    @property
    def is_partial(self) -> bool:
        return bool(self.targets or self.excludes)

    def replaces_urn(self, urn: str) -> bool:
        return _matches(self.replaces, urn)

    def may_delete(self, state: Sequence[ResourceRecord]) -> list[ResourceRecord]:
        """The resources that the flags leave open to deletion. `state` has each after those that it needs."""
        chosen = self._selected(state, self.targets, "target-dependents")
        spared = self._selected(state, self.excludes, "exclude-dependents")
        for each in reversed(state):
            if each.urn in spared or (each.protect and "exclude-protected" in self.switches):
                spared.update((each.urn, each.parent, *each.dependencies))
        return [each for each in state if (each.urn in chosen or not self.targets) and each.urn not in spared]

    def _selected(
        self, state: Sequence[ResourceRecord], patterns: Sequence[str], dependents: str
    ) -> set[str]:
        found: set[str] = set()
        for each in state if patterns else ():
            follows = dependents in self.switches and not found.isdisjoint((each.parent, *each.dependencies))
            if follows or _matches(patterns, each.urn):
                found.add(each.urn)
        return found


def _matches(patterns: Iterable[str], urn: str) -> bool:
    """In a pattern, `**` stands for any text and `*` for any without a colon."""
    return any(
        re.fullmatch(re.escape(each).replace(r"\*\*", ".*").replace(r"\*", "[^:]*"), urn) for each in patterns
    )
