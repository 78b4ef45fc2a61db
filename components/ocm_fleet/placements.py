"""Cluster sets, their bindings, Placements, and the labels that these select by."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import Field, NonNegativeInt

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.model import Model, Problem
from metalfleet.components.common.fields import DnsName, Labels, Name, Values, reserved
from metalfleet.components.ocm_fleet.fields import given
from metalfleet.components.ocm_fleet.kinds import (
    BINDING,
    BUILT_IN_SETS,
    CLUSTER_SET,
    MANAGED_CLUSTER,
    OFFLINE_TAINTS,
    PLACEMENT,
    SET_LABEL,
    WORK_REPLICA_SET,
)
from metalfleet.components.ocm_fleet.spokes.args import SpokeSettings
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import NAMESPACE, Object, Ref, dig, without_none
from metalfleet.kube.resources.guard import GuardLifecycle

_CONTROLLERS_OWN = [f"managed-cluster-set-{name}" for name in BUILT_IN_SETS]
_RESET = "is reset whenever the controller starts; choose another"
if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_MOVES = "Placements may choose other clusters, and remove their workloads from those that they leave"


class ClusterSetArgs(Model):
    name: Name
    match_labels: Labels | None = None
    """Take every cluster with these labels. Otherwise a spoke joins by its `clusterSet`."""
    namespaces: list[Name] = []
    """Where to bind it, besides the namespaces of the Placements that use it."""

    def problems(self) -> Iterator[Problem]:
        if self.name in BUILT_IN_SETS:
            yield Problem("name", f"{self.name} is built in; use it without declaring it")
        for name in set(self.namespaces) & set(_CONTROLLERS_OWN):
            yield Problem("namespaces", f"{name} {_RESET}")


class PlacementArgs(Model):
    name: DnsName
    namespace: Name
    cluster_sets: list[Name] = Field(min_length=1)
    """Each is bound to the namespace, since without that a Placement selects nothing."""
    match_labels: Labels = {}
    number_of_clusters: NonNegativeInt | None = None
    spec: Values = {}
    """Other fields of the Placement."""

    def problems(self) -> Iterator[Problem]:
        if self.namespace in _CONTROLLERS_OWN:
            yield Problem("namespace", f"{self.namespace} {_RESET}")
        instead = {key: f"set `{key}` beside `spec`" for key in ("clusterSets", "numberOfClusters")}
        if self.match_labels:
            instead["predicates"] = "give it or `matchLabels`"
        yield from reserved("spec", self.spec, instead)


def cluster_labels(settings: SpokeSettings) -> dict[str, str]:
    return settings.labels | without_none({SET_LABEL: settings.cluster_set})


def placement_objects(
    sets: Sequence[ClusterSetArgs],
    placements: Sequence[PlacementArgs],
    with_workloads: Sequence[PlacementArgs],
) -> list[Object]:
    bound = {(namespace, each.name) for each in sets for namespace in each.namespaces}
    bound |= {(each.namespace, name) for each in placements for name in each.cluster_sets}
    return [
        *(NAMESPACE.new(name) for name in sorted({namespace for namespace, _ in bound})),
        *map(_cluster_set, sets),
        *(BINDING.new(name, namespace, spec={"clusterSet": name}) for namespace, name in sorted(bound)),
        *(_placement(each, has_workloads=each in with_workloads) for each in placements),
    ]


def _cluster_set(args: ClusterSetArgs) -> Object:
    selector: Object = {"selectorType": "ExclusiveClusterSetLabel"}
    if args.match_labels is not None:
        selector = {"selectorType": "LabelSelector", "labelSelector": {"matchLabels": args.match_labels}}
    return CLUSTER_SET.new(args.name, spec={"clusterSelector": selector})


def _placement(args: PlacementArgs, *, has_workloads: bool) -> Object:
    predicates = [{"requiredClusterSelector": {"labelSelector": {"matchLabels": args.match_labels}}}]
    spec = args.to_dict("cluster_sets", "number_of_clusters")
    spec |= given({"predicates": args.match_labels and predicates})
    if has_workloads and args.number_of_clusters is None:
        # Otherwise a spoke that loses the hub for five minutes would delete its workloads once it is back.
        spec["tolerations"] = [{"key": key, "operator": "Exists"} for key in OFFLINE_TAINTS]
    return PLACEMENT.new(args.name, args.namespace, spec=spec | args.spec)


class PlacementLifecycle(SetLifecycle):
    rules = {"*": {f"spec.* {DELETED}": Rule(Level.DISRUPTIVE, _MOVES)}}

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        if not change.new and (live := change.of(PLACEMENT).live) and (users := self._users(live)):
            yield refusal(
                change.key, f"still places the workloads of {abbreviate(users)}; delete those first"
            )

    def _users(self, placement: Object) -> list[str]:
        """The stack's own workloads name only Placements that it declares, so they follow in the same run."""
        ref = Ref.of(placement)
        return [
            str(Ref.of(each))
            for each in self.api.list(WORK_REPLICA_SET, ref.namespace)
            if not self.owner.same_stack(each)
            if any(used["name"] == ref.name for used in dig(each, "spec", "placementRefs", default=[]))
        ]


class LabelLifecycle(SetLifecycle):
    """`SelectionLifecycle` judges the edits. This judges what undoing a hand edit does."""

    rules = {"*": {f"metadata.labels.* {DELETED} {DROPPED}": ASSESSED}}

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        edits = {}
        for member in change.members:
            old, new, live = (
                dig(each, "metadata", "labels", default={}) for each in member.of(MANAGED_CLUSTER)
            )
            if old and new and member.live:
                edits[member.key] = {key: live[key] for key in live.keys() & {*old, *new}}, new
        return _relabelling(edits, "", self.cluster)

    def may_lack(self, ref: Ref) -> bool:
        """A spoke that has not joined has no name yet."""
        return not ref.name

    def write(self, change: MemberChange, apply: Apply) -> None:
        if not self.may_lack(Ref.of(change.new[0])):
            super().write(change, apply)


class Selection(Settings):
    labels: dict[str, dict[str, str]]
    """Of every spoke. One with none is in the cluster set `default`."""
    selectors: str
    """The specs of the declared cluster sets and Placements, as text."""

    def shown(self) -> dict[str, Any]:
        return {}


class SelectionLifecycle(GuardLifecycle):
    """The set of labels cannot tell a spoke that joins from one that gets its first label."""

    settings: Selection

    def assess(self, change: Change[Selection]) -> Iterator[Consequence]:
        if (old := change.old) and (new := change.new):
            edits = {name: (was, new.labels[name]) for name, was in old.labels.items() if name in new.labels}
            yield from _relabelling(edits, old.selectors, self.cluster)


def specs_text(objects: Iterable[Object]) -> str:
    return json.dumps([obj.get("spec") for obj in objects])


def _relabelling(
    edits: Mapping[str, tuple[Labels, Labels]], declared: str, api: "Api | None"
) -> Iterator[Consequence]:
    """A label counts if a cluster set or a Placement mentions it anywhere, as a CEL expression may."""
    keys = {spoke: {key for key, _ in was.items() ^ now.items()} for spoke, (was, now) in edits.items()}
    if not any(keys.values()):
        return
    text = declared + (specs_text([*api.list(PLACEMENT), *api.list(CLUSTER_SET)]) if api else "")
    selecting = {key for key in set[str]().union(*keys.values()) if key == SET_LABEL or key in text}
    for spoke, changing in keys.items():
        if changing & selecting:
            yield Consequence(Level.DISRUPTIVE, f"its labels change or go; {_MOVES}", spoke)
