"""Reads a Pulumi stack file as Pulumi does, with no passphrase."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from metalfleet.catalog.failure import Failure
from metalfleet.catalog.tangles import TangledError, refuse_tangles
from metalfleet.components.common.fields import Sealed
from metalfleet.components.common.model import repeats

PREFIX = "metalfleet:"
_MAX_BYTES, _MAX_NODES, _MAX_DEPTH = 1 << 20, 200_000, 40
_MAX_CONFIG = 128 * 1024
"""Pulumi passes all configuration in one environment variable, and Linux allows no more."""
_TOO_BIG = "Pulumi cannot pass that much to a program; move long lists, such as hosts, to a file"


class _Loader(yaml.CSafeLoader):
    """YAML as Go reads it: `on`, `no` and `52:54:00:12:34:56` are text, and a repeated key is an error."""

    yaml_implicit_resolvers = {}

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Merging rewrites a node, and may then repeat a key on purpose.
        if node not in self._checked:
            self._checked.add(node)
            for index, _ in repeats(str(key.value) for key, _ in node.value):
                raise yaml.MarkedYAMLError(
                    problem="this key is repeated", problem_mark=node.value[index][0].start_mark
                )
        super().flatten_mapping(node)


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
        text = file.read_bytes()
        refuse_tangles(text, depth=_MAX_DEPTH, values=_MAX_NODES)
        document = yaml.load(text, _Loader)
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fault = "" if isinstance(error, TangledError) else "not valid YAML: "
        raise Failure(f"{file}{line}: {fault}{error.problem}") from None
    except yaml.YAMLError:
        raise Failure(f"{file} is not text; save it as UTF-8") from None
    if not isinstance(document, dict) or not isinstance(document.get("config"), dict):
        raise Failure(f"{file} is not a stack file: its settings belong in a map under `config:`")
    config = {
        key if ":" in key else PREFIX + key: value for key, value in _sealed(document["config"]).items()
    }
    as_passed = {key: json.dumps(value, default=str, separators=(",", ":")) for key, value in config.items()}
    if len(json.dumps(as_passed)) > _MAX_CONFIG:
        raise Failure(f"{file} has over 128 KiB of configuration; {_TOO_BIG}")
    return {**document, "config": config}


def _sealed(value: Any) -> Any:
    if isinstance(value, list):
        return [_sealed(item) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == ["secure"] and isinstance(value["secure"], str):
        return Sealed(value["secure"])
    return {str(key): _sealed(item) for key, item in value.items()}
