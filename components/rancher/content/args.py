"""The settings of what is inside a Rancher."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from metalfleet.base.model import Model, Problem, nearest, repeats
from metalfleet.components.common.fields import (
    DnsName,
    Labels,
    Name,
    Pem,
    Secret,
    Values,
    matching,
    readable,
    reserved,
)
from metalfleet.components.common.marks import Recorded
from metalfleet.components.rancher.content.login_args import USERNAME, LoginArgs, Text
from metalfleet.components.rancher.content.project_args import BindingArgs, ClusterBindingArgs, ProjectArgs
from metalfleet.components.rancher.kinds import LOCAL, MULTI_CLUSTER, derived_name
from metalfleet.components.rancher.server_args import SHORTEST_PASSWORD
from metalfleet.kube.apply.lifecycle import SITE_TIMEOUT

Context = Literal["global", "cluster", "project"]
_BUILT_IN: dict[str, Context] = {
    **dict.fromkeys(("admin", "user", "user-base", "clusters-create"), "global"),
    **dict.fromkeys(("cluster-owner", "cluster-member"), "cluster"),
    **dict.fromkeys(("project-owner", "project-member", "read-only"), "project"),
}
_SET_ELSEWHERE = {
    "server-url": "it follows Rancher's hostname",
    "cacerts": "it follows Rancher's `tls`",
    "server-version": "it follows Rancher's `version`",
}
_START_ONLY = ("auth", "managed-system-upgrade-controller", "provisioningv2", "turtles")


def _setting_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int) else value


def _without_login(value: Any) -> Any:
    scheme, _, rest = str(value).partition("://")
    login, at, _ = rest.partition("/")[0].rpartition("@")
    if at and (scheme != "ssh" or ":" in login):
        raise ValueError("holds a login, which the cluster would show; use `username` and `password`")
    return value


class UserArgs(Model):
    """A local user."""

    username: Annotated[str, matching(USERNAME, "a username; use letters, digits and . _ - + @")]
    password: Secret | None = None
    """Set at creation and whenever it changes here. One that the user chose since is otherwise left."""
    display_name: Text | None = None
    description: str | None = None
    enabled: bool = True
    must_change_password: bool = False
    global_roles: tuple[DnsName, ...] = ("user-base",)
    """`user-base` may only log in; `user` may also create clusters."""
    id: DnsName | None = None
    """Rancher's id of a user that exists, such as `u-x7k2m`. It is adopted, and stays on removal."""

    @property
    def object_name(self) -> str:
        return self.id or derived_name("u", self.username)

    def problems(self) -> Iterator[Problem]:
        if self.id is None and self.username == "admin":
            yield Problem("username", "Rancher makes admin itself; choose another, or adopt it by its `id`")
        elif self.id is None and self.password is None:
            yield Problem("password", "is required")
        if readable(self.password) == self.username:
            yield Problem("password", "is the username; choose another")


class RuleArgs(Model):
    api_groups: tuple[str, ...] = ("",)
    resources: Annotated[tuple[Text, ...], Field(min_length=1)]
    verbs: Annotated[tuple[Text, ...], Field(min_length=1)]
    resource_names: tuple[Text, ...] | None = None


class RoleArgs(Model):
    name: Name
    context: Context
    display_name: Text | None = None
    """By default, `name`."""
    description: str | None = None
    rules: tuple[RuleArgs, ...] = ()
    inherits: tuple[DnsName, ...] = ()
    """Roles of the same context. A global role inherits cluster roles, on every cluster but `local`."""

    def problems(self) -> Iterator[Problem]:
        if self.name in _BUILT_IN:
            yield Problem("name", f"{self.name} is built in; choose another")
        if not (self.rules or self.inherits):
            yield Problem("rules", "the role grants nothing; give `rules` or `inherits`")


class GitRepoArgs(Model):
    """A Git repository that Fleet deploys."""

    name: Name
    repo: Annotated[
        str,
        BeforeValidator(_without_login),
        matching(r"(https?|ssh)://\S+|[-.\w]+@[-.\w]+:\S+", "a Git URL", limit=2048),
    ]
    branch: Text | None = None
    revision: Text | None = None
    paths: tuple[Text, ...] | None = None
    target_namespace: Name | None = None
    clusters: tuple[Name, ...] = ()
    """By their names in Rancher; `local`, alone, is Rancher's own."""
    selector: Labels | None = None
    """Every cluster with these labels, but no Harvester. `{}` selects them all."""
    username: Text | None = None
    password: Secret | None = None
    ssh_key: Secret | None = None
    known_hosts: Text | None = None
    ca: Pem | None = None
    keep_resources: bool = True
    """False deletes what it deployed when it is removed, or when a cluster stops matching."""
    wait: bool = False
    """Wait until every cluster that it targets is ready."""
    spec: Values = Field(default_factory=dict)
    """Further fields of the GitRepo."""

    def problems(self) -> Iterator[Problem]:
        if self.branch and self.revision:
            yield Problem("revision", "would override `branch`; keep one")
        if not self.clusters and self.selector is None:
            yield Problem("clusters", "nothing would be deployed; give `clusters` or `selector`")
        if LOCAL in self.clusters and (len(self.clusters) > 1 or self.selector is not None):
            yield Problem(
                "clusters", "Fleet keeps `local` apart from the rest; give it a repository of its own"
            )
        yield from self.paired("username", "password")
        if self.ssh_key and self.password:
            yield Problem("sshKey", "cannot go with `password`; keep one")
        if self.known_hosts and not self.ssh_key:
            yield Problem("knownHosts", "does nothing without `sshKey`")
        own = {key: f"use `{key}`" for key in ("repo", "branch", "revision", "paths", "keepResources")}
        yield from reserved("spec", self.spec, own | {"targets": "use `clusters` or `selector`"})


class ImportArgs(Model):
    """A cluster of the stack to import. Its name alone will do."""

    cluster: Name
    manual: bool = False
    """It has no kubeconfig in the stack. You run its `registrationCommand`, from the outputs, on it."""
    harvester: bool = False
    labels: Labels = Field(default_factory=dict)
    system_agent: bool | None = None
    """True lets Rancher 2.15 put its root agent on each RKE2 or K3s node. False uninstalls one that is there."""
    id: Name | None = None
    """Its id if this Rancher has imported it already, such as `c-m-x7k2m9qp`. It then stays on removal."""

    def problems(self) -> Iterator[Problem]:
        if self.cluster == LOCAL:
            yield Problem("cluster", "Rancher keeps the name `local` for its own cluster; rename this one")
        if self.harvester and self.system_agent is not None:
            yield Problem(
                "systemAgent", "would replace or remove the agent of Harvester's own nodes; take it out"
            )


class RancherContentArgs(Model):
    """What is inside a Rancher."""

    settings: dict[
        DnsName, Annotated[str, BeforeValidator(_setting_text, json_schema_input_type=str | int | bool)]
    ] = Field(default_factory=dict)
    features: dict[Name, bool] = Field(default_factory=dict)
    login: LoginArgs | None = None
    """An outside login provider. Local users can still log in."""
    admin_password: Secret | None = None
    """The password of `admin` from now on. `up` puts it back if somebody changes it in Rancher."""
    users: tuple[UserArgs, ...] = ()
    roles: tuple[RoleArgs, ...] = ()
    global_bindings: tuple[BindingArgs, ...] = ()
    cluster_bindings: tuple[ClusterBindingArgs, ...] = ()
    projects: tuple[ProjectArgs, ...] = ()
    git_repos: tuple[GitRepoArgs, ...] = ()
    imports: tuple[
        Annotated[
            ImportArgs,
            BeforeValidator(
                lambda each: {"cluster": each} if isinstance(each, str) else each,
                json_schema_input_type=str | ImportArgs,
            ),
        ],
        ...,
    ] = ()
    join_timeout_seconds: Annotated[PositiveInt, Recorded()] = SITE_TIMEOUT
    """For the next import to connect. Those that have not by then are [left for a later `up`](sites.md)."""
    force_remove: tuple[Name, ...] = ()
    """Consent to remove these imports while they do not answer. Rancher's agent then stays on them."""
    adopt: bool = False
    """Take over the settings, login provider, roles, bindings, namespaces and repositories that exist."""

    def uses(self) -> dict[str, str]:
        """The stack's clusters that it imports, by the setting that names each."""
        return {
            f"imports[{index}].cluster": each.cluster
            for index, each in enumerate(self.imports)
            if not each.manual
        }

    def placed(self) -> dict[str, str]:
        """The managed clusters that bindings and projects name, by the setting that names each."""
        bound = {
            f"clusterBindings[{at}].cluster": each.cluster for at, each in enumerate(self.cluster_bindings)
        }
        return bound | {f"projects[{at}].cluster": each.cluster for at, each in enumerate(self.projects)}

    def unmanaged(self, managed: Sequence[str] = ()) -> Iterator[Problem]:
        """Problems for names that are neither `local`, in `imports`, nor among the caller's `managed`."""
        known = [LOCAL, *managed, *(each.cluster for each in self.imports)]
        for path, name in self.placed().items():
            if name not in known:
                yield Problem(path, f"this Rancher does not manage {name}; {nearest(name, known)}")

    def problems(self) -> Iterator[Problem]:
        yield from self._server_problems()
        yield from self._repeats()
        yield from self._binding_problems()
        manual = {each.cluster for each in self.imports if each.manual}
        for index, project in enumerate(self.projects):
            if project.cluster in manual:
                yield Problem(
                    f"projects[{index}].cluster",
                    f"a project's namespaces are on {project.cluster}, which has no kubeconfig; "
                    "give it one, and take out `manual`",
                )
        try:
            TopologicalSorter({role.name: role.inherits for role in self.roles}).prepare()
        except CycleError as error:
            yield Problem("roles", f"{' inherits from '.join(reversed(error.args[1]))}; break the circle")
        shortest = self.settings.get("password-min-length", "")
        limit = int(shortest) if shortest.isdecimal() else SHORTEST_PASSWORD
        passwords = {f"users[{index}].password": user.password for index, user in enumerate(self.users)}
        for path, secret in {"adminPassword": self.admin_password, **passwords}.items():
            if (password := readable(secret)) is not None and len(password) < limit:
                yield Problem(path, f"is too short; use at least {limit} characters")
        if self.admin_password and any(user.username == "admin" and user.password for user in self.users):
            yield Problem("adminPassword", "`users` sets admin's password too; keep one")

    def _server_problems(self) -> Iterator[Problem]:
        for name in sorted(self.settings.keys() & _SET_ELSEWHERE.keys()):
            yield Problem(f"settings.{name}", f"cannot be set here; {_SET_ELSEWHERE[name]}")
        for name in sorted(self.features.keys() & _START_ONLY):
            yield Problem(f"features.{name}", "is read only at start; set it in the server's `features`")
        for name in (MULTI_CLUSTER, "fleet"):
            if self.features.get(name) is False:
                yield Problem(f"features.{name}", "users, projects and imports need it; leave it on")
        if self.features.get("hide-local-auth-provider") and self.users:
            yield Problem(
                "features.hide-local-auth-provider", "makes Rancher refuse changes to `users`; keep one"
            )

    def _repeats(self) -> Iterator[Problem]:
        names: list[tuple[str, str, list[Any]]] = [
            ("users", "username", [each.username for each in self.users]),
            ("users", "id", [each.id for each in self.users]),
            ("roles", "name", [each.name for each in self.roles]),
            ("projects", "name", [(each.cluster, each.name) for each in self.projects]),
            ("projects", "id", [each.id and (each.cluster, each.id) for each in self.projects]),
            ("gitRepos", "name", [each.name for each in self.git_repos]),
            ("imports", "cluster", [each.cluster for each in self.imports]),
        ]
        for key, field, values in names:
            for index, first in repeats(values):
                yield Problem(f"{key}[{index}].{field}", f"is the same as in {key}[{first}]; keep one")
        homes: dict[tuple[str, str], str] = {}
        for index, project in enumerate(self.projects):
            for namespace in project.namespaces:
                if (home := homes.setdefault((project.cluster, namespace), project.name)) != project.name:
                    yield Problem(f"projects[{index}].namespaces", f"{namespace} is in {home} too; keep one")

    def _binding_problems(self) -> Iterator[Problem]:
        contexts = _BUILT_IN | {role.name: role.context for role in self.roles}
        usernames = dict.fromkeys(user.username for user in self.users)
        bindings: list[tuple[str, Context, BindingArgs]] = [
            *(
                (f"globalBindings[{index}]", "global", each)
                for index, each in enumerate(self.global_bindings)
            ),
            *(
                (f"clusterBindings[{index}]", "cluster", each)
                for index, each in enumerate(self.cluster_bindings)
            ),
            *(
                (f"projects[{outer}].bindings[{index}]", "project", each)
                for outer, project in enumerate(self.projects)
                for index, each in enumerate(project.bindings)
            ),
        ]
        uses = [(f"{path}.role", context, binding.role) for path, context, binding in bindings]
        for index, user in enumerate(self.users):
            uses += [(f"users[{index}].globalRoles", "global", role) for role in user.global_roles]
        for index, heir in enumerate(self.roles):
            inherited: Context = "cluster" if heir.context == "global" else heir.context
            uses += [(f"roles[{index}].inherits", inherited, role) for role in heir.inherits]
        for path, context, role in uses:
            if contexts.get(role, context) != context:
                yield Problem(path, f"{role} is a {contexts[role]} role; name a {context} role")
        for path, _, binding in bindings:
            for subject in binding.subjects:
                if "://" not in subject and subject not in usernames:
                    hint = "add it there, or write a principal such as local://u-x7k2m"
                    yield Problem(f"{path}.subjects", f"{subject} is not in `users`; {hint}")
