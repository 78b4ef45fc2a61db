"""Steps as changes by component and by host, spoke or object, with old and new values."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, cast

from metalfleet.base.masking import MASK
from metalfleet.kube.apply.consequence_report import Takeover
from metalfleet.kube.objects import dig, merge
from metalfleet.kube.resources.guard import GuardLifecycle, lifecycle_of
from metalfleet.kube.resources.hook import HookLifecycle
from metalfleet.kube.resources.provider import known
from metalfleet.kube.resources.released_inputs import is_hook
from metalfleet.kube.resources.sites import HELD, is_placeholder
from metalfleet.kube.resources.state import (
    GUARD,
    HELM,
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
from metalfleet.review.set_changes import decoded, repair_note, set_changes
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


def counted(steps: Sequence[EngineStep]) -> dict[Action, int]:
    return dict(Counter(step.action for step in steps if step.action))


def changes_in(steps: Sequence[EngineStep], takeovers: Sequence[Takeover] = ()) -> tuple[Change, ...]:
    by_urn = {each.urn: each for step in steps for each in (step.old, step.new) if each}
    live = {(each.set_name, each.member): each for each in takeovers}
    found: list[Change] = []
    for step in steps:
        if step.action:
            component = component_of(step.resource, by_urn)
            if step.resource.type == OBJECT_SET:
                found += set_changes(step, component, live)
            elif step.resource.type in (GUARD, HOOK, HELM) or is_hook(step.resource.inputs):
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
            decoded(each.inputs.get(key)) if key in _JSON else each.inputs.get(key)
            for each in (step.old, step.new)
        )
        if key == "stdin":
            old, new = map(_without_leftovers, (old, new))
        if key == "drift":
            notes += map(repair_note, (old or {}).values())
        elif key == "version" and resource.type == PRECHECK:
            # The release itself shows a new number.
            fields += differences(
                *({"version is named": bool(dig(decoded(each), "named"))} for each in (old, new))
            )
        elif old is not None or new is not None:
            fields += differences({key: old}, {key: new}) or [Field(key, MASK, NEW_SECRET)]
    if fields or notes or step.replaces:
        yield Change(component, kind, resource.name, action, tuple(fields), tuple(notes))


def _of_settings(step: EngineStep, component: str) -> Iterator[Change]:
    """Of a Guard, a Hook or a release of Helm's own."""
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
        is_idle = HELD in step.resource.inputs if new else is_placeholder(step.resource.inputs)
        if (writes := [] if is_idle else lifecycle.on_apply() if new else lifecycle.on_delete()) or fields:
            yield Change(component, "Hook", name, action, tuple(fields), tuple(writes))
    elif fields or (lifecycle.objects() and action != "change"):
        kind = next((obj["kind"] for obj in lifecycle.objects()), "Settings")
        yield Change(component, kind, name, action, tuple(fields))


def _lifecycle(resource: ResourceRecord | None) -> GuardLifecycle | None:
    """Its secrets read as `MASK`."""
    with suppress(ValueError):  # See `decoded`.
        if resource:
            return cast("GuardLifecycle", lifecycle_of(resource.inputs | {"secrets": None}, None))
    return None


def _shown(lifecycle: GuardLifecycle, resource: ResourceRecord) -> dict[str, Any]:
    if isinstance(lifecycle, HookLifecycle):
        return lifecycle.settings.shown() | {"timeout": resource.inputs["timeout"]}
    return lifecycle.settings.shown() | next(iter(lifecycle.objects()), {})


def _without_leftovers(given: Any) -> Any:
    """A teardown's plan lists the members of the sets, which show their own changes."""
    return merge(given, {"plan": {"leftovers": None}}) if dig(given, "plan", "leftovers") else given
