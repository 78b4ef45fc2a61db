"""How far each component of a run has come."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from metalfleet.automation import Event
from metalfleet.base.activity import counted

Phase = Literal["queued", "running", "done", "failed", "stopped"]


class Line(NamedTuple):
    component: str
    phase: Phase
    seconds: float | None
    """None until it has begun."""
    text: str
    wave: str = ""


@dataclass
class _Component:
    foreseen: list[Event] = field(default_factory=list)
    """The steps of the preview that have not begun."""
    running: dict[str, Event] = field(default_factory=dict)
    """By resource, the latest word of each step under way."""
    settled: dict[str, dict[str, Mapping[str, int]]] = field(default_factory=dict)
    """By resource and wave, the last counts."""
    failed: list[Event] = field(default_factory=list)
    wave: str = ""
    """Of a component that rolls whole clusters, each with steps of its own."""
    first: float | None = None
    last: float = 0.0


class Board:
    """Takes the events of one stack's preview, and then those of its `up`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._components = clock, dict[str, _Component]()
        self.started, self.is_applying = clock(), False
        self._succeeded: bool | None = None

    def take(self, event: Event) -> None:
        self.is_applying = event.operation != "preview"
        if not event.component:
            return
        if not self.is_applying:
            if event.kind == "started" and event.text != "refresh":
                self._components.setdefault(event.component, _Component()).foreseen.append(event)
        elif event.kind == "message":
            if each := self._components.get(event.component):
                self._take_progress(each, event)
        elif event.kind == "finished":
            if each := self._components.get(event.component):
                self._take_step(each, event)
        elif event.text != "refresh" or event.kind == "failed":
            self._take_step(self._components.setdefault(event.component, _Component()), event)

    def _take_progress(self, each: _Component, event: Event) -> None:
        if not event.resource:
            each.wave = event.wave
        elif step := each.running.get(event.resource):
            doing = event.doing if event.is_progress else event.text
            each.running[event.resource] = event._replace(doing=doing or step.doing)
        # A step's last word can arrive after its end.
        if event.states:
            each.settled.setdefault(event.resource, {})[event.wave] = event.states

    def _take_step(self, each: _Component, event: Event) -> None:
        if event.kind == "started" or event.text == "same":
            for step in [step for step in each.foreseen if step.resource == event.resource][:1]:
                each.foreseen.remove(step)
        if event.text == "same":
            return
        each.last = self._clock()
        if event.kind == "started":
            each.running[event.resource] = event
            each.first = each.last if each.first is None else each.first
        elif (step := each.running.pop(event.resource, event)) and event.kind == "failed":
            each.failed.append(step)

    def end(self, *, succeeded: bool) -> None:
        self._succeeded = succeeded

    def lines(self) -> Iterator[Line]:
        """One for each component that the run changes."""
        for name, each in self._components.items() if self.is_applying else ():
            phase, text = self._state(name, each)
            until = self._clock() if phase in ("queued", "running") or each.running else each.last
            waves = (each.wave, *(step.wave for step in each.running.values()))
            wave = next(filter(None, waves), "") if phase in ("queued", "running") else ""
            yield Line(name, phase, None if each.first is None else until - each.first, text, wave)

    def _state(self, name: str, each: _Component) -> tuple[Phase, str]:
        if each.failed:
            return "failed", f"failed while {_described(each.failed[0])}"
        if self._succeeded or not (each.running or each.foreseen):
            if each.first is None:
                return "done", "nothing to change"
            return "done", "; ".join(filter(None, ("done", _outcome(name, each.settled))))
        if self._succeeded is not None:
            return "stopped", "not begun" if each.first is None else "not finished"
        if each.running:
            # The step that has most to tell; of several, the oldest.
            step = max(each.running.values(), key=lambda step: (bool(step.wave), sum(step.states.values())))
            more = f" (and {len(each.running) - 1} more)" * (len(each.running) > 1)
            # After a wave's number, a narrow terminal has room for the counts but not for the names as well.
            text = f"{counted(step.states)}; {step.doing}" if step.wave and step.states else _described(step)
            return "running", text + more
        return "queued", self._awaited(each)

    def _awaited(self, each: _Component) -> str:
        """Pulumi's events do not say what a step depends on, but it needs its cluster, and what that installs."""
        step = each.foreseen[0]
        is_unready = any(
            theirs.cluster == step.cluster
            and (theirs.resource == step.cluster or name == f"cluster {step.cluster}")
            for name, other in self._components.items()
            if other is not each
            for theirs in (*other.foreseen, *other.running.values())
        )
        if is_unready:
            return f"waiting for cluster {step.cluster}"
        return step.doing if step.doing.startswith("waiting") else f"next: {step.doing}"


def _described(step: Event) -> str:
    return ": ".join(filter(None, (step.doing, counted(step.states))))


def _outcome(component: str, settled: Mapping[str, Mapping[str, Mapping[str, int]]]) -> str:
    """Of the largest set whose members have states of their own, such as hosts."""
    totals = {name: sum(map(Counter, waves.values()), Counter[str]()) for name, waves in settled.items()}
    telling = [name for name, states in totals.items() if states.keys() != {"ready"}]
    if not (name := max(telling, key=lambda name: totals[name].total(), default="")):
        return ""
    states = dict(totals[name].most_common())
    return f"{name.removeprefix(f'{component}-').removesuffix('-ready')}: {counted(states)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m"
        if minutes >= 60
        else f"{minutes}m{rest:02}s"
        if minutes
        else f"{rest}s"
    )
