"""The Pulumi program: load the environment from the stack's configuration, and build it."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pulumi
from pydantic import SecretStr

from metalfleet.base.consequence import RefusalError, lines, refusal
from metalfleet.base.errors import Failure
from metalfleet.base.gc_tuning import raise_gc_threshold
from metalfleet.components.common.fields import Ciphertext, leaves
from metalfleet.kube.apply import consequence_report
from metalfleet.kube.resources.engine import running_engine
from metalfleet.kube.resources.provider import program_error
from metalfleet.stacks import air_gap, certificates, in_clear, settings_file, stack_file
from metalfleet.stacks.builder import BuiltStack, StackBuilder
from metalfleet.stacks.component_config import COMPONENTS
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.includes.guard import guard_includes
from metalfleet.stacks.includes.layered import resolved
from metalfleet.stacks.lost_file import guard_stack_file
from metalfleet.stacks.project_file import Project
from metalfleet.stacks.removal import RemovalCheck
from metalfleet.stacks.shared_config import SharedConfig


def main(project: Path = Path()) -> None:
    with program(project):
        pass
    if running_engine() and pulumi.runtime.is_dry_run():
        # After one turn of the event loop, the SDK awaits the stack's outputs first. See `declared._registered`.
        with suppress(pulumi.RunError):  # The caller has its own `pulumi.run`.
            pulumi.run(lambda: asyncio.sleep(0))


@contextmanager
def program(project: Path = Path()) -> Iterator[BuiltStack]:
    """Declares what the stack file holds. Resources of your own go inside the block, so that removals are judged."""
    if running_engine():  # An inline program runs in its caller's process.
        raise_gc_threshold()
    try:
        environment = configured(project)
        if not (
            environment.components
            or stack_file.has_settings(_project(project).stack_file(pulumi.get_stack()))
        ):
            raise RefusalError(refusal(pulumi.get_stack(), stack_file.NOTHING_DECLARED))
        if unworkable := [refusal(*each) for each in environment.unworkable()]:
            raise RefusalError(*unworkable)
        for warning in environment.warnings():
            pulumi.log.warn(warning)
        notices = [each.notice() for each in certificates.ending_soon(environment)]
        for line in () if consequence_report.report(notices, None) else lines(notices):
            pulumi.log.warn(line)
        if environment.air_gapped:
            # A run under mocks needs an event loop of its own, and this thread has Pulumi's.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(air_gap.check, environment).result()
        with RemovalCheck():
            guards = [guard_includes(environment.layers, pulumi.get_stack()), *_guards(project)]
            builder = StackBuilder(environment, after=guards)
            builder.build()
            yield BuiltStack(builder)
    except Failure as failure:
        raise program_error(failure) from None


def configured(project: Path) -> Environment:
    """The running stack's environment.

    Pulumi hands over nested secrets as plain text and says only which top-level keys hold one, so their
    places are taken from the stack file.
    """
    document = _stack_file(_project(project))
    given = _given(document)
    if settings_file.KEY in given:
        environment = settings_file.read(
            settings_file.location(project, pulumi.get_stack()), given.pop(settings_file.KEY)
        )
        if not any(key.startswith(stack_file.PREFIX) for key in given):
            return environment
        raise Failure(
            f"this stack is built from models; remove {settings_file.KEY} or the settings beside it"
        )
    secret_keys = [key for key in given if pulumi.runtime.is_config_secret(key)]
    config = {key: stack_file.decoded(key, value) for key, value in given.items()}
    opaque = []
    for key in secret_keys:
        written = document.get("config", {}).get(key)
        if "environment" in document or not _tells_the_places(written, config[key]):
            opaque.append(key)
        config[key] = _with_secrets(config[key], written)
    found = _project(project)
    whole = resolved(config, found.stack_file(pulumi.get_stack()), found)
    environment = Environment.from_config(whole, project, opaque)
    for warning in in_clear.warnings(environment, {key: config[key] for key in config if key not in opaque}):
        pulumi.log.warn(warning)
    return environment


def _given(document: dict[str, Any]) -> dict[str, Any]:
    """Pulumi lists no keys for an inline program, so it is asked for each of ours and each of the file's."""
    shared = [each.alias or name for name, each in SharedConfig.model_fields.items()]
    ours = [
        settings_file.KEY,
        stack_file.INCLUDE,
        *(stack_file.PREFIX + key for key in (*shared, *COMPONENTS)),
    ]
    keys = [*pulumi.runtime.get_config_env(), *document.get("config", ()), *ours]
    return {key: value for key in keys if (value := pulumi.runtime.get_config(key)) is not None}


def _project(base: Path) -> Project:
    with suppress(Failure):
        return Project.around(base)
    return Project(base)


def _stack_file(project: Project) -> dict[str, Any]:
    """Empty if the configuration came from elsewhere."""
    with suppress(Failure):
        return stack_file.read(project.stack_file(pulumi.get_stack()))
    return {}


def _guards(base: Path) -> list[pulumi.Resource]:
    """Where `Pulumi.yaml` declares no component, a stack without its file has none, and is refused for that."""
    project, own = _project(base), None
    with suppress(Failure):
        if not any(stack_file.PREFIX + key in project.filled({}) for key in COMPONENTS):
            return []
        own = stack_file.read_alone(project.stack_file(pulumi.get_stack()), project).get("config")
    return [
        guard_stack_file(
            None if own is None else sorted(key for key in own if key.startswith(stack_file.PREFIX))
        )
    ]


def _tells_the_places(written: Any, value: Any) -> bool:
    """Whether the stack file is where this value came from, and marks the secrets inside it."""
    in_file, given = dict(leaves(written)), dict(leaves(value))
    sealed = {path for path, leaf in in_file.items() if isinstance(leaf, Ciphertext)}
    same = all(path in sealed or in_file.get(path) == leaf for path, leaf in given.items())
    return same and any(sealed)


def _with_secrets(value: Any, written: Any) -> Any:
    if isinstance(written, Ciphertext) and isinstance(value, str):
        return SecretStr(value)
    if isinstance(value, dict) and isinstance(written, dict):
        return {key: _with_secrets(item, written.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(written, list) and len(value) == len(written):
        return list(map(_with_secrets, value, written))
    return value
