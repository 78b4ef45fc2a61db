"""Finds and reads a project's `Pulumi.yaml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from metalfleet.base import go_yaml
from metalfleet.base.errors import Failure

_NAMES = ("Pulumi.json", "Pulumi.yaml", "Pulumi.yml")


@dataclass(frozen=True)
class ProjectFile:
    """With no file, what `metalfleet init` would make of the folder."""

    folder: Path
    file: Path | None = None
    document: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def at(cls, folder: Path) -> Self:
        if (file := next((folder / name for name in _NAMES if (folder / name).is_file()), None)) is None:
            return cls(folder)
        if not isinstance(document := go_yaml.load(file), dict):
            raise Failure(f"{file} is not a project's file: it needs `name` and `runtime`")
        return cls(folder, file, document)

    @classmethod
    def around(cls, folder: Path) -> Self:
        """That of a program. It runs in the folder of the project's `main`, which may lie further down."""
        found = map(cls.at, (folder, *folder.resolve().parents))
        return next((each for each in found if each.file), cls(folder))
