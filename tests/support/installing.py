"""Installs metalfleet as a user would: into a fresh environment, away from this checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

from support.settings import ROOT

_UV = Path(sys.executable).with_name("uv")


def _run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def clone(target):
    """A repository with the working tree's files."""
    for name in _run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    _run("git", "init", "--quiet", cwd=target)
    _run("git", "add", ".", cwd=target)
    _run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "All", cwd=target
    )
    return target


def build_wheel(folder):
    _run(_UV, "build", "--wheel", "--out-dir", folder, cwd=clone(folder / "source"))
    return next(folder.glob("*.whl"))


def locked(*options):
    plain = ("--no-hashes", "--no-emit-project", "--no-header", "--no-annotate")
    return _run(_UV, "export", "--frozen", *plain, *options, cwd=ROOT)


def install_requirements(project):
    """The path of a new environment with what the project's own file asks for."""
    _run(_UV, "venv", "--python", sys.executable, "venv", cwd=project)
    _run(_UV, "pip", "install", "--python", "venv", "--requirements", "requirements.txt", cwd=project)
    return project / "venv"


def install(requirement, folder):
    """The path of a new environment that has it, with the versions of the lock file."""
    pins = folder / "constraints.txt"
    pins.write_text(locked())
    _run(_UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    _run(_UV, "pip", "install", "--python", "venv", "--constraints", pins, requirement, cwd=folder)
    return folder / "venv"
