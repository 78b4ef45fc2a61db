"""The step of an ObjectSet as a change for each of its members."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from metalfleet.base.masking import MASK
from metalfleet.kube.apply.consequence_report import Takeover
from metalfleet.kube.apply.lifecycle import SetLifecycle, part_label
from metalfleet.kube.apply.packed import described, is_edited
from metalfleet.kube.apply.pages import members_in
from metalfleet.kube.apply.set_state import Inputs, is_tried_again
from metalfleet.kube.ids import load
from metalfleet.kube.objects import NAMESPACE, SECRET, Object, Ref
from metalfleet.review.fields import NEW_SECRET, differences
from metalfleet.review.model import Change, Field
from metalfleet.review.steps import EngineStep

_DIGEST = re.compile(r"-[0-9a-f]{8,}$")
"""How the name of a template ends that is replaced whenever its content changes."""


def repair_note(drift: str | None) -> str:
    return (
        f"undoes a hand edit: {drift}" if drift else "overwrites what a hand edit or an unfinished run left"
    )


def set_changes(
    step: EngineStep, component: str, live: Mapping[tuple[str, str], Takeover]
) -> Iterator[Change]:
    old, new = (each.inputs if each else {} for each in (step.old, step.new))
    after = members_in(new)
    before = _with_successors(members_in(old), after)
    (old_shared, old_own), (new_shared, new_own) = (_settings(each, {*before, *after}) for each in (old, new))
    lifecycle = load((new or old)["rules"])
    is_detailed = lifecycle.is_detailed or (isinstance(new_shared, dict) and new_shared.get("patch"))
    for key in sorted({*before, *after}):
        own = differences(old_own.get(key), new_own.get(key))
        rotated = _secret_changes(new, key) > _secret_changes(old, key)
        drift, taken = old.get("drift", {}).get(key), live.get((step.resource.name, key))
        again = is_tried_again(old, new, key)
        if before.get(key) == after.get(key) and not (rotated or drift or own or taken or again):
            continue
        objects = _objects(after.get(key) or before[key])
        kind = objects[-1]["kind"] if objects else "Object"
        name = key.removeprefix(f"{kind} ")
        if key not in after:
            yield Change(component, kind, name, "remove")
        elif key not in before and taken and taken.is_adoption:
            yield Change(component, kind, name, "adopt", tuple(Field(*each) for each in taken.edits))
        elif key not in before:
            content = differences(None, _member(after[key], key, lifecycle)) if is_detailed else ()
            notes = lifecycle.summary(objects[-1]) if objects else ()
            yield Change(component, kind, name, "add", tuple(filter(_is_content, content)), tuple(notes))
        else:
            fields = differences(_member(before[key], key, lifecycle), _member(after[key], key, lifecycle))
            fields += [*own, *[Field("its secrets", MASK, NEW_SECRET)] * rotated]
            fields += [Field(f"{path} (live)", was, now) for path, was, now in (taken.edits if taken else ())]
            is_repair = drift or (taken and not taken.is_adoption)
            if fields or is_repair or again or is_edited(before[key], after[key]):
                notes = [repair_note(drift)] * bool(is_repair) + ["is tried again"] * again
                yield Change(component, kind, name, "change", tuple(fields), tuple(notes))
    if old and new and (fields := differences(old_shared, new_shared)):
        yield Change(component, "Settings", step.resource.name, "change", tuple(fields))


def _with_successors(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """`before`, with each template that is replaced under the key of the one that replaces it."""
    successors = {_DIGEST.sub("", key): key for key in after.keys() - before.keys() if _DIGEST.search(key)}
    return {
        key if key in after or not _DIGEST.search(key) else successors.pop(_DIGEST.sub("", key), key): text
        for key, text in before.items()
    }


def _is_content(field: Field) -> bool:
    return field.path not in ("apiVersion", "kind", "metadata.name", "metadata.namespace")


def _settings(inputs: Inputs, members: set[str]) -> tuple[Any, dict[str, dict[str, Any]]]:
    """Those of the whole set, and by member those that name members. One edit to forty then reads as one line."""
    if not isinstance(settings := decoded(inputs.get("settings", "{}")), dict):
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


def decoded(text: Any) -> Any:
    # Pulumi blanks a secret wherever its text occurs, which can leave something that is not JSON.
    with suppress(json.JSONDecodeError, TypeError):
        return described(text)
    return text


def _objects(text: str) -> list[Object]:
    """The thing itself comes last."""
    objects = decoded(text)
    with suppress(KeyError, TypeError):
        if all(map(Ref.of, objects)):
            return sorted(objects, key=lambda obj: obj["kind"] not in (SECRET.kind, NAMESPACE.kind))
    return []


def _member(text: str, key: str, lifecycle: type[SetLifecycle]) -> Any:
    """The member's last object is the thing itself. The others go under labels that read alike for all."""
    if not (objects := _objects(text)):
        return {"content": text}
    *others, main = map(lifecycle.reviewed, objects)
    others = [
        {part: value for part, value in obj.items() if part not in ("apiVersion", "kind")} for obj in others
    ]
    labels = [part_label(key, obj) for obj in objects[:-1]]
    stems = [_DIGEST.sub("", each) for each in labels]
    return main | dict(zip(stems if len({*stems}) == len(stems) else labels, others, strict=True))
