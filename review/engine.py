"""Reads the events of a Pulumi run."""

from collections.abc import Iterable

from pydantic import SecretStr

from metalfleet.base.masking import MASK
from metalfleet.kube.resources.sites import is_placeholder
from metalfleet.kube.resources.state import Json, decoded, record
from metalfleet.review.steps import EngineStep

_HALVES = ("create-replacement", "delete-replaced")
"""The engine reports a replacement three times."""


def steps_in(events: Iterable[Json]) -> list[EngineStep]:
    """The steps of a preview, but for deletions. Every secret is masked."""
    steps: dict[str, EngineStep] = {}
    for event in events:
        step = event.get("resourcePreEvent", {}).get("metadata")
        if step and step.get("new") and step["op"] not in _HALVES:
            old, new = (
                record(side, decoded(side.get("inputs") or {}, lambda _: SecretStr(MASK))) if side else None
                for side in (step.get("old"), step["new"])
            )
            differs = step.get("diffs") or ["__unnamed"] if step["op"] in ("update", "replace") else ()
            if old and new and is_placeholder(old.inputs) and not is_placeholder(new.inputs):
                old = None  # Its site has answered at last.
            steps[step["urn"]] = EngineStep(old, new, frozenset(differs), step["op"] == "replace")
    return list(steps.values())
