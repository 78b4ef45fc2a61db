"""A Git repository waits for the clusters that are connected, by the counts of Fleet 0.16."""

from types import SimpleNamespace

import pytest

from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content.git_repos import GitRepoLifecycle, GitRepoSettings
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.objects import Kind

BUNDLE, DEPLOYMENT, CLUSTER = (
    Kind("fleet.cattle.io/v1alpha1", each) for each in ("Bundle", "BundleDeployment", "Cluster")
)
DONE, BEHIND, NEVER_JOINED = "done", "behind", "never joined"


def is_deployed(*, connected=None, offline):
    """Each parameter says how far the cluster of that name is."""
    objects, states = [], {"connected": connected, "offline": offline}
    for name, state in states.items():
        conditions = [{"type": "Connected", "status": str(name == "connected")}]
        record = {"spec": {"displayName": name}, "status": {"conditions": conditions}}
        objects += [kinds.MANAGEMENT_CLUSTER.new(f"c-{name}", **record)] if state else []
        if state in (DONE, BEHIND):
            objects.append(CLUSTER.new(name, labels={"management.cattle.io/cluster-name": f"c-{name}"}))
            objects.append(
                DEPLOYMENT.new(
                    "shop",
                    labels={"fleet.cattle.io/cluster": name, "fleet.cattle.io/bundle-name": "shop"},
                    spec={"deploymentID": DONE, "stagedDeploymentID": DONE},
                    status={"appliedDeploymentID": state, "ready": True, "nonModified": True},
                )
            )
    ready, behind = map([*states.values()].count, (DONE, BEHIND))
    bundle = BUNDLE.new("shop", status={"summary": {"ready": ready, "desiredReady": ready + behind}})
    repo = kinds.GIT_REPO.new(
        "shop",
        kinds.FLEET_DEFAULT,
        spec={"targets": [{"clusterSelector": {}}]},
        status={"readyClusters": ready, "desiredReadyClusters": ready + behind},
    )
    bundle["metadata"]["generation"] = bundle["status"]["observedGeneration"] = 1
    api = SimpleNamespace(
        list=lambda kind, *_, **__: [
            each for each in (*objects, bundle) if Kind(each["apiVersion"], each["kind"]) == kind
        ]
    )
    return GitRepoLifecycle(GitRepoSettings(), api, Owner("token", "set"))._deployed(repo).done


@pytest.mark.parametrize("offline", [DONE, BEHIND, NEVER_JOINED])
def test_only_the_connected_cluster_counts(offline):
    assert is_deployed(connected=DONE, offline=offline)
    assert not is_deployed(connected=BEHIND, offline=offline)


def test_a_repository_for_sites_that_have_yet_to_join_is_done_and_one_for_no_cluster_is_not():
    assert is_deployed(offline=NEVER_JOINED)
    assert not is_deployed(offline=None)
