"""Pulumi's events, as progress in an operator's words."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from metalfleet.base.activity import STEP_FAILED, Activity, counted, subject_of
from metalfleet.kube.resources.state import (
    FINALIZER,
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
    Json,
    ResourceRecord,
    name_in,
    record,
)
from metalfleet.review.changes import component_of

Kind = Literal["started", "finished", "failed", "message", "error"]
_STEPS: dict[str, Kind] = {
    "resourcePreEvent": "started",
    "resOutputsEvent": "finished",
    "resOpFailedEvent": "failed",
}
_DOING = {
    IDENTITY: "connecting to cluster {name}",
    OBJECT_SET: "applying {name}",
    f"{OURS}Rollout": "rolling out {what}",
    WAIT: "waiting for {what}",
    HOOK: "waiting for {what}",
    STEP: "running {name}",
    GUARD: "checking the settings",
    PRECHECK: "checking Helm release {release}",
    FINALIZER: "checking Helm release {release}",
    RELEASE: "applying Helm release {release}",
    HELM: "applying Helm release {release} to {cluster}",
}


class Event(NamedTuple):
    """Progress. A step's `text` is what it does, such as `create`; a message's or an error's is the message."""

    stack: str
    operation: str
    """`preview`, `up`, `refresh` or `destroy`."""
    kind: Kind
    resource: str
    text: str
    component: str = ""
    """Empty for what is about the whole stack, or only groups other resources."""
    cluster: str = ""
    doing: str = ""
    """Such as `waiting for hosts`. A message has it if it says how far a step has come."""
    wave: str = ""
    states: Mapping[str, int] = {}

    @property
    def is_progress(self) -> bool:
        return self.kind == "message" and bool(self.doing or self.wave or self.states)

    def __str__(self) -> str:
        is_step = self.kind in _STEPS.values()
        return f"{self.stack}: " + (f"{self.text} {self.resource} {self.kind}" if is_step else self.text)


class Translator:
    """Follows the runs of one stack.

    :param clean: Takes colours and secrets out of a message.
    """

    def __init__(self, stack: str, clean: Callable[[str], str]) -> None:
        self._stack, self._clean = stack, clean
        self._resources: dict[str, ResourceRecord] = {}
        self._running: dict[str, ResourceRecord] = {}
        self._foreseen: set[str] = set()
        self._failing: set[str] = set()

    def events(self, operation: str, event: Json) -> Iterator[Event]:
        if (said := event.get("diagnosticEvent")) and said["severity"] != "debug":
            yield from self._messages(operation, said)
        for key, kind in _STEPS.items():
            if step := event.get(key, {}).get("metadata"):
                yield from self._steps(operation, kind, step)

    def _steps(self, operation: str, kind: Kind, step: Json) -> Iterator[Event]:
        urn, op, side = step["urn"], step["op"], step.get("new") or step.get("old") or step
        # Only the words: a set's members can be megabytes.
        inputs = {key: value for key, value in (side.get("inputs") or {}).items() if isinstance(value, str)}
        resource = self._resources[urn] = record(side, inputs)
        if op == "same":
            # A preview counts what it cannot know yet as a change.
            if operation != "preview" and kind == "started" and urn in self._foreseen:
                yield self._about(resource, operation, "finished", op)
            return
        if (operation, kind) == ("preview", "started") and op != "refresh":
            self._foreseen.add(urn)
        if kind == "started":
            self._running[subject_of(inputs)] = resource
            self._failing.discard(urn)
        event = self._about(resource, operation, kind, op)
        if side.get("custom") and not resource.type.startswith("pulumi:providers:"):
            yield event._replace(doing=self._worded(_doing(resource, op), event.component))
        else:
            yield event._replace(component="")

    def _messages(self, operation: str, said: Json) -> Iterator[Event]:
        resource, text = self._resources.get(said.get("urn", "")), self._clean(said["message"])
        kind: Kind = "error" if said["severity"] == "error" else "message"
        if activity := Activity.read(text):
            yield self._activity(operation, activity)
        elif text and resource and resource.type == STEP and kind == "message":
            if text == STEP_FAILED:
                self._failing.add(resource.urn)
            if resource.urn not in self._failing:
                doing = text if text.startswith("waiting for ") else ""
                yield self._about(resource, operation, kind, text)._replace(doing=doing)
        elif text:
            yield Event(self._stack, operation, kind, name_in(said.get("urn", "")), text)

    def _activity(self, operation: str, activity: Activity) -> Event:
        text = ": ".join(filter(None, (activity.wave, activity.doing, counted(activity.states))))
        if resource := self._running.get(activity.subject):
            event = self._about(resource, operation, "message", text)
        else:
            is_component = any(each.name == activity.subject for each in self._resources.values())
            event = Event(self._stack, operation, "message", "", text, activity.subject * is_component)
        doing = self._worded(activity.doing, event.component)
        return event._replace(doing=doing, wave=activity.wave, states=activity.states)

    def _about(self, resource: ResourceRecord, operation: str, kind: Kind, text: str) -> Event:
        parent = self._resources.get(resource.parent)
        is_stacks_own = not parent or (resource.type == GUARD and not parent.parent)
        component = "" if is_stacks_own else component_of(resource, self._resources)
        cluster = resource.inputs.get("cluster", "")
        return Event(self._stack, operation, kind, resource.name, text, component, cluster)

    def _worded(self, text: str, component: str) -> str:
        """Beside its component's name, `bare-metal-hosts` is `hosts`."""
        return self._clean(re.sub(rf"(?<= ){re.escape(component)}-(?=\w)", "", text, count=1))


def _doing(resource: ResourceRecord, op: str) -> str:
    release = resource.name.rpartition("/")[2]
    if op in ("delete", "delete-replaced", "discard"):
        is_release = resource.type in (RELEASE, HELM, PRECHECK, FINALIZER)
        return f"removing Helm release {release}" if is_release else f"removing {resource.name}"
    if op == "refresh":
        return f"looking for hand edits of {resource.name}"
    words = {key: resource.inputs.get(key, resource.name) for key in ("what", "cluster")}
    return _DOING.get(resource.type, "applying {name}").format(name=resource.name, release=release, **words)
