"""Declares what is inside a Rancher."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.components.rancher.content import access, admin, limits, projects
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.content.git_repos import (
    GitRepoLifecycle,
    GitRepoSettings,
    git_repo_members,
)
from metalfleet.components.rancher.content.imports import declare_imports
from metalfleet.components.rancher.content.login import LoginLifecycle, LoginSecretLifecycle, login_objects
from metalfleet.components.rancher.content.users import UserLifecycle, user_members
from metalfleet.components.rancher.fleet_targets import guard_labels
from metalfleet.components.rancher.handle import Managed, RunningRancher, is_ready
from metalfleet.components.rancher.kinds import LOCAL
from metalfleet.components.rancher.settings import (
    FeatureLifecycle,
    SettingLifecycle,
    feature_members,
    setting_members,
)
from metalfleet.kube.objects import NAMESPACE, Members
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.hook import Hook
from metalfleet.kube.resources.object_set import ObjectSet


@dataclass(frozen=True)
class Content:
    managed: Mapping[str, Managed]
    """Every cluster that projects can name, `local` included."""
    ids: Mapping[str, str]
    """Rancher's id of those, and of the manual imports."""
    manual: Mapping[str, Mapping[str, Any]]
    """The outputs of each manual import."""
    done: After
    """What to come after for all of it to be in place."""
    server_ready: pulumi.Resource
    """What to come after for its settings and flags alone."""


def configure_rancher(
    name: str,
    args: RancherContentArgs,
    *,
    rancher: RunningRancher,
    clusters: Mapping[str, Cluster],
    managed: Mapping[str, Managed] = MappingProxyType({}),
    labels: Mapping[str, Mapping[str, str]] = MappingProxyType({}),
    parent: pulumi.Resource,
    after: After = (),
    opts: pulumi.ResourceOptions | None = None,
) -> Content:
    """A set for each sort of object, however many objects there are. A sort that has none gets no set.

    :param clusters: Those that `args.uses()` names.
    :param managed: The clusters that the caller has imported or created, by the names that `args` uses.
    :param labels: Those of the clusters that the caller has created, for Fleet's selectors.
    """
    if problems := [*args.unmanaged([*managed])]:
        raise Failure("\n".join(f"{name}: {problem}" for problem in problems))
    builder = _Builder(name, args, rancher, parent, [*after, rancher.ready], opts)
    server_ready = builder.server()
    manual = builder.imports(clusters, managed)
    builder.login()
    builder.admin_password()
    builder.access()
    builder.git_repos(labels)
    return Content(builder.managed, builder.ids, manual, [*builder.base, *builder.done], server_ready)


class _Builder:
    def __init__(
        self,
        name: str,
        args: RancherContentArgs,
        rancher: RunningRancher,
        parent: pulumi.Resource,
        base: After,
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        self.name, self.args, self.rancher, self.parent, self.opts = name, args, rancher, parent, opts
        self.base = [*base]
        self.done: list[pulumi.Resource] = []
        self.managed = {LOCAL: Managed(LOCAL, rancher.cluster, rancher.ready)}
        self.ids: dict[str, str] = {}
        self.on_silent_sites: set[str] = set()
        self.ready: dict[str, list[pulumi.Resource]] = {}

    def objects(
        self,
        what: str,
        members: Members,
        *after: pulumi.Resource | None,
        on: Cluster | None = None,
        **options: Any,
    ) -> ObjectSet | None:
        cluster, title = on or self.rancher.cluster, f"{self.name}-{what}"
        if not (members or title in self.on_silent_sites):
            return None
        declared = cluster.objects(
            title, members, parent=self.parent, after=[*self.base, *after], opts=self.opts, **options
        )
        self.done.append(declared)
        return declared

    def held_for_silent_sites(self) -> set[str]:
        """The resources of the state that serve a site which does not answer.

        Pulumi cannot put off a deletion, so they stay declared, and go with a later run.
        """
        silent = [name for name, each in self.managed.items() if each.cluster.is_known_to_be_down()]
        saved = {each.name for each in saved_resources()} if silent else set()
        sorts = ("projects", "namespaces", "memberships", "quotas")
        return {f"{self.name}-{sort}-{name}" for sort in sorts for name in silent} & saved

    def held(self, sort: str) -> set[str]:
        return {name for name in self.managed if f"{self.name}-{sort}-{name}" in self.on_silent_sites}

    def server(self) -> pulumi.Resource:
        """Everything else comes after these: a flag can restart Rancher, and a setting can shape an import."""
        args = self.args
        settings = setting_members(args.settings)
        self.base.append(
            self.objects("settings", settings, lifecycle=SettingLifecycle, patch=True, adopt=args.adopt)
        )
        features = self.objects(
            "features",
            feature_members(args.features),
            lifecycle=FeatureLifecycle,
            patch=True,
            adopt=args.adopt,
            if_exists="set `adopt: true` to overwrite it",
        )
        if features:
            restarted = self.rancher.cluster.wait(
                f"{self.name}-restarted",
                is_ready,
                what="Rancher",
                parent=self.parent,
                after=[features],
                triggers=[features.applied],
            )
            self.base.append(restarted)
        return next(each for each in reversed(self.base) if each)

    def imports(self, clusters: Mapping[str, Cluster], managed: Mapping[str, Managed]) -> Mapping[str, Any]:
        found = declare_imports(
            self.name,
            self.args,
            rancher=self.rancher,
            clusters=clusters,
            parent=self.parent,
            after=self.base,
            opts=self.opts,
        )
        self.managed |= {**managed, **found.managed}
        self.ids = {name: each.id for name, each in self.managed.items()} | found.ids
        self.ready = {name: [each.ready] for name, each in self.managed.items()} | found.ready
        self.done += dict.fromkeys(each for steps in found.ready.values() for each in steps)
        self.on_silent_sites = self.held_for_silent_sites()
        return found.outputs

    def login(self) -> None:
        if login := self.args.login:
            secret, config = login_objects(login, self.rancher.url)
            key = f"login provider {login.provider}"
            stored = self.objects("login-secret", {key: [secret]}, lifecycle=LoginSecretLifecycle)
            self.objects(
                "login", {key: [config]}, stored, lifecycle=LoginLifecycle, patch=True, adopt=self.args.adopt
            )

    def admin_password(self) -> None:
        if password := self.args.admin_password:
            written = self.rancher.cluster.hook(
                f"{self.name}-admin-password",
                admin.AdminPasswordHook,
                admin.AdminPassword(password=password),
                what="admin's password",
                parent=self.parent,
                after=self.base,
                opts=self.opts,
            )
            self.done.append(written)

    def access(self) -> None:
        args = self.args
        existing = [f"user {user.username}" for user in args.users if user.id]
        users = self.objects(
            "users",
            user_members(args.users),
            lifecycle=UserLifecycle,
            adopt=existing,
            if_exists="set that user's `id` to its name here, to manage it as it is",
        )
        contexts: dict[str, str] = {role.name: role.context for role in args.roles}
        roles = self.objects(
            "roles",
            access.role_members(args.roles),
            lifecycle=access.RoleLifecycle,
            adopt=args.adopt,
            settings=access.RoleSettings(roles=contexts),
        )
        named = sorted({*args.placed().values()})
        ready = [each for name in named for each in self.ready[name]]
        made = self.projects()
        self.objects(
            "bindings",
            access.binding_members(args, self.ids),
            *(users, roles, *made, *ready),
            lifecycle=access.BindingLifecycle,
            adopt=args.adopt,
            settings=access.RoleSettings(roles=contexts),
        )

    def projects(self) -> list[ObjectSet | None]:
        """A set for each cluster, so that its guards are deleted on either side of it."""
        sets: list[ObjectSet | None] = []
        for name in sorted({project.cluster for project in self.args.projects} | self.held("projects")):
            managed = self.managed[name]
            here = [project for project in self.args.projects if project.cluster == name]
            guard = partial(projects.guard_namespaces, projects=here, managed=managed, parent=self.parent)
            adopted = {
                projects.project_key(each): each.bindings_namespace(managed.id) for each in here if each.id
            }
            shares = limits.limits_of(here, managed.id)
            edits = guard(f"{self.name}-project-edits-{name}", after=managed.ready)
            made = self.objects(
                f"projects-{name}",
                projects.project_members(here, self.ids),
                managed.ready,
                edits,
                self.lower_quotas(name, shares, edits),
                lifecycle=projects.ProjectLifecycle,
                needs=managed.cluster,
                adopt=adopted,
                settings=projects.ProjectSettings(backing=adopted),
            )
            assert made
            sets.append(made)
            members = projects.namespace_members(name, shares)
            bare = {key: [NAMESPACE.new(each["metadata"]["name"])] for key, (each,) in members.items()}
            there: dict[str, Any] = {"on": managed.cluster, "adopt": self.args.adopt}
            namespaces = self.objects(
                f"namespaces-{name}", bare, made, lifecycle=projects.ProjectNamespaceLifecycle, **there
            )
            self.objects(
                f"memberships-{name}",
                members,
                namespaces,
                lifecycle=projects.MembershipLifecycle,
                settings=projects.MembershipSettings(projects=shares),
                patch=True,
                **there,
            )
            self.done.append(guard(f"{self.name}-project-removal-{name}", after=made))
        return sets

    def lower_quotas(self, name: str, shares: Mapping[str, limits.Limits], after: Guard) -> Hook | None:
        limited = {id_: each for id_, each in shares.items() if each.quota}
        if not (limited or name in self.held("quotas")):
            return None
        return self.managed[name].cluster.hook(
            f"{self.name}-quotas-{name}",
            limits.LowerQuotasHook,
            limits.Quotas(projects=limited),
            what="the quotas of namespaces",
            parent=self.parent,
            after=[*self.base, after],
            opts=self.opts,
        )

    def git_repos(self, labels: Mapping[str, Mapping[str, str]]) -> None:
        repos = self.args.git_repos
        members = git_repo_members(repos)
        guard_labels(
            f"{self.name}-fleet-targets",
            {key: objects[-1]["spec"] for key, objects in members.items()},
            {**labels, **{each.cluster: each.labels for each in self.args.imports if not each.harvester}},
            cluster=self.rancher.cluster,
            parent=self.parent,
        )
        self.objects(
            "git-repos",
            members,
            *dict.fromkeys(each for steps in self.ready.values() for each in steps),
            lifecycle=GitRepoLifecycle,
            adopt=self.args.adopt,
            settings=GitRepoSettings(awaited_repos=[repo.name for repo in repos if repo.wait]),
        )
