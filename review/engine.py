"""Reads what Pulumi writes: the events of a run, and a stack's state."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pulumi
from pulumi.runtime import rpc
from pydantic import SecretStr

from metalfleet.kube.packing import MASK
from metalfleet.review.steps import Step
from metalfleet.stacks.rehearsal import Declared

Json = Mapping[str, Any]
_HALVES = ("create-replacement", "delete-replaced")
"""The engine reports a replacement three times."""


def decoded(value: Any, secret: Callable[[Any], Any]) -> Any:
    """Plain data. `secret` gets the value of each secret, or `MASK` where Pulumi withheld it."""
    if isinstance(value, list):
        return [decoded(item, secret) for item in value]
    if not isinstance(value, dict):
        return pulumi.output.UNKNOWN if value == rpc.UNKNOWN else value
    if rpc.is_rpc_secret(value):
        return secret(decoded(json.loads(value["plaintext"]), secret) if "plaintext" in value else MASK)
    return {key: decoded(item, secret) for key, item in value.items() if item is not None}


def saved(resource: Json) -> Declared:
    """A resource of the state, with what its provider gets to delete it: secrets in clear, outputs too."""
    values = {**resource.get("inputs", {}), **resource.get("outputs", {})} if resource.get("custom") else {}
    return _declared(resource, decoded(values, lambda value: value))


def steps_in(events: Iterable[Json]) -> list[Step]:
    """The steps of a preview, but for deletions. Every secret is masked."""
    steps: dict[str, Step] = {}
    for event in events:
        step = event.get("resourcePreEvent", {}).get("metadata")
        if step and step.get("new") and step["op"] not in _HALVES:
            old, new = (
                _declared(side, decoded(side.get("inputs") or {}, lambda _: SecretStr(MASK)))
                if side
                else None
                for side in (step.get("old"), step["new"])
            )
            differs = step.get("diffs") or ["__unnamed"] if step["op"] in ("update", "replace") else ()
            steps[step["urn"]] = Step(old, new, frozenset(differs), step["op"] == "replace")
    return list(steps.values())


def name_in(urn: str) -> str:
    return urn.split("::", 3)[-1]


def _declared(resource: Json, inputs: dict[str, Any]) -> Declared:
    return Declared(
        urn=resource["urn"],
        type=resource["type"],
        name=name_in(resource["urn"]),
        parent=resource.get("parent", ""),
        inputs=inputs,
        dependencies=tuple(resource.get("dependencies", ())),
        protect=bool(resource.get("protect")),
        retain_on_delete=bool(resource.get("retainOnDelete")),
        ignore_changes=(),
        deleted_with=resource.get("deletedWith", ""),
    )
