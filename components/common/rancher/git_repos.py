"""Git repositories that Fleet deploys."""

from collections.abc import Iterator, Sequence

from metalfleet.components.common.rancher.content_args import GitRepoArgs
from metalfleet.components.common.rancher.kinds import FLEET_DEFAULT, FLEET_LOCAL, GIT_REPO, LOCAL, PROVIDER
from metalfleet.kube.consequence import Consequence, Level
from metalfleet.kube.objects import SECRET, Members, Object, condition, dig, encode, merge, present
from metalfleet.kube.rules import READY, Change, Rules, State

# An empty selector would match the Harvester hosts too.
_NO_HARVESTER = {"key": PROVIDER, "operator": "NotIn", "values": ["harvester"]}


def git_repo_members(repos: Sequence[GitRepoArgs]) -> Members:
    return {f"repository {repo.name}": _objects(repo) for repo in repos}


def _objects(repo: GitRepoArgs) -> list[Object]:
    namespace = FLEET_LOCAL if LOCAL in repo.clusters else FLEET_DEFAULT
    targets: list[Object] = [{"clusterName": name} for name in repo.clusters]
    if repo.selector is not None:
        selector = {"matchLabels": repo.selector or None, "matchExpressions": [_NO_HARVESTER]}
        targets.append({"clusterSelector": present(selector)})
    spec = repo.plain("repo", "branch", "revision", "paths", "target_namespace", "keep_resources")
    spec |= present({"targets": targets, "caBundle": repo.ca and encode(repo.ca)})
    secrets = []
    if repo.password or repo.ssh_key:
        ssh = present({"ssh-privatekey": repo.ssh_key, "known_hosts": repo.known_hosts})
        # A Secret's type cannot change, so each has a name of its own.
        sort, data = ("ssh-auth", ssh) if ssh else ("basic-auth", repo.plain("username", "password"))
        spec["clientSecretName"] = name = f"{repo.name}-{sort}"
        secrets.append(SECRET.new(name, namespace, type=f"kubernetes.io/{sort}", stringData=data))
    return [*secrets, GIT_REPO.new(repo.name, namespace, spec=merge(spec, repo.spec))]


class GitRepoRules(Rules):
    """The setting `awaitedRepos` names those whose deployments must be ready, and not only fetched."""

    awaited = (GIT_REPO.kind,)

    def state(self, live: Object) -> State:
        status, stalled = live.get("status", {}), condition(live, "Stalled")
        if status.get("observedGeneration") != live["metadata"]["generation"]:
            return State("waiting for Fleet")
        if stalled.get("status") == "True":
            return State("stalled", failed=True, message=stalled.get("message", ""))
        if not status.get("commit"):
            return State("not fetched", message=condition(live, "GitPolling").get("message", ""))
        ready, wanted = (status.get(key, 0) for key in ("readyClusters", "desiredReadyClusters"))
        if live["metadata"]["name"] in self.settings.get("awaitedRepos", ()) and not 0 < wanted <= ready:
            message = f"{ready} of {wanted} clusters. {condition(live, 'Ready').get('message', '')}"
            return State("deploying", message=message.strip())
        return READY

    def consequences(self, changes: Sequence[Change], before: int, after: int) -> Iterator[Consequence]:
        for change in changes:
            old, new, live = change.of(GIT_REPO)
            was = old if old and "spec" in old else live
            if was is None:
                continue
            keeps = dig(was, "spec", "keepResources") and dig(new, "spec", "keepResources", default=True)
            if new is None or _drops(was, new):
                if keeps:
                    yield Consequence(
                        Level.NOTICE, "what it no longer deploys stays, with no updates", change.key
                    )
                else:
                    yield Consequence(
                        Level.DESTRUCTIVE, "Fleet deletes what it no longer deploys", change.key
                    )
            if new and any(was["spec"].get(key) != new["spec"].get(key) for key in _SOURCE):
                effect = "Fleet redeploys from the new source, and prunes what that lacks"
                yield Consequence(Level.DISRUPTIVE, effect, change.key)


_SOURCE = ("repo", "branch", "revision", "targetNamespace")


def _drops(old: Object, new: Object) -> bool:
    """Whether a cluster or a path may have been taken away."""
    was, now = old["spec"], new["spec"]
    lost_path = {*(was.get("paths") or ["."])} - {*(now.get("paths") or ["."])}
    return bool(lost_path) or any(target not in now["targets"] for target in was.get("targets", ()))
