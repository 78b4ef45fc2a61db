"""The pickled models in a settings file of format 1, as data. Nothing that the pickle names is imported or run."""

import io
import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import SecretStr
from pydantic.alias_generators import to_camel, to_snake

from metalfleet.base.model import Problem
from metalfleet.stacks.environment import InvalidEnvironmentError


class _StandIn:
    """Notes what an object was to be made from. A subclass has the name of the object's class."""

    arguments: tuple[Any, ...]
    items: dict[Any, Any]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "_StandIn":
        made = super().__new__(cls)
        made.arguments, made.items = arguments, {}
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type(name, (_StandIn,), {})


def data(pickled: bytes) -> dict[str, Any]:
    """As `settings_data.validated` takes it."""
    try:
        shared = _Unpickler(io.BytesIO(pickled)).load().state
        components = [
            (to_camel(to_snake(type(each).__name__.removesuffix("Entry"))), _plain(each))
            for each in shared.pop("components")
        ]
        return {key: _plain(shared[key]) for key in shared if key != "base"} | {"components": components}
    except (pickle.UnpicklingError, EOFError, TypeError, ValueError, AttributeError, LookupError) as error:
        # The error's own text could quote a secret.
        problem = Problem("", f"its models cannot be read ({type(error).__name__})")
        raise InvalidEnvironmentError([problem]) from None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if not isinstance(value, _StandIn):
        return value
    match type(value).__name__, value.state:
        case _, {"__dict__": fields, "__pydantic_fields_set__": given, "__pydantic_private__": private}:
            notes = {"notes": private["_notes"]} if private else {}
            return {name: _plain(fields[name]) for name in fields if name in given} | notes
        case _, {"_secret_value": secret}:
            return SecretStr(secret)
        case "Kubeconfig", {"text": text, "file": file}:
            return _kubeconfig(text, _plain(file))
        case "Found", None:
            return dict(
                zip(("name", "origin", "kubeconfig", "context"), _plain(value.arguments), strict=True)
            )
        case "PosixPath" | "WindowsPath", None:
            return str(Path(*value.arguments))
        case "OrderedDict" | "defaultdict", None:
            return _plain(value.items)
    raise InvalidEnvironmentError([Problem("", f"it holds a {type(value).__name__}, which is no plain data")])


@lru_cache(maxsize=1)  # Thousands of spokes can be the contexts of one.
def _kubeconfig(text: str, file: str | None) -> Any:
    from metalfleet.components.ocm_fleet.kubeconfigs import Kubeconfig
    from metalfleet.components.ocm_fleet.spokes.discovery import HeldKubeconfig

    return HeldKubeconfig.of(Kubeconfig(text, Path(file) if file else None))
