"""A revision's files in a scratch folder, and a fence that keeps their reader inside it."""

import errno
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from metalfleet import catalog, components
from metalfleet.base.errors import Failure
from metalfleet.catalog.cache import cache_folder

_READS = frozenset(("open", "os.listdir", "os.scandir"))
_REACHES = frozenset(("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system"))
_fence = threading.local()


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=folder, env=os.environ | variables, capture_output=True
        )
    except OSError as error:
        raise Failure(f"cannot run git in {folder}: {error.strerror}") from None
    if result.returncode:
        raise Failure(f"git {arguments[0]}: {os.fsdecode(result.stderr).strip()}")
    return os.fsdecode(result.stdout)


def repository_of(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").rstrip("\n")).resolve()


def changed_files(repository: Path, base: str, head: str | None) -> list[str]:
    """What `head`, or else the working tree, has changed since it left `base`. A moved file has both names."""
    try:
        start = _git(repository, "merge-base", "--end-of-options", base, head or "HEAD").strip()
    except Failure:
        raise Failure(
            f"git finds no commit that {base} shares with {head or 'HEAD'}; check the name, or fetch the whole history"
        ) from None
    names = _git(repository, "diff", "--name-only", "--no-renames", "-z", start, *filter(None, [head]), "--")
    names += "" if head else _git(repository, "ls-files", "-z", "--others", "--exclude-standard")
    return [name for name in names.split("\0") if name]


def export(repository: Path, revision: str | None, target: Path) -> None:
    """For None, the working tree without what git ignores: that is where credentials lie."""
    target.mkdir()
    if revision is None:
        for name in _git(repository, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(
            "\0"
        ):
            file = repository / name
            if (file.is_symlink() or file.is_file()) and file.parent.resolve() == file.parent:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, target / name, follow_symlinks=False)
        return
    try:
        tree = _git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").strip()
    except Failure:
        raise Failure(f"git knows no revision {revision}; check its name, or fetch it first") from None
    # `git archive` would let the revision's own attributes hide or rewrite a file.
    index = f"{target}.index"
    _git(repository, "read-tree", tree, GIT_INDEX_FILE=index)
    _git(repository, "checkout-index", "--all", f"--prefix={target}/", GIT_INDEX_FILE=index)


@contextmanager
def confined(folder: Path) -> Iterator[None]:
    """Meanwhile this thread can open only what is in `folder`, besides installed code and public downloads.

    Any setting of any component may name a file, and a message about that file may quote it. Nor can the
    thread connect or start a program, which a kubeconfig can ask for. The hook that sees to this stays until
    the process ends, so this is for a process that is metalfleet's alone.
    """
    _fence.allowed = (folder.resolve(), *_installed())
    try:
        yield
    finally:
        _fence.allowed = None


@cache
def _installed() -> list[Path]:
    sys.addaudithook(_audit)
    python = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    downloads = [cache_folder() / name for name in ("downloads", "parsed")]
    code = [Path(each) for each in (*python, *catalog.__path__, *components.__path__)]
    return [each.resolve() for each in (*code, *downloads)]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _REACHES and getattr(_fence, "allowed", None):
        raise PermissionError(errno.EPERM, "a review of revisions runs no program and uses no network")
    if event not in _READS or not getattr(_fence, "allowed", None) or isinstance(arguments[0], int):
        return
    if sys._getframe(1).f_globals.get("__name__") in ("importlib._bootstrap_external", "tokenize"):
        return  # Python is reading a module, or a line of one for a stack trace.
    file = Path(os.path.realpath(os.fsdecode(arguments[0] or ".")))
    if not any(map(file.is_relative_to, _fence.allowed)):
        raise PermissionError(
            errno.EACCES, "it is outside the repository, so a review of revisions leaves it unread"
        )
