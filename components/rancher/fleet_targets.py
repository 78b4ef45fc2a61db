"""Which clusters Fleet deploys to, and what a cluster loses when its labels change.

Fleet uninstalls a bundle from a cluster that stops matching, unless it was deployed with `keepResources`.
See Fleet's internal/cmd/controller/target/matcher.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pulumi

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.rancher.kinds import FLEET_DEFAULT, GIT_REPO, MANAGEMENT_CLUSTER
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import Kind, Object, dig, is_true, label
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.guard import Guard, GuardLifecycle
from metalfleet.kube.selectors import selects

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

Labels = Mapping[str, str]
Specs = Mapping[str, Object]
"""The `spec` of each GitRepo or HelmOp, by what a consequence calls it."""

_CLUSTER, _GROUP, _HELM_OP = (
    Kind(GIT_REPO.api_version, each) for each in ("Cluster", "ClusterGroup", "HelmOp")
)
_ID = "management.cattle.io/cluster-name"
_DISPLAY_NAME = "management.cattle.io/cluster-display-name"


def targets_of(spec: Object) -> list[Object]:
    return spec.get("targets") or [{"clusterGroup": "default"}]


def _matches(target: Object, name: str, labels: Labels, groups: Sequence[Object]) -> bool:
    criteria = []
    if wanted := target.get("clusterName"):
        criteria.append(wanted in (name, labels.get(_DISPLAY_NAME)))
    if (selector := target.get("clusterSelector")) is not None:
        criteria.append(selects(selector, labels))
    if target.get("clusterGroup") or target.get("clusterGroupSelector") is not None:
        criteria.append(any(_through(group, target, labels) for group in groups))
    return bool(criteria) and all(criteria)


def _through(group: Object, target: Object, labels: Labels) -> bool:
    members = dig(group, "spec", "selector")
    return (
        members is not None
        and selects(members, labels)
        and target.get("clusterGroup") in (None, "", group["metadata"]["name"])
        and selects(target.get("clusterGroupSelector") or {}, dig(group, "metadata", "labels", default={}))
    )


def label_effects(
    name: str, before: Labels, after: Labels, specs: Specs, groups: Sequence[Object] = ()
) -> Iterator[Consequence]:
    """What the cluster of that name loses or gains by going from one set of labels to the other."""
    for source, spec in specs.items():
        was, now = (
            any(_matches(target, name, labels, groups) for target in targets_of(spec))
            for labels in (before, after)
        )
        if was and not now and spec.get("keepResources"):
            effect = f"stops matching {source}; what that deployed there stays, with no updates"
            yield Consequence(Level.NOTICE, effect, f"cluster {name}")
        elif was and not now:
            effect = f"stops matching {source}, so Fleet deletes what that deployed there"
            yield Consequence(Level.DESTRUCTIVE, effect, f"cluster {name}")
        elif now and not was:
            yield Consequence(
                Level.NOTICE, f"starts matching {source}, which Fleet deploys there", f"cluster {name}"
            )
        elif now and not before.items() <= after.items():
            effect = f"Fleet redeploys whatever in {source} takes its values from a label that changes"
            yield Consequence(Level.NOTICE, effect, f"cluster {name}")


def without_ours(live: Object, manager: str, *path: str) -> dict[str, Any]:
    """What stays of a map in a live object once `manager` no longer applies any of its keys."""
    fields = dig(live, "metadata", "managedFields", default=[])
    ours = {
        key.removeprefix("f:")
        for each in fields
        if each["manager"] == manager
        for key in dig(each, "fieldsV1", *(f"f:{part}" for part in path), default={})
    }
    return {key: value for key, value in dig(live, *path, default={}).items() if key not in ours}


def relabelling(api: "Api", live: Object, new: Object | None, manager: str) -> Iterator[Consequence]:
    """What applying `new` does by the labels that Rancher copies to Fleet, whoever made the repositories."""
    before = dig(live, "metadata", "labels", default={})
    after = without_ours(live, manager, "metadata", "labels") | dig(new, "metadata", "labels", default={})
    after |= {OWNER: before[OWNER]} if OWNER in before else {}
    if before == after:
        return
    name = dig(live, "spec", "displayName", default=live["metadata"]["name"])
    copied = dig(api.get(_CLUSTER.ref(name, FLEET_DEFAULT)), "metadata", "labels", default={})
    added = {key: value for key, value in copied.items() if key not in before}
    specs = {
        f"{word} {each['metadata']['name']}": each.get("spec", {})
        for word, kind in (("repository", GIT_REPO), (_HELM_OP.kind, _HELM_OP))
        for each in api.list(kind, FLEET_DEFAULT)
    }
    yield from label_effects(name, added | before, added | after, specs, api.list(_GROUP, FLEET_DEFAULT))


class OfflineTargets(NamedTuple):
    """The clusters that a repository is for, and that are not connected to Rancher."""

    counted: set[str]
    """By Fleet's name. Fleet goes on counting them, as ready for whatever has not changed since they left."""
    unknown: set[str]
    """By Rancher's id. Fleet learns of a cluster only once that has been ready."""


def offline_targets(api: "Api", repo: Object) -> OfflineTargets:
    found = OfflineTargets(set(), set())
    if repo["metadata"]["namespace"] != FLEET_DEFAULT:
        return found
    records = [each for each in api.list(MANAGEMENT_CLUSTER) if not is_true(each, "Connected")]
    if not records:
        return found
    groups = api.list(_GROUP, FLEET_DEFAULT)
    in_fleet = {label(each, _ID): each for each in api.list(_CLUSTER, FLEET_DEFAULT)}
    for record in records:
        cluster = in_fleet.get(id_ := record["metadata"]["name"])
        name = cluster["metadata"]["name"] if cluster else dig(record, "spec", "displayName", default=id_)
        labels = {**dig(cluster or record, "metadata", "labels", default={}), _ID: id_}
        if any(
            _matches(target, name, {_DISPLAY_NAME: name, **labels}, groups)
            for target in targets_of(repo["spec"])
        ):
            if cluster:
                found.counted.add(name)
            else:
                found.unknown.add(id_)
    return found


class ImportLabelLifecycle(SetLifecycle):
    """For the patch that labels an import's management Cluster."""

    rules = {"*": {f"metadata.labels.* {DELETED}": ASSESSED}}
    awaited = ()

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        _, new, live = change.of(MANAGEMENT_CLUSTER)
        if live:
            yield from relabelling(self.api, live, new, self.owner.manager)


@dataclass
class _Declared:
    """What the components of a stack have declared for one Rancher so far."""

    specs: dict[str, Object] = field(default_factory=dict)
    labels: dict[str, Labels] = field(default_factory=dict)


def guard_labels(
    name: str, specs: Specs, labels: Mapping[str, Labels], *, cluster: Cluster, parent: pulumi.Resource
) -> None:
    """Judges the declared labels against the declared repositories, for a review that has no cluster to ask.

    Components share a Rancher, so each guard also covers what those before it declared.
    """
    known = cluster.once("Fleet's targets", None, _Declared)
    for source, spec in specs.items():
        if any("clusterSelector" in target for target in spec["targets"]):
            known.specs[source] = {key: spec[key] for key in ("targets", "keepResources")}
    known.labels |= labels
    if known.specs and known.labels:
        settings = Targets(repositories=known.specs, labels=known.labels)
        Guard(name, TargetsLifecycle, settings, parent=parent, cluster=cluster)


class Targets(Settings):
    repositories: dict[str, Object]
    labels: dict[str, Labels]
    """By cluster."""


class TargetsLifecycle(GuardLifecycle):
    settings: Targets

    def assess(self, change: Change[Targets]) -> Iterator[Consequence]:
        """The old targets count, since a cluster is relabelled before its repositories are edited."""
        old, new = change.old, change.new
        if not (old and new):
            return
        specs = {}
        for source, spec in old.repositories.items():
            keeps = spec["keepResources"] and dig(new.repositories, source, "keepResources", default=True)
            # `relabelling` sees the live ones, but not that this run stops one from keeping its resources.
            if not self.online or keeps != spec["keepResources"]:
                specs[source] = {**spec, "keepResources": keeps}
        for name in sorted(old.labels.keys() & new.labels.keys()):
            yield from label_effects(name, old.labels[name], new.labels[name], specs)
