"""Applies a project's stacks in their declared order, and stops at the first that fails or is not healthy."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from metalfleet.automation.errors import CancelledError, DeferredError, HaltedError
from metalfleet.automation.many import run_all
from metalfleet.automation.stack import OnEvent, Stack
from metalfleet.base.consequence import Level, abbreviate
from metalfleet.base.errors import Failure
from metalfleet.base.model import nearest
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.promotion_file import FILE, Promotion, Stage
from metalfleet.stacks.reach import Reach

_MESSAGE = "metalfleet promote"
"""How an update's message starts. The digests of what it applied follow, and then the two kinds of words below."""
_AHEAD_OF = "before:"
"""With the `wait` of a stack that was still pending, and that this one's ill health must hold back."""
_PROVISIONAL = "provisional"
"""It read the outputs of a stack that had not had its own change yet."""
READERS = 8
"""How many stacks are read at once."""
State = Literal["applied", "skipped", "pending", "halted", "unhealthy", "failed"]


@dataclass(frozen=True)
class Promoted:
    stack: str
    stage: str
    state: State
    """`pending` is reached by a change, and was not started."""
    detail: str = ""

    @property
    def stops(self) -> bool:
        return self.state in ("halted", "unhealthy", "failed")


class _Work(NamedTuple):
    digests: frozenset[str]
    new: frozenset[str]
    """Those that the stack's last update did not have."""
    is_due: bool
    wait: str
    """Stands for this stack until it is next applied."""
    ahead_of: frozenset[str]


def promote(
    project: Path | str = ".",
    *,
    only: Collection[str] = (),
    reviewed: Mapping[str, str] | None = None,
    stop_at: Level | None = None,
    force: bool = False,
    dry_run: bool = False,
    env: Mapping[str, str] | None = None,
    on_event: OnEvent | None = None,
    on_result: Callable[[Promoted], object] | None = None,
) -> list[Promoted]:
    """What became of each stack, in order. Both callbacks are called in other threads.

    :param only: Names of stages or stacks. The others are not looked at.
    :param reviewed: By stack, the fingerprint that was accepted. One that is not there may have no consequence.
    :param force: Also apply the stacks that no change has reached.
    """
    found = Project.at(Path(project))
    promotion = Promotion.of(found)
    stages, stacks = _selected(promotion, only), stacks_of(found, promotion, env)
    if unknown := sorted({*(reviewed or ())} - stacks.keys()):
        raise Failure(f"there is no stack {unknown[0]}; {nearest(unknown[0], stacks)}")
    stage_of = {name: stage.name for stage in stages for name in stage.stacks}
    reach = Reach(found, promotion.inputs)
    reads = {name: {*reach.sources(name).reads} & stacks.keys() for name in stage_of}
    work = _work([stacks[name] for name in {*stage_of}.union(*reads.values())], reach, force)
    results = {
        name: Promoted(name, stage, "pending" if work[name].is_due else "skipped")
        for name, stage in stage_of.items()
    }
    unapplied, stop = {name for name in work if work[name].is_due}, threading.Event()

    def message(name: str) -> str:
        """A digest that two stacks share says already that one is ahead of the other."""
        digests, others = work[name].digests, unapplied - {name}
        waits = (work[each].wait for each in others if digests.isdisjoint(work[each].new))
        notes = [*(_AHEAD_OF + each for each in sorted(waits)), *[_PROVISIONAL] * bool(reads[name] & others)]
        return " ".join([_MESSAGE, *sorted(digests), *notes])

    def attempt(stack: Stack) -> None:
        name = stack.name
        fingerprint = None if reviewed is None else reviewed.get(name, "none")
        try:
            update = message(name) if work[name].is_due else None
            state, detail = _advance(stack, update, fingerprint, stop_at, on_event)
        except BaseException:
            stop.set()
            raise
        results[name] = Promoted(name, stage_of[name], state, detail)
        if results[name].stops:
            stop.set()
        else:
            unapplied.discard(name)
        if on_result:
            on_result(results[name])

    def run(names: list[str], limit: int) -> None:
        for outcome in (
            run_all(map(stacks.__getitem__, names), attempt, limit=limit, cancel=stop) if names else ()
        ):
            if outcome.error and not (stop.is_set() and isinstance(outcome.error, CancelledError)):
                raise outcome.error

    for index, stage in enumerate(() if dry_run else stages):
        pending = [work[name] for later in stages[index:] for name in later.stacks if work[name].is_due]
        coming = {word for each in pending for word in (each.wait, *each.new)}
        # A run that stopped at an unhealthy stack must stop there again, though that stack has the change.
        done = (name for name in stage.stacks if not work[name].is_due)
        run([name for name in done if (work[name].digests | work[name].ahead_of) & coming], READERS)
        run([name for name in stage.stacks if work[name].is_due], stage.parallel)
        if stop.is_set():
            break
    return [*results.values()]


def stacks_of(
    project: Project, promotion: Promotion, env: Mapping[str, str] | None = None
) -> dict[str, Stack]:
    """Every stack of a project, each with its stage's variables."""
    if not promotion.stacks:
        raise Failure(f"there is no {project.stack_file('STACK')}; run this in the project's folder")
    given = {**os.environ, **(env or {})}
    return {
        name: Stack(name, project.folder, env={**(env or {}), **promotion.variables(name, given)})
        for name in promotion.stacks
    }


def staged(name: str, folder: Path) -> Stack:
    """One stack with its stage's variables. A mistake in the order matters only if some stage has any."""
    try:
        promotion = Promotion.of(Project.at(folder))
    except Failure as failure:
        for key in (key for key, value in os.environ.items() if value and re.match(r"PULUMI_\w+__\w", key)):
            raise Failure(
                f"{failure}\nWithout the stages, it is unclear whether {key} is for {name}"
            ) from None
        return Stack(name, folder)
    return Stack(name, folder, env=promotion.variables(name.rpartition("/")[2], os.environ))


def _selected(promotion: Promotion, only: Collection[str]) -> list[Stage]:
    if not promotion.is_declared and len(only or promotion.stacks) > 1:
        raise Failure(
            f"there are several stacks and no order; write `stages: [FIRST, SECOND, ...]` in {FILE}, "
            f"with {abbreviate(promotion.stacks)}"
        )
    if not only:
        return [*promotion.stages]
    stages = [*promotion.stages, *(Stage(name, (name,)) for name in promotion.manual)]
    known = [*(stage.name for stage in stages), *promotion.stacks]
    for name in (name for name in only if name not in known):
        raise Failure(f"there is no stage or stack {name}; {nearest(name, known)}")
    return [
        stage._replace(stacks=tuple(name for name in stage.stacks if name in only or stage.name in only))
        for stage in stages
    ]


def _work(stacks: list[Stack], reach: Reach, force: bool) -> dict[str, _Work]:
    """Against what each stack last applied, so that a run that stopped or was cancelled loses no change."""

    def applied(stack: Stack) -> frozenset[str]:
        with suppress(Failure):  # Its `up` will say what is wrong.
            if (message := stack.last_message() or "").startswith(_MESSAGE):
                return frozenset(message.removeprefix(_MESSAGE).split())
        return frozenset()

    work = {}
    for outcome in run_all(stacks, applied, limit=READERS):
        name, words = outcome.stack.name, outcome.result or frozenset()
        digests, is_complete = reach.digests(name)
        had = {each for each in words if not each.startswith(_AHEAD_OF)}
        work[name] = _Work(
            digests,
            new=digests - had,
            is_due=force or digests != had or not is_complete,
            wait=hashlib.sha256(" ".join([name, *sorted(had)]).encode()).hexdigest()[:8],
            ahead_of=frozenset(each.removeprefix(_AHEAD_OF) for each in words - had),
        )
    return work


def _advance(
    stack: Stack, message: str | None, reviewed: str | None, stop_at: Level | None, on_event: OnEvent | None
) -> tuple[State, str]:
    """Without a message for an update, it only looks at the stack's health."""
    detail = "it has the change already, and is healthy"
    try:
        if message:
            detail = stack.up(stop_at=stop_at, reviewed=reviewed, message=message, on_event=on_event).summary
        status = stack.status()
    except HaltedError as halt:
        way_out = f"\nTo accept these consequences, pass --reviewed {stack.name}={halt.review.fingerprint}"
        return "halted", f"{halt}{'' if halt.review.at_least(Level.REFUSED) else way_out}"
    except DeferredError as deferred:
        return "unhealthy", str(deferred)
    except Failure as failure:
        return "failed", str(failure)
    if not status.healthy:
        problems = [f"{name}: {why}" for row in status.rows for name, why in row.problems.items()]
        return "unhealthy", abbreviate(problems) or "nothing has been applied"
    return "applied" if message else "skipped", detail
