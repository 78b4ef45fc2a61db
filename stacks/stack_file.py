"""Reads a stack's configuration as Pulumi does, with no passphrase."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from metalfleet.base import go_yaml
from metalfleet.base.errors import Failure
from metalfleet.base.model import repeats
from metalfleet.components.common.fields import Ciphertext
from metalfleet.stacks.project_file import Project

PREFIX = "metalfleet:"
INCLUDE = f"{PREFIX}include"
SETTINGS_KEY = f"{PREFIX}settingsKey"
"""All that the file of a stack that is built from models holds: the key to its settings file."""
NOTHING_DECLARED = (
    "the stack declares no component and its file has no settings, as if they were lost, so nothing is "
    "removed. Put the settings back or, to remove everything, run `pulumi destroy`"
)
_MAX_CONFIG = 128 * 1024
"""Pulumi passes all configuration in one environment variable, and Linux allows no more."""


def read(file: Path) -> dict[str, Any]:
    """The whole document, with what the project's `Pulumi.yaml` adds to `config`.

    Each encrypted value is a `Ciphertext`, and each key of `config` has its namespace. The files that it
    includes are not read: `includes.layered.resolved` lays those under it.
    """
    project = Project.of(file)
    document = read_alone(file, project)
    config = project.filled(document.get("config") or {})
    if "config" not in document and not any(key.startswith(PREFIX) for key in config):
        raise Failure(
            f"{file} is not a stack file: its settings belong in a map under `config:`. "
            "To remove everything, run `pulumi destroy`"
        )
    as_passed = {key: json.dumps(value, default=str, separators=(",", ":")) for key, value in config.items()}
    if len(json.dumps(as_passed)) > _MAX_CONFIG:
        raise Failure(f"{file} has over 128 KiB of configuration; {go_yaml.TOO_BIG}")
    return {**document, "config": {key: decoded(key, value) for key, value in config.items()}}


def read_alone(file: Path, project: Project) -> dict[str, Any]:
    """Without the project's settings. It has `config` only if that is a map."""
    return settings_in(go_yaml.load(file) or {}, file, project)


def settings_in(document: Any, file: Path, project: Project) -> dict[str, Any]:
    own = document.pop("config", None) if isinstance(document, dict) else False
    if own is None and not any(str(key).startswith(PREFIX) for key in document):
        return dict(document)
    if not isinstance(own, dict):
        raise Failure(f"{file} is not a stack file: its settings belong in a map under `config:`")
    keys = [project.namespaced(str(key)) for key in own]
    for index, _ in repeats(keys):
        raise Failure(f"{file} has {keys[index]} twice, in two spellings; keep one")
    return {**document, "config": dict(zip(keys, map(_sealed, own.values()), strict=True))}


def own_keys(file: Path) -> set[str]:
    """The keys of ours that the file itself has."""
    return {key for key in read_alone(file, Project.of(file)).get("config", ()) if key.startswith(PREFIX)}


def has_settings(file: Path) -> bool:
    with suppress(Failure):
        return bool(own_keys(file))
    return False


def decoded(key: str, value: Any) -> Any:
    """A program gets a map or a list as JSON, and cannot tell that from text. Others' keys are left alone."""
    if key.startswith(PREFIX) and isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def _sealed(value: Any) -> Any:
    if isinstance(value, list):
        return [_sealed(item) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == ["secure"] and isinstance(value["secure"], str):
        return Ciphertext(value["secure"])
    return {str(key): _sealed(item) for key, item in value.items()}
