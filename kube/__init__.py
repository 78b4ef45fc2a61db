"""How anything reaches a cluster. The names here are imported on first use, as Pulumi is slow to load."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metalfleet.kube.resources.cluster import Cluster as Cluster
    from metalfleet.kube.resources.cluster import Credentials as Credentials
    from metalfleet.kube.resources.declared import register_object_transform as register_object_transform
    from metalfleet.kube.resources.guard import Guard as Guard
    from metalfleet.kube.resources.hook import Hook as Hook
    from metalfleet.kube.resources.object_set import ObjectSet as ObjectSet
    from metalfleet.kube.resources.step import Step as Step
    from metalfleet.kube.resources.wait import Wait as Wait

_MODULES = {
    "Cluster": "cluster",
    "Credentials": "cluster",
    "Guard": "guard",
    "Hook": "hook",
    "ObjectSet": "object_set",
    "Step": "step",
    "Wait": "wait",
    "register_object_transform": "declared",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.resources.{_MODULES[name]}"), name)
