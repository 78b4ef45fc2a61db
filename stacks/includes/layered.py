"""A stack's settings with the files that it includes laid under them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from metalfleet.base import go_yaml
from metalfleet.base.model import Problem
from metalfleet.stacks import in_clear, stack_file
from metalfleet.stacks.component_config import COMPONENTS
from metalfleet.stacks.includes import files, paths
from metalfleet.stacks.includes.merge import Merge
from metalfleet.stacks.includes.tree import Node, Origin, Place
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.shared_config import SharedConfig
from metalfleet.stacks.stack_file import INCLUDE, PREFIX

_ELSEWHERE = Origin("Pulumi's configuration")


class Layered(dict[str, Any]):
    """The merged settings, which know where each came from.

    :param own: What Pulumi passes to the program: the stack's file and `Pulumi.yaml`.
    """

    def __init__(self, own: Mapping[str, Any], file: Path, project: Project) -> None:
        self.own, self._base = own, project.base
        ours = {key: value for key, value in own.items() if key.startswith(PREFIX)}
        origins = _own_origins(file, project, is_layer=INCLUDE in own)
        origins.setdefault((INCLUDE,), Origin(str(file)))
        self.root = Node.of(ours, origins.get, _ELSEWHERE)
        includes, merge = files.Includes(project), Merge()
        if INCLUDE in own:
            shared = (each.alias or name for name, each in SharedConfig.model_fields.items())
            keys = [PREFIX + key for key in (*shared, *COMPONENTS)]
            for layer in includes.under(self.root, {file.resolve(): file.name}):
                files.require_known(layer, keys)
                paths.rebase(layer, project.base)
                merge.add(layer)
                # An item that is given under its name shows its paths only now.
                paths.rebase(merge.root, project.base)
            self.root = merge.root
        self.files, self.dropped, self.removed = [*includes.files.values()], includes.dropped, merge.removed
        super().__init__({key: own[key] for key in own if key not in ours} | self.root.plain())

    def located(self, problem: Problem) -> Problem:
        """With the file and line of the setting, or of the nearest one around it that is written."""
        node, rest = self.root, PREFIX + problem.path.removeprefix(PREFIX)
        while step := _step(node, rest):
            node, rest = step
        return problem if node is self.root else Problem(problem.path, f"{problem.message} ({node.origin})")

    def require_no_shared_secret(self, environment: in_clear.Validated) -> None:
        """Only the models can tell a secret that is in clear."""
        for file in self.files:
            if secrets := set(in_clear.places(environment, file.config)):
                raise files.misplaced_secret(next(each for each in file.settings if each.place in secrets))

    def named_paths(self) -> Iterator[Path]:
        """The included files, and the files and folders that the settings name."""
        yield from (self._base / each.name for each in self.files)
        for node in paths.path_nodes(self.root):
            yield self._base / (Path(node.value).expanduser() if node.value.startswith("~/") else node.value)


def read(file: Path) -> Layered:
    """The settings of a stack's file, with no passphrase."""
    return Layered(stack_file.read(file)["config"], file, Project.of(file))


def resolved(own: Mapping[str, Any], file: Path, project: Project | None = None) -> Mapping[str, Any]:
    """The whole settings of the stack whose file is `file`. Without includes, they are `own` itself."""
    return Layered(own, file, project or Project.of(file)) if INCLUDE in own else own


def _step(node: Node, path: str) -> tuple[Node, str] | None:
    """The child that a path leads to, and the rest of the path. A key may hold dots, and a name may be an index."""
    if isinstance(node.value, dict):
        path = path.removeprefix(".")
        for end in reversed([each.start() for each in re.finditer(r"[.\[ ]|$", path)]):
            if path[:end] in node.value:
                return node.value[path[:end]], path[end:]
    elif isinstance(node.value, list) and (found := re.match(r"\[([^]]+)\]", path)):
        items = node.value[int(found[1]) :] if found[1].isdecimal() else ()
        for item in items or (each for each in node.value if each.text("name") == found[1]):
            return item, path[found.end() :]
    return None


def _own_origins(file: Path, project: Project, *, is_layer: bool) -> dict[Place, Origin]:
    origins: dict[Place, Origin] = {}
    if project.file:
        for at, (line, _) in go_yaml.load_with_lines(project.file)[1].items():
            if at[:1] == ("config",) and at[1:] and at[2:3] in ((), ("value",), ("default",)):
                place = (*project.place(str(at[1])), *at[3:])
                for length in range(1, len(place) + 1):
                    origins.setdefault(place[:length], Origin(str(project.file), line))
    if file.is_file():
        lines = go_yaml.load_with_lines(file)[1]
        origins |= files.origins_in(Origin(str(file)), lines, project)
        if is_layer:
            files.require_no_blank(Origin(str(file)), lines, project)
    return origins
