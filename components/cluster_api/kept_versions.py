"""A version that is built into machines stays at the default that the stack got, until a setting names another.

Only a run under Pulumi can read the state. Anywhere else today's defaults count, and the Guard refuses a change.
A reclaim reads them from the cluster.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import pulumi
from pydantic.alias_generators import to_snake

from metalfleet.base.versions import Versioned
from metalfleet.catalog import versions
from metalfleet.components.cluster_api.args import Rke2ClusterArgs
from metalfleet.kube.resources import reclaiming
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.guard import lifecycle_of
from metalfleet.kube.resources.state import GUARD

A = TypeVar("A", bound=Rke2ClusterArgs)


def guard_names(name: str, opts: pulumi.ResourceOptions | None, suffix: str = "") -> list[str]:
    """For `of`, given the component's name and options."""
    aliases = (opts.aliases if opts else None) or ()
    former = [each.name for each in aliases if isinstance(each, pulumi.Alias)]
    return [f"{each}{suffix}" for each in (name, *former)]


def of(names: Sequence[str], args: Rke2ClusterArgs) -> tuple[list[Versioned], dict[str, str]]:
    """Those versions, with the defaults that a Guard last recorded; and by setting, today's where it differs.

    :param names: The Guard's, then those that it had before a rename.
    """
    today = [
        Versioned("kubernetesVersion", args.kubernetes_version, versions.RKE2),
        *args.infrastructure.versions(),
    ]
    saved = [each for name in names for each in saved_resources() if (each.type, each.name) == (GUARD, name)]
    recorded: list[Versioned] = (
        getattr(lifecycle_of(saved[0].inputs, None).settings, "versions", []) if saved else []
    )
    earlier = {each.setting: each.default for each in recorded if each.named is None}
    if not saved and (reclaim := reclaiming.current()):
        earlier = reclaim.recovered(names[0])
    kept = [
        each if each.named else each._replace(default=earlier.get(each.setting, each.default))
        for each in today
    ]
    return kept, {now.setting: now.default for now, was in zip(today, kept, strict=True) if now != was}


def applied(args: A, kept: Sequence[Versioned]) -> A:
    """The settings as if they named those versions."""
    for each in kept:
        args = _with(args, each.setting.split("."), each.value)
    return args


def _with(model: Any, path: Sequence[str], value: str) -> Any:
    field = to_snake(path[0])
    return model.model_copy(
        update={field: _with(getattr(model, field), path[1:], value) if path[1:] else value}
    )
