"""The certificates in a stack's settings and kubeconfigs that end soon."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import SecretStr

from metalfleet.base.certificates import Ending, ending
from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, join_path
from metalfleet.kube.client import kubeconfig
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.kubeconfigs import at_hand


def in_settings(environment: Environment) -> Iterator[Ending]:
    """Whichever setting holds one. A value that is still encrypted cannot be looked into."""
    roots = {environment.path(each): each for each in environment.components}
    for root, settings in {"registry": environment.registry, **roots}.items():
        for path, text in _pem_texts(settings):
            yield from ending(join_path([root, *path]), text)


def _pem_texts(value: Any) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    if isinstance(value, str):
        yield from [((), value)] if "-----BEGIN CERTIFICATE" in value else ()
    elif isinstance(value, Model | Mapping | list | tuple):
        inner = value.to_data() if isinstance(value, Model) else value
        for key, item in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
            yield from (((key, *path), text) for path, text in _pem_texts(item))


def in_kubeconfigs(environment: Environment) -> Iterator[Ending]:
    for name, args in environment.clusters.items():
        # Whatever connects to it reports a kubeconfig that cannot be read.
        with suppress(Failure):
            if source := at_hand(environment, name):
                yield from ending(f"clusters.{name}", kubeconfig.certificates(source, args.context))


def ending_soon(environment: Environment) -> list[Ending]:
    return [*in_settings(environment), *in_kubeconfigs(environment)]
