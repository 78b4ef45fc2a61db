"""A component's settings as part of an environment."""

import pkgutil
from typing import Any

from pydantic import ValidationError, create_model

from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, problems_in
from metalfleet.stacks.component_config import COMPONENTS, ComponentConfig
from metalfleet.stacks.environment import InvalidEnvironmentError


def component(args: Model, **wiring: Any) -> ComponentConfig:
    """One of `Environment`'s components, from its `...Args`.

    :param wiring: What a stack file says besides: the component's `name`, and the clusters that it uses.
    """
    kind, own = _entry_for(type(args)), type(args).model_fields
    more: dict[str, Any] = {
        name: (each.annotation, each) for name, each in kind.model_fields.items() if name not in own
    }
    try:
        wired = _validated(more, wiring)
    except ValidationError as error:
        raise InvalidEnvironmentError(problems_in(error)) from None
    # Validating `args` a second time would lay defaults over hosts that had dropped them.
    values = {name: getattr(each, name) for each in (args, wired) for name in type(each).model_fields}
    entry = kind.model_construct(args.model_fields_set | wired.model_fields_set, **values)
    for name, value in (args.__pydantic_private__ or {}).items():
        setattr(entry, name, value)
    if problems := list(entry.problems()):
        raise InvalidEnvironmentError(problems)
    return entry


def _validated(fields: dict[str, Any], given: dict[str, Any]) -> Model:
    return create_model("Wiring", __base__=Model, **fields).model_validate(given)


def _entry_for(args: type[Model]) -> type[ComponentConfig]:
    for location in COMPONENTS.values():
        entry: type[ComponentConfig] = pkgutil.resolve_name(location)
        if args in entry.__bases__:
            return entry
    raise Failure(f"{args.__name__} is not the settings of a component, such as BareMetalOperatorArgs")
