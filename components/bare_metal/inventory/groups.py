"""Settings for the hosts that have certain labels or names."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from metalfleet.base.model import Model, Problem
from metalfleet.components.bare_metal.inventory.layers import Layer, Written, as_layer
from metalfleet.components.common.fields import Labels, matching

_Pattern = Annotated[str, matching(r"[-a-z0-9.*?!\[\]]+", "a name in lower case, or a pattern such as r1-*")]


class HostMatch(Model):
    """A host must have all the labels, and one of the names."""

    labels: Labels = Field(default_factory=dict)
    """The host's own, or those from the defaults or an earlier group."""
    names: list[_Pattern] = Field(default_factory=list)
    """Each may hold `*`, `?` and `[0-9]`."""

    def problems(self) -> Iterator[Problem]:
        if not (self.labels or self.names):
            yield Problem("", "needs `labels` or `names`; settings for every host belong in hostDefaults")


class HostGroup(Model):
    """Settings for some of the hosts."""

    match: HostMatch
    settings: Annotated[Layer, AfterValidator(as_layer), Written("defaults")]
    """What would disturb a server never reaches a running one."""


def memberships(
    groups: Sequence[HostGroup], defaults: Layer, hosts: Sequence[tuple[Layer, Layer]]
) -> tuple[list[tuple[int, ...]], list[Problem]]:
    """The groups of each host, which is given as its entry and its override. What matches nothing is a problem."""
    joined: list[tuple[int, ...]] = [()] * len(hosts)
    problems: list[Problem] = []
    if not groups:
        return joined, problems
    index = _Index(defaults, hosts)
    for number, group in enumerate(groups):
        at = f"hostGroups[{number}].match"
        choices = [index.labelled[label] for label in group.match.labels.items()]
        if group.match.names:
            named = [index.named(pattern) for pattern in group.match.names]
            choices.append(set().union(*named))
            problems += [
                Problem(f"{at}.names[{position}]", f"no host is called {pattern}; correct or remove it")
                for position, pattern in enumerate(group.match.names)
                if not named[position]
            ]
        members = set.intersection(*sorted(choices, key=len))
        if not members and (not group.match.names or choices[-1]):
            labels = ", ".join(f"{key}={value}" for key, value in group.match.labels.items())
            which = "none of the hosts with these names" if group.match.names else "no host"
            problems.append(Problem(f"{at}.labels", f"{which} has {labels}; correct it, or remove the group"))
        for host in members:
            joined[host] += (number,)
            if "labels" in group.settings:
                index.label(host, group.settings)
    return joined, problems


class _Index:
    """Finds a group's hosts without trying each, as a large fleet has a group for each rack."""

    def __init__(self, defaults: Layer, hosts: Sequence[tuple[Layer, Layer]]) -> None:
        self._hosts = hosts
        self._names = sorted((str(own.get("name")), host) for host, (own, _) in enumerate(hosts))
        self._shared: list[dict[str, str]] = [{} for _ in hosts]
        self.labelled: dict[tuple[str, str], set[int]] = defaultdict(set)
        for host in range(len(hosts)):
            self.label(host, defaults)

    def label(self, host: int, layer: Layer) -> None:
        """Lay shared settings under the host's own."""
        for label in _labels(self._shared[host], *self._hosts[host]).items():
            self.labelled[label].discard(host)
        self._shared[host] = _labels(self._shared[host], layer)
        for label in _labels(self._shared[host], *self._hosts[host]).items():
            self.labelled[label].add(host)

    def named(self, pattern: str) -> set[int]:
        start = re.split(r"[*?\[]", pattern)[0]
        first, last = (bisect_left(self._names, (each,)) for each in (start, f"{start}~"))
        return {host for name, host in self._names[first:last] if fnmatchcase(name, pattern)}


def _labels(under: dict[str, str], *layers: Layer) -> dict[str, str]:
    labels: dict[str, Any] = under
    for layer in layers:
        given = layer.get("labels", {})
        labels = labels | given if isinstance(given, dict) else {}
    return {key: value for key, value in labels.items() if isinstance(value, str)}
