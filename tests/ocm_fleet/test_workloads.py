"""Workloads and chart add-ons on one hub with three spokes. Each test starts from what the one before left."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import versions
from metalfleet.components.ocm_fleet import kinds
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, dig
from metalfleet.sandbox.simulator import Simulator, status_condition
from support.apps import CLAIM
from support.direct import DirectStack
from support.harvester_mcm import deployment
from support.ocm_fleet import fleet, spoke
from support.rancher import eventually
from support.settings import on

NORTH = {"name": "north", "namespace": "apps", "clusterSets": ["global"], "matchLabels": {"region": "north"}}
SHOP = kinds.WORK_REPLICA_SET.ref("shop", "apps")


@pytest.fixture(scope="module")
def hub(sandbox, cluster):
    stack = DirectStack(sandbox)

    def config(text, north="abc", *, gate=True, add_ons=(), **workload):
        manifest = [deployment(), CLAIM, CONFIG_MAP.new("banner", data={"text": text})]
        shop = {"name": "shop", "placement": "north", "namespace": "shop", "manifest": manifest, **workload}
        spokes = [spoke(name, labels={"region": "north" if name in north else "south"}) for name in "abc"]
        settings = {
            "protect": False,
            "featureGates": {"ManifestWorkReplicaSet": gate},
            "chartAddOns": [*add_ons],
        }
        placed = {"placements": [NORTH], "workloads": [shop]} if text else {}
        return on(sandbox, mgmt=cluster) | fleet(
            *spokes, hub=settings, timeoutSeconds=60, joinTimeoutSeconds=1, **placed
        )

    def name(of):
        return stack.outputs["ocm-fleet"]["managedClusters"][of]

    def text(of):
        work = cluster.api.get(kinds.MANIFEST_WORK.ref("shop", name(of)))
        return work and work["spec"]["workload"]["manifests"][-1]["data"]["text"]

    @contextmanager
    def offline(of):
        def report(is_up):
            found = cluster.api.get(kinds.MANAGED_CLUSTER.ref(name(of)))
            Simulator(cluster).set_status(
                found, conditions=[status_condition(found, kinds.AVAILABLE, is_up, "Lease")]
            )

        report(False)
        try:
            yield
        finally:
            report(True)

    return SimpleNamespace(
        stack=stack,
        config=config,
        up=lambda *given, **more: stack.up(config(*given, **more)),
        texts=lambda: [*map(text, "abc")],
        events=lambda of: cluster.events(f"ManagedCluster/{name(of)}"),
        name=name,
        offline=offline,
    )


def test_a_workload_reaches_the_chosen_spokes_one_at_a_time_and_follows_their_labels(hub, capfd):
    hub.up("one", "ab")
    assert hub.texts() == ["one", "one", None]
    assert hub.events("a") == hub.events("b") == ["got shop as one of 1"]
    assert hub.up("one", "ab") == {}
    capfd.readouterr()
    hub.up("one", "bc")
    said = capfd.readouterr().err
    assert "notice: c: gains workload shop" in said
    assert "disruptive: a: loses workload shop" in said
    assert hub.texts() == [None, "one", "one"]


def test_a_failure_stops_the_rollout_and_a_spoke_that_it_never_reached_can_still_leave(hub, cluster):
    with cluster.fault(f"ManifestWork/{hub.name('b')}", "stall"):
        with pytest.raises(Failure, match=r"(?s)workload shop stopped.*failed \(1\): b\nuntouched \(1\): c"):
            hub.up("two", "bc", timeoutSeconds=1)
        assert hub.texts() == [None, "two", "one"]
        hub.up("two", "")
    assert hub.texts() == [None] * 3


def test_an_offline_spoke_keeps_its_workload_and_holds_up_no_other(hub, cluster):
    hub.up("three")
    before = len(hub.events("a"))
    with hub.offline("a"):
        hub.up("four")
        assert hub.texts() == ["four"] * 3
        assert [hub.events(name)[-1] for name in "bc"] == ["got shop as one of 1"] * 2
        assert [*hub.stack.deferred()] == ["a"]
        [reference] = cluster.api.get(SHOP)["spec"]["placementRefs"]
        assert reference["rolloutStrategy"]["progressive"]["maxConcurrency"] == "10%"
    eventually(lambda: hub.up("four") and not hub.stack.deferred())
    assert "lost shop" not in hub.events("a")[before:]
    hub.stack.refresh()
    assert hub.up("four") == {}


def test_the_gate_outlasts_the_workloads_which_go_with_their_placement(hub, cluster):
    with pytest.raises(Failure, match="is needed by ManifestWorkReplicaSet apps/shop"):
        hub.stack.preview(hub.config(None, gate=False))
    with hub.offline("c"):
        hub.up(None)
        assert hub.texts() == [None, None, "four"]
    eventually(lambda: cluster.api.get(SHOP) is None)
    assert hub.texts() == [None] * 3


def test_a_chart_add_on_is_a_release_that_spokes_can_enable_and_all_is_destroyed_in_order(
    hub, cluster, capfd
):
    proxy = {"name": "cluster-proxy", "version": versions.CLUSTER_PROXY}
    config = hub.config("five", add_ons=[proxy])
    config["ocmFleet"]["spokes"][0]["addOns"] = ["cluster-proxy"]
    hub.stack.up(config)
    assert (
        "puts its agent on every spoke that Placement ocm-addon-cluster-proxy/global"
        in capfd.readouterr().err
    )
    manager = DEPLOYMENT.ref("cluster-proxy-addon-manager", "ocm-addon-cluster-proxy")
    assert dig(cluster.api.get(manager), "status", "availableReplicas") == 1
    assert cluster.api.get(kinds.CLUSTER_ADD_ON.ref("cluster-proxy", hub.name("a")))
    hub.stack.destroy()
    assert cluster.api.get(manager) is None
    assert hub.events("b")[-1] == "lost shop"
