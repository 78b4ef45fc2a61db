"""An environment as JSON, with what is secret taken out of it, and back."""

import json
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

from pydantic import SecretStr, ValidationError

from metalfleet.base.errors import Failure
from metalfleet.base.model import Model, Problem, join_path, problems_in
from metalfleet.components.common.fields import Ciphertext
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.kube.objects import SECRET
from metalfleet.stacks.component_config import COMPONENTS
from metalfleet.stacks.environment import Environment, InvalidEnvironmentError
from metalfleet.stacks.shared_config import ClusterArgs, SharedConfig

M = TypeVar("M", bound=Model)
_SLOT, _PAIRS = "$secret", "$pairs"
_WITHDRAWN = "is no longer a setting; remove it"


class SettingsData(NamedTuple):
    text: str
    """JSON, with `{"$secret": n}` in place of the nth hidden value."""
    hidden: list[tuple[Any, bool]]
    """Each value, and whether it was a `SecretStr`."""

    @property
    def secrets(self) -> list[str]:
        return [value for value, is_secret in self.hidden if is_secret]


class _Shared(SharedConfig):
    """An `Environment` that is made in Python takes any text for these."""

    clusters: dict[str, ClusterArgs] = {}
    bundle_url: str | None = None
    inside: tuple[str, ...] = ()


def dump(environment: Environment) -> SettingsData:
    slots: dict[tuple[Any, bool], int] = {}

    def plain(value: Any, path: tuple[Any, ...], hide: bool) -> Any:
        if isinstance(value, Ciphertext):
            raise Failure(
                "the environment's secrets are still encrypted; use Stack.from_file for a stack file"
            )
        if isinstance(value, SecretStr):
            return {_SLOT: slots.setdefault((value.get_secret_value(), True), len(slots))}
        if isinstance(value, str | int | float | None):
            hide = hide and not isinstance(value, bool | None)
            return {_SLOT: slots.setdefault((value, False), len(slots))} if hide else value
        if isinstance(value, list | tuple):
            return [plain(item, (*path, index), hide) for index, item in enumerate(value)]
        if isinstance(value, Model | Mapping):
            given = value.to_data() if isinstance(value, Model) else value
            items = {
                key: plain(given[key], (*path, key), hide or _is_secret(given, path, key)) for key in given
            }
            fits = all(isinstance(key, str) and key not in (_SLOT, _PAIRS) for key in items)
            return items if fits else {_PAIRS: list(items.items())}
        if isinstance(value, PurePath):
            return str(value)
        raise Failure(
            f"{join_path(path)}: a {type(value).__name__} cannot be stored; "
            "give text, a number, a list, a map or a SecretStr"
        )

    data = {
        field.alias: plain(getattr(environment, name), (field.alias,), False)
        for name, field in _Shared.model_fields.items()
    }
    components = []
    for entry in environment.components:
        path = environment.path(entry)
        if type(entry) is not _model(entry.key):
            raise Failure(f"{path}: only data is stored, and {type(entry).__name__} is code; use component()")
        components.append([entry.key, plain(entry, (path,), False)])
    return SettingsData(json.dumps(data | {"components": components}, separators=(",", ":")), list(slots))


def _is_secret(holder: Mapping[Any, Any], path: tuple[Any, ...], key: Any) -> bool:
    """Whether state holds all that is under this key encrypted, even where it is no `SecretStr`."""
    if key == "kubeconfig":
        return isinstance(holder[key], str) and is_inline(holder[key])
    if key in ("config", "systemSettings"):
        return path[1:2] == ("installer",)
    return key in ("data", "stringData") and holder.get("kind") == SECRET.kind


def load(text: str | bytes, hidden: Sequence[Sequence[Any]] | None, base: Path) -> Environment:
    """Without `hidden`, each of those values is a `Ciphertext`."""

    def restored(items: dict[str, Any]) -> Any:
        if _SLOT not in items:
            return dict(items[_PAIRS]) if _PAIRS in items else items
        if hidden is None:
            return Ciphertext(str(items[_SLOT]))
        value, is_secret = hidden[items[_SLOT]]
        return SecretStr(value) if is_secret else value

    return validated(json.loads(text, object_hook=restored), base)


def validated(data: Mapping[str, Any], base: Path) -> Environment:
    """The data may be an earlier metalfleet's. Every setting in it must still count, under today's rules."""
    problems: list[Problem] = []

    def parse(model: type[M], given: Any, path: str) -> M | None:
        try:
            return model.from_data(given)
        except ValidationError as error:
            problems.extend(_as_a_change(each).under(path) for each in problems_in(error))
            return None

    shared = parse(_Shared, {key: data[key] for key in data if key != "components"}, "")
    keys, entries = [key for key, _ in data["components"]], []
    for index, (key, given) in enumerate(data["components"]):
        path = key if keys.count(key) == 1 else f"{key}[{keys[:index].count(key)}]"
        if key not in COMPONENTS:
            problems.append(Problem(path, _WITHDRAWN))
        elif entry := parse(_model(key), given, path):
            entries.append(entry)
    if problems or shared is None:
        raise InvalidEnvironmentError(problems)
    return Environment(entries, base=base, **dict(shared))


def _model(key: str) -> Any:
    return pkgutil.resolve_name(COMPONENTS[key])


def _as_a_change(problem: Problem) -> Problem:
    if problem.message.startswith("unknown key"):
        return problem._replace(message=_WITHDRAWN)
    return problem._replace(message="is required now") if problem.message == "is required" else problem
