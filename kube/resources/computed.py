"""Puts the values of Outputs in the places of their stand-ins; see `base/computed.py`.

In a preview, a resource gets the stand-in of a value that is not known yet. Its other inputs so stay known, and its
lifecycle judges the value as one that changes. Outside a preview no stand-in ever leaves the program.
"""

import asyncio
import ipaddress
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pulumi
from pydantic import SecretStr, ValidationError

from metalfleet.base import computed
from metalfleet.base.computed import UNKNOWN, ComputedSecret, Source, sources_in, substituted
from metalfleet.base.masking import MASK, scrub
from metalfleet.base.model import Model, Problem, join_path, problems_in, stand_ins
from metalfleet.kube.objects import mapped

_JSON_INPUTS = ("members", "settings", "params")


class MistakesError(Exception):
    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def outputs_in(value: Any) -> list[Source]:
    """The Outputs that the stand-ins in a value go back to."""
    found = (outputs_in(each.arguments) if each.function else [each] for each in sources_in(value))
    return [*dict.fromkeys(source for each in found for source in each)]


async def read(value: Any) -> None:
    """Wait for the Outputs in a value, and keep what they hold. Raises `MistakesError`."""
    faults = {source: fault for source in outputs_in(value) if (fault := await _read(source))}
    if faults:
        places = stand_ins(value)
        raise MistakesError(
            [Problem(path, faults[each]) for path, each in places if each in faults]
            or [Problem("", fault) for fault in faults.values()]
        )


async def _read(source: Source) -> str | None:
    if not source.is_secret and await source.output.is_secret():
        return (
            "cannot be a secret, because previews and the cluster show it; "
            "if it is none, give `pulumi.Output.unsecret(...)`"
        )
    if not await source.output.is_known():
        is_preview = pulumi.runtime.is_dry_run()
        return (
            None if is_preview else "is not known, as this run leaves out its resource; run without --target"
        )
    if (value := await source.output.future()) is None:
        return "is an Output that holds nothing; check the name of the output"
    if not (source.is_secret or isinstance(value, str)):
        return f"is an Output that holds {type(value).__name__}, and must be text"
    if source.form == computed.ADDRESS and not _is_ipv4(value):
        return f"{value!r} is not an IPv4 address; give an IPv6 address as plain text"
    source.value = value
    return None


def _is_ipv4(text: str) -> bool:
    try:
        return bool(ipaddress.IPv4Address(text))
    except ValueError:
        return False


def _value(source: Source) -> Any:
    """Once the Outputs have been read."""
    if source.function and source.value is UNKNOWN and _is_known(source.arguments):
        result = source.function(*with_values(source.arguments))
        if isinstance(result, SecretStr) and not source.is_secret:
            raise TypeError("a secret was derived from public values; use `derived_secret`")
        source.value = result.get_secret_value() if isinstance(result, SecretStr) else result
    return source.value


def _is_known(value: Any) -> bool:
    return all(each.value is not UNKNOWN for each in outputs_in(value))


def _public(source: Source) -> str:
    if source.is_secret:
        raise TypeError("a secret that is an Output was formatted into a text")
    return source.stand_in if (value := _value(source)) is UNKNOWN else str(value)


def with_values(value: Any, path: tuple[str | int, ...] = ()) -> Any:
    """A copy with the values that have been read. Each model that had one is validated again.

    Raises `MistakesError`.
    """
    if not (found := sources_in(value)):
        return value
    if isinstance(value, ComputedSecret):
        if (known := _value(found[0])) is UNKNOWN:
            return value
        return mapped(known, lambda each: SecretStr(each) if isinstance(each, str) else each)
    if isinstance(value, SecretStr):
        return SecretStr(substituted(value.get_secret_value(), _public))
    if isinstance(value, str):
        return substituted(value, _public)
    if isinstance(value, Mapping):
        return dict(zip(value, _each_with_values(iter(value.items()), path), strict=True))
    if isinstance(value, Model):
        return _validated(value, path)
    items = _each_with_values(enumerate(value), path)
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def _validated(model: Model, path: tuple[str | int, ...]) -> Model:
    data = with_values(model.to_data(), path)
    try:
        known = type(model).from_data(data)
    except ValidationError as error:
        hidden = _secret_numbers(model)
        found = (Problem(each.path, scrub(each.message, hidden)) for each in problems_in(error))
        raise MistakesError([each.under(join_path(path)) for each in found]) from None
    # Resources get an Output's text as it is, and not as the model would have tidied it.
    for key, tidied in known.to_data().items():
        if isinstance(tidied, str) and isinstance(data.get(key), str) and tidied != data[key]:
            raise MistakesError(
                [Problem(join_path([*path, key]), f"is {data[key]!r}; give it as {tidied!r}")]
            )
    return known


def _secret_numbers(model: Model) -> list[str]:
    """A secret text is a `SecretStr`, which no message shows. A number has no such wrapper."""
    found: list[Any] = []
    mapped([each.value for each in outputs_in(model) if each.is_secret], found.append)
    return [str(each) for each in found if type(each) in (int, float)]


def _each_with_values(items: Iterator[tuple[str | int, Any]], path: tuple[str | int, ...]) -> list[Any]:
    done, problems = [], list[Problem]()
    for key, item in items:
        try:
            done.append(with_values(item, (*path, key)))
        except MistakesError as error:
            problems += error.problems
    if problems:
        raise MistakesError(problems)
    return done


async def _checked(value: Any) -> None:
    """The component's check comes first, as it can say where a mistake is."""
    await asyncio.gather(*{each.checked for each in outputs_in(value) if each.checked})
    try:
        await read(value)
    except MistakesError as error:
        raise pulumi.RunError(str(error)) from None


def _later(value: Any, make: Callable[[], Any]) -> pulumi.Output[Any]:
    async def made() -> list[Any]:
        await _checked(value)
        return [make()]

    # In a list, so that Pulumi does not look into the value.
    result: pulumi.Output[list[Any]] = pulumi.Output.from_input(made())
    return result.apply(lambda boxed: boxed[0])


def as_output(value: Any) -> pulumi.Output[Any]:
    """`with_values`, which is unknown while any of them is, and secret if any is."""

    def make() -> Any:
        if not _is_known(value):
            return pulumi.Output.from_input(pulumi.UNKNOWN)
        return _value(found[0]) if isinstance(value, ComputedSecret) else with_values(value)

    found = sources_in(value)
    result = _later(value, make)
    return pulumi.Output.secret(result) if any(each.is_secret for each in found) else result


def with_outputs(data: Any) -> Any:
    """Nested data in which each text that holds a stand-in is an Output."""
    return (
        mapped(data, lambda each: as_output(each) if sources_in(each) else each)
        if computed.in_use()
        else data
    )


def public_json(text: str) -> pulumi.Input[str]:
    """JSON text with the values in it. It is known in every preview."""
    if not sources_in(text):
        return text
    return _later(text, lambda: substituted(text, lambda source: json.dumps(_public(source))[1:-1]))


def secret_json(text: str) -> pulumi.Input[str]:
    """The same for a secret half, where a secret that is not known yet reads as `MASK`."""

    def filled(each: Any) -> Any:
        if not (found := sources_in(each)):
            return each
        if found[0].is_secret and each == found[0].stand_in:
            return MASK if (value := _value(found[0])) is UNKNOWN else value
        return substituted(each, _public)

    if not sources_in(text):
        return text
    return _later(text, lambda: json.dumps(mapped(json.loads(text), filled), sort_keys=True))


def unknown_in(data: Any) -> pulumi.Output[list[str]]:
    """The keys of the stand-ins that stay, as their values are not known yet."""
    found = sources_in(data)
    return _later(
        data, lambda: [computed.keys_in(each.stand_in)[0] for each in found if _value(each) is UNKNOWN]
    )


def filled_inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    """Those of one of metalfleet's resources."""
    if not computed.in_use():
        return inputs
    return {
        key: mapped(value, public_json) if key in _JSON_INPUTS else with_outputs(value)
        for key, value in inputs.items()
    }
