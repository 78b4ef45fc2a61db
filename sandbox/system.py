"""How an upstream system is simulated. Each module in `systems` has a `SYSTEM`."""

import importlib
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from metalfleet.catalog.artifacts import Artifact
from metalfleet.catalog.sources import read_objects
from metalfleet.kube.objects import CRD, DEPLOYMENT, Kind, Object
from metalfleet.sandbox import systems

if TYPE_CHECKING:
    from metalfleet.sandbox.simulator import Simulator

Controller = Callable[["Simulator", Object], Any]
"""Called for each version of an object. It raises `Pending` to be called again shortly."""


def upstream() -> Path | None:
    """A folder of upstream's real CRDs and chart values, as `<system>/crds` and `<system>/charts`."""
    folder = os.environ.get("METALFLEET_UPSTREAM")
    return Path(folder) if folder else None


class Served(NamedTuple):
    """A row in a table of kinds."""

    kind: Kind
    plural: str
    namespaced: bool = True
    status: bool = True

    def crd(self) -> Object:
        """Upstream's definition if it is at hand, else one that accepts anything."""
        group, _, version = self.kind.api_version.partition("/")
        folder = upstream()
        for file in folder.glob(f"*/crds/*{group}_{self.plural}.*yaml") if folder else ():
            for found in read_objects(file.read_bytes(), str(file)):
                if found["metadata"]["name"] == f"{self.plural}.{group}":
                    return found
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        spec = {
            "group": group,
            "scope": "Namespaced" if self.namespaced else "Cluster",
            "names": {"kind": self.kind.kind, "plural": self.plural},
            "versions": [served | ({"subresources": {"status": {}}} if self.status else {})],
        }
        approved = {"api-approved.kubernetes.io": "unapproved"} if group.endswith(".k8s.io") else None
        return CRD.new(f"{self.plural}.{group}", annotations=approved, spec=spec)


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
    on_delete: Mapping[Kind, Controller] = field(default_factory=dict)
    """Called once an object has gone."""
    flavours: Mapping[str, Callable[["Simulator"], None]] = field(default_factory=dict)
    """What a new cluster holds if its name starts with this word, as `harvester-2` does."""


@cache
def all_systems() -> list[System]:
    modules = (f"{systems.__name__}.{module.name}" for module in pkgutil.iter_modules(systems.__path__))
    return [importlib.import_module(name).SYSTEM for name in modules]


def deployment(
    name: str, namespace: str, image: str, labels: Object | None = None, **container: Any
) -> Object:
    labels = labels or {"app": name}
    pod = {"containers": [{"name": "manager", "image": image, **container}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return DEPLOYMENT.new(name, namespace, labels=labels, spec=spec)
