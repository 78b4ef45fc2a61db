"""What happens to each Pulumi resource, and the consequences that no provider's `check` reports."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from metalfleet.base.consequence import unjudged
from metalfleet.kube.apply.consequence_report import Located
from metalfleet.kube.resources.removal import Connect, removal_consequences
from metalfleet.kube.resources.state import (
    OURS,
    PRECHECK,
    RELEASE,
    ResourceRecord,
    is_foreign,
)
from metalfleet.review.model import Action


class EngineStep(NamedTuple):
    old: ResourceRecord | None
    new: ResourceRecord | None
    differs: frozenset[str] = frozenset()
    """The inputs that differ, which masked secrets would not show."""
    replaces: bool = False

    @property
    def resource(self) -> ResourceRecord:
        resource = self.new or self.old
        assert resource is not None
        return resource

    @property
    def action(self) -> Action | None:
        if not (self.old and self.new):
            return "add" if self.new else "remove"
        return "replace" if self.replaces else "change" if self.differs else None


def unchecked(steps: Sequence[EngineStep], connect: Connect | None) -> Iterator[Located]:
    """The consequences of deletions, and of changes to a user's own resources."""
    declared = [step.new for step in steps if step.new]
    gone = [step.resource for step in steps if step.new is None]
    yield from removal_consequences(
        gone, [each.inputs for each in declared if each.type.startswith(OURS)], connect
    )
    ours = {each.name for each in declared if each.type == PRECHECK}
    for step in steps:
        resource = step.resource
        is_theirs = is_foreign(resource) or (resource.type == RELEASE and resource.name not in ours)
        if is_theirs and step.action in ("change", "replace"):
            edits = (
                ["replacing it"] if step.replaces else [f"changing `{key}`" for key in sorted(step.differs)]
            )
            yield unjudged(f"{resource.type} {resource.name}", edits), None
