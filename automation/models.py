"""A component's settings as part of an environment."""

import pkgutil
from typing import Any

from pydantic import ValidationError

from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem, problems_in
from metalfleet.stacks.component_config import COMPONENTS, ComponentConfig
from metalfleet.stacks.environment import InvalidEnvironmentError


def component(args: Model, **wiring: Any) -> ComponentConfig:
    """One of `Environment`'s components, from its `...Args`.

    :param wiring: What a stack file says besides: the component's `name`, and the clusters that it uses.
    """
    kind = _entry_for(type(args))
    own = {key for name, field in type(args).model_fields.items() for key in (name, field.alias)}
    if misplaced := [
        Problem(key, f"belongs in {type(args).__name__}; give it there") for key in wiring if key in own
    ]:
        raise InvalidEnvironmentError(misplaced)
    try:
        return kind.from_data(args.to_data() | wiring)
    except ValidationError as error:
        raise InvalidEnvironmentError(problems_in(error)) from None


def _entry_for(args: type[Model]) -> type[ComponentConfig]:
    for location in COMPONENTS.values():
        entry: type[ComponentConfig] = pkgutil.resolve_name(location)
        if args in entry.__bases__:
            return entry
    raise Failure(f"{args.__name__} is not the settings of a component, such as BareMetalOperatorArgs")
