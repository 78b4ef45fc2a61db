"""Runs the Pulumi CLI on one stack, with progress events and cancellation.

`pulumi.automation` keeps the process to itself, so it could not stop a run on a self-managed backend.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import psutil

from metalfleet.automation.errors import CancelledError, LockedError, NoSuchStackError, RunFailedError
from metalfleet.catalog import tools
from metalfleet.kube.packing import scrub
from metalfleet.review.engine import Json, name_in

GRACE = 10.0
"""Seconds that a cancelled run gets to finish the steps under way, and then again to exit."""
_LOCKED = re.compile("the stack is currently locked|Another update is currently in progress")
_STEPS: dict[str, Literal["started", "finished", "failed"]] = {
    "resourcePreEvent": "started",
    "resOutputsEvent": "finished",
    "resOpFailedEvent": "failed",
}


class Event(NamedTuple):
    """Progress. A step's `text` is what it does, such as `create`; a message's is the message."""

    stack: str
    operation: str
    """`preview`, `up`, `refresh` or `destroy`."""
    kind: Literal["started", "finished", "failed", "message"]
    resource: str
    text: str

    def __str__(self) -> str:
        what = self.text if self.kind == "message" else f"{self.text} {self.resource} {self.kind}"
        return f"{self.stack}: {what}"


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
        return self._run(arguments, {}, Watch(), stdin, None).checked().output

    def operation(
        self, *arguments: str, watch: Watch, variables: Mapping[str, str] | None = None
    ) -> Finished:
        """A preview, update, refresh or destroy."""
        with tempfile.NamedTemporaryFile(prefix="metalfleet-events-") as log:
            return self._run([*arguments, f"--event-log={log.name}"], variables or {}, watch, "", log)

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
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        watch: Watch,
        stdin: str,
        log: IO[bytes] | None,
    ) -> Finished:
        cancel = watch.cancel or threading.Event()
        if cancel.is_set():
            raise CancelledError(f"{self.stack}: cancelled before `{arguments[0]}` began")
        events: list[Json] = []
        process = self._start(arguments, variables)
        # Pipes, since an exported state holds secrets and must not reach a disk.
        streams: list[bytes] = []
        reader = threading.Thread(
            target=lambda: streams.extend(process.communicate(stdin.encode())), daemon=True
        )
        reader.start()
        try:
            while not cancel.is_set():
                reader.join(0.05)
                ended = not reader.is_alive()
                for event in _new_events(log) if log else ():
                    events.append(event)
                    if watch.on_event and (progress := self._progress(arguments[0], event)):
                        watch.on_event(progress)
                if ended:
                    output, complaint = (each.decode(errors="replace") for each in streams)
                    errors = self._errors(events, complaint or output) if process.returncode else []
                    return Finished(output, events, errors)
        finally:
            # Also for Ctrl-C and for an error in `on_event`: no run may go on unwatched.
            _stop(process, reader)
        raise CancelledError(f"{self.stack}: `{arguments[0]}` was cancelled; the next `up` finishes the job")

    def _start(self, arguments: Sequence[str], variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["pulumi", *arguments, f"--stack={self.stack}", "--non-interactive", "--color=never"],
                cwd=self.project,
                env={**self._environment(), **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise RunFailedError(
                f"cannot run pulumi in {self.project}: {error.strerror}; `metalfleet tools` installs it"
            ) from None

    def _progress(self, operation: str, event: Json) -> Event | None:
        if (said := event.get("diagnosticEvent")) and said["severity"] != "debug":
            text = self._clean(said["message"])
            return (
                Event(self.stack, operation, "message", name_in(said.get("urn", "")), text) if text else None
            )
        for key, kind in _STEPS.items():
            if (step := event.get(key, {}).get("metadata")) and step["op"] != "same":
                return Event(self.stack, operation, kind, name_in(step["urn"]), step["op"])
        return None

    def _errors(self, events: Sequence[Json], complaint: str) -> list[tuple[str, str]]:
        said = [event["diagnosticEvent"] for event in events if "diagnosticEvent" in event]
        errors = [
            (each.get("urn", ""), self._clean(each["message"]))
            for each in said
            if each["severity"] == "error"
        ]
        errors = [each for each in errors if not re.fullmatch(r"\w+ failed", each[1])]
        return errors or [("", self._clean(complaint) or "pulumi was killed; run `metalfleet recover`")]

    def _clean(self, message: str) -> str:
        return scrub(re.sub(r"<\{%.*?%\}>", "", message), self.secrets).strip().removeprefix("error: ")


def _new_events(log: IO[bytes]) -> Iterator[Json]:
    while (line := log.readline()).endswith(b"\n"):
        yield json.loads(line)
    log.seek(-len(line), os.SEEK_CUR)


def _stop(process: "subprocess.Popen[bytes]", reader: threading.Thread) -> None:
    """Pulumi takes a first interrupt to start nothing more, and a second to leave what is under way."""
    if not reader.is_alive():
        return
    family: set[psutil.Process] = set()
    for each in (signal.SIGINT, signal.SIGINT, signal.SIGKILL):
        with suppress(psutil.Error):
            family |= {*psutil.Process(process.pid).children(recursive=True)}
        process.send_signal(each)
        deadline = time.monotonic() + GRACE
        with suppress(KeyboardInterrupt):  # Another Ctrl-C asks for the next signal at once.
            while process.returncode is None and reader.is_alive() and time.monotonic() < deadline:
                time.sleep(0.05)
        if process.poll() is not None:
            break
    for child in family:
        with suppress(psutil.Error):
            child.kill()
