"""Steps as changes by component and by host, spoke or object, with old and new values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, cast

from metalfleet.base.masking import MASK
from metalfleet.kube.apply.consequence_report import Takeover
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.apply.packed import described, is_edited
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.ids import load
from metalfleet.kube.objects import NAMESPACE, SECRET, Object, Ref, dig
from metalfleet.kube.resources.guard import GuardLifecycle, lifecycle_of
from metalfleet.kube.resources.hook import HookLifecycle
from metalfleet.kube.resources.provider import known
from metalfleet.kube.resources.released_inputs import is_hook
from metalfleet.kube.resources.state import (
    GUARD,
    HOOK,
    IDENTITY,
    OBJECT_SET,
    OURS,
    PRECHECK,
    RELEASE,
    STEP,
    WAIT,
    ResourceRecord,
    is_foreign,
)
from metalfleet.review.fields import NEW_SECRET, differences
from metalfleet.review.model import Action, Change, Field
from metalfleet.review.steps import EngineStep

_CLUSTER = "metalfleet:kube:Cluster"
_SHOWN = {
    IDENTITY: ("kubeconfig", "context", "uid"),
    PRECHECK: ("drift", "adopt", "version"),
    WAIT: ("params", "timeout"),
    STEP: ("stdin", "environment"),
}
"""The inputs worth showing. The others keep books, which nobody reviews."""
_JSON = ("params", "stdin")
_DIGEST = re.compile(r"-[0-9a-f]{8,}$")
"""How the name of a template ends that is replaced whenever its content changes."""


def counted(steps: Sequence[EngineStep]) -> dict[Action, int]:
    return dict(Counter(step.action for step in steps if step.action))


def changes_in(steps: Sequence[EngineStep], takeovers: Sequence[Takeover] = ()) -> tuple[Change, ...]:
    by_urn = {each.urn: each for step in steps for each in (step.old, step.new) if each}
    adopted = {(each.set_name, each.member): each.edits for each in takeovers}
    found: list[Change] = []
    for step in steps:
        if step.action:
            component = component_of(step.resource, by_urn)
            if step.resource.type == OBJECT_SET:
                found += _of_set(step, component, adopted)
            elif step.resource.type in (GUARD, HOOK) or is_hook(step.resource.inputs):
                found += _of_settings(step, component)
            else:
                found += _of_resource(step, component)
    # Several sets may declare one namespace.
    return tuple(change for change, _ in groupby(sorted(found, key=lambda change: change[:4])))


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
        if not resource.type.startswith(OURS):
            yield Change(component, kind, resource.name, action)
        return
    keeps_books = resource.type.startswith(OURS) or (resource.type == STEP and not is_foreign(resource))
    keys = step.differs & {*_SHOWN.get(resource.type, ())} if keeps_books else step.differs
    fields: list[Field] = []
    notes: list[str] = []
    for key in sorted(key for key in keys if not key.startswith("__")):
        old, new = (
            _decoded(each.inputs.get(key)) if key in _JSON else each.inputs.get(key)
            for each in (step.old, step.new)
        )
        if key == "drift":
            notes += map(_repair, (old or {}).values())
        elif key == "version" and resource.type == PRECHECK:
            # The release itself shows a new number.
            fields += differences(
                *({"version is named": bool(dig(_decoded(each), "named"))} for each in (old, new))
            )
        elif old is not None or new is not None:
            fields += differences({key: old}, {key: new}) or [Field(key, MASK, NEW_SECRET)]
    if fields or notes or step.replaces:
        yield Change(component, kind, resource.name, action, tuple(fields), tuple(notes))


def _repair(drift: str) -> str:
    return f"undoes a hand edit: {drift}"


def _of_settings(step: EngineStep, component: str) -> Iterator[Change]:
    """Of a Guard or a Hook."""
    name, action, old, new = step.resource.name, step.action, _lifecycle(step.old), _lifecycle(step.new)
    if action is None or (lifecycle := new or old) is None:
        return
    fields = []
    if old and new and step.old and step.new:
        fields = differences(_shown(old, step.old), _shown(new, step.new))
        if (
            "secrets" in step.differs
            and step.old.type == step.new.type
            and known(step.new.inputs.get("secrets"))
        ):
            fields.append(Field("its secrets", MASK, NEW_SECRET))
    if isinstance(lifecycle, HookLifecycle):
        if (writes := lifecycle.on_apply() if new else lifecycle.on_delete()) or fields:
            yield Change(component, "Hook", name, action, tuple(fields), tuple(writes))
    elif fields or (lifecycle.objects() and action != "change"):
        kind = next((obj["kind"] for obj in lifecycle.objects()), "Settings")
        yield Change(component, kind, name, action, tuple(fields))


def _lifecycle(resource: ResourceRecord | None) -> GuardLifecycle | None:
    """Its secrets read as `MASK`."""
    with suppress(ValueError):  # See `_decoded`.
        if resource:
            return cast("GuardLifecycle", lifecycle_of(resource.inputs | {"secrets": None}, None))
    return None


def _shown(lifecycle: GuardLifecycle, resource: ResourceRecord) -> dict[str, Any]:
    if isinstance(lifecycle, HookLifecycle):
        return lifecycle.settings.shown() | {"timeout": resource.inputs["timeout"]}
    return lifecycle.settings.shown() | next(iter(lifecycle.objects()), {})


def _of_set(
    step: EngineStep, component: str, adopted: Mapping[tuple[str, str], Sequence[Any]]
) -> Iterator[Change]:
    old, new = (each.inputs if each else {} for each in (step.old, step.new))
    before, after = old.get("members", {}), new.get("members", {})
    (old_shared, old_own), (new_shared, new_own) = (_settings(each, {*before, *after}) for each in (old, new))
    lifecycle = load((new or old)["rules"])
    for key in sorted({*before, *after}):
        own = differences(old_own.get(key), new_own.get(key))
        rotated = _secret_changes(new, key) > _secret_changes(old, key)
        drift = old.get("drift", {}).get(key)
        if before.get(key) == after.get(key) and not (rotated or drift or own):
            continue
        objects = _objects(after.get(key) or before[key])
        kind = objects[-1]["kind"] if objects else "Object"
        name = key.removeprefix(f"{kind} ")
        if key not in after:
            yield Change(component, kind, name, "remove")
        elif key not in before and (edits := adopted.get((step.resource.name, key))) is not None:
            yield Change(component, kind, name, "adopt", tuple(Field(*each) for each in edits))
        elif key not in before:
            yield Change(
                component, kind, name, "add", (), tuple(lifecycle.summary(objects[-1]) if objects else ())
            )
        else:
            fields = differences(_member(before[key], key, lifecycle), _member(after[key], key, lifecycle))
            fields += [*own, *[Field("its secrets", MASK, NEW_SECRET)] * rotated]
            if fields or drift or is_edited(before[key], after[key]):
                yield Change(
                    component, kind, name, "change", tuple(fields), (_repair(drift),) if drift else ()
                )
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
    """The thing itself comes last."""
    objects = _decoded(text)
    with suppress(KeyError, TypeError):
        if all(map(Ref.of, objects)):
            return sorted(objects, key=lambda obj: obj["kind"] not in (SECRET.kind, NAMESPACE.kind))
    return []


def _member(text: str, key: str, lifecycle: type[SetLifecycle]) -> Any:
    """The member's last object is the thing itself. The others go under labels that read alike for all."""
    if not (objects := _objects(text)):
        return {"content": text}
    *others, main = map(lifecycle.reviewed, objects)
    labels = [f"{obj['kind']} {obj['metadata']['name'].replace(key, '*', 1)}" for obj in others]
    stems = [_DIGEST.sub("", each) for each in labels]
    return main | dict(zip(stems if len({*stems}) == len(stems) else labels, others, strict=True))
