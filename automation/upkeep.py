"""What wears out with no edit: certificates, and whatever a Guard or a Hook watches, such as backups."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from metalfleet.automation.state import SavedStack
from metalfleet.base.certificates import Ending, ending
from metalfleet.components.common.fields import leaves
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.packed import unpack
from metalfleet.kube.apply.set_state import SetState
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.guard import lifecycle_of, secrets_of
from metalfleet.kube.resources.hook import scrubbing
from metalfleet.kube.resources.state import GUARD, HOOK, IDENTITY, OBJECT_SET, ResourceRecord

_PEM = "-----BEGIN CERTIFICATE"
_ENCODED = base64.b64encode(_PEM[:21].encode()).decode()


def resources(saved: SavedStack) -> list[ResourceRecord]:
    return [
        each
        for each in saved.resources
        if each.type in (IDENTITY, OBJECT_SET, GUARD, HOOK) and "kubeconfig" in each.inputs
        if not (each.superseded or sites.is_placeholder(each.inputs))
    ]


def watched(resource: ResourceRecord, saved: SavedStack) -> dict[str, State]:
    """It asks the resource's cluster."""
    if resource.type not in (GUARD, HOOK):
        return {}
    with scrubbing(secrets_of(resource.inputs)):
        return dict(lifecycle_of(resource.inputs, saved.connect(resource.inputs)).health())


def certificates(resource: ResourceRecord, saved: SavedStack) -> dict[str, State]:
    """Those that were applied, and those of a cluster's kubeconfig. The cluster need not answer."""
    return dict(map(State.of_certificate, _ending(resource, saved)))


def _ending(resource: ResourceRecord, saved: SavedStack) -> Iterator[Ending]:
    inputs = resource.inputs
    if resource.type == IDENTITY:
        text = kubeconfig.certificates(saved.located(inputs["kubeconfig"]), inputs.get("context"))
        yield from ending(f"the kubeconfig of {inputs['cluster']}", text)
    elif resource.type == HOOK:
        yield from _within(inputs["what"], unpack(inputs["settings"], secrets_of(inputs)))
    elif resource.type == OBJECT_SET:
        state = SetState(inputs)
        for key, public in state.members.items():
            if any(mark in text for text in (public, str(state.secrets(key))) for mark in (_PEM, _ENCODED)):
                yield from _within(key, state.objects(key))


def _within(where: str, data: Any) -> Iterator[Ending]:
    for text in (value for _, value in leaves(data) if isinstance(value, str)):
        with suppress(ValueError):
            yield from ending(where, base64.b64decode(text).decode() if text.startswith(_ENCODED) else text)
