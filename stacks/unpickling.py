"""Pickled models, fitted to today's classes.

Pickle restores the attributes that an object had, whatever its class has become. Here a field that was added
since gets its default. One that was withdrawn is dropped if nobody had set it, and is a mistake otherwise.
"""

import dataclasses
import io
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from metalfleet.base.model import Model, Problem, join_path
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError
from metalfleet.stacks.released_classes import located

_Path = tuple[str | int, ...]
_WITHDRAWN = "is no longer a setting; remove it"
_REQUIRED = "is required now"


class _Gone:
    """Stands for an object whose class no longer exists. It does no harm in a field that is dropped."""

    def __new__(cls, *_: Any) -> "_Gone":
        return super().__new__(cls)

    def __setstate__(self, _: Any) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(*located(module, name))
        except (ImportError, AttributeError):
            return _Gone


def environment(pickled: bytes) -> Environment:
    """It raises `InvalidEnvironmentError` unless every setting that was made still counts."""
    try:
        found: Environment = _Unpickler(io.BytesIO(pickled)).load()
    except (pickle.UnpicklingError, TypeError, ValueError, AttributeError) as error:
        # The error's own text could quote a secret.
        problem = Problem("", f"its models cannot be read ({type(error).__name__})")
        raise InvalidEnvironmentError([problem]) from None
    fitter = _Fitter()
    # Only once every model is whole can one be asked about today's rules.
    if problems := list(fitter.fit(found, ())) or list(fitter.broken_rules()):
        raise InvalidEnvironmentError(problems)
    return found


class _Fitter:
    def __init__(self) -> None:
        self._models: dict[int, tuple[Model, _Path]] = {}

    def fit(self, value: Any, path: _Path) -> Iterator[Problem]:
        """Mend a value and all that it holds, in place."""
        parts: Mapping[Any, Any] = {}
        if isinstance(value, _Gone):
            yield Problem(join_path(path), "has a form that this metalfleet cannot read")
        elif isinstance(value, Model) and id(value) not in self._models:
            self._models[id(value)] = value, path
            yield from (each.under(join_path(path)) for each in _fit_model(value))
            parts = {to_camel(name): each for name, each in vars(value).items()}
        elif dataclasses.is_dataclass(value):
            yield from (each.under(join_path(path)) for each in _fit_dataclass(value))
            parts = {
                to_camel(each.name): getattr(value, each.name, None) for each in dataclasses.fields(value)
            }
        elif isinstance(value, Mapping):
            parts = {str(key): each for key, each in value.items()}
        elif isinstance(value, list | tuple):
            parts = dict(enumerate(value))
        for key, part in parts.items():
            if not isinstance(part, str | int | None):
                yield from self.fit(part, (*path, key))

    def broken_rules(self) -> Iterator[Problem]:
        for model, path in self._models.values():
            yield from (each.under(join_path(path)) for each in model.problems())


def _fit_model(model: Model) -> Iterator[Problem]:
    kind, values = type(model), vars(model)
    # What a `cached_property` left goes the same way, and today's code computes it again.
    for name in sorted(values.keys() - kind.model_fields.keys()):
        if values.pop(name) is not None and name in model.model_fields_set:
            yield Problem(to_camel(name), _WITHDRAWN)
        model.model_fields_set.discard(name)
    for name, field in kind.model_fields.items():
        if name not in values and field.is_required():
            yield Problem(field.alias or name, _REQUIRED)
        elif name not in values:
            values[name] = field.get_default(call_default_factory=True, validated_data=values)
    if kind.__private_attributes__:
        blank = kind.model_construct().__pydantic_private__ or {}
        object.__setattr__(model, "__pydantic_private__", blank | (model.__pydantic_private__ or {}))


def _fit_dataclass(value: Any) -> Iterator[Problem]:
    for field in (each for each in dataclasses.fields(value) if not hasattr(value, each.name)):
        if field.default_factory is dataclasses.MISSING:
            yield Problem(to_camel(field.name), _REQUIRED)
        else:
            object.__setattr__(value, field.name, field.default_factory())
    known = {each.name for each in dataclasses.fields(value)}
    for name, each in getattr(value, "__dict__", {}).items():
        # A dataclass does not note which fields were set, so any value but an empty one counts.
        if each and name not in known and not hasattr(type(value), name):
            yield Problem(to_camel(name), _WITHDRAWN)
