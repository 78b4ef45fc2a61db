"""Fleet follows each cluster's labels, and uninstalls a repository from one that stops matching.

It notes `deployed`, then `deleted` or `kept`, under the subject `fleet/<repository>/<cluster>`.
"""

from metalfleet.kube.objects import Object, dig
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.rancher_kinds import GIT_REPO, MANAGEMENT_CLUSTER


def _matches(target: Object, cluster: Object) -> bool:
    if "clusterSelector" not in target:
        return bool(target.get("clusterName") == cluster["spec"]["displayName"])
    labels, selector = dig(cluster, "metadata", "labels", default={}), target["clusterSelector"]
    excluded = [each for each in selector.get("matchExpressions", ()) if each["operator"] == "NotIn"]
    return all(
        labels.get(key) == value for key, value in selector.get("matchLabels", {}).items()
    ) and not any(labels.get(each["key"]) in each["values"] for each in excluded)


def deploy(sim: Simulator, _: Object) -> None:
    for repo in sim.api.list(GIT_REPO, "fleet-default"):
        for cluster in (
            each for each in sim.api.list(MANAGEMENT_CLUSTER) if each["metadata"]["name"] != "local"
        ):
            subject = f"fleet/{repo['metadata']['name']}/{cluster['spec']['displayName']}"
            deployed = sim.cluster.events(subject)[-1:] == ["deployed"]
            wanted = any(_matches(each, cluster) for each in repo["spec"].get("targets", ()))
            if wanted != deployed:
                gone = "kept" if repo["spec"].get("keepResources") else "deleted"
                sim.cluster.record(subject, "deployed" if wanted else gone)


SYSTEM = System(controllers={MANAGEMENT_CLUSTER: deploy, GIT_REPO: deploy})
