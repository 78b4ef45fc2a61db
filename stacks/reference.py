"""The configuration reference, from the JSON Schema."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from metalfleet.stacks.schema import schema

Node = Mapping[str, Any]
_SCALARS = {"string": "text", "boolean": "true or false", "integer": "whole number", "number": "number"}


def reference() -> str:
    """Markdown with a table for the stack file's keys, and one for each map that they lead to."""
    root = schema()
    sections: list[tuple[str, Node]] = [("Stack file", root["properties"]["config"])]
    titles: dict[str, str] = {}

    def kind(node: Node, path: str) -> str:
        if name := node.get("$ref", "").rpartition("/")[2]:
            if "properties" not in root["$defs"][name]:
                return kind(root["$defs"][name], path)
            if name not in titles:
                titles[name] = path
                sections.append((path, root["$defs"][name]))
            return f"[`{titles[name]}`](#{titles[name].lower().replace('.', '')})"
        if options := node.get("anyOf") or node.get("oneOf"):
            kinds = [kind(option, path) for option in options if option.get("type") != "null"]
            return (
                "secret"
                if kinds == ["text", "secret"] and "secure" in options[1].get("properties", ())
                else " or ".join(dict.fromkeys(kinds))
            )
        if values := node.get("enum") or ([node["const"]] if "const" in node else None):
            return ", ".join(f"`{value}`" for value in values)
        if node.get("type") == "array":
            return f"list of {kind(node.get('items', {}), path)}"
        if "secure" in node.get("properties", ()):
            return "secret"
        if isinstance(inner := node.get("additionalProperties"), dict):
            return f"map of {kind(inner, path)}"
        return _SCALARS.get(str(node.get("type")), "map")

    def table(path: str, node: Node) -> Iterator[str]:
        yield from ("", f"## {path}", "", *filter(None, [_line(node.get("description", ""))]), "")
        yield from ("| Key | Holds | Default | |", "| --- | --- | --- | --- |")
        for key, field in node["properties"].items():
            default = field.get("default")
            shown = (
                "" if default in (None, [], {}) or isinstance(default, dict) else f"`{json.dumps(default)}`"
            )
            shown = "required" if key in node.get("required", ()) else shown
            holds = kind(field, key.partition(":")[2] or f"{path}.{key}")
            yield f"| `{key}` | {holds} | {shown} | {_line(field.get('description', ''))} |"

    lines = ["# Configuration reference", "", "Generated from the models by `metalfleet schema --markdown`."]
    for path, node in sections:  # It grows as tables lead to further maps.
        lines += table(path, node)
    return "\n".join(lines).replace("\n\n\n", "\n\n")


def _line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
