"""The settings of a workload that goes to a Placement."""

import json
from collections.abc import Iterator, Mapping, Sequence

from pydantic import NonNegativeInt, PositiveInt, SecretStr

from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.components.apps.declare import with_namespace
from metalfleet.components.apps.workload_args import Manifest, repeated_objects
from metalfleet.components.common.fields import Name, leaves
from metalfleet.components.common.rollout import MaxUnavailable
from metalfleet.components.ocm_fleet.kinds import LARGEST_WORK
from metalfleet.components.ocm_fleet.placements import PlacementArgs
from metalfleet.kube.manifests import placed
from metalfleet.kube.objects import SECRET, Object, Ref, dig

_LONGEST_LABEL = 63


class WorkRolloutArgs(Model):
    """How OCM takes a new or edited workload to the spokes, in the order of their names."""

    max_unavailable: MaxUnavailable = "10%"
    """How many spokes get it at a time. OCM rounds a percentage up."""
    stop_after_failures: PositiveInt = 1
    """No further spoke gets it once it has failed on this many."""
    min_success_seconds: NonNegativeInt = 0
    """How long it must have worked on a spoke before the next one gets it."""


class PlacedWorkloadArgs(Model):
    """A manifest for the spokes that a Placement chooses."""

    name: Name
    placement: str
    """The name of one of `placements`, or `namespace/name` if several have that name."""
    namespace: Name
    """On the spokes. Objects that name no namespace get this one."""
    manifest: Manifest
    """A list of objects, or the path of a YAML file. It can hold no secret."""
    rollout: WorkRolloutArgs = WorkRolloutArgs()
    timeout_seconds: PositiveInt = 600
    """For it to work on one spoke."""

    @property
    def objects(self) -> list[Object]:
        return with_namespace(placed(self.manifest, self.namespace), self.namespace)

    def placements_in(self, placements: Sequence[PlacementArgs]) -> list[PlacementArgs]:
        return [each for each in placements if self.placement in (each.name, f"{each.namespace}/{each.name}")]

    def problems(self) -> Iterator[Problem]:
        if not self.manifest:
            yield Problem("manifest", "must have at least one object")
        yield from repeated_objects("manifest", placed(self.manifest, self.namespace))
        for index, obj in enumerate(self.manifest):
            if obj["kind"] == SECRET.kind or any(isinstance(value, SecretStr) for _, value in leaves(obj)):
                yield Problem(
                    f"manifest[{index}]",
                    f"{Ref.of(obj)} is secret, and the hub would hold it in clear; deliver it with metalfleet:apps",
                )
            if obj["kind"] == "Job" and dig(obj, "spec", "ttlSecondsAfterFinished") is not None:
                yield Problem(
                    f"manifest[{index}].spec.ttlSecondsAfterFinished",
                    "OCM makes a deleted Job anew, so it would run again and again; take this out",
                )
        if len(json.dumps(self.manifest, default=str, separators=(",", ":"))) > LARGEST_WORK:
            yield Problem(
                "manifest", f"is over OCM's limit of {LARGEST_WORK >> 10} KiB; split it into two workloads"
            )


def misfits(
    workloads: Sequence[PlacedWorkloadArgs], placements: Sequence[PlacementArgs]
) -> Iterator[Problem]:
    for index, _ in repeats(each.name for each in workloads):
        yield Problem(f"workloads[{index}].name", "is taken; keep one")
    for index, workload in enumerate(workloads):
        path = f"workloads[{index}]"
        match workload.placements_in(placements):
            case []:
                way_out = nearest(workload.placement, (each.name for each in placements))
                yield Problem(
                    f"{path}.placement", f"there is no {workload.placement} in `placements`; {way_out}"
                )
            case [found]:
                yield from _too_long(
                    path, {"name": f"{found.namespace}.{workload.name}", "placement": found.name}
                )
            case [first, *_]:
                yield Problem(
                    f"{path}.placement",
                    f"several have that name; write it like {first.namespace}/{first.name}",
                )


def _too_long(path: str, labels: Mapping[str, str]) -> Iterator[Problem]:
    for key, value in labels.items():
        if len(value) > _LONGEST_LABEL:
            yield Problem(
                f"{path}.{key}",
                f"OCM puts {value} in a label, which takes {_LONGEST_LABEL} characters; shorten it",
            )
