"""Times a command, and samples the memory of all its processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from metalfleet.catalog import tools


class Measure(NamedTuple):
    seconds: float
    megabytes: float


class Timing(NamedTuple):
    path: str
    seconds: float
    peer: str
    peers_seconds: float


def measure(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], success: Sequence[int] = (0,)
) -> Measure:
    ended, samples = threading.Event(), [0]

    def sample() -> None:
        while not ended.wait(0.2):
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                samples.append(sum(each.memory_info().rss for each in family))

    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        threading.Thread(target=sample, daemon=True).start()
        # psutil's own wait would poll.
        status = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        seconds = time.perf_counter() - started
        ended.set()
        if status not in success:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-3000:]}")
    return Measure(seconds, max(samples) / 1e6)


class Shell:
    def __init__(self, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        path = os.pathsep.join(
            map(str, (Path(sys.executable).parent, tools.bin_folder(), os.environ["PATH"]))
        )
        self.folder, self.environment = folder, dict(environment or {**os.environ, "PATH": path})

    def time(self, *command: str, success: Sequence[int] = (0,), runs: int = 3) -> float:
        """The median of the runs."""
        return statistics.median(
            measure(command, self.folder, self.environment, success).seconds for _ in range(runs)
        )

    def output(self, *command: str) -> str:
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def commit_all(self) -> None:
        for words in ("init --quiet", "add .", "-c user.name=bench -c user.email=bench commit -qm base"):
            self.output("git", *words.split())


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
