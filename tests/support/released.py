"""The released metalfleet, taken from git history and installed in an environment of its own."""

import io
import json
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from support.settings import ROOT

COMMIT = "72a83ca"
_UV = Path(sys.executable).with_name("uv")
_WITNESS = """
import json, sys
from importlib.machinery import PathFinder

class Witness:
    def find_spec(self, name, path=None, target=None):
        if name == "metalfleet.kube":
            spec = PathFinder.find_spec(name, path)
            with open({log!r}, "a") as log:
                log.write(json.dumps([" ".join(sys.orig_argv), spec and spec.origin]) + "\\n")

sys.meta_path.insert(0, Witness())
"""


def _run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
    return result.stdout


def check_out(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"the upgrade test needs commit {commit} from git history; in a shallow clone, run "
            f"`git fetch --unshallow`. git said: {archive.stderr.decode().strip()}",
            pytrace=False,
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")


class Release:
    def __init__(self, folder):
        self.source, self.venv, self._log = folder / "source", folder / "venv", folder / "imports"
        check_out(COMMIT, self.source)
        _run(_UV, "venv", "--python", sys.executable, self.venv)
        _run(_UV, "pip", "install", "--python", self.venv, "--no-deps", "--compile-bytecode", self.source)
        [packages] = self.venv.glob("lib/*/site-packages")
        # Python runs no `.pth` file of a folder that is added this way, so today's editable install stays out.
        (packages / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport witness\n")
        (packages / "witness.py").write_text(_WITNESS.format(log=str(self._log)))
        self._log.touch()

    def run(self, program, *arguments, **options):
        """What one of its environment's programs printed."""
        return _run(self.venv / "bin" / program, *map(str, arguments), **options)

    def processes(self):
        """The command line of each process that has run its code so far."""
        rows = [json.loads(line) for line in self._log.read_text().splitlines()]
        return [command for command, file in rows if file and Path(file).resolve().is_relative_to(self.venv)]
