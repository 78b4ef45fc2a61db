"""`promotion.yaml`: the order in which a project's stacks are applied."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationError

from metalfleet.base import go_yaml
from metalfleet.base.consequence import abbreviate
from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem, join_path, nearest, problems_in, repeats
from metalfleet.components.common.fields import matching
from metalfleet.stacks.project_file import Project

FILE = "promotion.yaml"
_BACKEND = "PULUMI_BACKEND_URL"
_NAME = r"\w[\w.-]*"
_Pattern = Annotated[str, matching(r"[\w.*?-]+", "a stack's name, or a pattern such as edge-*")]
_Input = Annotated[
    str,
    matching(
        r"(?!.*\*\*)(\.\./)*[^/.][^\x00]*(?<!/)", "a path from this folder, such as data or data/*.json"
    ),
]


class _StageArgs(Model):
    name: _Pattern
    stacks: tuple[_Pattern, ...] = Field(min_length=1)
    parallel: int = Field(1, ge=1, le=32)


def _short(value: Any) -> Any:
    return {"name": value, "stacks": [value]} if isinstance(value, str) else value


class _PromotionArgs(Model):
    stages: tuple[Annotated[_StageArgs, BeforeValidator(_short)], ...] = Field(min_length=1)
    manual: tuple[_Pattern, ...] = ()
    inputs: tuple[_Input, ...] = ()

    def problems(self) -> Iterator[Problem]:
        for index, _ in repeats(stage.name for stage in self.stages):
            yield Problem(f"stages[{index}]", f"{self.stages[index].name} is there twice; keep one")


class Stage(NamedTuple):
    name: str
    stacks: tuple[str, ...]
    parallel: int = 1


@dataclass(frozen=True)
class Promotion:
    stages: tuple[Stage, ...]
    manual: tuple[str, ...] = ()
    """The stacks that no promotion applies."""
    inputs: tuple[str, ...] = ()
    """Patterns of further files that the program reads."""
    is_declared: bool = True

    @classmethod
    def of(cls, project: Project) -> Self:
        """Without the file, each stack is a stage, by name."""
        names, file = stack_names(project), project.folder / FILE
        if not os.path.lexists(file):
            return cls(tuple(Stage(name, (name,)) for name in names), is_declared=False)
        document, lines = go_yaml.load_with_lines(file)
        try:
            args = _PromotionArgs.model_validate(document or {})
        except ValidationError as error:
            problems = problems_in(error)
        else:
            groups, problems = _grouped(args, names)
            problems += [
                Problem(f"inputs[{index}]", f"no file matches {each}; give its path from this folder")
                for index, each in enumerate(args.inputs)
                if not any(project.folder.glob(each))
            ]
            if not problems:
                stages = (
                    Stage(each.name, (*found,), each.parallel)
                    for each, found in zip(args.stages, groups, strict=False)
                )
                return cls(tuple(stages), tuple(groups[-1]), args.inputs)
        raise Failure("\n".join(f"{file}, line {_line(each, lines)}: {each}" for each in problems))

    @property
    def stacks(self) -> list[str]:
        return [*(name for stage in self.stages for name in stage.stacks), *self.manual]

    def variables(self, stack: str, given: Mapping[str, str]) -> dict[str, str]:
        """`NAME__STAGE` is `NAME` for the stacks of that stage. CI systems give a missing secret as empty."""
        known = [_BACKEND + _suffix(name) for name in (*(each.name for each in self.stages), *self.manual)]
        for key in (key for key in given if key.startswith(f"{_BACKEND}__") and given[key]):
            if key not in known:
                # In the wrong backend a stack has no state, and `up` would start it afresh.
                raise Failure(f"{key} is set, and {FILE} has no such stage; {nearest(key, known)}")
        suffix = _suffix(next((each.name for each in self.stages if stack in each.stacks), stack))
        return {
            key.removesuffix(suffix): value for key, value in given.items() if key.endswith(suffix) and value
        }


def _suffix(stage: str) -> str:
    return "__" + re.sub(r"[^A-Z0-9]+", "_", stage.upper()).strip("_")


def stack_names(project: Project) -> list[str]:
    """Those that have a file, with edge-2 before edge-10."""
    pattern = project.stack_file("*")
    names = (file.stem.removeprefix("Pulumi.") for file in pattern.parent.glob(pattern.name))
    return sorted(
        (name for name in names if re.fullmatch(_NAME, name, re.ASCII)),
        key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name),
    )


def _grouped(args: _PromotionArgs, names: list[str]) -> tuple[list[list[str]], list[Problem]]:
    """The stacks of each stage, and last the manual ones. A name wins over a pattern, and `manual` over a stage."""
    lists = [(f"stages[{index}].stacks", stage.stacks) for index, stage in enumerate(args.stages)]
    lists.append(("manual", args.manual))
    entries = [
        (group, f"{at}[{index}]", each)
        for group, (at, listed) in enumerate(lists)
        for index, each in enumerate(listed)
    ]
    problems = [
        Problem(entries[index][1], f"{entries[index][2]} is there twice; keep one")
        for index, _ in repeats(each for _, _, each in entries)
    ]
    free, taken = dict.fromkeys(names), dict[str, list[str]]()
    for _, at, pattern in sorted(
        entries, key=lambda each: (bool({*"*?"} & {*each[2]}), each[0] < len(args.stages))
    ):
        if not (matches := [name for name in names if fnmatchcase(name, pattern)]):
            problems.append(Problem(at, f"no stack's file matches {pattern}; {nearest(pattern, names)}"))
        taken[at] = [name for name in matches if name in free]
        for name in taken[at]:
            del free[name]
    if free:
        problems.append(
            Problem("stages", f"no stage has {abbreviate([*free])}; add each to one, or to `manual`")
        )
    groups: list[list[str]] = [[] for _ in lists]
    for group, at, _ in entries:
        groups[group] += taken[at]
    return groups, problems


def _line(problem: Problem, lines: go_yaml.Lines) -> int:
    around = (
        line
        for at, (line, _) in lines.items()
        if re.match(rf"{re.escape(join_path(at))}([.\[]|$)", problem.path)
    )
    return max(around, default=1)
