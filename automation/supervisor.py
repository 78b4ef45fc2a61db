"""Sees one Pulumi process from its start to its end, in a thread that no signal interrupts."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import psutil

from metalfleet.automation.interrupts import TICK
from metalfleet.kube.client.permit import Permit
from metalfleet.kube.resources.state import Json

GRACE = 10.0
"""Seconds that a cancelled run gets to end the steps under way, and then again to exit."""


class Supervisor(threading.Thread):
    """
    :param stdin: For a short command. None for an operation, which reports events.
    :param urgency: 0 while the run is wanted. At 1 it is stopped, and each rise skips one wait.
    """

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        stdin: str | None,
        urgency: Callable[[], int],
    ) -> None:
        super().__init__(daemon=False)
        self._command, self._folder, self._variables = command, folder, variables
        self._stdin, self._urgency = stdin, urgency
        self._log: IO[bytes] | None = None
        self._listening = False
        """Before its first event and after its last, an interrupt would kill Pulumi with its lock held."""
        self.events: list[Json] = []
        self.streams: list[bytes] = []
        """Standard output and error."""
        self.status: int | None = None
        """None for a run that was stopped."""
        self.error: Exception | None = None
        self.ended = False

    def run(self) -> None:
        try:
            with ExitStack() as cleanup:
                self._supervise(cleanup)
        except Exception as error:
            self.error = error
        finally:
            self.ended = True

    def _supervise(self, cleanup: ExitStack) -> None:
        permit, files = Permit(), []
        cleanup.callback(permit.withdraw)
        if self._stdin is None:
            self._log = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="metalfleet-events-"))  # noqa: SIM115
            # Should we be killed, a broken pipe would kill Pulumi before it gives up its lock.
            files = [cleanup.enter_context(tempfile.TemporaryFile()) for _ in range(2)]  # noqa: SIM115
        # Otherwise pipes, since an exported state holds secrets and must not reach a disk.
        stdout, stderr = files or (subprocess.PIPE, subprocess.PIPE)
        process = subprocess.Popen(
            [*self._command, *([f"--event-log={self._log.name}"] if self._log else [])],
            cwd=self._folder,
            env={**self._variables, **permit.variables},
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        piped: list[bytes] = []
        reader = threading.Thread(
            target=lambda: piped.extend(process.communicate((self._stdin or "").encode()))
        )
        reader.start()
        try:
            while reader.is_alive() and not self._urgency():
                reader.join(TICK)
                self._read_events()
            if not reader.is_alive():
                self._read_events()
                self.status = process.returncode
                self.streams = [_content(file) for file in files] or piped
        finally:
            if self.status is None:
                self._stop(process, permit)
            if self.status is None or self.status < 0:
                _kill_session(process.pid)
            reader.join()

    def _read_events(self) -> None:
        if self._log is None:
            return
        while (line := self._log.readline()).endswith(b"\n"):
            self.events.append(event := json.loads(line))
            if "preludeEvent" in event or "summaryEvent" in event:
                self._listening = "preludeEvent" in event
        self._log.seek(-len(line), os.SEEK_CUR)

    def _stop(self, process: "subprocess.Popen[bytes]", permit: Permit) -> None:
        """Pulumi takes a first interrupt to start nothing more, and a second to leave what is under way."""

        def wait(done: Callable[[], bool]) -> None:
            deadline, urgency = time.monotonic() + GRACE, self._urgency()
            while process.returncode is None and time.monotonic() < deadline and self._urgency() <= urgency:
                with suppress(ValueError):
                    self._read_events()
                if done():
                    return
                time.sleep(TICK)

        permit.withdraw()
        wait(lambda: self._listening)
        for _ in range(2):
            process.send_signal(signal.SIGINT)
            wait(lambda: False)


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _kill_session(leader: int) -> None:
    """Each plugin has a process group of its own, and may have lost its parent, but it stays in the session."""
    deadline, found = time.monotonic() + GRACE, True
    while found and time.monotonic() < deadline:
        found = False
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    found = True
        time.sleep(TICK * found)
