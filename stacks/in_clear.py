"""Secrets that a stack's configuration holds without `secure:`."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from pydantic import SecretStr
from pydantic.alias_generators import to_camel

from metalfleet.base.model import Model, join_path
from metalfleet.components.common.fields import leaves
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.stacks.shared_config import MirrorArgs
from metalfleet.stacks.stack_file import PREFIX

_MAY_BE_PUBLIC = ("username", "userData")
_LISTED = 10


class Validated(Protocol):
    """An environment, whose models say which values are secrets."""

    @property
    def components(self) -> Sequence[Model]: ...

    @property
    def registry(self) -> MirrorArgs | None: ...


def command_to_set(path: Sequence[str | int]) -> str:
    where = join_path(f'["{part}"]' if isinstance(part, str) and "." in part else part for part in path)
    return f"pulumi config set --secret --path {shlex.quote(where)}"


def warnings(environment: Validated, config: Mapping[str, Any]) -> Iterator[str]:
    """Pulumi copies the configuration, as it is written, into the backend's history at every update."""
    found = list(places(environment, config))
    for path in found[:_LISTED]:
        yield (
            f"{join_path(path).removeprefix(PREFIX)}: is in clear in the configuration, which Pulumi copies "
            f"into the backend's history. Encrypt it with `{command_to_set(path)}`, "
            "and change it if it has been applied"
        )
    if len(found) > _LISTED:
        yield f"{len(found) - _LISTED} more secrets are in clear in the configuration"


def places(environment: Validated, config: Mapping[str, Any]) -> Iterator[tuple[str | int, ...]]:
    models = [*environment.components, *filter(None, [environment.registry])]
    secrets = {
        (path[-1], value.get_secret_value())
        for path, value in leaves([each.to_dict() for each in models])
        if isinstance(value, SecretStr) and path[-1] not in _MAY_BE_PUBLIC
    }
    for path, value in leaves({key: value for key, value in config.items() if key.startswith(PREFIX)}):
        if isinstance(value, str) and value:
            key = to_camel(path[-1]) if isinstance(path[-1], str) and "_" in path[-1] else path[-1]
            # A default that every host overrides is in no model, so the key counts as well.
            if is_inline(value) if key == "kubeconfig" else (key == "password" or (key, value) in secrets):
                yield path
