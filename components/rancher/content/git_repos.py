"""Git repositories that Fleet deploys."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.rancher.content.args import GitRepoArgs
from metalfleet.components.rancher.fleet_targets import offline_targets, targets_of, without_ours
from metalfleet.components.rancher.kinds import FLEET_DEFAULT, FLEET_LOCAL, GIT_REPO, JOB, LOCAL, PROVIDER
from metalfleet.kube.apply.lifecycle import READY, SetLifecycle, SetSettings, State
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    MANAGER,
    SECRET,
    Kind,
    Members,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    encode,
    label,
    merge,
    without_none,
)

# An empty selector would match the Harvester hosts too.
_NO_HARVESTER = {"key": PROVIDER, "operator": "NotIn", "values": ["harvester"]}
_POLLED = ("repo", "branch", "revision")
_SOURCE = (*_POLLED, "targetNamespace")
_LAST_POLL = "metalfleet.io/last-poll-of-earlier-source"
"""Annotation. Fleet's status does not say which source a commit is from, so only a later poll counts."""
_POLLING_PATIENCE = 60
"""Seconds for which polls may fail. Fleet tries every 15."""
_BUNDLE = Kind(GIT_REPO.api_version, "Bundle")
_DEPLOYMENT = Kind(GIT_REPO.api_version, "BundleDeployment")


def git_repo_members(repos: Sequence[GitRepoArgs]) -> Members:
    return {f"repository {repo.name}": _objects(repo) for repo in repos}


def _objects(repo: GitRepoArgs) -> list[Object]:
    namespace = FLEET_LOCAL if LOCAL in repo.clusters else FLEET_DEFAULT
    targets: list[Object] = [{"clusterName": name} for name in repo.clusters]
    if repo.selector is not None:
        selector = {"matchLabels": repo.selector or None, "matchExpressions": [_NO_HARVESTER]}
        targets.append({"clusterSelector": without_none(selector)})
    spec = repo.to_dict("repo", "branch", "revision", "paths", "target_namespace", "keep_resources")
    spec |= without_none({"targets": targets, "caBundle": repo.ca and encode(repo.ca)})
    secrets = []
    if repo.password or repo.ssh_key:
        ssh = without_none({"ssh-privatekey": repo.ssh_key, "known_hosts": repo.known_hosts})
        # A Secret's type cannot change, so each has a name of its own.
        sort, data = ("ssh-auth", ssh) if ssh else ("basic-auth", repo.to_dict("username", "password"))
        spec["clientSecretName"] = name = f"{repo.name}-{sort}"
        secrets.append(SECRET.new(name, namespace, type=f"kubernetes.io/{sort}", stringData=data))
    return [*secrets, GIT_REPO.new(repo.name, namespace, spec=merge(spec, repo.spec))]


class GitRepoSettings(SetSettings):
    awaited_repos: list[str] = []
    """Those whose deployments must be ready, and not only fetched."""


def _behind(clusters: set[str], bundles: Sequence[str], deployments: Sequence[Object]) -> dict[str, set[str]]:
    """By bundle, those of the clusters that Fleet counts as not ready. See its `GetDeploymentState`."""
    behind: dict[str, set[str]] = {name: set() for name in bundles}
    for each in deployments:
        spec, status = each.get("spec", {}), each.get("status", {})
        ids = {spec.get("deploymentID"), spec.get("stagedDeploymentID"), status.get("appliedDeploymentID")}
        cluster, bundle = (label(each, f"fleet.cattle.io/{key}") for key in ("cluster", "bundle-name"))
        is_ready = len(ids) == 1 and status.get("ready") and status.get("nonModified")
        if cluster in clusters and bundle in behind and not is_ready:
            behind[bundle].add(cluster)
    return behind


class GitRepoLifecycle(SetLifecycle):
    settings: GitRepoSettings
    rules = {
        GIT_REPO.kind: {
            f"spec.caBundle spec.clientSecretName metadata.annotations.{_LAST_POLL}": HARMLESS,
            "spec.keepResources": Rule(Level.NOTICE, "changes whether Fleet deletes what it stops deploying"),
            "spec.repo spec.branch spec.revision spec.paths.* spec.targetNamespace spec.targets.* "
            f"{DELETED} {DROPPED}": ASSESSED,
        },
        SECRET.kind: {f"data.* {DELETED}": HARMLESS},
    }
    awaited = (GIT_REPO.kind,)

    def desired(self, obj: Object, live: Object | None) -> Object:
        moves = live and any(dig(obj, "spec", key) != dig(live, "spec", key) for key in _POLLED)
        last = dig(live, "status", "lastPollingTriggered") if moves else annotation(live, _LAST_POLL)
        return merge(obj, {"metadata": {"annotations": {_LAST_POLL: last}}}) if last else obj

    def state(self, live: Object) -> State:
        """Fleet marks an edit as seen with the old commit and counts. See its gitjob_controller.go."""
        metadata, status = live["metadata"], live.get("status", {})
        if status.get("observedGeneration") != metadata["generation"]:
            return State("waiting for Fleet", message=condition(live, "Accepted").get("message", ""))
        if unfetched := _unfetched(live):
            return unfetched
        if status.get("gitJobStatus") == "Failed":
            return State("stalled", failed=True, message=condition(live, "Stalled").get("message", ""))
        # A Job that has only just been made counts as `Current`.
        if any(
            metadata["uid"] in (owner["uid"] for owner in dig(job, "metadata", "ownerReferences", default=[]))
            for job in self.api.list(JOB, metadata["namespace"])
            if not dig(job, "status", "succeeded")
        ):
            return State("reading the commit")
        return self._deployed(live) if metadata["name"] in self.settings.awaited_repos else READY

    def _deployed(self, live: Object) -> State:
        _, _, name, namespace = Ref.of(live)
        ready, wanted = (
            dig(live, "status", key, default=0) for key in ("readyClusters", "desiredReadyClusters")
        )
        # Fleet brings those up to date when they are back.
        offline, ours = offline_targets(self.api, live), f"fleet.cattle.io/repo-name={name}"
        bundles = self.api.list(_BUNDLE, namespace, labels=ours)
        deployments = (
            self.api.list(_DEPLOYMENT, labels=f"{ours},fleet.cattle.io/bundle-namespace={namespace}")
            if offline.counted
            else []
        )
        behind = _behind(offline.counted, [each["metadata"]["name"] for each in bundles], deployments)
        is_counted = wanted > 0 or bool(bundles and offline.unknown)
        if (
            is_counted
            and wanted <= ready + len(set().union(*behind.values()))
            and all(
                dig(each, "status", "observedGeneration") == each["metadata"]["generation"]
                and dig(each, "status", "summary", "ready", default=0) + len(behind[each["metadata"]["name"]])
                >= dig(each, "status", "summary", "desiredReady", default=0)
                for each in bundles
            )
        ):
            return READY
        message = f"{ready} of {wanted} clusters. {condition(live, 'Ready').get('message', '')}"
        return State("deploying", message=message.strip())

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        new = change.of(GIT_REPO).new
        # What is live counts. A repository that moves to or from `local` has two objects.
        for was in change.live.values() if self.online else change.old:
            if was["kind"] == GIT_REPO.kind and "spec" in was:
                same = new and Ref.of(new) == Ref.of(was)
                theirs = without_ours(was, MANAGER, "spec") if self.online else {}
                yield from _effects(change.key, was["spec"], theirs | new["spec"] if new and same else None)


def _unfetched(live: Object) -> State | None:
    status, polling = live["status"], condition(live, "GitPolling")
    last, commit = status.get("lastPollingTriggered"), status.get("commit")
    if last and last == annotation(live, _LAST_POLL) and not live["spec"].get("disablePolling"):
        return State("not fetched", message="Fleet has not polled the new source yet")
    if polling.get("status") == "False":
        times = [datetime.fromisoformat(each) for each in (polling.get("lastUpdateTime"), last) if each]
        lasts = len(times) == 2 and (times[1] - times[0]).total_seconds() >= _POLLING_PATIENCE
        return State("not fetched", failed=lasts, message=polling.get("message", ""))
    newest = (status.get("pollingCommit") or commit, status.get("webhookCommit"))
    return None if commit and commit in newest else State("not fetched")


def _effects(subject: str, was: Object, now: Object | None) -> Iterator[Consequence]:
    if now is None or _drops(was, now):
        if was.get("keepResources") and dig(now, "keepResources", default=True):
            yield Consequence(Level.NOTICE, "what it no longer deploys stays, with no updates", subject)
        else:
            yield Consequence(Level.DESTRUCTIVE, "Fleet deletes what it no longer deploys", subject)
    elif _drops(now, was):
        yield Consequence(Level.NOTICE, "Fleet deploys it to more clusters, or from more paths", subject)
    if now and any(was.get(key) != now.get(key) for key in _SOURCE):
        effect = "Fleet redeploys from the new source, and prunes what that lacks"
        yield Consequence(Level.DISRUPTIVE, effect, subject)


def _drops(was: Object, now: Object) -> bool:
    """Whether a release may be uninstalled: it loses its cluster, its path or its namespace."""
    return (
        was.get("targetNamespace") != now.get("targetNamespace")
        or any(path not in _paths(now) for path in _paths(was))
        or not all(any(_covers(new, old) for new in targets_of(now)) for old in targets_of(was))
    )


def _paths(spec: Object) -> list[Any]:
    """Fleet reads `bundles` in place of `paths`."""
    return spec.get("bundles") or spec.get("paths") or ["."]


def _covers(new: Object, old: Object) -> bool:
    """Whether a target matches every cluster that another did, whatever their labels."""
    if new.keys() != {"clusterSelector"} or "clusterSelector" not in old:
        return new == old
    (labels, terms), (old_labels, old_terms) = (
        (dig(each, "matchLabels", default={}), dig(each, "matchExpressions", default=[]))
        for each in (new["clusterSelector"], old["clusterSelector"])
    )
    return labels.items() <= old_labels.items() and all(term in old_terms for term in terms)
