"""Live health and drift, from a stack's state. Each component's own lifecycles and probes do the judging."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from metalfleet.automation import last_up, upkeep
from metalfleet.automation.last_up import LastUp
from metalfleet.automation.runner import Runner
from metalfleet.automation.state import SavedStack
from metalfleet.base.errors import Failure
from metalfleet.base.masking import scrub
from metalfleet.components.bare_metal.hosts.overview import HostRow, host_rows
from metalfleet.kube.apply.ledger import Ledger
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.apply.set_state import Inputs, SetState, refs, unfinished
from metalfleet.kube.client.connection import same_cluster
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.client.polling import Pending, concurrently, fetch
from metalfleet.kube.ids import load
from metalfleet.kube.resources import sites
from metalfleet.kube.resources.guard import lifecycle_of, secrets_of
from metalfleet.kube.resources.hook import HookLifecycle, scrubbing
from metalfleet.kube.resources.released_inputs import is_hook
from metalfleet.kube.resources.state import (
    HELM,
    HOOK,
    IDENTITY,
    OBJECT_SET,
    PRECHECK,
    WAIT,
    ResourceRecord,
    release_subject,
)
from metalfleet.kube.resources.wait import ask
from metalfleet.review.changes import component_of

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

LAST_UP = "last up"
"""The row of a run that has not succeeded."""


@dataclass(frozen=True)
class Row:
    """A set of hosts, spokes or other objects; a Helm release; or a cluster."""

    name: str
    component: str = ""
    cluster: str = ""
    states: Mapping[str, int] = field(default_factory=dict)
    """How many of its members are in each state."""
    problems: Mapping[str, str] = field(default_factory=dict)
    """Each member that is not ready, and why."""
    drift: Mapping[str, str] = field(default_factory=dict)
    """Each member that was edited by hand, and where."""
    hosts: tuple[HostRow, ...] = ()
    """For a set of hosts, if they were asked for."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """What is no fault: the last good backup, and each certificate that ends within 30 days."""


@dataclass(frozen=True)
class Status:
    stack: str
    rows: tuple[Row, ...]
    last_up: LastUp | None = None

    @property
    def healthy(self) -> bool:
        """Whether something was applied, and all of it is ready. Drift is no ill health."""
        return bool(self.rows) and not any(row.problems for row in self.rows)

    @property
    def drifted(self) -> bool:
        return any(row.drift for row in self.rows)

    def as_json(self) -> str:
        return json.dumps({"healthy": self.healthy, "drifted": self.drifted, **asdict(self)}, indent=2)


Look = Callable[["Api", Inputs, SavedStack], Row]


def status(runner: Runner, *, hosts: bool = False) -> Status:
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(last_up.history, runner)
        state, runs = SavedStack(runner), asked.result()
    by_urn = {each.urn: each for each in state.resources}

    def row(resource: ResourceRecord, look: Look) -> Row:
        try:
            found = look(state.connect(resource.inputs), resource.inputs, state)
        except Failure as failure:
            found = _judged(resource.name, {resource.name: State("unknown", message=str(failure))})
        return replace(found, component=component_of(resource, by_urn), cluster=resource.inputs["cluster"])

    dead = sites.outages(
        (each for each in state.of_type(IDENTITY) if sites.SITE in each.inputs), state.connect
    )

    def cluster_row(resource: ResourceRecord) -> Row:
        if why := dead.get(resource.inputs["cluster"]):
            return row(
                resource, lambda *_: _judged("API server", {resource.name: State("down", message=why)})
            )
        return row(resource, _cluster)

    clusters = concurrently(cluster_row, state.of_type(IDENTITY))
    # One line says that a cluster is down. Asking it again for each row would only take time.
    down = {each.cluster for each in clusters if each.problems}
    looks: dict[str, Look] = {
        OBJECT_SET: partial(_set, hosts=hosts),
        PRECHECK: _release,
        HELM: _release,
        WAIT: _recheck,
        HOOK: _recheck,
    }
    wanted = [
        each
        for each in state.resources
        if each.type in looks and not each.superseded and each.inputs["cluster"] not in down
        if not sites.is_placeholder(each.inputs)
        if looks[each.type] is not _recheck or _is_rechecked(each.inputs)
    ]
    rows = [*clusters, *concurrently(lambda each: row(each, looks[each.type]), wanted)]

    def upkeep_row(resource: ResourceRecord) -> Row:
        inputs, states = resource.inputs, dict[str, State]()
        try:
            states |= upkeep.certificates(resource, state)
            states |= {} if inputs["cluster"] in down else upkeep.watched(resource, state)
        except Failure as failure:
            states |= (
                {} if inputs["cluster"] in down else {resource.name: State("unknown", message=str(failure))}
            )
        notes = {key: each.message for key, each in states.items() if each.done}
        found = _judged(inputs.get("what", resource.name), states)
        return replace(
            found, notes=notes, component=component_of(resource, by_urn), cluster=inputs["cluster"]
        )

    rows += concurrently(upkeep_row, upkeep.resources(state))
    waiting = {
        site: State("deferred", message=f"at the last `up`: {why}")
        for site, why in sites.deferred(state.resources).items()
    }
    rows.append(_judged("changes for sites", waiting))
    last = last_up.last_up(runner, runs, state.export)
    if last.state != "succeeded" and (state.resources or last.state == "under way"):
        # What such a run has not got to is not in the state, and must not pass for healthy.
        rows.append(_judged(LAST_UP, {LAST_UP: State(last.state, message=str(last))}))
    shown = (each for each in rows if each.states or each.problems)
    return Status(
        runner.stack, tuple(sorted(shown, key=lambda each: (each.component, each.cluster, each.name))), last
    )


def _judged(name: str, states: Mapping[str, State], drift: Mapping[str, str] | None = None) -> Row:
    problems = {key: str(state) for key, state in states.items() if not state.done}
    counts = dict(Counter(state.phase for state in states.values()).most_common())
    return Row(name, states=counts, problems=problems, drift=drift or {})


def _cluster(api: "Api", inputs: Inputs, saved: SavedStack) -> Row:
    same_cluster(api, inputs)
    return _judged("API server", {"API server": READY})


def _set(api: "Api", inputs: Inputs, saved: SavedStack, *, hosts: bool = False) -> Row:
    from metalfleet.kube.apply.drift import drift

    state = SetState(inputs)
    lifecycle = state.lifecycle(api)
    members = {key: refs(state.objects(key)) for key in state.members}
    live = fetch(api, (ref for each in members.values() for ref in each))
    states = {key: lifecycle.member_state(each, live, whole=True) for key, each in members.items()}
    states = {
        key: each._replace(message=scrub(each.message, state.secrets(key))) for key, each in states.items()
    }
    row = _judged(state.owner.set_name, states)
    if hosts:
        mains = {key: each[-1] for key, each in members.items() if each}
        row = replace(row, hosts=tuple(host_rows(api, mains, live, states)))
    if unfinished(state, Ledger.read(api, state.owner)):
        # What that run wrote is no hand edit.
        return replace(row, problems={**row.problems, row.name: "the last `up` has not finished"})
    return replace(row, drift=drift(api, state, live))


def _release(api: "Api", inputs: Inputs, saved: SavedStack) -> Row:
    from metalfleet.kube.apply.release_drift import release_drift, workload_states

    name = release_subject(inputs["namespace"], inputs["release"])
    if not (records := history(api, inputs["namespace"], inputs["release"])):
        return _judged(name, {name: State("missing")})
    last = records[-1]
    if last.status != "deployed":
        return _judged(name, {name: State(last.status)})
    states = workload_states(api, last)
    version = last.content()["chart"]["metadata"]["version"]
    return _judged(f"{name} {version}", states or {name: READY}, release_drift(api, last))


def _is_rechecked(inputs: Inputs) -> bool:
    if "probe" in inputs:
        return bool(inputs.get("recheck"))
    return load(inputs["rules"]).verify is not HookLifecycle.verify


def _recheck(api: "Api", inputs: Inputs, saved: SavedStack) -> Row:
    state = READY
    try:
        if "probe" in inputs and not is_hook(inputs):
            if down := ask(inputs["recheck"], inputs, api).get(sites.DOWN):
                return _judged(
                    inputs["what"], {site: State("down", message=why) for site, why in down.items()}
                )
        else:
            with scrubbing(secrets_of(inputs)):
                lifecycle_of(inputs, api).verify()
    except (Pending, Failure) as reason:
        state = State("not ready", message=str(reason))
    return _judged(inputs["what"], {inputs["what"]: state})
