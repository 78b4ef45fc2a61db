"""A real preview, turned into a review."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from metalfleet.automation.errors import RunFailedError
from metalfleet.automation.runner import Runner, Watch
from metalfleet.automation.state import SavedStack
from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.apply.consequence_report import Located, Takeover
from metalfleet.kube.resources.provider import known
from metalfleet.kube.resources.removal import protected
from metalfleet.kube.resources.state import IDENTITY, name_in
from metalfleet.review.changes import changes_in, counted
from metalfleet.review.engine import steps_in
from metalfleet.review.model import Review, in_order
from metalfleet.review.steps import EngineStep, unchecked

_PROTECTED = re.compile(r"because it is protected|marked for protection")
_NO_CHECKPOINTS = {"PULUMI_SKIP_CHECKPOINTS": "true"}
"""A preview saves nothing, yet Pulumi would build the whole state after each of its steps, which is quadratic."""


def preview(runner: Runner, watch: Watch, *, refresh: bool) -> Review:
    with tempfile.TemporaryDirectory(prefix="metalfleet-") as scratch:
        report = Path(scratch, "consequences")
        run = runner.operation(
            "preview",
            *["--refresh"] * refresh,
            watch=watch,
            variables={consequence_report.REPORT_TO: str(report), **_NO_CHECKPOINTS},
        )
        found, takeovers = consequence_report.reported(report), consequence_report.reported_takeovers(report)
        unknown, notes = (
            consequence_report.reported_unknown(report),
            consequence_report.reported_notes(report),
        )
    steps, complete, others = steps_in(run.events), True, []
    for urn, message in run.errors:
        if _PROTECTED.search(message):
            # The engine names only the first protected deletion. `unchecked` finds them all.
            if "replace" in message:
                found.append((protected(name_in(urn)), None))
                complete = False
        elif any(each.effect in message for each, _ in found if each.level is Level.REFUSED):
            complete = False
        else:
            others.append((urn, message))
    if others and not any(each.level is Level.REFUSED for each, _ in found):
        run._replace(errors=others).checked()
    unknown += [f"The preview ended early: {message}" for _, message in others]
    if not complete:
        unknown.append("Whatever comes after the refusal, since it ended the preview.")
    ops = {event.get("resourcePreEvent", {}).get("metadata", {}).get("op") for event in run.events}
    deletes = complete and not others and bool(run.errors or ops & {"delete", "discard", "delete-replaced"})
    review = _review(runner, steps, found, unknown, SavedStack(runner) if deletes else None, takeovers)
    return replace(review, notes=notes)


def preview_destroy(runner: Runner) -> Review:
    """The engine consults nobody in a preview of `destroy`, so the state is all that it takes."""
    return _review(runner, [], [], [], SavedStack(runner))


def _review(
    runner: Runner,
    steps: list[EngineStep],
    found: list[Located],
    unknown: list[str],
    state: SavedStack | None,
    takeovers: Sequence[Takeover] = (),
) -> Review:
    kept = {each.urn for step in steps for each in (step.old, step.new) if each}
    gone = [each for each in (state.resources if state else ()) if each.superseded or each.urn not in kept]
    # The engine's own providers come and go without an event.
    steps += [EngineStep(each, None) for each in gone if not each.type.startswith("pulumi:providers:")]

    try:
        found += unchecked(steps, state.connect if state else None)
    except Failure as failure:
        raise RunFailedError(str(failure)) from None
    if later := _not_there_yet(steps):
        unknown.append(f"What {', '.join(later)} will hold: the way to reach it is known only during `up`.")
    return Review(runner.stack, in_order(found), changes_in(steps, takeovers), counted(steps), tuple(unknown))


def _not_there_yet(steps: Sequence[EngineStep]) -> list[str]:
    resources = [step.new for step in steps if step.new and step.new.type == IDENTITY]
    return sorted(f"cluster {each.name}" for each in resources if not known(each.inputs.get("kubeconfig")))
