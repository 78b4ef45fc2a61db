"""Where a Step keeps its files and runs outside programs."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self
from uuid import uuid4

import platformdirs

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.catalog import tools
from metalfleet.catalog.programs import OPTIONAL
from metalfleet.kube.client.kubeconfig import is_inline


def find_program(name: str) -> str:
    """The one on the path, else the pinned one."""
    found = tools.find(name)
    if found is None:
        option = f" --with {name}" if name in OPTIONAL else ""
        raise Failure(f"{name} is not installed; put it on the path, or run `metalfleet tools{option}`")
    return found


class StepWorkspace:
    """One owner's folder on this machine, locked while a Step or a program that it started is running."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        root = os.environ.get("METALFLEET_STEPS") or platformdirs.user_state_path("metalfleet") / "steps"
        self.folder = Path(root, owner)
        """Lasts from one Step to the next, so it holds no secret in clear."""
        self.scratch = self.folder / "scratch"
        """Emptied after each Step, and before it in case the last was killed."""
        self._in_memory: list[int] = []

    def __enter__(self) -> Self:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(self.folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # Killing Pulumi leaves its plugins' children running.
            say(f"waiting for a step of an earlier run to end; it holds {self.folder / 'lock'}")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(mode=0o700)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        for descriptor in (*self._in_memory, self._lock):
            os.close(descriptor)

    def file(self, kubeconfig: str) -> Path:
        """A path that `run`'s programs can read, for a kubeconfig's path or text."""
        if not is_inline(kubeconfig):
            return Path(kubeconfig).expanduser()
        if hasattr(os, "memfd_create"):
            # One Ctrl-C makes pulumi-command kill the Step outright, which would leave a real file behind.
            self._in_memory.append(os.memfd_create("kubeconfig"))
            file = Path(f"/dev/fd/{self._in_memory[-1]}")
        else:
            file = self.scratch / uuid4().hex
            file.touch(mode=0o600)
        file.write_text(kubeconfig)
        return file

    def run(
        self, program: str, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None
    ) -> str:
        """What the program printed. It never sees the caller's kubeconfig or Pulumi's credentials."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PULUMI_")}
        own = self.scratch / "kubeconfig"
        result = subprocess.run(
            [find_program(program), *arguments],
            input=stdin,
            env={**inherited, "KUBECONFIG": str(own), **(env or {})},
            capture_output=True,
            text=True,
            pass_fds=[self._lock, *self._in_memory],
        )
        own.unlink(missing_ok=True)  # kind writes its login there.
        if result.returncode:
            raise Failure(f"`{program} {arguments[0]}` failed: {result.stderr.strip()[-2000:]}")
        return result.stdout
