"""The base of every settings model, and how its mistakes are reported."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ModelWrapValidatorHandler,
    SecretStr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from metalfleet.base import computed

_WORDED = "problem"
_SHOWS_VALUE = ("literal_error", "greater_than", "less_than", "int_parsing", "bool_parsing", "ip_")


class Problem(NamedTuple):
    """One mistake: where it is, and the value and the way out. It never holds a secret."""

    path: str
    """As the user wrote it, from the model that reports it: `hosts[3].bmc.address`."""
    message: str

    def under(self, prefix: str) -> "Problem":
        return Problem(join_path([prefix, self.path]), self.message)

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class Model(BaseModel):
    """Frozen settings. Keys are camelCase in YAML and snake_case in Python; an unknown one is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    def problems(self) -> Iterable[Problem]:
        """Override to report what is wrong between fields. Runs once every field is valid by itself."""
        return ()

    def certain(self, problems: Iterable[Problem]) -> list[Problem]:
        """Without those about a value that is an Output. They are looked for again once that is known."""
        found = list(problems)
        if not (found and computed.in_use()):
            return found
        later = {path for path, source in stand_ins(self) if not source.is_secret}
        return [each for each in found if not (each.path in later or computed.sources_in(each.message))]

    def to_dict(self, *names: str) -> dict[str, Any]:
        """The fields that are set (all, or those named) under upstream's keys. Secrets stay `SecretStr`."""
        return self.model_dump(by_alias=True, exclude_none=True, include=set(names) or None)

    def to_data(self) -> dict[str, Any]:
        """The fields that were given, by key, each as the model holds it."""
        values, given = vars(self), self.model_fields_set
        return {key: values[name] for name, key in _keys(type(self)) if name in given}

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Validate what `to_data` gave. The content of its files is in it, so none is read."""
        return cls.model_validate(data, context={"base": None})

    def paired(self, *names: str) -> Iterator[Problem]:
        """The problem, if only one of two fields is given."""
        keys = {type(self).model_fields[name].alias or name: getattr(self, name) for name in names}
        for key, other in itertools.permutations(keys):
            if keys[key] is None and keys[other] is not None:
                yield Problem(key, f"is required with `{other}`; give both or neither")

    def changed_keys(self) -> list[str]:
        """The keys whose values are not the defaults."""
        return [
            field.alias or name
            for name, field in type(self).model_fields.items()
            if getattr(self, name) != field.get_default(call_default_factory=True)
        ]

    @model_validator(mode="wrap")
    @classmethod
    def _explained(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(data, cls):
            return data
        try:
            model = handler(data)
        except ValidationError as error:
            keys = [key for _, key in _keys(cls)]
            errors = error.errors(include_url=False)
            found = [_explain(details, data, keys) for details in errors if not _is_echo(details)]
        else:
            if not (found := list(model.problems())) or not (found := model.certain(found)):
                return model
        raise invalid(found, cls.__name__)


@cache
def _keys(model: type[Model]) -> list[tuple[str, str]]:
    return [(name, field.alias or name) for name, field in model.model_fields.items()]


def stand_ins(value: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[str, computed.Source]]:
    """Each value of some settings that was given as an Output, with its path."""
    value = value.to_data() if isinstance(value, Model) else value
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from stand_ins(item, (*path, key))
    else:
        yield from ((join_path(path), each) for each in computed.sources_in(value))


def invalid(problems: Iterable[Problem], title: str = "settings") -> ValidationError:
    """An error that a validator can raise to report several problems at once."""
    lines = [
        InitErrorDetails(
            type=PydanticCustomError(_WORDED, "{message}", {"message": problem.message}),
            loc=(problem.path,) if problem.path else (),
            input=None,
        )
        for problem in dict.fromkeys(problems)
    ]
    return ValidationError.from_exception_data(title, lines, hide_input=True)


def problems_in(error: ValidationError) -> list[Problem]:
    """The problems behind a model's failed validation."""
    return [Problem(join_path(details["loc"]), details["msg"]) for details in error.errors()]


def join_path(parts: Iterable[str | int]) -> str:
    text = ""
    for part in parts:
        step = f"[{part}]" if isinstance(part, int) else part
        text += f".{step}" if text and step and not step.startswith("[") else step
    return text


_ALIKE = 0.65
"""At difflib's own 0.6, `firmware` is taken for a slip of `image`."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """The way out of a misspelt name: the closest choice, or all of them."""
    spelt = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), spelt, n=1, cutoff=_ALIKE):
        return f"did you mean {spelt[close[0]]}?"
    return f"use one of: {', '.join(spelt.values())}" if spelt else "there is none to choose from"


def repeats(values: Iterable[Any]) -> Iterator[tuple[int, int]]:
    """The position of each value that came before, with that of its first appearance. Skips None."""
    first: dict[Any, int] = {}
    for index, value in enumerate(values):
        if value is not None and first.setdefault(value, index) != index:
            yield index, first[value]


def base_folder(info: ValidationInfo) -> Path | None:
    """What a path in the settings is relative to: the stack file's folder, else the current one.

    None under `Model.from_data`, where the files have been read.
    """
    base = (info.context or {}).get("base", ".")
    return None if base is None else Path(base)


def reading(read: Callable[[Any, Path], Any]) -> BeforeValidator:
    """For a setting that may name a file: `read` puts the content in its place, before it is validated."""
    return BeforeValidator(lambda value, info: read(value, base) if (base := base_folder(info)) else value)


def _is_echo(details: ErrorDetails) -> bool:
    """Pydantic counts only the valid items of a list, and so calls one with a wrong item too short."""
    return details["type"] == "too_short" and len(details["input"]) >= details["ctx"]["min_length"]


def _explain(details: ErrorDetails, data: Any, keys: Sequence[str]) -> Problem:
    kind, value, location = details["type"], details["input"], details["loc"]
    if kind == _WORDED:
        message = details["msg"]
    elif kind == "extra_forbidden":
        message = f"unknown key; {nearest(str(location[-1]), keys)}"
    elif kind == "missing":
        message = "is required"
    elif computed.is_output(value):
        message = (
            "cannot be an Output, because it decides what is declared; give a plain value. "
            "Secrets, certificates and the addresses of services take one"
        )
    elif kind == "too_short":
        message = f"must have at least {details['ctx']['min_length']} item(s)"
    elif kind == "value_error":
        message = str(details["ctx"]["error"])
    elif isinstance(value, SecretStr):
        message = "cannot be a secret, because previews and the cluster show it; write it without `secure:`"
    elif isinstance(value, bool | int | float) and (kind == "string_type" or "be '" in details["msg"]):
        message = f"YAML read this as {str(value).lower()}, which may not be what was typed; put it in quotes"
    elif kind in ("model_type", "model_attributes_type", "dict_type"):
        message = "must be a map of keys to values"
    else:
        message = details["msg"].replace("Input should", "must").replace("a valid tuple", "a list")
        if kind.startswith(_SHOWS_VALUE) and isinstance(value, str | int | float):
            message += f", not {value!r}"
    return Problem(join_path(_as_written(location, data, kind in (_WORDED, "missing"))), message)


def _as_written(location: Sequence[str | int], data: Any, keep_last: bool) -> Iterator[str | int]:
    """The location without the names that pydantic inserts for a union's branches."""
    for index, part in enumerate(location):
        parts = range(len(data)) if isinstance(data, list | tuple) else data
        if isinstance(parts, Mapping | range) and part in parts:
            data = data[part]
        elif not (keep_last and index == len(location) - 1):
            continue
        yield part
