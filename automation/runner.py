"""Runs the Pulumi CLI on one stack, with progress events and cancellation.

`pulumi.automation` keeps the process to itself, so it could not stop a run on a self-managed backend.
"""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from metalfleet.automation.errors import CancelledError, LockedError, NoSuchStackError, RunFailedError
from metalfleet.automation.events import Event as Event
from metalfleet.automation.events import Translator
from metalfleet.automation.interrupts import INHERITED, TICK, Interrupts, orderly_exit
from metalfleet.automation.supervisor import Supervisor
from metalfleet.base import activity
from metalfleet.base.masking import scrub
from metalfleet.catalog import tools
from metalfleet.kube.resources.shared_process import SPEAKER
from metalfleet.kube.resources.state import Json

_LOCKED = re.compile("the stack is currently locked|Another update is currently in progress")


class Watch(NamedTuple):
    """Who follows a run, and who may stop it."""

    on_event: Callable[[Event], object] | None = None
    cancel: threading.Event | None = None


class Finished(NamedTuple):
    output: str
    events: list[Json]
    errors: list[tuple[str, str]]
    """Each with its resource's URN, if any. Empty after a success."""

    def checked(self) -> "Finished":
        if not self.errors:
            return self
        message = "\n".join(dict.fromkeys(text for _, text in self.errors))
        if _LOCKED.search(message):
            raise LockedError(f"{message}\nIf that run was killed, `metalfleet recover` clears up after it.")
        raise (NoSuchStackError if "no stack named" in message else RunFailedError)(message)


@dataclass
class Runner:
    project: Path
    stack: str
    variables: Mapping[str, str] = field(repr=False)
    secrets: Sequence[str] = field(default=(), repr=False)
    """To mask in messages, where Pulumi does not know them."""

    def command(self, *arguments: str, stdin: str = "") -> str:
        """The output of a short command."""
        return self._run(arguments, {}, Watch(), stdin).checked().output

    def backend_command(self, *arguments: str) -> str:
        """The same, for a command that is about no one stack."""
        return replace(self, stack="").command(*arguments)

    def operation(
        self, *arguments: str, watch: Watch, variables: Mapping[str, str] | None = None
    ) -> Finished:
        """A preview, update, refresh or destroy."""
        return self._run(arguments, variables or {}, watch, None)

    def state(self, *, secrets: bool = True) -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.command("stack", "export", *["--show-secrets"] * secrets))
        return document

    def _environment(self) -> dict[str, str]:
        given = {**os.environ, **self.variables}
        path = [str(Path(sys.executable).parent), given.get("PATH", os.defpath), str(tools.bin_folder())]
        # PULUMI_DEBUG_COMMANDS makes `--event-log` available.
        own = {"PATH": os.pathsep.join(path), "PULUMI_DEBUG_COMMANDS": "true"}
        return {"PULUMI_SKIP_UPDATE_CHECK": "true", "PULUMI_PYTHON_CMD": sys.executable, **given, **own}

    def _run(
        self, arguments: Sequence[str], variables: Mapping[str, str], watch: Watch, stdin: str | None
    ) -> Finished:
        own, inherited = Interrupts(), INHERITED.get() or Interrupts()

        def urgency() -> int:
            return max(own.count + inherited.count, bool(watch.cancel and watch.cancel.is_set()))

        if urgency():
            raise CancelledError(f"{self.stack}: cancelled before `{arguments[0]}` began")
        command = [
            "pulumi",
            *arguments,
            *[f"--stack={self.stack}"] * bool(self.stack),
            "--non-interactive",
            "--color=never",
        ]
        followed = {activity.FOLLOWED: "true" if watch.on_event else ""}
        run = Supervisor(
            command, self.project, {**self._environment(), **followed, **variables}, stdin, urgency
        )
        with orderly_exit():
            try:
                run.start()
                self._follow(run, arguments[0], watch)
            except BaseException:
                # Ctrl-C, or an error in `on_event`: no run may go on unwatched.
                own.count += 1
                own.outlast(lambda: run.ended or run.ident is None)
                raise
        if isinstance(run.error, OSError):
            raise RunFailedError(
                f"cannot run pulumi in {self.project}: {run.error.strerror}; `metalfleet tools` installs it"
            )
        if run.error:
            raise run.error
        if run.status is None:
            raise CancelledError(
                f"{self.stack}: `{arguments[0]}` was cancelled; the next `up` finishes the job"
            )
        output, complaint = (each.decode(errors="replace") for each in run.streams)
        if run.status < 0:  # Its output is then no error, only all that it had done.
            complaint = f"pulumi was killed by signal {-run.status}; `metalfleet recover` clears up after it"
        return Finished(
            output, run.events, self._errors(run.events, complaint or output) if run.status else []
        )

    def _follow(self, run: Supervisor, operation: str, watch: Watch) -> None:
        seen, ended = 0, False
        while not ended:
            time.sleep(TICK)
            ended = run.ended
            for event in run.events[seen:]:
                seen += 1
                if watch.on_event:
                    for progress in self._translator.events(operation, event):
                        watch.on_event(progress)

    @cached_property
    def _translator(self) -> Translator:
        return Translator(self.stack, self._clean)

    def _errors(self, events: Sequence[Json], complaint: str) -> list[tuple[str, str]]:
        said = [event["diagnosticEvent"] for event in events if "diagnosticEvent" in event]
        errors = [
            (each.get("urn", ""), self._clean(each["message"]))
            for each in said
            if each["severity"] == "error"
        ]
        errors = [
            each
            for each in errors
            if not re.fullmatch(r"\w+ failed|Resource monitor has terminated.*", each[1])
        ]
        return errors or [("", self._clean(complaint) or "pulumi failed, and did not say why")]

    def _clean(self, message: str) -> str:
        text = scrub(re.sub(r"<\{%.*?%\}>", "", message), self.secrets).strip().removeprefix("error: ")
        return text.removeprefix(f"{SPEAKER}: ").rpartition(f"{activity.STEP_FAILED}\n")[2]
