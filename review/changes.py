"""Steps as changes by component and by host, spoke or object, with old and new values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from metalfleet.base.masking import MASK
from metalfleet.kube.apply.lifecycle import Lifecycle
from metalfleet.kube.apply.packed import described, is_edited
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.ids import load
from metalfleet.kube.objects import Object, Ref
from metalfleet.kube.resources.state import (
    IDENTITY,
    OBJECT_SET,
    OURS,
    PRECHECK,
    RELEASE,
    STEP,
    ResourceRecord,
)
from metalfleet.review.fields import NEW_SECRET, differences
from metalfleet.review.model import Action, Change, Field
from metalfleet.review.steps import EngineStep
from metalfleet.stacks.names import NAMES

_CLUSTER = "metalfleet:kube:Cluster"
_FILES = f"{OURS}InstallerFiles"
_SETTINGS = {
    f"{OURS}Guard": ("record",),
    IDENTITY: ("kubeconfig", "context", "uid"),
    PRECHECK: ("drift",),
    _FILES: ("installer", "content"),
    STEP: ("stdin", "environment"),
}
"""The inputs worth showing. Our other dynamic resources wait and keep books, which nobody reviews."""
_DIGEST = re.compile(r"-[0-9a-f]{8,}$")
"""How the name of a template ends that is replaced whenever its content changes."""


def counted(steps: Sequence[EngineStep]) -> dict[Action, int]:
    return dict(Counter(step.action for step in steps if step.action))


def changes_in(steps: Sequence[EngineStep]) -> tuple[Change, ...]:
    by_urn = {each.urn: each for step in steps for each in (step.old, step.new) if each}
    found: list[Change] = []
    for step in steps:
        if step.action and step.resource.name != NAMES:
            component = component_of(step.resource, by_urn)
            describe = _of_set if step.resource.type == OBJECT_SET else _of_resource
            found += describe(step, component)
    return tuple(sorted(found, key=lambda change: change[:4]))


def component_of(resource: ResourceRecord, by_urn: Mapping[str, ResourceRecord]) -> str:
    """The name of its outermost component."""
    while (parent := by_urn.get(resource.parent)) and parent.parent:
        resource = parent
    return f"cluster {resource.name}" if resource.type == _CLUSTER else resource.name


def _of_resource(step: EngineStep, component: str) -> Iterator[Change]:
    resource, action = step.resource, step.action
    assert action is not None
    if not resource.inputs or resource.type.startswith("pulumi:providers:"):
        return
    kind = "Helm release" if resource.type == RELEASE else resource.type.rpartition(":")[2]
    if not (step.old and step.new):
        if resource.type == _FILES or not resource.type.startswith(OURS):
            yield Change(component, kind, resource.name, action)
        return
    keeps_books = resource.type.startswith(OURS) or resource.type == STEP
    keys = step.differs & {*_SETTINGS.get(resource.type, ())} if keeps_books else step.differs
    fields: list[Field] = []
    for key in sorted(key for key in keys if not key.startswith("__")):
        old, new = (each.inputs.get(key) for each in (step.old, step.new))
        if key == "record":
            kind = "Settings"
            fields += differences(_guarded(old), _guarded(new))
        elif old is not None or new is not None:
            # A Step's plan is JSON text.
            old, new = (_decoded(each) if key == "stdin" else each for each in (old, new))
            fields += differences({key: old}, {key: new}) or [Field(key, MASK, NEW_SECRET)]
    if fields or step.replaces:
        yield Change(component, kind, resource.name, action, tuple(fields))


def _guarded(record: Any) -> Any:
    """A Guard's record under the names that the user knows."""
    if not isinstance(parts := _decoded(record), dict):
        return {"record": record}
    versions = {
        name: each.get("named") or each.get("default") for name, each in parts.pop("versions", {}).items()
    }
    return versions | {key: value for part in parts.values() for key, value in part.items()}


def _of_set(step: EngineStep, component: str) -> Iterator[Change]:
    old, new = (each.inputs if each else {} for each in (step.old, step.new))
    before, after = old.get("members", {}), new.get("members", {})
    (old_shared, old_own), (new_shared, new_own) = (_settings(each, {*before, *after}) for each in (old, new))
    for key in sorted({*before, *after}):
        own = differences(old_own.get(key), new_own.get(key))
        rotated = _secret_changes(new, key) > _secret_changes(old, key)
        drift = old.get("drift", {}).get(key)
        if before.get(key) == after.get(key) and not (rotated or drift or own):
            continue
        objects = _objects(after.get(key) or before[key])
        kind = objects[-1]["kind"] if objects else "Object"
        name = key.removeprefix(f"{kind} ")
        if key not in before or key not in after:
            yield Change(component, kind, name, "add" if key in after else "remove")
            continue
        lifecycle = load(new["rules"])
        fields = differences(_member(before[key], key, lifecycle), _member(after[key], key, lifecycle))
        fields += own
        if rotated:
            fields.append(Field("its secrets", MASK, NEW_SECRET))
        if drift:
            fields.append(Field("drift", drift, None))
        if fields or is_edited(before[key], after[key]):
            yield Change(component, kind, name, "change", tuple(fields))
    if old and new and (fields := differences(old_shared, new_shared)):
        yield Change(component, "Settings", step.resource.name, "change", tuple(fields))


def _settings(inputs: Inputs, members: set[str]) -> tuple[Any, dict[str, dict[str, Any]]]:
    """Those of the whole set, and by member those that name members. One edit to forty then reads as one line."""
    if not isinstance(settings := _decoded(inputs.get("settings", "{}")), dict):
        return settings, {}
    shared, own = {}, defaultdict[str, dict[str, Any]](dict)
    for name, value in settings.items():
        if isinstance(value, dict | list) and all(isinstance(key, str) and key in members for key in value):
            for key in value:
                own[key][name] = value[key] if isinstance(value, dict) else True
        else:
            shared[name] = value
    return shared, own


def _secret_changes(inputs: Inputs, key: str) -> int:
    return int(inputs.get("secretChanges", {}).get(key, 0))


def _decoded(text: Any) -> Any:
    # Pulumi blanks a secret wherever its text occurs, which can leave something that is not JSON.
    with suppress(json.JSONDecodeError, TypeError):
        return described(text)
    return text


def _objects(text: str) -> list[Object]:
    objects = _decoded(text)
    with suppress(KeyError, TypeError):
        if all(map(Ref.of, objects)):
            return list(objects)
    return []


def _member(text: str, key: str, lifecycle: type[Lifecycle]) -> Any:
    """The member's last object is the thing itself. The others go under labels that read alike for all."""
    if not (objects := _objects(text)):
        return {"content": text}
    *others, main = map(lifecycle.reviewed, objects)
    labels = [f"{obj['kind']} {obj['metadata']['name'].replace(key, '*', 1)}" for obj in others]
    stems = [_DIGEST.sub("", each) for each in labels]
    return main | dict(zip(stems if len({*stems}) == len(stems) else labels, others, strict=True))
