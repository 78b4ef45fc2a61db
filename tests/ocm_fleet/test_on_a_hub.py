"""One hub on a real API server. Each test's first `up` replaces the spokes of the one before."""

import json
from contextlib import nullcontext
from itertools import chain
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.components.ocm_fleet import kinds
from metalfleet.components.ocm_fleet.kinds import HUB, MANAGED_CLUSTER, MANIFEST_WORK, SPOKE
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CRD,
    SECRET,
    Ref,
    dig,
    is_true,
    label,
    merge,
    secret_text,
)
from metalfleet.sandbox import bundle
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, status_condition
from support.direct import DirectStack
from support.ocm_fleet import PEM, add_on, fleet, kubeconfig, spoke
from support.rancher import eventually
from support.settings import on

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "default"}}


@pytest.fixture(scope="module")
def hub(sandbox, cluster):
    stack, base = (
        DirectStack(sandbox),
        {"timeoutSeconds": 120, "removingSpokes": 2, "hub": {"protect": False}},
    )

    def config(*spokes, **settings):
        return {**on(sandbox, mgmt=cluster), **fleet(*spokes, **merge(base, settings))}

    stack.up(config())
    return SimpleNamespace(
        stack=stack,
        base=base,
        config=config,
        up=lambda *spokes, **settings: stack.up(config(*spokes, **settings)),
        preview=lambda *spokes, **settings: stack.preview(config(*spokes, **settings)),
        name=lambda name: stack.outputs["ocm-fleet"]["managedClusters"][name],
    )


def adopted(name, **settings):
    """In a namespace that exists, which also spares a test the seconds that deleting one takes."""
    return spoke(name, adopt=True, namespace="default", **settings)


def foreign_spoke(api, name, **spec):
    api.apply(SECRET.new(name, "default", stringData={"kubeconfig": kubeconfig(name)}), manager="someone")
    spec |= {
        "hubRef": {"name": "hub", "namespace": "ocm-hub"},
        "kubeconfig": {"secretReference": {"name": name}},
    }
    return api.apply(SPOKE.new(name, "default", spec=spec), manager="someone")


def delete(api, ref):
    def gone():
        if api.delete(ref):
            raise Pending("still there")

    until(str(ref), 120, gone)


def test_labels_are_patched_on_after_the_join_and_follow_edits(hub, cluster):
    settings = {
        "clusterSets": [{"name": "edge"}, {"name": "north", "matchLabels": {"region": "north"}}],
        "placements": [
            {"name": "p", "namespace": "apps", "clusterSets": ["edge"], "matchLabels": {"a": "b"}}
        ],
        "hubAsSpoke": True,
    }
    klusterlet = {"resources": {"limits": {"cpu": "1"}}, "featureGates": {"MultipleHubs": True}}
    full = {"klusterlet": klusterlet, "proxyUrl": "http://proxy.example.com", "proxyCa": PEM}
    hub.up(spoke("a", labels={"region": "north", "x": "1"}, clusterSet="edge", **full), **settings)
    managed = MANAGED_CLUSTER.ref(hub.name("a"))
    assert managed.name.startswith("a-")
    assert hub.name("hub-as-spoke").startswith("hub-as-spoke-")
    assert [label(cluster.api.get(managed), key) for key in ("x", kinds.SET_LABEL)] == ["1", "edge"]
    login = json.loads(secret_text(cluster.api.get(SECRET.ref("a-kubeconfig", "ocm-spoke-a")), "kubeconfig"))
    assert login["users"][0]["user"] == {"token": "token-of-a"}

    relabelled = spoke("a", labels={"region": "south"}, **full)
    assert hub.up(relabelled, **settings) == {"ocm-fleet-selection": "update", "ocm-fleet-labels": "update"}
    live = cluster.api.get(managed)
    assert [label(live, key) for key in ("region", "x", f"{kinds.FLEETCONFIG}/spoke-name")] == [
        "south",
        None,
        "a",
    ]
    hub.stack.refresh()
    assert hub.preview(relabelled, **settings) == {}
    cluster.api.patch(managed, {"metadata": {"labels": {"region": "west"}}})
    hub.stack.refresh()
    hub.up(relabelled, **settings)
    assert label(cluster.api.get(managed), "region") == "south"

    with pytest.raises(
        Failure, match=r'a: `spec\.klusterlet\.resources\.limits\.cpu` cannot change from "1"'
    ):
        hub.preview(
            relabelled | {"klusterlet": klusterlet | {"resources": {"limits": {"cpu": "2"}}}}, **settings
        )

    Simulator(cluster).serve([Served(kinds.WORK_REPLICA_SET, "manifestworkreplicasets")])
    user = cluster.api.apply(
        kinds.WORK_REPLICA_SET.new("shop", "apps", spec={"placementRefs": [{"name": "p"}]})
    )
    with pytest.raises(Failure, match="still places the workloads of ManifestWorkReplicaSet apps/shop"):
        hub.preview()
    cluster.api.delete(Ref.of(user))


def test_a_removal_that_would_hang_lists_its_workloads_and_a_dead_spoke_is_forced_out_by_name(hub, cluster):
    hub.up(spoke("busy"), spoke("dead"))
    api, busy, dead = cluster.api, hub.name("busy"), hub.name("dead")
    work = api.apply(MANIFEST_WORK.new("shop", busy, spec={"workload": {"manifests": [CONFIG_MAP]}}))
    managed = api.get(MANAGED_CLUSTER.ref(dead))
    Simulator(cluster).set_status(
        managed, conditions=[status_condition(managed, kinds.AVAILABLE, False, "Gone")]
    )
    for attempt in (hub.preview, hub.stack.destroy):
        with pytest.raises(Failure) as refusal:
            attempt()
        assert f"busy: still runs ManifestWork {busy}/shop" in str(refusal.value)
        assert "dead: is offline" in str(refusal.value)
    assert not any(dig(each, "metadata", "deletionTimestamp") for each in api.list(SPOKE))

    api.delete(Ref.of(work))
    theirs = api.apply(SECRET.new("theirs", "ocm-spoke-busy"), manager="someone")
    hub.up(forceRemove=["dead"])
    assert (cluster.events("Spoke/busy"), cluster.events("Spoke/dead")) == (["unjoined"], ["forced"])
    assert [Ref.of(each) for each in api.list(SECRET, "ocm-spoke-busy")] == [Ref.of(theirs)]
    assert api.get(MANAGED_CLUSTER.ref(dead)) is None


def test_a_spoke_that_does_not_join_or_is_offline_holds_up_no_other(hub, cluster, capfd):
    def tier(name):
        return label(cluster.api.get(MANAGED_CLUSTER.ref(hub.name(name))), "tier")

    spokes, quickly = (
        [adopted(name, labels={"tier": "edge"}) for name in ("fine", "lost")],
        {"joinTimeoutSeconds": 3},
    )
    cluster.set_fault("Spoke/lost", "no CSR to approve")
    for _ in range(2):
        hub.up(*spokes, **quickly)
        assert ([*hub.stack.deferred()], tier("fine")) == (["lost"], "edge")
        assert "warning: cluster lost has not joined the hub" in capfd.readouterr().err
    cluster.set_fault("Spoke/lost", None)
    eventually(lambda: is_true(cluster.api.get(SPOKE.ref("lost", "default")), "KlusterletSynced"))
    hub.up(*spokes, **quickly)
    assert (hub.stack.deferred(), tier("lost")) == ({}, "edge")

    lost = cluster.api.get(MANAGED_CLUSTER.ref(hub.name("lost")))
    Simulator(cluster).set_status(lost, conditions=[status_condition(lost, kinds.AVAILABLE, False, "Lease")])
    cluster.set_fault("Spoke/lost", "no answer")
    hub.up(spokes[0] | {"labels": {"tier": "core"}}, spokes[1], **quickly)
    assert (hub.stack.deferred(), tier("fine")) == ({}, "core")
    assert "warning: cluster lost is offline" in capfd.readouterr().err
    values = {"klusterlet": {"values": {"replicaCount": 2}}}
    hub.up(*(each | values for each in spokes), **quickly)
    assert [*hub.stack.deferred()] == ["lost"]
    hub.up(spokes[0] | values, forceRemove=["lost"])
    assert hub.stack.deferred() == {}
    cluster.set_fault("Spoke/lost", None)


def test_a_drain_is_refused_for_a_work_that_it_would_leave_and_can_be_resumed(hub, cluster):
    hub.up(adopted("slow", cleanupConfig={"forceClusterDrain": True}))
    api, name = cluster.api, hub.name("slow")
    placed = {"work.open-cluster-management.io/manifestworkreplicaset": "default.shop"}
    api.apply(MANIFEST_WORK.new("shop", name, labels=placed, spec={"workload": {"manifests": [CONFIG_MAP]}}))
    left = f"slow: still runs ManifestWork {name}/shop, which a drain would leave"
    with pytest.raises(Failure, match=left):
        hub.stack.destroy()

    Simulator(cluster).serve([Served(kinds.WORK_REPLICA_SET, "manifestworkreplicasets")])
    api.apply(kinds.WORK_REPLICA_SET.new("shop", "default", spec={"placementRefs": [{"name": "all"}]}))
    taint = "fleetconfig.open-cluster-management.io/workload-cleanup"
    for toleration, stays in [
        ({"operator": "Exists"}, True),
        ({"key": taint, "effect": "NoSelect"}, True),
        ({"key": taint, "operator": "Exists", "effect": "PreferNoSelect"}, False),
        ({"key": "example.com/gpu", "operator": "Exists"}, False),
        ({"operator": "Exists", "tolerationSeconds": 30}, False),
    ]:
        placement = api.apply(kinds.PLACEMENT.new("all", "default", spec={"tolerations": [toleration]}))
        with pytest.raises(Failure, match=left) if stays else nullcontext():
            hub.preview()

    cluster.set_fault("Spoke/slow", "busy")
    with pytest.raises(Failure, match=f"Spoke default/slow: blocked by ManifestWork {name}/shop"):
        hub.up(timeoutSeconds=3)
    cluster.set_fault("Spoke/slow", None)
    hub.up()
    assert cluster.events("Spoke/slow") == ["lost shop", "unjoined"]
    api.delete(Ref.of(placement))


def test_an_add_on_rolls_in_two_steps(hub, cluster):
    user = adopted("user", addOns=[{"configName": "probe", "deploymentConfig": {"registries": []}}])
    hub.up(user, hub={"addOnConfigs": [add_on("v1")]})
    with pytest.raises(Failure, match=f"probe-v1: still runs on {hub.name('user')}"):
        hub.preview(user, hub={"addOnConfigs": [add_on("v2")]})
    hub.up(user, hub={"addOnConfigs": [add_on("v1"), add_on("v2")]})
    configs = cluster.api.get(HUB.ref("hub", "ocm-hub"))["spec"]["addOnConfigs"]
    assert [(each["version"], each["overwrite"]) for each in configs] == [("v1", False), ("v2", True)]

    def moved():
        if "probe-v2" not in str(cluster.api.get(kinds.CLUSTER_ADD_ON.ref("probe", hub.name("user")))):
            raise Pending("not yet")

    until("the roll", 60, moved)
    hub.up(hub={"addOnConfigs": [add_on("v2")]})
    names = {each["metadata"]["name"] for each in cluster.api.list(Ref.of(CONFIG_MAP).type, "ocm-hub")}
    assert names - {"kube-root-ca.crt"} == {"fleet-addon-probe-v2"}


def test_losing_most_spokes_is_refused_until_it_says_how_many(hub, cluster):
    spokes = [adopted(name) for name in ("one", "two", "three")]
    hub.up(*spokes)
    with pytest.raises(Failure, match=r"2 of 3 spokes would be unjoined.*`removingSpokes: 2`"):
        hub.preview(spokes[0], removingSpokes=3)
    hub.up(spokes[0], removingSpokes=2)
    assert len(cluster.api.list(SPOKE)) == 1


def test_an_existing_spoke_is_refused_by_name_until_adopted_and_then_stays(hub, cluster):
    gates = "MultipleHubs=true,ClusterClaim=true"
    theirs = foreign_spoke(cluster.api, "old", klusterlet={"featureGates": gates})
    with pytest.raises(Failure, match=r"Spoke default/old: exists already; .*`namespace: default`"):
        hub.preview(spoke("old"))
    with pytest.raises(Failure, match="new: has the API server of Spoke default/old"):
        hub.preview({"name": "new", "kubeconfig": SecretStr(kubeconfig("old"))})
    hub.up(adopted("old", klusterlet={"featureGates": {"ClusterClaim": True, "MultipleHubs": True}}))
    with pytest.raises(Failure, match="Spoke default/old: would be deleted with the Hub"):
        hub.stack.destroy()
    hub.up()
    live = cluster.api.get(Ref.of(theirs))
    assert (live["metadata"]["uid"], live["spec"]["klusterlet"]["featureGates"]) == (
        theirs["metadata"]["uid"],
        gates,
    )
    delete(cluster.api, Ref.of(theirs))


def test_a_cluster_that_was_joined_by_hand_is_refused_until_adopted_and_then_stays(hub, cluster):
    cluster.api.apply(MANAGED_CLUSTER.new("manual", spec={"hubAcceptsClient": True}), manager="someone")
    with pytest.raises(Failure, match="ManagedCluster manual: exists already"):
        hub.preview(spoke("manual"))
    hub.up(adopted("manual"))
    assert hub.name("manual") == "manual"
    hub.up()
    assert cluster.api.get(MANAGED_CLUSTER.ref("manual"))
    delete(cluster.api, SPOKE.ref("manual", "default"))


def test_another_cluster_at_a_joined_spokes_address_can_be_added_later(hub):
    def at_one_address(name, **cluster):
        return SecretStr(kubeconfig(name, server="https://192.0.2.1", **cluster))

    first = spoke("a", kubeconfig=at_one_address("a"))
    hub.up(first)
    proxied = spoke("b", kubeconfig=at_one_address("b", **{"proxy-url": "socks5://b.example.com"}))
    assert hub.preview(first, proxied)
    routed = spoke("b", kubeconfig=at_one_address("b"))
    with pytest.raises(Failure, match="b: has the API server of Spoke ocm-spoke-a/a"):
        hub.preview(routed)
    assert hub.preview(routed | {"distinct": True})


def test_a_second_hub_is_refused_by_name(hub, direct):
    with pytest.raises(Failure, match="Hub ocm-hub/hub: exists already, and a cluster can have one hub"):
        direct.preview(hub.config(hub={"name": "second"}, certManager={"existing": True}))


def test_only_the_hub_and_spoke_crds_follow_a_chart_upgrade(hub, cluster, sandbox):
    def deprecated():
        return [dig(cluster.api.get(ref), "spec", "versions")[0].get("deprecated") for ref in refs]

    refs = [CRD.ref(f"{plural}.{kinds.FLEETCONFIG}") for plural in ("hubs", "spokes")]
    refs.append(CRD.ref("placements.cluster.open-cluster-management.io"))
    for ref in refs:
        [version] = cluster.api.get(ref)["spec"]["versions"]
        cluster.api.patch(
            ref, {"spec": {"versions": [version | {"deprecated": True}]}}, manager="older-chart"
        )
    bundle.write(sandbox.bundle, artifacts.FLEETCONFIG_CONTROLLER.at("0.3.6"))
    hub.base["controller"] = {"version": "0.3.6"}
    hub.up()
    assert deprecated() == [None, None, True]
    with pytest.raises(Failure, match="is a downgrade"):
        hub.preview(controller={"version": "0.3.5"})


def test_an_adopted_hub_is_not_upgraded_unasked_and_stays(hub, cluster, direct):
    hub.up()
    hub.stack.destroy()
    assert cluster.events("Hub/hub") == ["cleaned"]
    direct.up(hub.config(bundleVersion="v1.2.1"))
    # As if somebody else had made them.
    disown = {"metadata": {"labels": {"metalfleet.io/owner": None}}}
    roles = (
        cluster.api.list(kind, labels="metalfleet.io/owner") for kind in (CLUSTER_ROLE, CLUSTER_ROLE_BINDING)
    )
    for obj in chain(cluster.api.list(HUB), cluster.api.list(SECRET, labels="owner=helm"), *roles):
        cluster.api.patch(Ref.of(obj), disown)
    other, reuse = DirectStack(direct.sandbox), {"certManager": {"existing": True}}
    with pytest.raises(Failure, match=r"Hub ocm-hub/hub: exists already.*`adopt: true`"):
        other.preview(hub.config(**reuse))
    with pytest.raises(Failure, match=r"v1\.2\.1 is installed, but the default is now"):
        other.preview(hub.config(adopt=True, **reuse))
    other.up(hub.config(adopt=True, bundleVersion="v1.2.1", **reuse))
    other.destroy()
    assert dig(cluster.api.get(HUB.ref("hub", "ocm-hub")), "status", "phase") == "Running"
    assert cluster.events("Hub/hub") == ["cleaned"]
