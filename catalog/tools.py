"""Installs the pinned programs into the per-user cache."""

import asyncio
import fnmatch
import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from filelock import FileLock

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.catalog.bundle import Bundle
from metalfleet.catalog.cache import cache_folder, whole_or_nothing
from metalfleet.catalog.downloads import download
from metalfleet.catalog.programs import (
    BUNDLED_PACKAGES,
    CONDA_PACKAGES,
    KUBERNETES_PROVIDER,
    OPTIONAL,
    PLATFORM,
    PULUMI,
    GoBuild,
    Program,
)

PACKAGES = f"packages/{PLATFORM}"
"""Where a bundle has the conda-forge packages."""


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
        for program in (PULUMI, KUBERNETES_PROVIDER, *extra):
            if not location(program).exists():
                _install_program(program)
            if not program.is_plugin:
                _link(location(program))


def find(name: str) -> str | None:
    """The one on the path, else the pinned one."""
    return shutil.which(name) or shutil.which(name, path=bin_folder())


def crane(bundle: Bundle) -> str:
    return find("crane") or str(_bundled_prefix(bundle) / "bin" / "crane")


def install_from(bundle: Bundle) -> None:
    """Install a bundle's programs, and give its plugins to Pulumi, with no network."""
    bundle.refuse(*bundle.faults("programs/"))
    prefix = _bundled_prefix(bundle)
    known = {each.name: each for each in (PULUMI, KUBERNETES_PROVIDER)} | OPTIONAL
    plugins = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi", "plugins")
    with FileLock(_folder() / ".lock"):
        # A bundle of format 1 may have Pulumi as a package.
        for name in (name for names in (*BUNDLED_PACKAGES.values(), [PULUMI.name]) for name in names):
            if (prefix / "bin" / name).exists():
                _link(prefix / "bin" / name)
        for path in bundle.files:
            match path.split("/"):
                case ["programs", platform, name, version, _] if platform == PLATFORM and name in known:
                    program = replace(known[name], version=version)
                    if not location(program).exists():
                        _put(program, bundle.path(path))
                    if not program.is_plugin:
                        _link(location(program))
                    elif not (theirs := plugins / location(program).relative_to(plugin_folder())).exists():
                        with whole_or_nothing(theirs) as scratch:
                            shutil.copy(location(program), scratch)


def _bundled_prefix(bundle: Bundle) -> Path:
    names = sorted(name for name in bundle.files if name.startswith(f"{PACKAGES}/"))
    if not names:
        raise Failure(
            f"the bundle {bundle.folder} has no programs for {PLATFORM}; create it on such a machine"
        )
    bundle.refuse(*filter(None, map(bundle.fault, names)))
    digests = [bundle.files[name]["sha256"] for name in names]
    return _prefix(digests, "the bundle", lambda: _archived(map(bundle.path, names)))


def _link(program: Path) -> None:
    with whole_or_nothing(bin_folder() / program.name) as link:
        link.symlink_to(program)


def conda_prefix(*specs: str) -> Path:
    """A folder with these conda-forge packages, which are installed on first use."""
    what = f"conda-forge ({', '.join(specs).replace('==', '')})"
    return _prefix(specs, what, lambda: _solved(specs, "conda-forge"))


def _prefix(key: Sequence[str], what: str, records: Callable[[], Awaitable[Any]]) -> Path:
    folder = _home_of(key)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "complete").exists():
            say(f"Installing from {what}")
            try:
                asyncio.run(_install_packages(records, folder / "conda"))
            except Exception as error:  # rattler's errors have no common base
                raise Failure(f"cannot install from {what}: {error}") from None
            (folder / "complete").touch()
    return folder / "conda"


def solve(specs: Iterable[str], channel: str) -> dict[str, str]:
    """By URL, the SHA-256 of each package that it takes to install these."""
    try:
        records = asyncio.run(_solved([*specs], channel))
    except Exception as error:  # rattler's errors have no common base
        raise Failure(f"cannot find the programs at {channel}: {error}; check the network") from None
    return {record.url: record.sha256.hex() for record in records}


async def _solved(specs: Sequence[str], channel: str) -> Any:
    import rattler

    return await rattler.solve([channel], specs, virtual_packages=rattler.VirtualPackage.detect())


async def _archived(files: Iterable[Path]) -> Any:
    import rattler

    return [await rattler.RepoDataRecord.from_package_archive(file.resolve()) for file in files]


async def _install_packages(records: Callable[[], Awaitable[Any]], prefix: Path) -> None:
    import rattler

    await rattler.install(await records(), prefix, cache_dir=_folder() / "packages", show_progress=True)


def _install_program(program: Program) -> None:
    say(f"Downloading {program.name} {program.version}")
    with tempfile.TemporaryDirectory(dir=_folder()) as work:
        built = Path(work, program.name)
        try:
            download(program.url, built)
        except Failure as error:
            if program.go is None:
                raise
            if shutil.which("go") is None:
                raise Failure(f"{error}; allow that download, or install Go to build it") from None
            say(f"{error}\nBuilding it from its Go module: about {program.go.minutes} minutes, once")
            _build(program.go, built)
            if program.companions:
                for file in (conda_prefix(*program.go.companions_from) / "bin").glob(program.companions):
                    with whole_or_nothing(location(program).with_name(file.name)) as link:
                        link.symlink_to(file)
        _put(program, built)


def _put(program: Program, file: Path) -> None:
    """Of an archive, only the bytes of files are read, so no name or link in it can lead anywhere."""
    if not tarfile.is_tarfile(file):
        with file.open("rb") as content:
            _write_program(location(program), content)
        return
    with tarfile.open(file) as archive:
        folders = (Path(), Path(program.name))
        files = {
            Path(each.name).name: each
            for each in archive
            if each.isfile() and Path(each.name).parent in folders
        }
        if program.name not in files:
            raise Failure(f"{program.url} holds no file {program.name}")
        # The program comes last, as it shows that the install is complete.
        for name in (*fnmatch.filter(files, program.companions or ""), program.name):
            _write_program(
                location(program).with_name(name), cast("IO[bytes]", archive.extractfile(files[name]))
            )


def _write_program(target: Path, content: IO[bytes]) -> None:
    with whole_or_nothing(target) as scratch, scratch.open("wb") as written:
        shutil.copyfileobj(content, written)
        scratch.chmod(0o755)


def _build(go: GoBuild, target: Path) -> None:
    # Without a `go` line, Go would resolve every module that any dependency ever named.
    module = f"module metalfleet-tool\n\ngo 1.24\n\nrequire {go.module} {go.version}\n"
    (target.parent / "go.mod").write_text(module)
    if go.source:
        (target.parent / "main.go").write_text(go.source)
    flags = "-ldflags=-s -w" + (f" -X {go.version_variable}={go.version}" if go.version_variable else "")
    # The linker drops the debugging data, so the compiler is spared making it.
    command = ["go", "build", "-mod=mod", "-buildvcs=false", "-gcflags=all=-dwarf=false", flags]
    command += ["-o", str(target), go.main]
    environment = {**os.environ, "GOWORK": "off"}
    result = subprocess.run(command, cwd=target.parent, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise Failure(f"cannot build {target.name}:\n{result.stderr[-2000:]}")
