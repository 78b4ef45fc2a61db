"""Arguments that several commands share."""

import argparse
from pathlib import Path

from metalfleet.base.consequence import Level
from metalfleet.base.errors import Failure
from metalfleet.stacks.project_file import Project

LEVELS = {level.name.lower(): level for level in Level}


def add_stack(parser: argparse.ArgumentParser, besides: str = "") -> None:
    what = f"a stack's name or its file{besides}; by default, the only stack here"
    parser.add_argument("stack", nargs="?", metavar="STACK", help=what)


def is_stack_name(given: str) -> bool:
    return "/" not in given and Project.at(Path()).stack_file(given).is_file()


def stack_file(given: str | None) -> Path:
    """The file of the stack. Pulumi's selected stack is never used, as it differs from shell to shell."""
    if given is not None and is_file(given):
        return Path(given)
    file = Project.at(Path()).stack_file(given or "*")
    if given is None:
        files = sorted(file.parent.glob(file.name))
        if len(files) != 1:
            names = ", ".join(file.stem.removeprefix("Pulumi.") for file in files)
            raise Failure(
                f"name a stack: {names}" if files else "there is no Pulumi.STACK.yaml here; name its path"
            )
        return files[0]
    return file


def is_file(given: str) -> bool:
    return given.endswith((".yaml", ".yml", ".json")) or (Path(given).exists() and not Path(given).is_dir())


def located(given: str | None) -> tuple[str, Path]:
    """The stack's name, and its project's folder."""
    file = stack_file(given)
    if not file.name.startswith("Pulumi."):
        raise Failure(f"{file} is no stack of a Pulumi project; `metalfleet init` starts one from an example")
    is_name = given is not None and not is_file(given)
    return given if given and is_name else file.stem.removeprefix("Pulumi."), Project.of(file).folder
