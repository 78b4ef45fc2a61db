"""What happens to each Pulumi resource, and the consequences that no provider's `check` reports."""

import base64
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from metalfleet.kube.consequence import Consequence, Level, refusal
from metalfleet.kube.dynamic import Inputs, Provider
from metalfleet.kube.oversight import Located
from metalfleet.review.model import Action
from metalfleet.stacks.rehearsal import Declared
from metalfleet.stacks.rendering import RELEASE

if TYPE_CHECKING:
    from metalfleet.kube.api import Api

OURS = "pulumi-python:dynamic/metalfleet:"
"""How the type of each of metalfleet's dynamic resources starts."""
RECEIPT = f"{OURS}ReleaseReceipt"


class Step(NamedTuple):
    old: Declared | None
    new: Declared | None
    differs: frozenset[str] = frozenset()
    """The inputs that differ, which masked secrets would not show."""
    replaces: bool = False

    @property
    def resource(self) -> Declared:
        resource = self.new or self.old
        assert resource is not None
        return resource

    @property
    def action(self) -> Action | None:
        if not (self.old and self.new):
            return "add" if self.new else "remove"
        return "replace" if self.replaces else "change" if self.differs else None


def provider_of(resource: Declared) -> Provider | None:
    """The provider of one of metalfleet's dynamic resources, loaded as Pulumi loads it."""
    if not resource.type.startswith(OURS):
        return None
    provider: Provider = pickle.loads(base64.b64decode(resource.inputs["__provider"]))
    return provider


def unchecked(steps: Sequence[Step], connect: Callable[[Declared], "Api | None"]) -> Iterator[Located]:
    """The consequences of deletions, and of changes to Helm releases."""
    receipts = {step.resource.name: step.resource.inputs for step in steps if step.resource.type == RECEIPT}
    gone = {step.resource.urn for step in steps if step.new is None}
    for step in steps:
        resource = step.resource
        cluster = resource.inputs.get("cluster")
        if step.new is None and resource.protect:
            yield protected(resource.name), cluster
        if step.new is None and (resource.retain_on_delete or resource.deleted_with in gone):
            continue
        if resource.type == RELEASE:
            receipt = receipts.get(resource.name, {})
            subject = f"Helm release {resource.inputs['namespace']}/{resource.inputs['name']}"
            if effect := _release_effect(step, receipt):
                yield Consequence(Level.DISRUPTIVE, effect, subject), receipt.get("cluster")
        elif step.new is None and (provider := provider_of(resource)):
            api = connect(resource) if provider.reads_cluster(resource.inputs) else None
            yield from ((each, cluster) for each in provider.consequences(resource.inputs, {}, api))


def protected(name: str) -> Consequence:
    return refusal(
        name, "is protected against removal; put it back, or lift the protection with one `up` beforehand"
    )


def _release_effect(step: Step, receipt: Inputs) -> str | None:
    if step.new is None:
        spared = ", unless something that stays still needs it" if receipt.get("neededWhile") else ""
        return f"is uninstalled{spared}"
    if step.replaces:
        return "is uninstalled and installed again"
    return "gets new values, which may restart it" if "values" in step.differs else None
