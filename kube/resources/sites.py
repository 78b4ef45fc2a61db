"""Sites: clusters that the stack goes on without while they are down.

A failed step makes Pulumi skip every deletion, so a resource on a site that is down succeeds. Its `check` keeps the
inputs that were last applied, and a later run finds the same difference again.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pulumi

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.kube.apply.set_state import Inputs
from metalfleet.kube.client.connection import same_cluster
from metalfleet.kube.client.outages import outage
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.resources.engine import decrypted
from metalfleet.kube.resources.state import IDENTITY, OURS, WAIT, ResourceRecord

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

SITE = "site"
"""A saved input of each resource on a site."""
DOWN = "down"
"""An input that is not saved: the site's name, and then whatever keeps it from being changed, if anything does.

As a Wait's finding: by site, why it is down.
"""
NEEDS = "needs"
"""The same for a set on another cluster whose members cannot change without the site."""
DEFERRED = "deferred"
"""A saved input, or a Wait's finding: by site, why a change waits for it."""
HELD = "held"
"""A saved input: the last create or update did nothing, as the site was down."""
FORCE_REMOVE = "forceRemove"
"""An input of a Guard: the sites that may be removed while they do not answer."""
MAY_BE_DROPPED = "mayBeDropped"
"""The same consent as a saved input of the site's identity, which outlasts the Guard in a `destroy`."""
NO_ANSWER = "does not answer"

_CREATION, _UPDATE = "creation", "update"
_CONNECTION = ("kubeconfig", "context", "uid", SITE)
_ABANDONED = (
    "does not answer, so it is dropped as it is: Rancher's agent and all else that metalfleet made stay on it"
)


def why_down(given: Any) -> dict[str, str]:
    """For the value of `DOWN` or `NEEDS`: empty, or the site with its reason."""
    name, *reasons = given if isinstance(given, list) else [""]
    return next(({name: each} for each in reasons if isinstance(each, str) and each), {})


def is_placeholder(inputs: Inputs) -> bool:
    return inputs.get(HELD) == _CREATION


def as_applied(inputs: Inputs) -> Inputs:
    """Saved inputs without these marks. Empty for a resource that has only been created in name."""
    return (
        {}
        if is_placeholder(inputs)
        else {key: value for key, value in inputs.items() if key not in (HELD, DEFERRED)}
    )


def held_back(olds: Inputs, wanted: Inputs, down: Mapping[str, str]) -> Inputs:
    """What to save in place of `wanted`. New credentials are taken, since they may be what the site needs."""
    if not (applied := as_applied(olds)):
        return wanted | {HELD: _CREATION, DEFERRED: down}
    kept = {key: value for key, value in applied.items() if key not in _CONNECTION}
    kept |= {
        key: wanted[key]
        for key in _CONNECTION
        if key in wanted and not isinstance(wanted[key], pulumi.output.Unknown)
    }
    kept = {key: applied[key] for key in ("kubeconfig", "uid") if key in applied} | kept
    if any(kept.get(key) != wanted.get(key) for key in {*kept, *wanted} - {*_CONNECTION}):
        return kept | {HELD: _UPDATE, DEFERRED: down}
    return kept if kept == olds else kept | {HELD: _UPDATE}


def waiting(deferred: Mapping[str, str]) -> list[Consequence]:
    return [
        Consequence(Level.NOTICE, f"{why}, so its changes wait for a later `up`", f"cluster {site}")
        for site, why in deferred.items()
    ]


def outages(resources: Iterable[ResourceRecord], connect: Callable[[Inputs], "Api"]) -> dict[str, str]:
    """Of the clusters that these resources are on, those that do not answer, and why."""
    clusters = {each.inputs["cluster"]: each.inputs for each in resources}
    asked = {name: outage(partial(connect, inputs)) for name, inputs in clusters.items()}
    return {name: why for name, answer in asked.items() if (why := answer.result())}


def has_nothing_there(resource: ResourceRecord) -> bool:
    """Whether its site has not answered since it was declared."""
    return is_placeholder(resource.inputs) or (
        resource.type == IDENTITY and SITE in resource.inputs and "uid" not in resource.inputs
    )


def unreachable_removals(
    gone: Sequence[ResourceRecord], declared: Iterable[Inputs], connect: Callable[[Inputs], "Api"]
) -> dict[str, Consequence]:
    """By site that does not answer, what removing these resources from it comes to."""
    forced = {
        name
        for inputs in (*declared, *(each.inputs for each in gone))
        for name in inputs.get(FORCE_REMOVE) or ()
    }
    forced |= {each.inputs["cluster"] for each in gone if each.inputs.get(MAY_BE_DROPPED)}
    urns = {each.urn for each in gone}
    there = [
        each
        for each in gone
        if "kubeconfig" in each.inputs
        and each.type != WAIT
        and each.deleted_with not in urns
        and not (has_nothing_there(each) or each.superseded or each.retain_on_delete)
        if SITE in each.inputs or each.inputs.get("cluster") in forced
    ]
    leaving = {each.inputs["cluster"] for each in gone if each.type == IDENTITY}
    down = outages(there, connect)
    rest = [each.inputs for each in there if each.type == IDENTITY and each.inputs["cluster"] not in down]
    for inputs, why in zip(rest, concurrently(partial(_why_lost, connect), rest), strict=True):
        down |= {inputs["cluster"]: why} if why else {}
    return {
        name: Consequence(Level.IRREVERSIBLE, _ABANDONED, f"cluster {name}")
        if name in forced and name in leaving
        else refusal(
            f"cluster {name}",
            f"{NO_ANSWER}, and this run removes something from it. Run again once it answers; or, if it is gone for "
            "good, add it to `content.forceRemove` or `apps.forceRemove` and take it out of the stack with an `up`. "
            f"The cause: {why}",
        )
        for name, why in down.items()
    }


def _why_lost(connect: Callable[[Inputs], "Api"], inputs: Inputs) -> str | None:
    """A site that is gone for good may have lost its kubeconfig too, or left its address to another cluster."""
    decrypted(inputs, "kubeconfig")
    try:
        same_cluster(connect(inputs), inputs)
    except Failure as failure:
        return str(failure)
    return None


def abandoned(consequences: Iterable[Consequence]) -> set[str]:
    """The sites that a removal with these consequences leaves alone."""
    return {each.subject.removeprefix("cluster ") for each in consequences if each.effect == _ABANDONED}


def deferred(resources: Iterable[ResourceRecord]) -> dict[str, str]:
    """For a state: by site, why a change waits for it. That it does not answer explains the most."""
    ours = [each.inputs for each in resources if each.type.startswith(OURS)]
    found = [*(json.loads(each.get("found", "{}")) for each in ours), *ours]
    return dict(sorted({site: why for each in found for site, why in each.get(DEFERRED, {}).items()}.items()))
