"""The JSON Schema of a stack file, for an editor to complete it."""

import ast
import inspect
import itertools
import pkgutil
import textwrap
from collections.abc import Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from metalfleet.base.model import Model
from metalfleet.stacks.component_config import COMPONENTS
from metalfleet.stacks.includes.files import DROPPED
from metalfleet.stacks.shared_config import SharedConfig
from metalfleet.stacks.stack_file import PREFIX


class _WithDocstrings(GenerateJsonSchema):
    """pydantic can read the docstrings of fields itself, but only while importing, which slows every run."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        for name, text in _docstrings(schema["cls"]):
            field = schema["cls"].model_fields.get(name)
            if field and (described := result.get("properties", {}).get(field.alias)) is not None:
                described["description"] = text
        return result

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _docstrings(model: type[Any]) -> Iterator[tuple[str, str]]:
    for base in reversed(model.__mro__):
        if issubclass(base, Model) and hasattr(inspect.getmodule(base), base.__name__):
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            assert isinstance(definition, ast.ClassDef)
            for pair in itertools.pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(
                        value=ast.Constant(value=str(text))
                    ):
                        yield name, inspect.cleandoc(text)


def partial(node: Any) -> Any:
    """For one layer of several: nothing is required, anything can be null, and a list can be a map by name."""
    result = {key: value for key, value in node.items() if key not in ("required", "discriminator", "oneOf")}
    if branches := node.get("anyOf") or node.get("oneOf"):
        result["anyOf"] = [*map(partial, branches)]
    for key in ("$defs", "properties", "patternProperties"):
        if key in node:
            result[key] = {name: partial(inner) for name, inner in node[key].items()}
    if isinstance(node.get("additionalProperties"), dict):
        result["additionalProperties"] = partial(node["additionalProperties"])
    if isinstance(node.get("items"), dict):
        result["items"] = result["additionalProperties"] = partial(node["items"])
    if "type" in node:
        result["type"] = [
            node["type"],
            *["object"] * (node["type"] == "array"),
            *["null"] * (node["type"] != "null"),
        ]
    if "enum" in node:
        result["enum"] = [*node["enum"], None]
    return result


def schema() -> dict[str, Any]:
    entries = {key: pkgutil.resolve_name(location) for key, location in COMPONENTS.items()}
    models = [(model, "validation") for model in (SharedConfig, *entries.values())]
    references, root = models_json_schema(models, schema_generator=_WithDocstrings)  # type: ignore[arg-type]
    keys = root["$defs"].pop(SharedConfig.__name__)["properties"]
    for key, model in entries.items():
        one = references[model, "validation"]
        keys[key] = {"anyOf": [one, {"type": "array", "items": one}]}
    dropped = {
        "type": "object",
        "propertyNames": {"const": DROPPED},
        "additionalProperties": {"type": "string"},
    }
    keys["include"] = {
        "type": "array",
        "items": {"anyOf": [{"type": "string"}, dropped]},
        "description": "[Files](shared-settings.md) that lie under this one, lowest first, from its folder.",
    }
    config = {
        "type": "object",
        "properties": {PREFIX + key: value for key, value in keys.items()},
        "propertyNames": {
            "anyOf": [{"enum": [PREFIX + key for key in keys]}, {"not": {"pattern": f"^{PREFIX}"}}]
        },
    }
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "metalfleet stack file",
        "type": "object",
        "properties": {"config": config},
        **root,
    }
