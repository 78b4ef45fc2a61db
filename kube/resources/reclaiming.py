"""What `metalfleet reclaim` tells the program, the providers and the Steps, which run in processes of their own.

A first preview only lists what the program declares. The runs after it use that list to find the lost state's
token on each cluster, and judge what they create as something that was applied before.
"""

import os
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pydantic import BaseModel

VARIABLE = "METALFLEET_RECLAIM"
"""The path of a file that holds a `Reclaim`."""
_writing = threading.Lock()


class Declared(BaseModel):
    """What one resource, or a whole program, has on a cluster."""

    cluster: str = ""
    sets: dict[str, list[str]] = {}
    """By name, the members of each."""
    objects: set[str] = set()
    """The identities of the objects that only one stack can have."""
    releases: set[str] = set()
    """As `namespace/name`."""
    recovered: dict[str, dict[str, str]] = {}
    """By Guard, what the lost state knew and the cluster shows."""


class Reclaim(BaseModel):
    id: str
    """Random. It tells the new state from the lost one, should that turn up again."""
    stack: str
    list_to: Path | None = None
    """For the first preview: the file that takes a line for each `Declared`."""
    logins: dict[str, dict[str, str]] = {}
    """By cluster, the `kubeconfig` and `context` that stand in for a login that was in the lost state."""
    living: dict[str, str] = {}
    """By token, the other stacks that have a state."""
    declared: dict[str, Declared] = {}
    """By cluster."""

    def on(self, cluster: str) -> Declared:
        return self.declared.get(cluster) or Declared(cluster=cluster)

    def recovered(self, guard: str) -> dict[str, str]:
        return next((each.recovered[guard] for each in self.declared.values() if guard in each.recovered), {})

    def note(self, declared: Declared) -> None:
        assert self.list_to
        with _writing, self.list_to.open("a", encoding="utf-8") as stream:
            stream.write(declared.model_dump_json() + "\n")


def by_cluster(lines: Iterable[str]) -> dict[str, Declared]:
    """What the first preview has noted."""
    found: dict[str, Declared] = {}
    for each in map(Declared.model_validate_json, lines):
        whole = found.setdefault(each.cluster, Declared(cluster=each.cluster))
        whole.sets |= each.sets
        whole.objects |= each.objects
        whole.releases |= each.releases
        whole.recovered |= each.recovered
    return found


def current() -> Reclaim | None:
    """None in any run that `metalfleet reclaim` has not started."""
    return _read(file) if (file := os.environ.get(VARIABLE)) else None


@cache
def _read(file: str) -> Reclaim:
    return Reclaim.model_validate_json(Path(file).read_bytes())
