"""The datacenter loses its state, is reclaimed, and is then upgraded and destroyed. The tests run in order."""

import copy
from random import Random

import pytest

from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL
from metalfleet.components.cluster_api import kinds as capi
from metalfleet.components.cluster_api.login import other_tokens
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.polling import concurrently
from metalfleet.kube.objects import SECRET, merge
from support.datacenter import PASSWORD, Saboteur, on_the_sandbox
from support.estate import lose_state, metalfleet, reclaim, workloads
from support.ocm_fleet import PEM
from support.rancher import eventually
from support.self_managed_rancher import NEXT_KUBERNETES

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]
EARLIER = {
    "kubernetesVersion": "v1.35.6+rke2r1",
    "infrastructure": {"endpoint": {"kubeVipVersion": "v1.2.1"}},
}


class Site:
    def __init__(self, project, harvesters, watcher):
        self.project, self.harvesters, self.watcher = project, harvesters, watcher
        self.config = merge(on_the_sandbox(project.sandbox, harvesters), {"ocmFleet": {"hub": {"ca": PEM}}})
        self.config["selfManagedRancher"]["tokenRotation"] = 1
        self.config["workloadCluster"][1]["tokenRotation"] = 2
        # As if these had been the defaults when the stack was made.
        earlier = merge(copy.deepcopy(self.config), {"selfManagedRancher": EARLIER})
        earlier["workloadCluster"][1] = merge(earlier["workloadCluster"][1], EARLIER)
        project.up(earlier)
        project.configure(self.config)
        self.outputs = project.outputs()
        [self.management] = watcher.clusters("capi-rancher")
        self.login = f"--kubeconfig=rancher={self.management.kubeconfig}"
        lose_state(project)
        self.before = self.happened()

    def happened(self):
        self.watcher._keep_events()
        return self.watcher.events(), {each.name: workloads(each.api) for each in self.watcher.clusters()}


@pytest.fixture(scope="module")
def site(sandbox, start_cluster, new_project):
    tools.install([CLUSTERCTL])
    spared, harvesters, project = {cluster.name for cluster in sandbox.clusters()}, {}, new_project()
    concurrently(
        lambda name: harvesters.update({name: start_cluster(name)}), ["harvester-a", "harvester-lab"]
    )
    return Site(project, harvesters, Saboteur(project, Random(1), spared))


def test_it_needs_the_login_of_the_cluster_that_manages_itself(site):
    assert "pass --kubeconfig rancher=FILE" in metalfleet(
        site.project, "reclaim", site.project.stack, status=1
    )


def test_a_token_is_not_rotated_by_a_reclaim(site):
    store, edge = site.config["workloadCluster"]
    for reason, edit in {
        "cluster rancher: tokenRotation: is 1": {"selfManagedRancher": {"tokenRotation": 2}},
        "cluster edge: tokenRotation: is 2": {"workloadCluster": [store, edge | {"tokenRotation": 3}]},
    }.items():
        site.project.configure(merge(site.config, edit))
        printed = metalfleet(site.project, "reclaim", site.project.stack, site.login, status=4)
        site.project.configure(site.config)
        assert reason in printed


def test_after_a_reclaim_that_has_failed_no_up_builds_a_second_cluster(site):
    project, own = site.project, capi.CLUSTER.ref("rancher", "metal3")
    with site.management.asleep("Cluster"):
        site.management.api.patch(own, {"metadata": {"annotations": {capi.PAUSED: ""}}})
        printed = metalfleet(project, "reclaim", project.stack, site.login, typed=project.stack, status=1)
        site.management.api.patch(own, {"metadata": {"annotations": {capi.PAUSED: None}}})
    assert "The reclaim has not finished" in printed
    assert "would build a second cluster" in project.preview(fails=True)


def test_nothing_is_rebuilt_and_the_next_preview_is_empty(site):
    printed = reclaim(site.project, site.login)
    for taken in (
        "rack1-n1",
        "guest shop",
        "cluster store",
        "Helm release cattle-system/rancher",
        "backupKey",
    ):
        assert taken in printed
    assert "stays at v1.35.6+rke2r1" in printed
    assert PASSWORD not in printed
    assert site.happened() == site.before
    assert [step["urn"] for step in site.project.changes()] == []
    outputs = site.project.outputs()
    assert outputs["self-managed"].pop("backupKey") != site.outputs["self-managed"].pop("backupKey")
    assert outputs == site.outputs


def test_it_is_edited_and_upgraded_afterwards(site):
    config = merge(
        copy.deepcopy(site.config),
        {
            "selfManagedRancher": {"deletionProtection": False, "tokenRotation": 2},
            "rancherVcluster": {"vcluster": {"memoryGib": 12}, "storage": {"deleteOnRemoval": True}},
            "ocmFleet": {"hub": {"protect": False}},
        },
    )
    for cluster in config["workloadCluster"]:
        cluster["deletionProtection"] = False
    config["workloadCluster"][1]["kubernetesVersion"] = NEXT_KUBERNETES
    shop, batch = config["harvesterMcm"]["guests"]
    shop["pools"][1]["quantity"] = 3
    shop["protect"] = batch["protect"] = False
    site.project.up(config)
    assert [*other_tokens(site.management.api, "rancher", 2)] == []
    versions = [each["spec"]["version"] for each in site.management.api.list(capi.MACHINE)]
    assert (versions.count(EARLIER["kubernetesVersion"]), versions.count(NEXT_KUBERNETES)) == (3, 1)
    assert len(site.harvesters["harvester-a"].api.list(VM)) == 9


def test_destroy_leaves_nothing(site):
    site.project.destroy()
    eventually(lambda: len(site.watcher.clusters()) == 2)
    for cluster in site.harvesters.values():
        assert not cluster.api.list(VM)
        assert not cluster.api.list(SECRET, labels=OWNER)
        assert not [
            each for each in cluster.api.list(SECRET) if each["metadata"]["name"].startswith("metalfleet.")
        ]
