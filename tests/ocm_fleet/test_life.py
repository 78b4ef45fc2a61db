"""Whole fleets: through the real Pulumi CLI, on EKS, and at a thousand spokes."""

import hashlib

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.ocm_fleet import kinds
from metalfleet.components.ocm_fleet.kinds import HUB, MANAGED_CLUSTER, SPOKE
from metalfleet.kube.apply.pages import members_in
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, dig, label, merge
from metalfleet.stacks.rendering import declared_by
from support.ocm_fleet import EKS, fleet, kubeconfig, spoke
from support.settings import environment, on


def test_join_label_upgrade_remove_and_destroy(new_project, sandbox, cluster, tmp_path):
    api, project = cluster.api, new_project()
    (tmp_path / "b").write_text(kubeconfig("b", server="https://127.0.0.1:6443"))
    site = on(sandbox, mgmt=cluster)
    site["clusters"]["b"] = {"kubeconfig": str(tmp_path / "b")}
    a, b = (
        spoke("a", labels={"region": "north"}),
        {"name": "b", "cluster": "b", "server": "https://192.0.2.2"},
    )
    project.configure(site | fleet(a, b, bundleVersion="v1.2.1"))
    shown = project.run("up", "--yes", "--diff")
    names = project.outputs()["ocm-fleet"]["managedClusters"]
    assert sorted(names.values()) == [each["metadata"]["name"] for each in api.list(MANAGED_CLUSTER)]
    assert label(api.get(MANAGED_CLUSTER.ref(names["a"])), "region") == "north"
    assert "token-of" not in shown + project.state()
    assert project.changes() == []

    assert "protected" in project.destroy(fails=True)
    assert len(api.list(SPOKE)) == 2
    assert label(api.get(MANAGED_CLUSTER.ref(names["a"])), "region") == "north"

    shown = project.up(site | fleet(a, bundleVersion="v1.3.1", hub={"protect": False}))
    assert "disruptive: b: is unjoined" in shown
    assert "replace" not in shown
    assert api.get(kinds.CLUSTER_MANAGER)["spec"]["registrationImagePullSpec"].endswith(":v1.3.1")
    assert (cluster.events("Spoke/a"), cluster.events("Spoke/b")) == ([], ["unjoined"])

    project.destroy()
    assert (cluster.events("Spoke/a"), cluster.events("Hub/hub")) == (["unjoined"], ["cleaned"])
    assert not [each for kind in (HUB, SPOKE, MANAGED_CLUSTER, DEPLOYMENT) for each in api.list(kind)]
    for kind in (NAMESPACE, SECRET, CONFIG_MAP):
        assert not api.list(kind, labels="metalfleet.io/owner")


def test_an_eks_fleet_counts_as_joined_although_upstream_calls_it_unhealthy(direct, sandbox, cluster):
    arn = "arn:aws:eks:eu-west-1:444455556666:cluster/pay"
    pay = spoke("pay", clusterARN=arn)
    direct.up(on(sandbox, mgmt=cluster) | fleet(pay, **EKS))
    assert direct.outputs["ocm-fleet"]["iamRoles"] == {
        "hub": "hub_managed-cluster-identity-creator",
        "spokes": {
            "pay": f"ocm-managed-cluster-{hashlib.md5(b'111122223333#hub#444455556666#pay').hexdigest()}"
        },
    }
    cluster.set_fault("Spoke/pay", "klusterlet not found")
    noted = pay | {"klusterlet": {"annotations": {"a": "b"}}}
    cluster.api.patch(SPOKE.ref("pay", "ocm-spoke-pay"), {"status": {"phase": "Unhealthy"}}, status=True)
    direct.up(on(sandbox, mgmt=cluster) | fleet(noted, **merge(EKS, {"timeoutSeconds": 30})))
    assert dig(cluster.api.get(SPOKE.ref("pay", "ocm-spoke-pay")), "status", "phase") == "Unhealthy"
    with pytest.raises(Failure, match="protected"):
        direct.destroy()


@pytest.mark.long
def test_an_upgrade_without_agents_gives_the_hubs_klusterlet_no_values_of_a_spoke(
    direct, sandbox, start_cluster
):
    hub = start_cluster()
    base = on(sandbox, mgmt=hub) | fleet(
        spoke("a"), addonMode=False, registry="registry.example.com:5000/ocm"
    )
    for version in ("v1.3.0", "v1.3.1"):
        # The annotation makes `up` wait for the controller's pass.
        edit = {"bundleVersion": version, "spokeDefaults": {"klusterlet": {"annotations": {"v": version}}}}
        direct.up(config := merge(base, {"ocmFleet": edit}))
    assert hub.events("Klusterlet/hub") == []
    direct.refresh()
    assert direct.preview(config) == {}


def test_a_thousand_spokes_are_one_set_and_adding_one_changes_that_one(tmp_path):
    def declared():
        config = fleet(spokesFrom=str(tmp_path), spokeDefaults={"labels": {"tier": "edge"}})
        return {each.urn: each for each in declared_by(environment(config))}

    for number in range(1000):
        (tmp_path / f"s{number}").write_text(kubeconfig(f"s{number}"))
    before = declared()
    (tmp_path / "new").write_text(kubeconfig("new"))
    after = declared()
    assert before.keys() == after.keys()
    assert len(after) < 30
    changed = {
        (each.name, key)
        for urn, each in after.items()
        for key, _ in members_in(each.inputs).items() - members_in(before[urn].inputs).items()
    }
    assert changed == {("ocm-fleet-spokes", "new"), ("ocm-fleet-labels", "new")}
    assert all(
        each.inputs.get("settings") == before[urn].inputs.get("settings")
        for urn, each in after.items()
        if "members" in each.inputs
    )
