"""Which files a stack is made from, and so which changes reach it."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from metalfleet.base.errors import Failure
from metalfleet.kube.objects import dig
from metalfleet.stacks import settings_file, stack_file
from metalfleet.stacks.includes.layered import Layered
from metalfleet.stacks.project_file import Project

_PROGRAM = ("*.py", "*.whl", "*requirements*.txt", "pyproject.toml", "uv.lock", "poetry.lock")
_LARGEST = 64 << 20
"""Only a bundle has larger files, which it names by their digests."""


class Sources(NamedTuple):
    paths: frozenset[Path]
    """Files and folders, but for the program."""
    is_readable: bool = True
    is_complete: bool = True
    """False if settings also come from Pulumi ESC, or from another project's stack."""
    reads: tuple[str, ...] = ()
    """The project's stacks whose outputs it reads."""


class Reach:
    """:param inputs: Patterns of further files that the program reads, from the project's folder."""

    def __init__(self, project: Project, inputs: Sequence[str] = ()) -> None:
        self._project, self._folder, self._inputs = project, project.folder.resolve(), inputs
        base = project.base.resolve()
        self._roots = [self._folder] if base.is_relative_to(self._folder) else [self._folder, base]
        self._sources: dict[str, Sources] = {}
        self._digests: dict[Path, str] = {}
        self._program: str | None = None

    def is_reached(self, stack: str, changed: Iterable[Path]) -> bool:
        """A stack that cannot be read counts as reached, so that its review says why."""
        sources = self.sources(stack)
        paths = {form(each) for each in sources.paths for form in (_absolute, _real)}
        links = {parent for each in sources.paths for parent in _absolute(each).parents}
        return not sources.is_readable or any(
            self._is_program(file) or file in links or not paths.isdisjoint((file, *file.parents))
            for file in changed
        )

    def digests(self, stack: str) -> tuple[frozenset[str], bool]:
        """One for the program and one for each source, and whether those are all that the stack is made from."""
        if self._program is None:
            files = (*_files(self._folder, self._inputs), *chain.from_iterable(map(_files, self._roots[1:])))
            program = (self._digest(file) for file in files if self._is_program(file))
            self._program = _short([metadata.version("metalfleet"), *program])
        sources = self.sources(stack)
        found = frozenset([self._program, *map(self._digest, sources.paths)])
        return found, sources.is_readable and sources.is_complete

    def sources(self, stack: str) -> Sources:
        """With those of the stacks whose outputs it reads."""
        if stack not in self._sources:
            self._sources[stack] = self._read(stack)
        return self._sources[stack]

    def _read(self, stack: str) -> Sources:
        paths, stacks, is_complete = {*filter(None, [self._project.file])}, [stack], True
        for name in stacks:
            file = self._project.stack_file(name)
            paths |= {file, settings_file.location(self._project.base, name)}
            try:
                document = stack_file.read(file)
                config = Layered(document["config"], file, self._project)
            except Failure:
                return Sources(frozenset(paths), is_readable=False)
            paths.update(config.named_paths())
            is_complete &= "environment" not in document
            clusters = config.get(f"{stack_file.PREFIX}clusters")
            for cluster in clusters.values() if isinstance(clusters, dict) else ():
                if isinstance(cluster, dict) and isinstance(other := dig(cluster, "stack"), str):
                    *owner, last = other.split("/")
                    if (
                        owner[1:] not in ([], [self._project.name])
                        or not self._project.stack_file(last).is_file()
                    ):
                        is_complete = False
                    elif last not in stacks:
                        stacks.append(last)
        return Sources(frozenset(paths), is_complete=is_complete, reads=(*stacks[1:],))

    def _is_program(self, file: Path) -> bool:
        name = os.path.relpath(file, self._folder)
        if any(fnmatchcase(name, each + under) for each in self._inputs for under in ("", "/*")):
            return True
        return any(
            fnmatchcase(inside, each)
            for inside in (os.path.relpath(file, root) for root in self._roots)
            if not any(part.startswith(".") for part in Path(inside).parts)
            for each in _PROGRAM
        )

    def _digest(self, path: Path) -> str:
        path = _absolute(path)
        if path not in self._digests:
            content = map(self._digest, _files(path)) if os.path.isdir(path) else [_content(path)]  # noqa: PTH112
            self._digests[path] = _short([os.path.relpath(path, self._folder), *content])
        return self._digests[path]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  # It follows no link.


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _files(folder: Path, patterns: Sequence[str] = ()) -> Iterator[Path]:
    """Without hidden folders and virtual environments, but with whatever the patterns name."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            each
            for each in folders
            if not (each.startswith(".") or Path(parent, each, "pyvenv.cfg").exists())
        )
        yield from (Path(parent, name) for name in sorted(names))
    for pattern in patterns:
        yield from (_absolute(each) for each in sorted(folder.glob(pattern)))


def _content(file: Path) -> str:
    if not os.path.isfile(file):  # noqa: PTH113  # It takes any text, however long.
        return "absent"
    try:
        size = file.stat().st_size
        return str(size) if size > _LARGEST else hashlib.sha256(file.read_bytes()).hexdigest()
    except OSError:
        return "unreadable"


def _short(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:16]
