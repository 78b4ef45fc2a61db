"""Which spokes a Placement chooses, and so which gain or lose a workload."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.ocm_fleet.kinds import HUB_AS_SPOKE, MANAGED_CLUSTER, SET_LABEL, SPOKE
from metalfleet.components.ocm_fleet.removal import cluster_name
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Object, dig
from metalfleet.kube.resources.guard import GuardLifecycle
from metalfleet.kube.selectors import selects

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

Labels = Mapping[str, str]


def managed_clusters(api: "Api") -> dict[str, Object]:
    """By the name of its Spoke, where it has one."""
    spokes = {cluster_name(each): each["metadata"]["name"] for each in api.list(SPOKE)}
    return {spokes.get(name := each["metadata"]["name"], name): each for each in api.list(MANAGED_CLUSTER)}


def _is_member(name: str, spec: Object | None, spoke: str, labels: Labels) -> bool:
    if name in ("global", "spokes"):
        return name == "global" or spoke != HUB_AS_SPOKE
    if (selector := dig(spec, "clusterSelector", "labelSelector")) is not None:
        return selects(selector, labels)
    return labels.get(SET_LABEL, "default") == name


def _selectors(placement: Object) -> list[Object]:
    return [dig(each, "requiredClusterSelector", default={}) for each in placement.get("predicates") or [{}]]


def candidates(placement: Object, sets: Mapping[str, Object], clusters: Mapping[str, Labels]) -> set[str]:
    """Those that its sets and label selectors allow. `placement` and `sets` are specs."""
    selectors = [each.get("labelSelector", {}) for each in _selectors(placement)]
    return {
        spoke
        for spoke, labels in clusters.items()
        if any(_is_member(name, sets.get(name), spoke, labels) for name in placement.get("clusterSets", ()))
        and any(selects(each, labels) for each in selectors)
    }


def takes_all(placement: Object) -> bool:
    """Whether it chooses every candidate. Otherwise scores, claims or expressions decide, which only OCM knows."""
    narrows = any(
        value for each in _selectors(placement) for key, value in each.items() if key != "labelSelector"
    )
    return not narrows and "numberOfClusters" not in placement


class Placed(Settings):
    address: str
    """Of its Placement."""
    placement: dict[str, Any]
    digest: str
    """Of its objects."""


class Delivery(Settings):
    labels: dict[str, dict[str, str]]
    """By spoke."""
    sets: dict[str, dict[str, Any]]
    workloads: dict[str, Placed]

    def shown(self) -> dict[str, Any]:
        return {}


_NOTHING = Delivery(labels={}, sets={}, workloads={})


class DeliveryLifecycle(GuardLifecycle):
    settings: Delivery

    def assess(self, change: Change[Delivery]) -> Iterator[Consequence]:
        old, new = change.old or _NOTHING, change.new or _NOTHING
        if old == new:
            return
        found = managed_clusters(self.api) if self.online else {}
        live = {name: dig(each, "metadata", "labels", default={}) for name, each in found.items()}
        before, after = _as_labelled(live, old, old), _as_labelled(live, old, new)
        for name in {**old.workloads, **new.workloads}:
            was, now = old.workloads.get(name), new.workloads.get(name)
            had = candidates(was.placement, old.sets, before) if was else set()
            has = candidates(now.placement, new.sets, after) if now else set()
            yield from _moves(name, was, now, had, has)


def _as_labelled(live: Mapping[str, Labels], old: Delivery, side: Delivery) -> dict[str, Labels]:
    """Every cluster with the labels that `side` declares, beside those that others have given it."""
    theirs = {
        name: {key: value for key, value in labels.items() if key not in old.labels.get(name, ())}
        for name, labels in live.items()
        if name in side.labels or name not in old.labels
    }
    return {name: theirs.get(name, {}) | side.labels.get(name, {}) for name in {**theirs, **side.labels}}


def _moves(
    name: str, was: Placed | None, now: Placed | None, had: set[str], has: set[str]
) -> Iterator[Consequence]:
    def each(level: Level, effect: str, spokes: set[str]) -> Iterator[Consequence]:
        return (Consequence(level, effect, spoke) for spoke in sorted(spokes))

    had_surely, has_surely = (not side or takes_all(side.placement) for side in (was, now))
    yield from each(Level.NOTICE, f"{'gains' if has_surely else 'may gain'} workload {name}", has - had)
    deleted = "whose objects are deleted but for volumes, namespaces and CRDs"
    yield from each(
        Level.DISRUPTIVE, f"{'loses' if had_surely else 'may lose'} workload {name}, {deleted}", had - has
    )
    if not (was and now):
        return
    if was.address != now.address:
        effect = f"loses workload {name} and gets it anew, as OCM does for another Placement"
        yield from each(Level.DISRUPTIVE, effect, had & has)
    elif not (had_surely and has_surely) and (had, was.placement) != (has, now.placement):
        yield from each(
            Level.DISRUPTIVE, f"may gain or lose workload {name}, as its Placement chooses anew", had & has
        )
    if was.digest != now.digest:
        yield from each(
            Level.NOTICE, f"{'gets' if has_surely else 'may get'} the edit of workload {name}", had & has
        )
