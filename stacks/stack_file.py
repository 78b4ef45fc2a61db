"""Reads a Pulumi stack file as Pulumi does, with no passphrase."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from metalfleet.catalog.failure import Failure
from metalfleet.components.common.fields import Sealed

PREFIX = "metalfleet:"
_MAX_BYTES, _MAX_NODES, _MAX_DEPTH = 1 << 20, 200_000, 40
_MAX_CONFIG = 128 * 1024
"""Pulumi passes all configuration in one environment variable, and Linux allows no more."""
_TOO_BIG = "Pulumi cannot pass that much to a program; move long lists, such as hosts, to a file"


class _Loader(yaml.SafeLoader):
    """YAML as Go reads it: `on`, `no` and `52:54:00:12:34:56` are text, and a repeated key is an error."""

    yaml_implicit_resolvers = {}  # noqa: RUF012
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {_MAX_DEPTH} deep", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem="this key is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read(file: Path) -> dict[str, Any]:
    """The whole document. Each encrypted value is a `Sealed`, and each key of `config` has its namespace."""
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise Failure(f"{file} is over 1 MiB; {_TOO_BIG}")
        document = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The parser's full message quotes the line, which may hold a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Failure(f"{file}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise Failure(f"{file} is not text; save it as UTF-8") from None
    if not isinstance(document, dict) or not isinstance(document.get("config"), dict):
        raise Failure(f"{file} is not a stack file: its settings belong in a map under `config:`")
    budget = iter(range(_MAX_NODES))

    def seal(value: Any, depth: int) -> Any:
        if next(budget, None) is None or depth > _MAX_DEPTH:
            raise Failure(f"{file}: its aliases expand without end, or nearly; write the values out")
        if isinstance(value, list):
            return [seal(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        if list(value) == ["secure"] and isinstance(value["secure"], str):
            return Sealed(value["secure"])
        return {str(key): seal(item, depth + 1) for key, item in value.items()}

    config = {
        key if ":" in key else PREFIX + key: value for key, value in seal(document["config"], 0).items()
    }
    as_passed = {key: json.dumps(value, default=str, separators=(",", ":")) for key, value in config.items()}
    if len(json.dumps(as_passed)) > _MAX_CONFIG:
        raise Failure(f"{file} has over 128 KiB of configuration; {_TOO_BIG}")
    return {**document, "config": config}
