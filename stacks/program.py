"""The Pulumi program: load the environment from the stack's configuration, and build it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime import config as runtime_config
from pydantic import SecretStr

from metalfleet.catalog.failure import Failure
from metalfleet.catalog.garbage import collect_rarely
from metalfleet.components.common.fields import Sealed, leaves
from metalfleet.stacks import air_gap, stack_file, stored
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.site import Site


def main(project: Path = Path()) -> None:
    collect_rarely()
    try:
        environment = configured(project)
        if environment.air_gapped:
            # A rehearsal needs an event loop of its own, and this thread has Pulumi's.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(air_gap.check, environment).result()
        Site(environment).build()
    except Failure as failure:
        raise pulumi.RunError(str(failure)) from None


def configured(project: Path) -> Environment:
    """The running stack's environment.

    Pulumi hands over nested secrets as plain text and says only which top-level keys hold one, so their
    places are taken from the stack file.
    """
    given = {**runtime_config.get_config_env(), **runtime_config.CONFIG.get()}
    if stored.KEY in given:
        environment = stored.read(stored.location(project, pulumi.get_stack()), given.pop(stored.KEY))
        if not any(key.startswith(stack_file.PREFIX) for key in given):
            return environment
        raise Failure(f"this stack is built from models; remove {stored.KEY} or the settings beside it")
    secret_keys = [key for key in given if runtime_config.is_config_secret(key)]
    file = project / f"Pulumi.{pulumi.get_stack()}.yaml"
    try:
        document = stack_file.read(file) if secret_keys else {}
    except Failure:
        document = {}  # The configuration came from elsewhere.
    config = {key: _decode(value) for key, value in given.items()}
    opaque = []
    for key in secret_keys:
        written = document.get("config", {}).get(key)
        if "environment" in document or not _tells_the_places(written, config[key]):
            opaque.append(key)
        config[key] = _with_secrets(config[key], written)
    return Environment.from_config(config, project, opaque)


def _decode(value: str) -> Any:
    return json.loads(value) if value.startswith(("{", "[")) else value


def _tells_the_places(written: Any, value: Any) -> bool:
    """Whether the stack file is where this value came from, and marks the secrets inside it."""
    in_file, given = dict(leaves(written)), dict(leaves(value))
    sealed = {path for path, leaf in in_file.items() if isinstance(leaf, Sealed)}
    same = all(path in sealed or in_file.get(path) == leaf for path, leaf in given.items())
    return same and any(sealed)


def _with_secrets(value: Any, written: Any) -> Any:
    if isinstance(written, Sealed) and isinstance(value, str):
        return SecretStr(value)
    if isinstance(value, dict) and isinstance(written, dict):
        return {key: _with_secrets(item, written.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(written, list) and len(value) == len(written):
        return list(map(_with_secrets, value, written))
    return value
