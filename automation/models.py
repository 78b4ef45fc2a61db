"""From pydantic models to a stack's settings."""

import pkgutil
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from metalfleet.catalog.failure import Failure
from metalfleet.components.bare_metal.fleet import Fleet
from metalfleet.components.common.fields import Sealed, leaves
from metalfleet.components.common.model import Model
from metalfleet.stacks.entry import ENTRIES, Entry
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.stack_file import PREFIX


def component(args: Model, **wiring: Any) -> Entry:
    """A component's `...Args` as part of an `Environment`.

    :param wiring: What a stack file says besides: the component's `name`, and the clusters that it uses.
    """
    for location in ENTRIES.values():
        entry: type[Entry] = pkgutil.resolve_name(location)
        if type(args).__name__.endswith("Args") and issubclass(entry, type(args)):
            return entry.model_validate({**_given(args), **wiring})
    raise Failure(f"{type(args).__name__} is not the settings of a component, such as BareMetalOperatorArgs")


def as_config(environment: Environment) -> dict[str, Any]:
    """What a stack file would hold, with each secret a `SecretStr`."""
    config = {
        f"{PREFIX}clusters": _written(environment.clusters),
        f"{PREFIX}bundle": _written(environment.bundle),
    }
    for entry in environment.components:
        config.setdefault(PREFIX + entry.key, []).append(_written(entry))
    if any(isinstance(value, Sealed) for _, value in leaves(config)):
        raise Failure(
            "the environment was read from a stack file, and its secrets are still encrypted; use from_file"
        )
    if _meaning(Environment.from_config(config, environment.base)) != _meaning(environment):
        # `model_copy` validates nothing, so a copy can say what no settings would.
        raise Failure("the models change when they are validated again; build them with their constructors")
    return config


def _given(model: BaseModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in sorted(model.model_fields_set - _spent(model))}


def _spent(model: BaseModel) -> set[str]:
    """A fleet's hosts have these merged in. Applied again, a default would return to a host that dropped it."""
    return {"host_defaults", "host_overrides", "inventory"} if isinstance(model, Fleet) else set()


def _meaning(environment: Environment) -> dict[str, Any]:
    return {entry.name: _written(entry.model_dump(exclude=_spent(entry))) for entry in environment.components}


def _written(value: Any) -> Any:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {fields[name].alias or name: _written(item) for name, item in _given(value).items()}
    if isinstance(value, Mapping):
        return {key: _written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_written(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value
