"""A new state for a stack that has lost its own, from its settings and the marks on its clusters."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from metalfleet.automation.errors import NoSuchStackError
from metalfleet.automation.runner import Runner
from metalfleet.automation.stack import OnEvent, Result, Stack
from metalfleet.base.consequence import Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.kube.resources import lost_owner, reclaiming
from metalfleet.kube.resources.reclaiming import Reclaim
from metalfleet.kube.resources.state import IDENTITY, ResourceRecord, resources_in, saved
from metalfleet.review.model import Review

_NOTHING = "no cluster that answers has the marks of what the stack file declares; check the kubeconfigs, or run `up`"
_KEPT = "is not in the stack file, and a reclaim removes nothing; put it back, or remove it with an `up`"


class Reclamation:
    """Use it as `review = it.preview()`, and once somebody has read that, `it.apply(review)`.

    :param kubeconfigs: By name, an administrator's kubeconfig for each self-managed cluster.
    :param contexts: By the same names, for a kubeconfig that has several.
    :param env: As for a `Stack`.
    """

    def __init__(
        self,
        name: str,
        project: Path | str = ".",
        *,
        kubeconfigs: Mapping[str, Path | str] | None = None,
        contexts: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._runner = Runner(Stack(name, project).project, name, dict(env or {}))
        logins = {
            key: {"kubeconfig": str(Path(file).expanduser().resolve())}
            for key, file in (kubeconfigs or {}).items()
        }
        for key, context in (contexts or {}).items():
            if key not in logins:
                raise Failure(f"--context names {key}, which has no --kubeconfig")
            logins[key]["context"] = context
        self._given = Reclaim(id=uuid4().hex[:16], stack=name, logins=logins)
        self._reclaim: Reclaim | None = None

    def preview(self) -> Review:
        """What it would take. It changes no cluster, and a refusal is among the consequences."""
        self._require_lost()
        with tempfile.TemporaryDirectory(prefix="metalfleet-") as scratch:
            (notes := Path(scratch, "declared")).touch()
            with self._stack(self._given.model_copy(update={"list_to": notes})) as stack:
                if (listing := stack.preview()).at_least(Level.REFUSED):
                    return listing
            declared = reclaiming.by_cluster(notes.read_text(encoding="utf-8").splitlines())
        if unknown := sorted(self._given.logins.keys() - declared.keys()):
            known = abbreviate(sorted(filter(None, declared)))
            raise Failure(f"--kubeconfig: the stack has no cluster {unknown[0]}; it has {known}")
        self._reclaim = self._given.model_copy(update={"declared": declared, "living": self._living()})
        with self._stack(self._reclaim) as stack:
            review = stack.preview()
        if removed := [each for each in review.changes if each.action == "remove"]:
            refusals = (refusal(f"{each.kind} {each.name}", _KEPT) for each in removed)
            return replace(review, consequences=(*refusals, *review.consequences))
        takes = any(each.effect.startswith(lost_owner.TAKEN) for each in review.consequences)
        if takes or review.at_least(Level.REFUSED) or self._state(self._runner.stack):
            return review
        return replace(review, consequences=(refusal(f"stack {review.stack}", _NOTHING),))

    def apply(self, reviewed: Review, *, on_event: OnEvent | None = None) -> Result:
        """Halts, as `Stack.up` does, unless the consequences are still those, and none is above a notice."""
        if self._reclaim is None:
            raise Failure("a reclaim needs a preview that has no refusal")
        with self._stack(self._reclaim) as stack:
            return stack.up(stop_at=Level.DISRUPTIVE, reviewed=reviewed, on_event=on_event)

    def left_out(self) -> list[str]:
        """The sites that did not answer. They are for another reclaim, once they do."""
        identities = self._state(self._runner.stack)
        return sorted(each.name for each in identities if lost_owner.AWAITS_RECLAIM in each.inputs)

    @contextmanager
    def _stack(self, reclaim: Reclaim) -> Iterator[Stack]:
        runner = self._runner
        with tempfile.NamedTemporaryFile("w", prefix="metalfleet-", encoding="utf-8") as file:
            file.write(reclaim.model_dump_json())
            file.flush()
            yield Stack(
                runner.stack, runner.project, env={**runner.variables, reclaiming.VARIABLE: file.name}
            )

    def _state(self, stack: str) -> list[ResourceRecord]:
        """Its clusters' identities."""
        with suppress(NoSuchStackError):
            export = replace(self._runner, stack=stack).state(secrets=False)
            return [saved(each) for each in resources_in(export) if each["type"] == IDENTITY]
        return []

    def _require_lost(self) -> None:
        """Only a state that a reclaim made is gone on from: that may have been cut short, or left a site out."""
        name = self._runner.stack
        if own := [each.name for each in self._state(name) if lost_owner.RECLAIMED not in each.inputs]:
            raise Failure(
                f"stack {name} has a state, which holds cluster {abbreviate(own)}. If that is only what a refused "
                f"`up` left after the loss, discard it with `pulumi stack rm --force --preserve-config {name}`"
            )

    def _living(self) -> dict[str, str]:
        """The tokens of the backend's other stacks, in any project."""
        listed = json.loads(self._runner.backend_command("stack", "ls", "--all", "--json"))
        own = {each.id for each in self._state(self._runner.stack)}
        names = [each["name"] for each in listed if each.get("resourceCount") != 0]
        return {each.id: name for name in names for each in self._state(name) if each.id not in own}
