"""The stable ids by which state and ledgers name a lifecycle, a probe or an action.

Code that moves keeps its id: change its place in the `IDS` of a module here. When a lifecycle's saved
settings change shape, raise the version in its id, and have its `Settings.upgrade` read the earlier ones.
"""

import pkgutil
from typing import Any

from metalfleet.base.errors import Failure
from metalfleet.kube.released_ids import RELEASED_IDS

PATHS: dict[str, str] = {
    id_: f"{module}:{name}"
    for table in pkgutil.iter_modules(__path__)
    for module, names in pkgutil.resolve_name(f"{__name__}.{table.name}:IDS").items()
    for id_, name in names.items()
}
_VERSIONS = {name: int(version) for name, _, version in (id_.partition("/v") for id_ in PATHS)}
_IDS = {path: id_ for id_, path in PATHS.items()}


def id_of(code: Any) -> str:
    """What a state holds for a class or function. For a user's own, that is its import path."""
    path = f"{code.__module__}:{code.__qualname__}"
    if code.__module__ == "__main__" or "<" in code.__qualname__:
        raise TypeError(f"{code.__qualname__} must be at the top level of an importable module")
    if path.startswith("metalfleet.") and path not in _IDS:
        raise TypeError(f"{path} needs an id in {__name__}")
    return _IDS.get(path, path)


def current_id(saved: str) -> str:
    """The id, with its saved version, for what format version 1 of the state names by an import path."""
    return RELEASED_IDS.get(saved, saved)


def version_of(saved: str) -> tuple[int, int]:
    """The version that was saved, and today's."""
    name, _, was = current_id(saved).partition("/v")
    return int(was or 0), _VERSIONS.get(name, 0)


def load(saved: str) -> Any:
    (was, now), name = version_of(saved), current_id(saved).partition("/v")[0]
    if was > now:
        raise Failure(f"the stack's state holds {saved}, from a later metalfleet; upgrade this one")
    return pkgutil.resolve_name(PATHS[f"{name}/v{now}"] if was else saved)
