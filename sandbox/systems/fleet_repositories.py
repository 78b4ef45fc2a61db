"""Fleet's controllers for a Git repository. Nothing is fetched, and each target counts as one cluster.

An edit is marked as seen at once. Then the poller finds the commit, a Job writes the Bundle, and that is deployed;
each can be asleep, the poller as `GitPolling`. The fault `GitRepo/<name>` fails polls, and `Bundle/<name>` the Job.
"""

import hashlib
from datetime import UTC, datetime

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import Object, Ref, condition, dig
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.rancher_kinds import BUNDLE, GIT_REPO, JOB, job

_REPO = "fleet.cattle.io/repo-name"
_polled: dict[str, int] = {}
"""By repository, the generation at its last poll that worked."""


def _poll(sim: Simulator, repo: Object) -> None:
    now, failure = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), sim.fault(repo)
    if sim.cluster.is_asleep("GitPolling") or now == dig(repo, "status", "lastPollingTriggered"):
        raise Pending("it is not time to poll")
    before, holds = condition(repo, "GitPolling"), str(not failure)
    since = before["lastUpdateTime"] if before.get("status") == holds else now
    polling = {"type": "GitPolling", "status": holds, "message": failure or "", "lastUpdateTime": since}
    # A poll that works leaves this as it is.
    stalled = (
        {"type": "Stalled", "status": "True", "message": failure} if failure else condition(repo, "Stalled")
    )
    source = str([repo["spec"].get(key) for key in ("repo", "branch", "revision")])
    found = {} if failure else {"pollingCommit": hashlib.sha1(source.encode()).hexdigest()}
    sim.set_status(repo, lastPollingTriggered=now, conditions=[*filter(None, (polling, stalled))], **found)
    if failure:
        raise Pending(failure)
    _polled[repo["metadata"]["uid"]] = repo["metadata"]["generation"]


def reconcile(sim: Simulator, seen: Object) -> None:
    if (repo := sim.api.get(Ref.of(seen))) is None:
        return
    metadata, status = repo["metadata"], repo.get("status", {})
    now = {"observedGeneration": metadata["generation"], "commit": status.get("pollingCommit", "")}
    if any(status.get(key) != value for key, value in now.items()):
        if now["commit"]:
            name = f"{metadata['name']}-{metadata['generation']}-{now['commit'][:5]}"
            sim.apply(job(name, metadata["namespace"], "fleet", {_REPO: metadata["name"]}), repo)
        # A Job that has only just been made counts as `Current`.
        sim.set_status(repo, **now, gitJobStatus="Current")
    elif _polled.get(metadata["uid"]) != metadata["generation"]:
        _poll(sim, repo)


def run_job(sim: Simulator, run: Object) -> None:
    name, namespace = dig(run, "metadata", "labels", _REPO), run["metadata"]["namespace"]
    if not (name and (repo := sim.api.get(GIT_REPO.ref(name, namespace)))):
        return
    spec = {"targets": repo["spec"].get("targets", []), "job": run["metadata"]["name"]}
    bundle = BUNDLE.new(name, namespace, labels={_REPO: name}, spec=spec)
    if failure := sim.fault(bundle):
        stalled = {"type": "Stalled", "status": "True", "message": failure}
        sim.set_status(repo, gitJobStatus="Failed", conditions=[stalled])
        raise Pending(failure)
    sim.apply(bundle, repo)
    sim.api.delete(Ref.of(run))


def deploy(sim: Simulator, bundle: Object) -> None:
    count, (_, _, name, namespace) = len(bundle["spec"]["targets"]), Ref.of(bundle)
    summary = {"ready": count, "desiredReady": count}
    sim.set_status(bundle, observedGeneration=bundle["metadata"]["generation"], summary=summary)
    sim.set_status(GIT_REPO.new(name, namespace), desiredReadyClusters=count, readyClusters=count)


SYSTEM = System(controllers={GIT_REPO: reconcile, JOB: run_job, BUNDLE: deploy})
