"""A Rancher's content. Nothing that holds a password or a key is read."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from metalfleet.components.rancher import harvester, kinds
from metalfleet.components.rancher.content.access import role_members
from metalfleet.components.rancher.content.args import (
    GitRepoArgs,
    ImportArgs,
    RancherContentArgs,
    RoleArgs,
    UserArgs,
)
from metalfleet.components.rancher.content.git_repos import git_repo_members
from metalfleet.components.rancher.content.limits import limits_of
from metalfleet.components.rancher.content.project_args import ProjectArgs
from metalfleet.components.rancher.content.projects import (
    MembershipLifecycle,
    namespace_members,
    project_members,
)
from metalfleet.components.rancher.content.users import UserLifecycle, user_members
from metalfleet.components.rancher.imports import imported_cluster
from metalfleet.kube.objects import NAMESPACE, Members, Object, annotation, dig, label
from metalfleet.stacks.discovery.survey import Data, Survey, filled, name_of, picked

_SETTINGS = (
    "ui-",
    "auth-",
    "kubeconfig-",
    "password-",
    "telemetry-opt",
    "disable-inactive-user-after",
    "delete-inactive-user-after",
    "user-retention-cron",
    "system-default-registry",
    "agent-tls-mode",
)
"""How the names start of those that people set. Rancher writes the others itself, and some hold secrets."""
_LONGEST_SETTING = 2000


def _objects(members: Members) -> list[Object]:
    return [obj for objects in members.values() for obj in objects]


def runs_rancher(survey: Survey) -> bool:
    """A Harvester has one of its own, which is no manager unless it is told to be."""
    return bool(survey.api.get(kinds.SERVER)) and not harvester.is_harvester(survey.api)


def is_managed_by(cluster: Survey, rancher: Survey) -> bool:
    url = (harvester.imported_into(cluster.api) or "").rstrip("/")
    return bool(url) and url == kinds.setting(rancher.api, "server-url").rstrip("/")


def records(rancher: Survey) -> dict[str, Object]:
    """By name, the clusters that it manages besides its own."""
    everyone = rancher.all(kinds.PROVISIONING_CLUSTER)
    return {name_of(each): each for each in everyone if each["metadata"]["namespace"] == kinds.FLEET_DEFAULT}


def id_of(record: Object) -> str:
    return str(dig(record, "status", "clusterName", default=""))


def is_harvester(record: Object) -> bool:
    return bool(label(record, kinds.PROVIDER) == "harvester")


def adopts_import(rancher: Survey, record: Object) -> bool:
    data = {"cluster": name_of(record), "id": id_of(record)}
    return rancher.adopts(
        record,
        ImportArgs,
        data,
        lambda args: [imported_cluster(args.cluster, str(args.id), harvester=is_harvester(record))],
    )


def imports(rancher: Survey, unclaimed: Mapping[str, Object], given: Mapping[str, Survey]) -> Iterator[Data]:
    """:param unclaimed: The records that are neither a Harvester of the stack nor its guests."""
    for name, record in unclaimed.items():
        if dig(record, "spec", "rkeConfig"):
            rancher.leave(
                record, "was provisioned by Rancher, and not on a Harvester that was discovered too"
            )
        elif name in given and not is_managed_by(given[name], rancher):
            rancher.leave(record, "is not the cluster that has this name on the command line")
        elif adopts_import(rancher, record):
            flags = {"manual": name not in given or None, "harvester": is_harvester(record) or None}
            yield {"cluster": name, "id": id_of(record), **filled(flags)}


def content(rancher: Survey) -> Data:
    """All but its imports and projects."""
    for kind in (kinds.GLOBAL_BINDING, kinds.CLUSTER_BINDING, kinds.PROJECT_BINDING):
        rancher.leave_all(kind, "stays in force; metalfleet names its own bindings, and cannot adopt one")
    for provider in rancher.all(kinds.AUTH_CONFIG):
        if provider.get("enabled") and name_of(provider) != kinds.LOCAL:
            rancher.leave(provider, "needs its secret; add it as `content.login`")
    found = {
        "settings": dict(_settings(rancher)),
        "features": dict(_features(rancher)),
        "users": [*_users(rancher)],
        "roles": [*_roles(rancher)],
        "gitRepos": [*_git_repos(rancher)],
    }
    return filled(found)


def _settings(rancher: Survey) -> Iterator[tuple[str, str]]:
    for each in rancher.all(kinds.SETTING):
        name, value = name_of(each), each.get("value")
        if (
            not name.startswith(_SETTINGS)
            or value in (None, "", each.get("default"))
            or each.get("source") == "env"
        ):
            continue
        if len(value) > _LONGEST_SETTING:
            rancher.leave(each, "is too long for a stack file")
        elif rancher.valid(each, RancherContentArgs, {"settings": {name: value}}):
            yield name, value


def _features(rancher: Survey) -> Iterator[tuple[str, bool]]:
    for each in rancher.all(kinds.FEATURE):
        name, value = name_of(each), dig(each, "spec", "value")
        is_chosen = (
            value not in (None, dig(each, "status", "default")) and dig(each, "status", "lockedValue") is None
        )
        if is_chosen and rancher.valid(each, RancherContentArgs, {"features": {name: value}}):
            yield name, value


def _users(rancher: Survey) -> Iterator[Data]:
    """One without a username is a system account, or comes from the login provider."""
    for each in (each for each in rancher.all(kinds.USER) if each.get("username")):
        user = picked(each, "username displayName description") | {"id": name_of(each), "globalRoles": []}
        user |= {"enabled": False} if each.get("enabled") is False else {}
        if rancher.adopts(each, UserArgs, user, lambda args: _objects(user_members([args])), UserLifecycle):
            yield user


def _roles(rancher: Survey) -> Iterator[Data]:
    for each in (*rancher.all(kinds.GLOBAL_ROLE), *rancher.all(kinds.ROLE_TEMPLATE)):
        if each.get("builtin"):
            continue
        role = {"name": name_of(each), "context": each.get("context", "global")}
        role |= {} if each.get("displayName") == name_of(each) else picked(each, "displayName")
        role |= picked(each, "description rules")
        role |= filled({"inherits": each.get("roleTemplateNames") or each.get("inheritedClusterRoles")})
        if rancher.adopts(each, RoleArgs, role, lambda args: _objects(role_members([args]))):
            yield role


def _git_repos(rancher: Survey) -> Iterator[Data]:
    for each in rancher.all(kinds.GIT_REPO):
        spec = each["spec"]
        targets = spec.get("targets") or []
        repo = {"name": name_of(each), **picked(spec, "repo branch revision paths targetNamespace")}
        named = [target["clusterName"] for target in targets if "clusterName" in target]
        repo |= filled(
            {"clusters": named or [kinds.LOCAL] * (each["metadata"]["namespace"] == kinds.FLEET_LOCAL)}
        )
        for selector in [target["clusterSelector"] for target in targets if "clusterSelector" in target][:1]:
            repo["selector"] = selector.get("matchLabels") or {}
        repo["keepResources"] = bool(spec.get("keepResources"))
        if rancher.adopts(each, GitRepoArgs, repo, lambda args: _objects(git_repo_members([args]))):
            yield repo


def projects(rancher: Survey, reached: Mapping[str, tuple[str, Survey | None]]) -> Iterator[Data]:
    """:param reached: By id, each cluster that the stack can reach: its name, and its survey if it has one."""
    namespaces: dict[str, list[str]] = defaultdict(list)
    for _, there in reached.values():
        for namespace in there.all(NAMESPACE) if there else ():
            namespaces[annotation(namespace, kinds.PROJECT_ID)].append(name_of(namespace))
    for each in rancher.all(kinds.PROJECT):
        cluster_id = each["metadata"]["namespace"]
        if cluster_id not in reached or _is_built_in(each):
            continue
        name, there = reached[cluster_id]
        project = _project(each, name)
        args = rancher.valid(each, ProjectArgs, project)
        if args and rancher.matches(each, _objects(project_members([args], {name: cluster_id}))):
            inside = project | filled({"namespaces": namespaces[f"{cluster_id}:{name_of(each)}"]})
            yield inside if there and _adopts_namespaces(there, inside, cluster_id) else project


def leave_other_projects(rancher: Survey, reached: Collection[str]) -> None:
    for each in rancher.all(kinds.PROJECT):
        if not (each["metadata"]["namespace"] in reached or _is_built_in(each)):
            rancher.leave(each, "is in a cluster that the stack has no kubeconfig for; name that cluster too")


def _is_built_in(project: Object) -> bool:
    return any(label(project, f"authz.management.cattle.io/{each}-project") for each in ("system", "default"))


def _project(live: Object, cluster: str) -> Data:
    spec, backing = live["spec"], dig(live, "status", "backingNamespace", default=name_of(live))
    is_usual = backing == f"{live['metadata']['namespace']}-{name_of(live)}"
    return filled(
        {
            "name": spec.get("displayName"),
            "id": name_of(live),
            "cluster": cluster,
            "description": spec.get("description"),
            "backingNamespace": None if is_usual else backing,
            "quota": dig(spec, "resourceQuota", "limit"),
            "namespaceQuota": dig(spec, "namespaceDefaultResourceQuota", "limit"),
            "containerDefaults": spec.get("containerDefaultResourceLimit"),
        }
    )


def _adopts_namespaces(there: Survey, project: Data, cluster_id: str) -> bool:
    subject = {"apiVersion": "v1", "kind": "The namespaces of project", "metadata": {"name": project["name"]}}
    if (args := there.valid(subject, ProjectArgs, project)) is None:
        return False
    shares = limits_of([args], cluster_id)
    return there.matches(
        subject, _objects(namespace_members(args.cluster, shares)), MembershipLifecycle, projects=shares
    )
