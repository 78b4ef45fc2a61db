"""A review as data."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from metalfleet.base.consequence import Consequence, Level
from metalfleet.kube.apply.consequence_report import Located

Action = Literal["add", "adopt", "change", "replace", "remove"]


class Field(NamedTuple):
    """One changed value. None stands for an absent one, and a secret reads as `[secret]`."""

    path: str
    old: Any
    new: Any


class Change(NamedTuple):
    component: str
    """The component's name, or `cluster NAME` for what the components on a cluster share."""
    kind: str
    name: str
    """Of the host, spoke, release or object."""
    action: Action
    fields: tuple[Field, ...] = ()
    """For an adoption, the old values are the live ones."""
    notes: tuple[str, ...] = ()
    """What no field shows, such as the writes of a Hook."""


@dataclass(frozen=True)
class Review:
    stack: str
    consequences: tuple[Consequence, ...] = ()
    """Worst first."""
    changes: tuple[Change, ...] = ()
    resources: Mapping[Action, int] = field(default_factory=dict)
    """How many of Pulumi's resources change, waits and other bookkeeping included."""
    unknown: tuple[str, ...] = ()
    """What this review could not know."""
    error: str | None = None
    """Why there is no review."""
    base: str | None = None
    """The revision that was compared with; None after a real preview."""
    graph: str | None = None
    """Mermaid, with the changed parts marked."""
    notes: tuple[str, ...] = ()
    """What the inventories hold that was left out. They are no part of the fingerprint."""

    @property
    def changed(self) -> bool:
        """A notice alone, such as of a certificate that ends, tells of what is so already."""
        return bool(self.resources or self.changes or self.at_least(Level.DISRUPTIVE))

    @property
    def worst(self) -> Level | None:
        return max((each.level for each in self.consequences), default=None)

    def at_least(self, level: Level) -> list[Consequence]:
        return [each for each in self.consequences if each.level >= level]

    @property
    def fingerprint(self) -> str:
        """The same for the same consequences, and `none` if there are none or nothing changes."""
        if self.error is not None:
            return "failed"
        text = json.dumps(sorted(self.consequences))
        return (
            hashlib.sha256(text.encode()).hexdigest()[:32] if self.consequences and self.changed else "none"
        )

    def as_json(self) -> str:
        document = {
            "stack": self.stack,
            "base": self.base,
            "error": self.error,
            "changed": self.changed,
            "worst": self.worst and self.worst.name.lower(),
            "fingerprint": self.fingerprint,
            "consequences": [
                {**each._asdict(), "level": each.level.name.lower()} for each in self.consequences
            ],
            "changes": [
                {**change._asdict(), "fields": [each._asdict() for each in change.fields]}
                for change in self.changes
            ],
            "resources": dict(self.resources),
            "unknown": self.unknown,
            "notes": self.notes,
            "graph": self.graph,
        }
        return json.dumps(document, indent=2)


def in_order(found: Iterable[Located]) -> tuple[Consequence, ...]:
    """Worst first. Where several clusters have the same consequence, each subject names its cluster."""
    clusters: dict[Consequence, set[str | None]] = {}
    for consequence, cluster in found:
        clusters.setdefault(consequence, set()).add(cluster)
    named = {
        each._replace(subject=f"{each.subject} on {cluster}") if cluster and len(where) > 1 else each
        for each, where in clusters.items()
        for cluster in where
    }
    return tuple(sorted(named, key=lambda each: (-each.level, each.effect, each.subject)))
