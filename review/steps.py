"""What happens to each Pulumi resource, and the consequences that no provider's `check` reports."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from metalfleet.base.consequence import Consequence, Level
from metalfleet.kube.apply.consequence_report import Located
from metalfleet.kube.resources.removal import Connect, release_subject, removal_consequences
from metalfleet.kube.resources.state import FINALIZER, OBJECT_SET, RELEASE, ResourceRecord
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
    """The consequences of deletions, and of changes to Helm releases."""
    declared = [step.new for step in steps if step.new]
    gone = [step.resource for step in steps if step.new is None]
    yield from removal_consequences(
        gone, (each.inputs for each in declared if each.type == OBJECT_SET), connect
    )
    clusters = {each.name: each.inputs.get("cluster") for each in declared if each.type == FINALIZER}
    for step in steps:
        if step.new and step.new.type == RELEASE and (step.replaces or "values" in step.differs):
            effect = (
                "is uninstalled and installed again"
                if step.replaces
                else "gets new values, which may restart it"
            )
            yield (
                Consequence(Level.DISRUPTIVE, effect, release_subject(step.new)),
                clusters.get(step.new.name),
            )
