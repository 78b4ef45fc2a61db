"""Projects, and the namespaces in them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pulumi

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.components.common.quantities import amount
from metalfleet.components.rancher.content import limits
from metalfleet.components.rancher.content.limits import DEFAULTS, QUOTA, Limits, stamp
from metalfleet.components.rancher.content.project_args import ProjectArgs
from metalfleet.components.rancher.fleet_targets import without_ours
from metalfleet.components.rancher.handle import Managed
from metalfleet.components.rancher.joining import is_offline
from metalfleet.components.rancher.kinds import NO_CREATOR, PROJECT, PROJECT_ID, adoption
from metalfleet.kube.apply.lifecycle import READY, Apply, SetLifecycle, SetSettings, State
from metalfleet.kube.apply.ownership import OWNER, is_adopted
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import (
    NAMESPACE,
    SECRET,
    Members,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    label,
    merge,
    without_none,
)
from metalfleet.kube.resources.guard import Guard, GuardLifecycle

_QUOTAS = ("resourceQuota", "namespaceDefaultResourceQuota")
_WAS_IN = "metalfleet.io/was-in-project"
"""Annotation on a namespace: the adopted project that it was in before the stack, and stays in on removal."""
_SHARED_SECRET = "management.cattle.io/project-scoped-secret"


def project_key(project: ProjectArgs) -> str:
    return f"project {project.cluster}/{project.name}"


def project_members(projects: Sequence[ProjectArgs], ids: Mapping[str, str]) -> Members:
    return {project_key(project): [_project(project, ids[project.cluster])] for project in projects}


def _project(project: ProjectArgs, cluster_id: str) -> Object:
    spec = {
        "clusterName": cluster_id,
        "displayName": project.name,
        "description": project.description,
        "containerDefaultResourceLimit": project.container_defaults or None,
    }
    limits = zip(_QUOTAS, (project.quota, project.namespace_quota), strict=True)
    quotas = {key: {"limit": limit} for key, limit in limits if limit}
    annotations = adoption(project.id) or {NO_CREATOR: "true"}
    return PROJECT.new(
        project.object_name, cluster_id, annotations=annotations, spec=without_none(spec) | quotas
    )


class ProjectSettings(SetSettings):
    backing: dict[str, str] = {}
    """For each adopted project, the namespace that its bindings will go in."""


class ProjectLifecycle(SetLifecycle):
    settings: ProjectSettings
    rules = {
        PROJECT.kind: {
            f"spec.description spec.displayName metadata.annotations.{NO_CREATOR}": HARMLESS,
            "spec.resourceQuota.* spec.namespaceDefaultResourceQuota.* spec.containerDefaultResourceLimit.*": ASSESSED,
            DELETED: Rule(Level.IRREVERSIBLE, "is deleted: its members lose access, and its namespaces stay"),
        }
    }
    awaited = (PROJECT.kind,)
    # Rancher keeps `usedLimit` in the first, and its webhook takes the two only together.
    removed_whole = {PROJECT.kind: [f"spec.{each}" for each in _QUOTAS]}
    stale_denials = ("cluster not found", "is below the used limit")

    def state(self, live: Object) -> State:
        backed = condition(live, "BackingNamespaceCreated")
        return (
            READY if backed.get("status") == "True" else State("starting", message=backed.get("message", ""))
        )

    def is_as_good_as_gone(self, live: Object) -> bool:
        """Its last finalizer is that of the cluster's own controllers."""
        return is_offline(self.api, live["metadata"]["namespace"])

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        added = [
            member for member in change.members if member.new and Ref.of(member.new[0]) not in member.live
        ]
        if self.online and added and self.api.serves(PROJECT):
            yield from self._clashes(added)
        for member in change.members:
            old, new, live = member.of(PROJECT)
            if new is None and change.size == 0:
                # The guard of its namespaces is new too, and so knows nothing of it.
                yield refusal(
                    member.key, "is left from an earlier run; put it back for one `up`, then remove it"
                )
            elif new is None:
                yield from () if old and is_adopted(old) else self._removal(member.key, live)
            elif live and self.settings.backing.get(member.key) not in (None, _backing(live)):
                yield refusal(
                    member.key, f"keeps its bindings elsewhere; set `backingNamespace: {_backing(live)}`"
                )
            elif was := live or old:
                yield from _quota_effects(member.key, was, new)
            else:
                yield from _demands(member.key, _demanded(new), Level.NOTICE)

    def _removal(self, subject: str, live: Object | None) -> Iterator[Consequence]:
        secrets = (
            self.api.list(SECRET, _backing(live), labels=_SHARED_SECRET, metadata_only=True) if live else []
        )
        if names := [secret["metadata"]["name"] for secret in secrets]:
            yield refusal(
                subject, f"Rancher would delete its project secrets {abbreviate(names)}; delete them first"
            )

    def _clashes(self, added: Sequence[MemberChange]) -> Iterator[Consequence]:
        ids = {_title(each): each["metadata"]["name"] for each in self.api.list(PROJECT)}
        for change in added:
            if found := ids.get(_title(change.new[0])):
                yield refusal(change.key, f"exists already; set `id: {found}` to adopt it")
            elif is_adopted(change.new[0]):
                yield refusal(change.key, "Rancher has no project with that id; check it, or leave it out")


def _backing(project: Object) -> str:
    return str(dig(project, "status", "backingNamespace", default=project["metadata"]["name"]))


def _title(project: Object) -> tuple[str, str]:
    return project["metadata"]["namespace"], dig(project, "spec", "displayName")


def _quota_effects(subject: str, old: Object, new: Object) -> Iterator[Consequence]:
    if any(
        limits.is_tighter(*(dig(each, "spec", key, "limit", default={}) for each in (old, new)))
        for key in _QUOTAS
    ):
        yield Consequence(Level.DISRUPTIVE, limits.TIGHTER, subject)
    for setting, path in (
        ("containerDefaults", ["containerDefaultResourceLimit"]),
        ("namespaceQuota", ["namespaceDefaultResourceQuota", "limit"]),
    ):
        was, now = (dig(each, "spec", *path, default={}) for each in (old, new))
        stays = setting == "containerDefaults"  # A quota that goes is taken off every namespace.
        if any(amount(value) != amount(now[key]) if key in now else stays for key, value in was.items()):
            effect = f"namespaces that are not in its `namespaces` keep the `{setting}` that they were given"
            yield Consequence(Level.NOTICE, effect, subject)
        if setting == "containerDefaults" and now.keys() - was.keys():
            yield Consequence(Level.DISRUPTIVE, limits.NEW_DEFAULT, subject)
    yield from _demands(subject, _demanded(new) - _demanded(old), Level.DISRUPTIVE)


def _demands(subject: str, demanded: set[str], level: Level) -> Iterator[Consequence]:
    if demanded:
        effect = (
            f"refuses every new pod that does not set its own {' and '.join(sorted(demanded))}, however little is in "
            "use; give the same under `containerDefaults`"
        )
        yield Consequence(level, effect, subject)


def _demanded(project: Object) -> set[str]:
    """The CPU and memory quotas that no default fills in. A container's request defaults to its limit."""
    defaults = dig(project, "spec", "containerDefaultResourceLimit", default={})
    return {
        key
        for key in dig(project, "spec", "namespaceDefaultResourceQuota", "limit", default={})
        if key.endswith(("Cpu", "Memory")) and not {key, key.replace("requests", "limits")} & defaults.keys()
    }


def guard_namespaces(
    name: str,
    projects: Sequence[ProjectArgs],
    managed: Managed,
    *,
    parent: pulumi.Resource,
    after: pulumi.Resource,
) -> Guard:
    """Refuses the removal of a project that would take namespaces with it."""
    ours = {f"{managed.id}:{each.object_name}": None if each.id else project_key(each) for each in projects}
    settings = Projects(projects=ours)
    return Guard(
        name, ProjectRemovalLifecycle, settings, parent=parent, cluster=managed.cluster, after=[after]
    )


class Projects(Settings):
    projects: dict[str, str | None]
    """By Rancher's id, what a consequence calls it; None for an adopted one."""

    @classmethod
    def upgrade(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        return {"projects": saved}

    def shown(self) -> dict[str, Any]:
        return {}


class ProjectRemovalLifecycle(GuardLifecycle):
    settings: Projects

    def assess(self, change: Change[Projects]) -> Iterator[Consequence]:
        """Deleting a project deletes each of its namespaces that was made through Rancher, workloads and all.

        See `pLifecycle.Remove` in Rancher's pkg/controllers/managementuser/rbac/project_handler.go.
        """
        old, new = (each.projects if each else {} for each in (change.old, change.new))
        removed = {id_: key for id_, key in old.items() if id_ not in new}
        doomed: dict[str, list[str]] = {}
        for namespace in self.api.list(NAMESPACE, metadata_only=True) if self.online and removed else ():
            key = removed.get(annotation(namespace, PROJECT_ID))
            if key and annotation(namespace, "field.cattle.io/creatorId") is not None:
                doomed.setdefault(key, []).append(namespace["metadata"]["name"])
        for key, names in doomed.items():
            yield refusal(
                key,
                f"Rancher would delete its namespaces {abbreviate(names)} with all that is in them; "
                "move them out of the project or delete them first",
            )


def namespace_members(cluster: str, projects: Mapping[str, Limits]) -> Members:
    return {
        f"namespace {cluster}/{namespace}": [
            NAMESPACE.new(namespace, annotations={PROJECT_ID: id_, **project.stamps()})
        ]
        for id_, project in projects.items()
        for namespace in project.namespaces
    }


class MembershipSettings(SetSettings):
    projects: dict[str, Limits] = {}
    """By Rancher's id."""


class MembershipLifecycle(SetLifecycle):
    """For the patch that puts a namespace in a project, with its limits. Removal deletes nothing."""

    settings: MembershipSettings
    rules = {
        NAMESPACE.kind: {
            " ".join(
                [*(f"metadata.annotations.{key}" for key in (PROJECT_ID, QUOTA, DEFAULTS, _WAS_IN)), DELETED]
            ): ASSESSED
        }
    }
    awaited = (NAMESPACE.kind,)
    kept = ()

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = (annotation(each, PROJECT_ID) for each in change.of(NAMESPACE))
        if live and new and live != new and not (change.old or self.settings.adopt):
            yield refusal(change.key, f"is in project {live}; set `adopt: true` to move it")
        elif new is None and self.keeps(change.of(NAMESPACE).live or {}):
            return
        elif (live or old) not in (None, new):
            effect = "leaves its project, whose members lose access to it; what is in it stays"
            yield Consequence(Level.DISRUPTIVE, effect, change.key)
        yield from self._limit_effects(change)

    def _limit_effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(NAMESPACE)
        was = live or old
        if not (was and new) or (label(live, OWNER) and not (old or annotation(live, PROJECT_ID))):
            return  # Nothing runs in a namespace that this very run makes.
        for key, effect, what in (
            (QUOTA, limits.TIGHTER, "quota"),
            (DEFAULTS, limits.NEW_DEFAULT, "container defaults"),
        ):
            before, after = stamp(was, key), stamp(new, key)
            if limits.is_tighter(before, after):
                yield Consequence(Level.DISRUPTIVE, effect, change.key)
            elif (after or annotation(old, key)) and stamp(self.desired(new, was), key) != before:
                yield Consequence(Level.NOTICE, f"gets its project's {what} for new pods", change.key)

    def desired(self, obj: Object, live: Object | None) -> Object:
        """Rancher writes a stamp again in its own spelling, with whatever else an adopted project limits."""
        project, stamps = self.settings.projects.get(annotation(obj, PROJECT_ID)), {}
        for key in (key for key in (QUOTA, DEFAULTS) if annotation(obj, key)):
            theirs = stamp(live, key)
            wanted = (theirs if project and project.is_adopted else {}) | stamp(obj, key)
            stamps[key] = annotation(live, key) if wanted == theirs else limits.stamped(key, wanted)
        id_ = annotation(obj, PROJECT_ID)
        is_found = project and project.is_adopted and not self.owner.patchers(live)
        if id_ and id_ == annotation(live, PROJECT_ID if is_found else _WAS_IN):
            stamps[_WAS_IN] = id_
        return merge(obj, {"metadata": {"annotations": stamps}})

    def keeps(self, live: Object) -> bool:
        return annotation(live, _WAS_IN) is not None and annotation(live, _WAS_IN) == annotation(
            live, PROJECT_ID
        )

    def write(self, change: MemberChange, apply: Apply) -> None:
        self._unstamp(change)
        super().write(change, apply)

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        for change in changes:
            if not any(map(self.keeps, change.live.values())):
                self._unstamp(change)

    def _unstamp(self, change: MemberChange) -> None:
        """An apply would leave a stamp in which Rancher has a share."""
        old, new, live = change.of(NAMESPACE)
        if live is None:
            return
        theirs = without_ours(live, self.owner.manager, "metadata", "annotations")
        gone = [
            key
            for key in (QUOTA, DEFAULTS)
            if not annotation(new, key)
            if annotation(old, key) or key not in theirs
        ]
        if stale := [key for key in (*gone, limits.LOWERED) if annotation(live, key)]:
            self.api.patch(Ref.of(live), {"metadata": {"annotations": dict.fromkeys(stale)}})

    def state(self, live: Object) -> State:
        project = self.settings.projects.get(annotation(live, PROJECT_ID))
        if project and (what := limits.lacking(self.api, live, project)):
            return State("waiting", message=f"Rancher has not put its project's {what} in force")
        return READY


class ProjectNamespaceLifecycle(SetLifecycle):
    """For making a project's namespaces. One that exists would be handed to the project's members."""

    awaited = ()

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(NAMESPACE)
        if new and live and not (old or label(live, OWNER) or self.settings.adopt):
            yield refusal(change.key, "exists already; set `adopt: true` to put it in the project")
