"""Roles, and the bindings that give them to people."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.model import nearest
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content.args import RancherContentArgs, RoleArgs
from metalfleet.components.rancher.content.project_args import BindingArgs
from metalfleet.components.rancher.joining import is_offline
from metalfleet.components.rancher.kinds import (
    CLUSTER_BINDING,
    GLOBAL_BINDING,
    GLOBAL_ROLE,
    PROJECT_BINDING,
    ROLE_TEMPLATE,
)
from metalfleet.kube.apply.lifecycle import READY, Apply, SetLifecycle, SetSettings, State
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule, immutable
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Kind, Members, Object, Ref, dig

_SUBJECT_FIELDS = ("userName", "userPrincipalName", "groupPrincipalName")
_INHERITING = ("roleTemplateNames", "inheritedClusterRoles")
_CONTEXTS = {GLOBAL_BINDING.kind: "global", CLUSTER_BINDING.kind: "cluster", PROJECT_BINDING.kind: "project"}


def role_members(roles: Sequence[RoleArgs]) -> Members:
    return {f"role {role.name}": [_role(role)] for role in roles}


def _role(role: RoleArgs) -> Object:
    fields = {"displayName": role.display_name or role.name, **role.to_dict("description", "rules")}
    if role.context == "global":
        return GLOBAL_ROLE.new(role.name, inheritedClusterRoles=role.inherits or None, **fields)
    return ROLE_TEMPLATE.new(
        role.name, context=role.context, roleTemplateNames=role.inherits or None, **fields
    )


def binding_members(args: RancherContentArgs, ids: Mapping[str, str]) -> Members:
    """One member for each subject and role. `ids` holds Rancher's id for each cluster."""
    users = {user.username: user.object_name for user in args.users}
    own = (
        BindingArgs(role=role, subjects=(user.username,)) for user in args.users for role in user.global_roles
    )
    members = _bindings(GLOBAL_BINDING, [*own, *args.global_bindings], users, "everywhere", None, {})
    for binding in args.cluster_bindings:
        id_ = ids[binding.cluster]
        members |= _bindings(
            CLUSTER_BINDING, [binding], users, f"on {binding.cluster}", id_, {"clusterName": id_}
        )
    for project in args.projects:
        id_, place = ids[project.cluster], f"in {project.cluster}/{project.name}"
        scope = {"projectName": f"{id_}:{project.object_name}"}
        members |= _bindings(
            PROJECT_BINDING, project.bindings, users, place, project.bindings_namespace(id_), scope
        )
    return members


def _bindings(
    kind: Kind,
    bindings: Iterable[BindingArgs],
    users: Mapping[str, str],
    place: str,
    namespace: str | None,
    scope: Mapping[str, Any],
) -> Members:
    members = {}
    for binding in bindings:
        for subject in binding.subjects:
            field, value = _subject(subject, users)
            name = _binding_name(binding.role, value)
            fields = {_role_field(kind.kind): binding.role, field: value, **scope}
            members[f"{subject} as {binding.role} {place}"] = [kind.new(name, namespace, **fields)]
    return members


def _binding_name(role: str, subject: str) -> str:
    """Every field is immutable, so each goes into the name."""
    return kinds.derived_name("metalfleet", role, subject, length=16)


def _subject(subject: str, users: Mapping[str, str]) -> tuple[str, str]:
    scheme, is_principal, rest = subject.partition("://")
    if not is_principal or scheme == kinds.LOCAL:
        return "userName", rest or users[subject]
    return "userPrincipalName" if scheme.endswith("_user") else "groupPrincipalName", subject


def _role_field(kind: str) -> str:
    return "globalRoleName" if kind == GLOBAL_BINDING.kind else "roleTemplateName"


def _inherited(role: Object) -> list[str]:
    return [name for field in _INHERITING for name in role.get(field) or ()]


def _in_force(live: Object) -> State:
    if dig(live, "status", "summary") == "Completed":
        return READY
    lists = ("conditions", "localConditions", "remoteConditions")
    conditions = [each for name in lists for each in dig(live, "status", name) or ()]
    failed = [each.get("message", "") for each in conditions if each.get("status") == "False"]
    return State("not in force", message="; ".join(failed))


class RoleSettings(SetSettings):
    roles: dict[str, str] = {}
    """The context of each role that is declared, and so may not exist yet."""


class RoleLifecycle(SetLifecycle):
    """Rancher's webhook lets no role inherit from one that is missing."""

    settings: RoleSettings
    rules = {
        "*": {
            "displayName description": HARMLESS,
            f"rules.* roleTemplateNames.* inheritedClusterRoles.* context {DELETED} {DROPPED}": ASSESSED,
        }
    }
    awaited = (GLOBAL_ROLE.kind,)
    stale_denials = ("not found", "because it is inherited by")
    _one_at_a_time = threading.Lock()

    def state(self, live: Object) -> State:
        if dig(live, "status", "observedGeneration") != live["metadata"]["generation"]:
            return State("waiting for Rancher")
        return _in_force(live)

    def write(self, change: MemberChange, apply: Apply) -> None:
        (role,) = change.new
        with self._one_at_a_time:
            for name in _inherited(role):
                if name in self.settings.roles and not self.api.get(ROLE_TEMPLATE.ref(name)):
                    # It grants nothing until its own turn comes.
                    apply(ROLE_TEMPLATE.new(name, context=self.settings.roles[name]), None)
            apply(role, self.api.get(Ref.of(role)))

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        for ref, live in (item for change in changes for item in change.live.items()):
            if _inherited(live):
                self.api.patch(ref, {field: None for field in _INHERITING if field in live})

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new = (objects[0] if objects else None for objects in (change.old, change.new))
        if new and any(live.get("builtin") for live in change.live.values()):
            yield refusal(change.key, "is built in; choose another name")
        elif old and new and "displayName" in old and old.get("context") != new.get("context"):
            yield refusal(change.key, "cannot change its context; give the new role another name")
        elif old and _permissions(old) - _permissions(new or {}):
            yield Consequence(Level.DISRUPTIVE, "whoever holds it loses permissions", change.key)
        elif old and new and _permissions(new) - _permissions(old):
            yield Consequence(Level.NOTICE, "whoever holds it gains permissions", change.key)


def _permissions(role: Object) -> set[tuple[Any, ...]]:
    return {(name,) for name in _inherited(role)} | {
        (group, resource, verb, name)
        for rule in role.get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames") or [None]
    }


class BindingLifecycle(SetLifecycle):
    settings: RoleSettings
    rules = {
        "*": {
            "projectName": immutable("remove the binding with one `up` and add it with the next"),
            DELETED: ASSESSED,
            DROPPED: Rule(Level.DISRUPTIVE, "is given anew, and whoever had it by the old id loses it"),
        }
    }
    awaited = (GLOBAL_BINDING.kind, CLUSTER_BINDING.kind)
    stale_denials = ("not found",)

    @cached_property
    def _twins(self) -> dict[Ref, Ref]:
        """By the address that a binding of ours would have, another one that gives the same already."""
        twins = {}
        for kind in (GLOBAL_BINDING, CLUSTER_BINDING, PROJECT_BINDING):
            for live in self.api.list(kind):
                theirs, role = Ref.of(live), live.get(_role_field(kind.kind), "")
                for subject in filter(None, map(live.get, _SUBJECT_FIELDS)):
                    if (ours := theirs._replace(name=_binding_name(role, subject))) != theirs:
                        twins[ours] = theirs
        return twins

    def may_lack(self, ref: Ref) -> bool:
        return bool(self.settings.adopt) and ref in self._twins

    def write(self, change: MemberChange, apply: Apply) -> None:
        if change.live or not self.may_lack(Ref.of(change.new[0])):
            super().write(change, apply)

    def state(self, live: Object) -> State:
        state = _in_force(live)
        return (
            State("waits for its cluster", done=True)
            if not state.done and self.is_as_good_as_gone(live)
            else state
        )

    def is_as_good_as_gone(self, live: Object) -> bool:
        """Its last finalizer is that of the cluster's own controllers."""
        id_ = live.get("clusterName") or live.get("projectName", "").partition(":")[0]
        return bool(id_) and is_offline(self.api, id_)

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        added = [
            member for member in change.members if member.new and Ref.of(member.new[0]) not in member.live
        ]
        if self.online and added:
            yield from self._unknown_roles(added)
            yield from self._duplicates(added)
        for member in change.members:
            if self.online and not member.live and self.may_lack(Ref.of((member.new or member.old)[0])):
                if not member.new:
                    effect = "keeps that access by a binding that was there before; to end it, delete that in Rancher"
                    yield Consequence(Level.NOTICE, effect, member.key)
            elif not member.new:
                yield Consequence(Level.DISRUPTIVE, "loses that access", member.key)
            elif not member.old and member.new[0].get("globalRoleName") == "admin":
                yield Consequence(
                    Level.NOTICE, "gains full control of Rancher and of every cluster", member.key
                )

    def _unknown_roles(self, added: Sequence[MemberChange]) -> Iterator[Consequence]:
        roles: dict[str, set[str]] = {}
        for role in [*self.api.list(GLOBAL_ROLE), *self.api.list(ROLE_TEMPLATE)]:
            if not role.get("locked"):
                context = "global" if role["kind"] == GLOBAL_ROLE.kind else role.get("context", "")
                roles.setdefault(context, set()).add(role["metadata"]["name"])
        wanted = {(_CONTEXTS[new["kind"]], new[_role_field(new["kind"])]) for c in added for new in c.new}
        for context, name in sorted(wanted):
            if context in roles and name not in (*roles[context], *self.settings.roles):
                yield refusal(
                    f"{context} role {name}", f"Rancher has none; {nearest(name, sorted(roles[context]))}"
                )

    def _duplicates(self, added: Sequence[MemberChange]) -> Iterator[Consequence]:
        """The webhook refuses a second cluster or project binding for one subject and role."""
        for change in added:
            ref = Ref.of(change.new[0])
            if ref.type != GLOBAL_BINDING and ref in self._twins and not self.may_lack(ref):
                yield refusal(
                    change.key, f"exists already as {self._twins[ref]}; set `adopt: true` to count that"
                )
