"""Runs Helm's own program against a cluster."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.base.versions import numbers
from metalfleet.catalog.charts import helm, helm_program
from metalfleet.kube.client.kubeconfig import is_inline, read
from metalfleet.kube.client.polling import Pending, until

_REDIRECTING = ("HELM_KUBE", "HELM_DRIVER", "HELM_NAMESPACE")
"""How the variables start that would override the kubeconfig, or put the release's record elsewhere."""
_GRACE = 30


@cache
def _is_helm_4() -> bool:
    return numbers(helm("version", "--template={{.Version}}")[0])[0] >= 4


def upgrade_flags(*, waits: bool) -> list[str]:
    """Helm 4 is told to patch and to wait as Helm 3 does: its own way fails on any hand edit."""
    if _is_helm_4():
        return ["--server-side=false", *["--wait=legacy"] * waits]
    return ["--wait"] * waits


@contextmanager
def _as_file(kubeconfig: str) -> Iterator[str]:
    """Text stays in memory where the system allows that, so that a kill leaves no credential behind."""
    if not is_inline(kubeconfig):
        yield str(read(kubeconfig)[1])
    elif hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("kubeconfig"), "wb", buffering=0) as memory:
            memory.write(kubeconfig.encode())
            yield f"/proc/{os.getpid()}/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(kubeconfig.encode())
            yield file.name


def run(what: str, connection: Mapping[str, Any], *arguments: str, timeout: int, stdin: str = "") -> None:
    """A run that is stopped tells Helm, which marks the revision as failed.

    :param timeout: Helm allows that many seconds for each hook, and again for its wait.
    """
    variables = {key: value for key, value in os.environ.items() if not key.startswith(_REDIRECTING)}
    with _as_file(connection["kubeconfig"]) as kubeconfig, tempfile.TemporaryFile("w+") as errors:
        flags = [f"--kubeconfig={kubeconfig}", f"--timeout={timeout}s"]
        flags += [f"--kube-context={context}"] if (context := connection.get("context")) else []
        with subprocess.Popen(
            [helm_program(), arguments[0], *flags, *arguments[1:]],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            text=True,
        ) as process:
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(stdin)

            def has_ended() -> None:
                if process.poll() is None:
                    raise Pending("Helm is at work")

            try:
                until(what, 3 * timeout + _GRACE, has_ended)
            finally:
                process.terminate()
        if process.returncode:
            errors.seek(0)
            raise Failure(f"{what}: {errors.read().strip()[-2000:]}")
