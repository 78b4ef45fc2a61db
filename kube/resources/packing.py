"""Plain data with secrets in it, as two Pulumi inputs.

The public half is JSON text, which the engine handles far faster than nested maps and still shows field by
field in a diff. Each `SecretStr` or `Output` in it becomes `{"$secret": n}`, and its value travels in the
other half: one Pulumi secret for the whole resource.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi
from pydantic import SecretStr

from metalfleet.base.computed import sources_in
from metalfleet.kube.apply.packed import SHOWN, SLOT, Described
from metalfleet.kube.resources.computed import as_output, secret_json


@dataclass(frozen=True, eq=False)
class Item:
    """One value of a map that only `up` will know. An `Output` for each of a thousand would take seconds."""

    of: pulumi.Output[Any]
    key: str


def pack(data: Any) -> tuple[str, list[Any]]:
    """The public half, and the values taken out of it."""
    hidden: list[Any] = []

    def hide(value: Any) -> dict[str, Any]:
        if not isinstance(value, SecretStr | pulumi.Output | Item):
            raise TypeError(f"a {type(value).__name__} cannot be sent to a cluster")
        hidden.append(SecretStr.get_secret_value(value) if isinstance(value, SecretStr) else value)
        return {SLOT: len(hidden) - 1} | ({SHOWN: value.shown} if isinstance(value, Described) else {})

    return json.dumps(data, default=hide, separators=(",", ":"), sort_keys=True), hidden


def secret_payload(hidden: Mapping[str, list[Any]]) -> pulumi.Output[str]:
    """The secret half, for several packed values by name."""
    known = {key: values for key, values in hidden.items() if values}
    late = {id(each): each for values in known.values() for each in map(_source, values) if each is not None}

    def text(ready: Sequence[Any]) -> pulumi.Input[str]:
        found = dict(zip(late, ready, strict=True))

        def value(each: Any) -> Any:
            return found[id(each.of)][each.key] if isinstance(each, Item) else found[id(each)]

        return secret_json(json.dumps(known, default=value, sort_keys=True))

    return pulumi.Output.secret(pulumi.Output.from_input([*late.values()]).apply(text))


def _source(value: Any) -> pulumi.Output[Any] | None:
    return value.of if isinstance(value, Item) else value if isinstance(value, pulumi.Output) else None


def as_inputs(data: Any) -> Any:
    """Nested data for another provider: each `SecretStr` becomes a Pulumi secret, and None is left out."""
    if isinstance(data, Mapping):
        return {key: as_inputs(value) for key, value in data.items() if value is not None}
    if isinstance(data, list | tuple):
        return [as_inputs(value) for value in data]
    if sources_in(data):
        known = as_output(data)
        return known.apply(as_inputs) if isinstance(data, SecretStr) else known
    return pulumi.Output.secret(data.get_secret_value()) if isinstance(data, SecretStr) else data
