"""examples/datacenter.yaml on the sandbox, and the faults that interrupt a `pulumi` command."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
import yaml
from filelock import FileLock
from pydantic import SecretStr

from metalfleet.sandbox import processes
from support.settings import ROOT, on

EXAMPLE = ROOT / "examples/datacenter.yaml"
PASSWORD = "s3cret-of-the-datacenter"
_STARTED = re.compile(r"^ *[-+~]+ +(\S+ .+) (?:creating|updating|deleting) \(0s\)", re.MULTILINE)


def example(file=EXAMPLE):
    """The file's configuration, with `PASSWORD` for every secret."""
    text = json.dumps(yaml.safe_load(file.read_text())["config"])
    config = json.loads(text, object_hook=lambda each: SecretStr(PASSWORD) if "secure" in each else each)
    return {key.removeprefix("metalfleet:"): value for key, value in config.items()}


def on_the_sandbox(sandbox, harvesters, file=EXAMPLE):
    """Only addresses differ from the example."""
    config = example(file) | on(sandbox, **harvesters)
    config["selfManagedRancher"]["rancher"] |= {
        "hostname": "rancher.localhost",
        "port": processes.free_port(),
    }
    config["rancherVcluster"] |= {"hostname": "lab.localhost", "port": processes.free_port()}
    for spoke in config["ocmFleet"]["spokes"]:
        # A guest's own address is a loopback one here, which a hub refuses. No simulator dials a spoke.
        spoke["server"] = f"https://{spoke['name']}.example.com"
    return config


class Round(NamedTuple):
    step: int
    """The fault comes once so many of the operation's steps have begun, over all its runs, and then a delay."""
    delay: float
    fault: str


class Saboteur:
    """Sees a command through to its end as its user would, whatever happens to it on the way."""

    FAULTS = ("kill the CLI", "cut", "kill all its processes", "kill the CLI", "kill all its processes")

    def __init__(self, project, random, spared):
        """:param spared: The names of the sandbox's clusters that are other tests'."""
        self.project, self.random, self.spared = project, random, spared
        self.sandbox = project.sandbox
        self.survived, self.printed = [], ""
        self._sessions, self._planned = [], 0
        self._journal = project.folder / "events"
        self._journal.mkdir()

    def run(self, command, steps, rounds):
        """:param steps: How many the operation takes."""
        points = sorted(self.random.randrange(1, steps * 9 // 10) for _ in range(rounds))
        todo, begun, suffered = [*map(self._round, points)], set(), []
        while True:
            before = len(suffered)
            status, output = self._attempt(command, steps, todo, begun, suffered)
            self.printed += output
            if status == 0:
                self.survived += suffered
                return
            assert suffered[before:], f"it failed by itself, after {suffered}:\n{output}"
            self._recover()

    def _round(self, step):
        self._planned += 1
        return Round(step, 10 ** self.random.uniform(-2, 1), self.FAULTS[self._planned % len(self.FAULTS)])

    def _attempt(self, command, steps, todo, begun, suffered):
        log, due = self.project.folder / f"run-{len(self._sessions)}.log", None
        with log.open("w") as file:
            process = self.project.start(
                command, "--yes", "--skip-preview", stdout=file, start_new_session=True
            )
        self._sessions.append(process.pid)
        while process.poll() is None:
            time.sleep(0.1)
            self._keep_events()
            begun.update(now := _STARTED.findall(log.read_text(errors="replace")))
            if not (todo and now and len(begun) >= todo[0].step):
                continue
            due = due or time.monotonic() + todo[0].delay
            # A long delay must not carry the run past the next round, or to its end.
            limit = todo[1].step if todo[1:] else steps
            if (time.monotonic() >= due or len(begun) >= limit) and process.poll() is None:
                suffered.append(f"{command}, at {now[-1]}: {self._strike(todo.pop(0).fault, process)}")
                print(f"round {len(self.survived) + len(suffered)}: {suffered[-1]}", flush=True)
                due = None
        self._keep_events()
        return process.returncode, log.read_text(errors="replace")

    def _strike(self, fault, process):
        if fault == "cut":
            return self._cut()
        process.kill()
        if fault == "kill all its processes":
            _kill_session(process.pid)
        process.wait()
        return fault

    def _cut(self):
        cluster = self.random.choice(self.clusters())
        seconds = self.random.randint(2, 12)
        with FileLock(self.sandbox.folder / f".{cluster.name}.lock"):
            processes.stop(self.sandbox.folder, f"{cluster.name}/kube-apiserver")
            time.sleep(seconds)
            if cluster.kubeconfig.exists():
                cluster.start(simulate=True)
        return f"cut {cluster.name} off for {seconds} s"

    def _recover(self):
        result = subprocess.run(
            ["metalfleet", "recover", self.project.stack],
            cwd=self.project.folder,
            env=self.sandbox.environment(),
            capture_output=True,
            text=True,
        )
        self.printed += result.stdout + result.stderr
        assert result.returncode == 0, result.stderr

    def clusters(self, prefix=""):
        ours = (each for each in self.sandbox.clusters() if each.name not in self.spared)
        return [each for each in ours if each.name.startswith(prefix)]

    def _keep_events(self):
        """A link keeps the record of a cluster that is deleted."""
        for file in self.sandbox.folder.glob("clusters/*/events.tsv"):
            with suppress(FileExistsError, FileNotFoundError):
                if file.parent.name not in self.spared:
                    os.link(file, self._journal / f"{file.parent.name}.{file.stat().st_ino}")

    def events(self):
        """By subject, what happened to it on any cluster that ever was."""
        found = {}
        for file in self._journal.iterdir():
            for subject, event in (line.split("\t") for line in file.read_text().splitlines()):
                found.setdefault(subject, []).append(event)
        return {subject: sorted(events) for subject, events in found.items()}

    def left_running(self):
        return [" ".join(each.cmdline()) for session in self._sessions for each in _members(session)]

    def close(self):
        for session in self._sessions:
            _kill_session(session)


def _members(session):
    found = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError, psutil.Error):
            if os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _kill_session(session):
    """Pulumi gives each plugin a process group of its own, so only the session holds them all."""
    while members := _members(session):
        for process in members:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
