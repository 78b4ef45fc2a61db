"""What is true of a field, said once, on the field: `Annotated[Name, Immutable()]`."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from metalfleet.base.model import Model, join_path


@dataclass(frozen=True)
class Mark:
    by: str | None = None
    """The property with the value that counts, where the field's default follows from other fields."""


class Recorded(Mark):
    """The field may reach no object, so the component's Guard records it, and a review shows its edits."""


class Immutable(Mark):
    """The field cannot change once what it describes exists."""


class Identity(Mark):
    """The field says which objects are the component's, so it cannot change even after a failed creation."""


def marked(model: Model, mark: type[Mark] = Immutable, path: str = "") -> dict[str, Any]:
    """The values of the fields with that mark, by their paths. The items of a list go by their names."""
    found, marks = {}, _marks(type(model))
    for name, field in type(model).model_fields.items():
        value, here = getattr(model, name), join_path([path, field.alias or name])
        if isinstance(marks.get(name), mark):
            found[here] = getattr(model, marks[name].by or name)
        elif isinstance(value, Model):
            found |= marked(value, mark, here)
        elif isinstance(value, tuple) and value and isinstance(value[0], Model) and _marks(type(value[0])):
            for item in value:
                found |= marked(item, mark, f"{here}[{item.name}]")
    return found


@cache
def _marks(model: type[Model]) -> dict[str, Mark]:
    fields = model.model_fields.items()
    return {name: each for name, field in fields for each in field.metadata if isinstance(each, Mark)}
