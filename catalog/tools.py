"""Installs the pinned programs into the per-user cache."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from metalfleet.catalog.cache import cache_folder, download, whole_or_nothing
from metalfleet.catalog.failure import Failure
from metalfleet.catalog.programs import CONDA_PACKAGES, KUBERNETES_PROVIDER, GoBuild, Program


def _folder() -> Path:
    return cache_folder() / "tools"


def _home_of(specs: Sequence[str]) -> Path:
    return _folder() / hashlib.sha256(" ".join(specs).encode()).hexdigest()[:12]


def bin_folder() -> Path:
    """Links to the programs and nothing else: the conda prefix has a Python, which must stay off the path."""
    return _home_of([*CONDA_PACKAGES]) / "bin"


def plugin_folder() -> Path:
    """Laid out like Pulumi's own `plugins` folder."""
    return _folder() / "plugins"


def location(program: Program) -> Path:
    folder = plugin_folder() if program.is_plugin else _folder()
    return folder / f"{program.name.removeprefix('pulumi-')}-{program.version}" / program.name


def install(extra: Sequence[Program] = ()) -> None:
    """Install what is missing, saying so on standard error. An interrupted install starts again."""
    prefix = conda_prefix(*CONDA_PACKAGES)
    with FileLock(_folder() / ".lock"):
        for name in (name for names in CONDA_PACKAGES.values() for name in names):
            _link(prefix / "bin" / name)
        for program in (KUBERNETES_PROVIDER, *extra):
            if not location(program).exists():
                _install_program(program)
            if not program.is_plugin:
                _link(location(program))


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _link(program: Path) -> None:
    with whole_or_nothing(bin_folder() / program.name) as link:
        link.symlink_to(program)


def conda_prefix(*specs: str) -> Path:
    """A folder with these conda-forge packages, which are installed on first use."""
    folder = _home_of(specs)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "complete").exists():
            _progress(f"Installing from conda-forge: {', '.join(specs).replace('==', '')}")
            try:
                asyncio.run(_install_packages(specs, folder / "conda"))
            except Exception as error:  # rattler's errors have no common base
                raise Failure(f"cannot install from conda-forge: {error}; check the network") from None
            (folder / "complete").touch()
    return folder / "conda"


async def _install_packages(specs: Sequence[str], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=_folder() / "packages", show_progress=True)


def _install_program(program: Program) -> None:
    _progress(f"Downloading {program.name} {program.version}")
    with tempfile.TemporaryDirectory(dir=_folder()) as work:
        built = Path(work, program.name)
        try:
            download(program.url, built)
            if program.url.endswith(".tar.gz"):
                with tarfile.open(built.rename(Path(work, "archive"))) as archive:
                    archive.extract(program.name, work, filter="data")
        except Failure as error:
            if program.go is None:
                raise
            if shutil.which("go") is None:
                raise Failure(f"{error}; allow that download, or install Go to build it") from None
            _progress(f"{error}\nBuilding it from its Go module: about {program.go.minutes} minutes, once")
            _build(program.go, built)
        built.chmod(0o755)
        location(program).parent.mkdir(parents=True, exist_ok=True)
        built.replace(location(program))


def _build(go: GoBuild, target: Path) -> None:
    # Without a `go` line, Go would resolve every module that any dependency ever named.
    module = f"module metalfleet-tool\n\ngo 1.24\n\nrequire {go.module} {go.version}\n"
    (target.parent / "go.mod").write_text(module)
    if go.source:
        (target.parent / "main.go").write_text(go.source)
    command = ["go", "build", "-mod=mod", "-buildvcs=false", "-ldflags=-s -w", "-o", str(target), go.main]
    environment = {**os.environ, "GOWORK": "off"}
    result = subprocess.run(command, cwd=target.parent, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise Failure(f"cannot build {target.name}:\n{result.stderr[-2000:]}")
