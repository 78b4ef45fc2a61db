"""Background processes that belong to one sandbox."""

import errno
import os
import secrets
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from metalfleet.kube.client import permit

_FOLDER, _ROLE = "METALFLEET_SANDBOX_FOLDER", "METALFLEET_SANDBOX_ROLE"
_PORTS = range(11000, 30000)


def free_port() -> int:
    """It lies below the ports of outgoing connections, one of which might take it before its server starts."""
    while True:
        try:
            with socket.create_server(("127.0.0.1", port := secrets.choice(_PORTS))):
                return port
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise


def running(folder: Path) -> dict[str, psutil.Process]:
    """By role. They are known by their environment, since a saved process id can outlive a reboot."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environment = process.environ()
            if environment.get(_FOLDER) == str(folder):
                role = environment[_ROLE]
                found[f"{role}/{process.pid}" if role in found else role] = process
    return found


def log_of(folder: Path, role: str) -> Path:
    return folder / "logs" / f"{role.replace('/', '.')}.log"


def ensure(folder: Path, role: str, command: Sequence[str | Path]) -> psutil.Process:
    """Start a process that outlives this one, unless it is running."""
    if process := running(folder).get(role):
        return process
    log_of(folder, role).parent.mkdir(exist_ok=True)
    # etcd takes flags from the environment, and nothing here should find the user's own cluster.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("ETCD", "KUBE"))}
    inherited.pop(permit.VARIABLE, None)  # It outlives the run of a Step that starts it.
    # Collecting less often trades some memory for a quicker API server.
    inherited.setdefault("GOGC", "300")
    with log_of(folder, role).open("ab") as log:
        return psutil.Popen(
            [str(part) for part in command],
            env={**inherited, _FOLDER: str(folder), _ROLE: role},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def stop(folder: Path, prefix: str = "") -> None:
    """Kill every process whose role starts so. It looks again, as a simulator may be starting a cluster."""
    while doomed := [process for role, process in running(folder).items() if role.startswith(prefix)]:
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(doomed, timeout=0.2)
