"""Clears up after a run that was killed."""

import json
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from metalfleet.automation.errors import LockedError
from metalfleet.automation.runner import Runner, Watch
from metalfleet.automation.state import SavedStack
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.resources.state import PRECHECK, RELEASE, name_in

_HOLDER = re.compile(r"created by .*@(\S+) \(pid (\d+)\)")
_PLUGIN = re.compile(r"pulumi-(resource|language)-|pulumi\.dynamic")


def recover(runner: Runner, *, force: bool) -> list[str]:
    done = []
    if locked := _lock_message(runner):
        _require_dead(locked, force)
    if pids := _stop_orphans(runner.project):
        done.append(f"stopped the plugins that outlived their run: {', '.join(map(str, pids))}")
    if locked:
        runner.command("cancel", "--yes")
        done.append("cleared the lock")
    document = runner.state(secrets=False)
    deployment = document["deployment"] or {}
    # What such an operation made is on record in the cluster, where the next `up` finds it.
    mended = [
        f"cleared the pending operation: {each['type']} {name_in(each['resource']['urn'])}"
        for each in deployment.pop("pending_operations", None) or ()
    ]
    for urn in _uninstalled(runner, deployment.get("resources") or []):
        deployment["resources"] = [each for each in deployment["resources"] if each["urn"] != urn]
        mended.append(f"forgot the Helm release {name_in(urn)}, whose uninstall had finished")
    if mended:
        runner.command("stack", "import", stdin=json.dumps(document))
    return done + mended


def _lock_message(runner: Runner) -> str | None:
    """Only an attempt to take the lock tells who has it, on every backend. This one reads no resource."""
    attempt = ("refresh", "--yes", "--skip-preview", "--target=**::pulumi:pulumi:Stack::*")
    try:
        runner.operation(*attempt, watch=Watch()).checked()
    except LockedError as error:
        return str(error)
    return None


def _require_dead(message: str, force: bool) -> None:
    for host, pid in _HOLDER.findall(message) or [("another machine", "0")]:
        if host != socket.gethostname():
            if not force:
                raise LockedError(
                    f"the lock was taken on {host}, where its run may still be going on; "
                    "make sure that it has ended, then add --force"
                )
        elif _is_pulumi(int(pid)):
            raise LockedError(
                f"the run that holds the lock is still alive as process {pid}; let it end, or stop it"
            )


def _is_pulumi(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and process.name() == "pulumi"
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def _stop_orphans(project: Path) -> list[int]:
    """Killing the CLI leaves its plugins at work on the clusters, and they would race the next run."""
    orphans = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_ours = process.cwd() == str(project) and _is_plugin(process)
            if is_ours and not any(_is_pulumi(parent.pid) for parent in process.parents()):
                process.kill()
                orphans.append(process.pid)
    return orphans


def _is_plugin(process: psutil.Process) -> bool:
    """By the program, or the script or module that an interpreter runs; never by a mere argument."""
    program, *arguments = [Path(word).name for word in process.cmdline()] or [""]
    if program.startswith("python"):
        program = next((word for word in arguments if not word.startswith("-")), "")
    return bool(_PLUGIN.match(program))


def _uninstalled(runner: Runner, resources: list[dict[str, object]]) -> Iterator[str]:
    """Deleting a release that has gone is an error, so one kill would block every later run."""
    needed = json.dumps([each.get("dependencies") for each in resources])
    # A release's finalizer depends on it and is deleted just before it.
    last = [str(each["urn"]) for each in resources if each["type"] == RELEASE]
    if not (last := [urn for urn in last if json.dumps(urn) not in needed]):
        return
    state = SavedStack(runner)
    prechecks = {each.name: each.inputs for each in state.of_type(PRECHECK)}
    for urn in last:
        precheck = prechecks.get(name_in(urn))
        if precheck and not history(state.connect(precheck), precheck["namespace"], precheck["release"]):
            yield urn
