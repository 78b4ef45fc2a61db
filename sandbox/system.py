"""How an upstream system is simulated. Each module in `systems` has a `SYSTEM`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from metalfleet.catalog.artifacts import Artifact
from metalfleet.kube.objects import DEPLOYMENT, Kind, Object
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator

Controller = Callable[[Simulator, Object], Any]
"""Called for each version of an object. It raises `Pending` to be called again shortly."""


class StandInChart(NamedTuple):
    objects: Sequence[Object] = ()
    template: str = ""
    """Helm template text, for what depends on the values."""
    crds: Sequence[Served] = ()
    real_values: str | None = None
    """Where `upstream()` has the real chart's values and schema, which Helm then enforces."""


@dataclass(frozen=True)
class System:
    stand_ins: Mapping[Artifact, Callable[[str], StandInChart | list[Object]]] = field(default_factory=dict)
    """By the catalog's chart or manifest, its stand-in for a given version."""
    controllers: Mapping[Kind, Controller] = field(default_factory=dict)
    written_back: Mapping[Kind, GoType] = field(default_factory=dict)
    """The kinds that a real controller updates through its own type. Here that follows every edit."""
    on_delete: Mapping[Kind, Controller] = field(default_factory=dict)
    """Called once an object has gone."""
    flavours: Mapping[str, Callable[[Simulator], None]] = field(default_factory=dict)
    """What a new cluster holds if its name starts with this word, as `harvester-2` does."""


@cache
def all_systems() -> list[System]:
    systems = importlib.import_module("metalfleet.sandbox.systems")
    modules = (f"{systems.__name__}.{module.name}" for module in pkgutil.iter_modules(systems.__path__))
    return [importlib.import_module(name).SYSTEM for name in modules]


def deployment(
    name: str, namespace: str, image: str, labels: Object | None = None, **container: Any
) -> Object:
    labels = labels or {"app": name}
    pod = {"containers": [{"name": "manager", "image": image, **container}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return DEPLOYMENT.new(name, namespace, labels=labels, spec=spec)
