"""Finds and reads the files that a stack includes."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metalfleet.base import go_yaml
from metalfleet.base.errors import Failure
from metalfleet.base.model import nearest
from metalfleet.components.common.fields import Ciphertext
from metalfleet.stacks import in_clear, stack_file
from metalfleet.stacks.includes.merge import shown
from metalfleet.stacks.includes.tree import Found, Node, Origin, Place
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.stack_file import INCLUDE, PREFIX, SETTINGS_KEY

MAX_FILES, MAX_DEPTH, MAX_VALUES = 100, 10, 200_000
DROPPED = "dropped"
_OF_ANY_STACK = ("encryptionsalt", "secretsprovider", "encryptedkey")


@dataclass(frozen=True)
class SharedFile:
    name: str
    """Its path from the project's folder."""
    path: str
    """As its values' origins have it."""
    config: Mapping[str, Any]
    """As it is written."""
    settings: list[Found]


class Includes:
    """A stack's layers, lowest first. A file that several include lies where it is first named."""

    def __init__(self, project: Project) -> None:
        self._project, self._values = project, 0
        self.files: dict[Path, SharedFile] = {}
        self.dropped: set[str] = set()

    def under(self, layer: Node, chain: Mapping[Path, str]) -> Iterator[Node]:
        """The layers that `layer` includes, and then itself. `chain` has the files that led here."""
        listed = layer.value.pop(INCLUDE, None)
        if listed and not isinstance(listed.value, list):
            raise listed.origin.error(f"{INCLUDE} must be a list of files, such as [shared/base.yaml]")
        for item in listed.value if listed else ():
            text = item.text(DROPPED) if isinstance(item.value, dict) and len(item.value) == 1 else item.value
            if not (isinstance(text, str) and text.isprintable() and text.strip()):
                raise item.origin.error(f"an item of {INCLUDE} must be a file's path, or `{DROPPED}: PATH`")
            file = Path(item.origin.file).parent / text
            name = os.path.relpath(
                Path(os.path.realpath(file.parent), file.name), self._project.base.resolve()
            )
            if isinstance(item.value, dict):
                self.dropped.add(name)
            else:
                yield from self._included(file, name, item.origin, chain)
        yield layer

    def _included(self, file: Path, name: str, origin: Origin, chain: Mapping[Path, str]) -> Iterator[Node]:
        real = Path(os.path.realpath(file))
        file = short if os.path.realpath(short := Path(os.path.normpath(file))) == str(real) else file
        if real in chain:
            circle = [*chain.values()][[*chain].index(real) :]
            raise origin.error(f"the includes form a circle: {' -> '.join([*circle, name])}; take one out")
        if real in self.files:
            return
        if len(chain) > MAX_DEPTH or len(self.files) >= MAX_FILES:
            raise origin.error(
                f"a stack can include {MAX_FILES} files, nested {MAX_DEPTH} deep; join some of them"
            )
        if not os.path.isfile(file):  # noqa: PTH113  # It takes any text, however long.
            raise origin.error(
                f"there is no file {file} to include. Put it back, or give its path from this file's folder"
            )
        try:
            document, lines = go_yaml.load_with_lines(file)
        except Failure as failure:
            raise Failure(f"{failure}\n{origin} includes that file") from None
        layer, config = self._layer(file, document, lines)
        self.files[real] = SharedFile(name, str(file), config, settings := list(layer.walk()))
        self._values += len(settings)
        if self._values > MAX_VALUES:
            raise origin.error(f"the included files hold over {MAX_VALUES:,} values; {go_yaml.TOO_BIG}")
        for each in settings:
            if isinstance(each.node.value, Ciphertext):
                raise misplaced_secret(each)
        yield from self.under(layer, {**chain, real: name})

    def _layer(self, file: Path, document: Any, lines: go_yaml.Lines) -> tuple[Node, dict[str, Any]]:
        whole = Origin(str(file), folder=file.parent.resolve())
        if not (isinstance(document, dict) and isinstance(document.get("config"), dict)):
            raise whole._replace(line=lines.get(("config",), (1,))[0]).error(
                "an included file has its settings in a map under `config:`. If it is to hold none, write `config: {}`"
            )
        for key in map(str, document):
            if key not in ("config", *_OF_ANY_STACK) and not key.startswith("x-"):
                raise whole._replace(line=lines.get((key,), (1,))[0]).error(
                    f"an included file has only `config:`; indent {key} under that, or move it to the stack's file"
                )
        config = stack_file.settings_in(document, file, self._project)["config"]
        origins = origins_in(whole, lines, self._project)
        layer = Node.of({key: stack_file.decoded(key, config[key]) for key in config}, origins.get, whole)
        require_no_blank(whole, lines, self._project)
        for key, item in layer.value.items():
            if not key.startswith(PREFIX) or key == SETTINGS_KEY:
                raise item.origin.error(
                    f"Pulumi does not read this file, so {key} would have no effect; move it to the stack's file"
                )
        return layer, config


def origins_in(file: Origin, lines: go_yaml.Lines, project: Project) -> dict[Place, Origin]:
    """Those of what is under a file's `config`."""
    return {
        (project.namespaced(str(at[1])), *at[2:]): Origin(file.file, line, file.folder)
        for at, (line, _) in lines.items()
        if at[:1] == ("config",) and at[1:]
    }


def require_no_blank(file: Origin, lines: go_yaml.Lines, project: Project) -> None:
    """YAML reads a key whose lines were lost as null, and null removes."""
    for at, (line, is_blank) in lines.items():
        if (
            is_blank
            and at[:1] == ("config",)
            and at[1:]
            and project.namespaced(str(at[1])).startswith(PREFIX)
        ):
            raise file._replace(line=line).error(
                f"{shown(f'[{each}]' if isinstance(each, int) else each for each in at[1:])} has no value; "
                "give it one, delete the line, or write null to remove what lies under it"
            )


def require_known(layer: Node, keys: list[str]) -> None:
    """Before the merge, in which a misspelt key that is null would go unnoticed."""
    for key, item in layer.value.items():
        if key.startswith(PREFIX) and key not in keys and item.value in (None, ""):
            raise item.origin.error(f"{key}: unknown key; {nearest(key, keys)}")


def misplaced_secret(found: Found) -> Failure:
    return found.node.origin.error(
        f"{shown(found.address)} is a secret, and those stay in each stack's own file. Take it out, and for "
        f"each stack run `{in_clear.command_to_set(found.address)}`"
    )
