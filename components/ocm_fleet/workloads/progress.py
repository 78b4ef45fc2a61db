"""How far a workload has come on each spoke.

A ManifestWorkReplicaSet's status does not say which edit it is about, so the ManifestWorks themselves are read.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from metalfleet.components.ocm_fleet.kinds import (
    AVAILABLE,
    CLUSTER_SET,
    DECISION,
    MANIFEST_WORK,
    PLACED_BY,
    PLACEMENT,
)
from metalfleet.components.ocm_fleet.workloads import selection
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.objects import Object, Ref, condition, dig, is_true

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

OFFLINE = State("offline", is_away=True)
NOT_APPLIED = "not applied"
_QUEUED = State("waiting for its turn", queued=True)


def placed_by(replica_set: Ref) -> str:
    return f"{replica_set.namespace}.{replica_set.name}"


def is_offline(cluster: Object) -> bool:
    return condition(cluster, AVAILABLE).get("status") != "True"


class WorkProgress:
    """One look at the hub. Spokes go by their names in the stack."""

    def __init__(self, api: "Api", replica_set: Object, clusters: dict[str, Object]) -> None:
        self._api, self._set, self.clusters = api, replica_set, clusters
        self._ref = Ref.of(replica_set)
        self._names = {each["metadata"]["name"]: name for name, each in clusters.items()}
        self._placement = replica_set["spec"]["placementRefs"][0]["name"]
        found = api.list(MANIFEST_WORK, labels=f"{PLACED_BY}={placed_by(self._ref)}")
        self.works = {
            self._names[at]: each for each in found if (at := Ref.of(each).namespace) in self._names
        }

    @cached_property
    def chosen(self) -> set[str]:
        labels = f"cluster.open-cluster-management.io/placement={self._placement}"
        decisions = self._api.list(DECISION, self._ref.namespace, labels=labels)
        names = (
            each["clusterName"]
            for found in decisions
            for each in dig(found, "status", "decisions", default=[])
        )
        return {self._names[name] for name in names if name in self._names}

    def is_decided(self) -> bool:
        """Whether the Placement's decisions fit the labels as they are now. Taints are left to OCM."""
        spec = dig(self._api.get(PLACEMENT.ref(self._placement, self._ref.namespace)), "spec", default={})
        sets = {each["metadata"]["name"]: each.get("spec", {}) for each in self._api.list(CLUSTER_SET)}
        labels = {
            name: dig(each, "metadata", "labels", default={})
            for name, each in self.clusters.items()
            if not dig(each, "spec", "taints")
        }
        expected, chosen = selection.candidates(spec, sets, labels), self.chosen & labels.keys()
        if selection.takes_all(spec):
            return chosen == expected
        return chosen <= expected and len(self.chosen) >= min(len(expected), spec.get("numberOfClusters", 1))

    def has_the_edit(self, spoke: str) -> bool:
        work, path = self.works.get(spoke), ("workload", "manifests")
        wanted = dig(self._set, "spec", "manifestWorkTemplate", *path)
        return dig(work, "spec", *path) == wanted and not dig(work, "metadata", "deletionTimestamp")

    def states(self) -> dict[str, State]:
        """Of the spokes that are chosen, and of those that have yet to lose it."""
        found = {name: self._state(name) for name in sorted({*self.chosen, *self.works})}
        return {
            name: OFFLINE if not state.done and is_offline(self.clusters[name]) else state
            for name, state in found.items()
        }

    def _state(self, spoke: str) -> State:
        if spoke not in self.chosen:
            return State("being removed")
        if not self.has_the_edit(spoke):
            return _QUEUED
        work = self.works[spoke]
        generation = work["metadata"]["generation"]
        applied, progressing = condition(work, "Applied"), condition(work, "Progressing")
        if applied.get("observedGeneration") == generation and applied.get("status") == "False":
            return State(NOT_APPLIED, message="; ".join(_complaints(work, "Applied", "False")))
        has_settled = (progressing.get("observedGeneration"), progressing.get("status")) == (
            generation,
            "False",
        )
        if is_true(work, "Applied") and is_true(work, "Available") and has_settled:
            return READY
        return State("rolling out", message="; ".join(_complaints(work, "Progressing", "True")))


def _complaints(work: Object, type_: str, status: str) -> Iterator[str]:
    for each in dig(work, "status", "resourceStatus", "manifests", default=[]):
        if (found := condition({"status": each}, type_)).get("status") == status:
            about = each["resourceMeta"]
            yield f"{about.get('kind')} {about.get('name')}: {found.get('message', '')}"
