"""A project's `Pulumi.yaml`: where its stacks' files are, and the settings that it gives to all of them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from metalfleet.base.errors import Failure
from metalfleet.base.project_file import ProjectFile
from metalfleet.components.common.fields import leaves

_STEP = re.compile(r"""\[(\d+)\]|\["((?:[^"\\]|\\.)*)"\]|([^.\[]+)""")
_ABSENT = object()


class Project(ProjectFile):
    @classmethod
    def of(cls, stack_file: Path) -> Self:
        """That in the file's folder, or one further up whose `stackConfigDir` is that folder."""
        if (beside := cls.at(stack_file.parent)).file:
            return beside
        folder = stack_file.parent.resolve()
        for parent in folder.parents:
            with suppress(Failure, OSError):
                if (above := cls.at(parent)).stack_file("any").parent.resolve() == folder:
                    return above
        return beside

    @property
    def name(self) -> str:
        return str(self.document.get("name", "metalfleet"))

    @property
    def base(self) -> Path:
        """Where the program runs, and so where the paths in settings start."""
        main = self.folder / str(self.document.get("main") or ".")
        return main if main.is_dir() or main == self.folder else main.parent

    def stack_file(self, stack: str) -> Path:
        folders = (self.document.get(key) for key in ("stackConfigDir", "config"))
        folder = self.folder / next((each for each in folders if isinstance(each, str)), ".")
        return folder / f"Pulumi.{stack.rpartition('/')[2]}{self.file.suffix if self.file else '.yaml'}"

    def namespaced(self, key: str) -> str:
        return re.sub(r"^([^:]*):config:", r"\1:", key) if ":" in key else f"{self.name}:{key}"

    def place(self, written: str) -> tuple[Any, ...]:
        """A key of this file as a stack's key and the steps into its value."""
        namespace, _, rest = self.namespaced(written).partition(":")
        path = [int(index) if index else quoted or plain for index, quoted, plain in _STEP.findall(rest)]
        return (f"{namespace}:{path[0]}", *path[1:]) if path else ()

    def filled(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """A stack's settings, and the project's where it has none. A key is taken whole, but may be a path."""
        config, given = dict(own), self.document.get("config")
        for written in sorted(given, key=str) if isinstance(given, dict) else ():
            namespace, path = self.namespaced(str(written)).partition(":")[0], list(self.place(str(written)))
            value = given[written]  # type: ignore[index]
            if isinstance(value, dict):
                if namespace == "metalfleet" and value.keys() - {"value", "default", *_DECLARATION}:
                    raise Failure(f"{self.file}, {written}: in this file, a map belongs under `value:`")
                value = (
                    value["value"]
                    if value.get("default") is None and "value" in value
                    else value.get("default")
                )
            if value is None or not path:
                continue
            if any(where[-1:] == ("secure",) for where, _ in leaves(value)):
                raise Failure(f"{self.file}, {written}: Pulumi takes `secure:` only in a stack's own file")
            key = path[0]
            try:
                config[key] = _with(
                    config.get(key, _ABSENT), path[1:], _guessed(value) if path[1:] else value
                )
            except LookupError:
                raise Failure(f"{self.file}, {written}: this path does not fit the value of {key}") from None
        return config


_DECLARATION = ("type", "items", "description", "secret")


def _guessed(value: Any) -> Any:
    """As by `pulumi config set --path`."""
    if value in ("true", "false"):
        return value == "true"
    return (
        int(value)
        if isinstance(value, str) and re.fullmatch(r"0|[-+]\d{1,18}|[1-9]\d{0,17}", value)
        else value
    )


def _with(held: Any, path: list[Any], value: Any) -> Any:
    """A copy that has `value` at `path`, unless something is there."""
    if not path:
        return value if held is _ABSENT else held
    step, *rest = path
    if held is _ABSENT or held is None:
        held = [] if isinstance(step, int) else {}
    if isinstance(step, str) and isinstance(held, dict):
        return {**held, step: _with(held.get(step, _ABSENT), rest, value)}
    if isinstance(step, int) and isinstance(held, list):
        return [*held[:step], _with([*held, _ABSENT][step], rest, value), *held[step + 1 :]]
    raise LookupError
