"""Stand-ins for settings that are given as a Pulumi `Output`.

A model holds a stand-in where it was given an Output, so components treat it as any other text. Each resource puts
the real value in its place once that is known (`kube/resources/computed.py`). Code may copy a stand-in and format a
public one into a longer text. Whatever else depends on the value, such as a digest, goes through `derived`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pydantic import BaseModel, SecretStr

T = TypeVar("T")

TEXT, URL = "computed-{number}.invalid", "https://computed-{number}.invalid"
PEM = "-----BEGIN CERTIFICATE-----computed-{number}.invalid-----END CERTIFICATE-----"
ADDRESS = "247.1{number[0]}{number[1]}.1{number[2]}{number[3]}.1{number[4]}{number[5]}"
"""The forms of a stand-in. Each passes its fields' checks, and is reserved so that it names nothing real."""
_SECRET = "computed-{number}.secret.invalid"
STAND_IN = re.compile(
    r"(?:https://|-----BEGIN CERTIFICATE-----)?(computed-\d{6}(?:\.secret)?\.invalid)(?:-----END CERTIFICATE-----)?"
    r"|\b247(?:\.1\d\d){3}\b"
)
UNKNOWN: Any = object()


@dataclass(eq=False)
class Source:
    """Where the value of one stand-in comes from: an Output, or a function of other values."""

    form: str
    output: Any = None
    function: Callable[..., Any] | None = None
    arguments: tuple[Any, ...] = ()
    stand_in: str = ""
    value: Any = UNKNOWN
    checked: Any = None
    """A future: the check of the first component that was given it."""

    @property
    def is_secret(self) -> bool:
        return self.form == _SECRET


class ComputedSecret(SecretStr):
    """Stands for a secret that was given as an Output."""

    @property
    def stand_in(self) -> str:
        return self._secret_value

    def get_secret_value(self) -> str:
        raise TypeError("this secret is an Output, so its text is not known yet")

    def _display(self) -> str:
        return "**********"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComputedSecret) and other.stand_in == self.stand_in

    def __hash__(self) -> int:
        return hash(self.stand_in)


_sources: dict[str, Source] = {}
_of_outputs: dict[tuple[int, str], Source] = {}
_of_functions: dict[Callable[..., Any], list[Source]] = {}


def in_use() -> bool:
    """False for a program that gives no setting as an Output, which then pays for none of this."""
    return bool(_sources)


def is_output(value: Any) -> bool:
    """Without importing Pulumi, which is slow."""
    return type(value).__name__ == "Output" and type(value).__module__ == "pulumi.output"


def stand_in(output: Any, form: str) -> str:
    if (key := (id(output), form)) not in _of_outputs:
        _of_outputs[key] = _added(Source(form, output))
    return _of_outputs[key].stand_in


def secret_stand_in(output: Any) -> ComputedSecret:
    return ComputedSecret(stand_in(output, _SECRET))


def _added(source: Source) -> Source:
    source.stand_in = source.form.format(number=f"{len(_sources):06}")
    _sources[_key(next(STAND_IN.finditer(source.stand_in)))] = source
    return source


def _key(found: re.Match[str]) -> str:
    return found[1] or found[0]


def derived(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`; or, if those hold a stand-in, one for the result, which is secret if any of them is."""
    if not (found := sources_in(arguments)):
        return function(*arguments)
    return cast(T, _derived(function, arguments, any(each.is_secret for each in found)))


def derived_secret(function: Callable[..., str], *arguments: Any) -> SecretStr:
    if not sources_in(arguments):
        return SecretStr(function(*arguments))
    return cast(SecretStr, _derived(function, arguments, True))


def _derived(function: Callable[..., Any], arguments: tuple[Any, ...], is_secret: bool) -> str | SecretStr:
    """Equal arguments give the same stand-in, so that comparing results tells what it would for plain values."""
    form, earlier = _SECRET if is_secret else TEXT, _of_functions.setdefault(function, [])
    source = next((each for each in earlier if (each.form, each.arguments) == (form, arguments)), None)
    if source is None:
        earlier.append(source := _added(Source(form, None, function, arguments)))
    return ComputedSecret(source.stand_in) if is_secret else source.stand_in


def sources_in(value: Any) -> list[Source]:
    """Those of the stand-ins anywhere in a value."""
    return [*dict.fromkeys(_walk(value))] if _sources else []


def _walk(value: Any) -> Iterator[Source]:
    if isinstance(value, SecretStr):
        value = SecretStr.get_secret_value(value)
    if isinstance(value, str):
        yield from filter(None, map(_sources.get, keys_in(value)))
    elif isinstance(value, BaseModel):
        yield from _walk([getattr(value, name) for name in value.model_fields_set])
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _walk(item)


def keys_in(text: str) -> list[str]:
    """What tells apart the stand-ins in a text, also in another process."""
    return [_key(each) for each in STAND_IN.finditer(text)]


def substituted(text: str, written: Callable[[Source], str]) -> str:
    """The text with `written(source)` for each stand-in."""

    def replacement(found: re.Match[str]) -> str:
        if (source := _sources.get(_key(found))) is None:
            return found[0]
        if source.stand_in not in found[0]:
            raise TypeError("a setting that is an Output was taken apart before it was known")
        return found[0].replace(source.stand_in, written(source))

    return STAND_IN.sub(replacement, text)
