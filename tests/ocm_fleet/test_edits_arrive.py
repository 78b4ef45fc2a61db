"""Each edit is awaited until upstream has acted on it, and one that upstream cannot take is refused."""

from types import SimpleNamespace

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.ocm_fleet import kinds
from metalfleet.components.ocm_fleet.kinds import CLUSTER_ADD_ON, CLUSTER_MANAGER, HUB, SPOKE
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import Ref, dig, merge
from metalfleet.sandbox.simulator import Simulator, status_condition
from support.air_gap import REGISTRY
from support.direct import DirectStack
from support.ocm_fleet import add_on, fleet, spoke
from support.settings import on

THE_HUB, EDGE = HUB.ref("hub", "ocm-hub"), SPOKE.ref("edge", "ocm-spoke-edge")
POLICY = "governance-policy-framework"
long = pytest.mark.long


@pytest.fixture(scope="module")
def hub(sandbox, cluster):
    """`edit` adds to the settings that the tests before have left, and `spokeDefaults` are those of `edge`."""
    stack = DirectStack(sandbox)
    settings = {"bundleVersion": "v1.1.0", "hub": {"protect": False, "addOnConfigs": [add_on("v1")]}}

    def config(**edit):
        return on(sandbox, mgmt=cluster) | fleet(
            spoke("edge"), **{"timeoutSeconds": 60, **merge(settings, edit)}
        )

    def edit(**edit):
        stack.up(config(**edit))
        settings.update(merge(settings, edit))

    def fails(why, **edit):
        with pytest.raises(Failure, match=f"(?s)gave up waiting.*{why}"):
            stack.up(config(**edit, timeoutSeconds=1))

    edit()
    return SimpleNamespace(stack=stack, config=config, edit=edit, fails=fails)


def image(cluster):
    return cluster.api.get(CLUSTER_MANAGER)["spec"]["registrationImagePullSpec"]


def until_phase(cluster, ref, phase):
    def reached():
        if dig(cluster.api.get(ref), "status", "phase") != phase:
            raise Pending("not yet")

    until(phase, 60, reached)


def of_edge(**settings):
    return {"spokeDefaults": settings}


def probe(**settings):
    return of_edge(addOns=[{"configName": "probe", **settings}])


@pytest.mark.parametrize(
    ("asleep", "edit", "why"),
    [
        ("Hub", {"hub": {"values": {"replicaCount": 2}}}, "has not applied"),
        pytest.param("Hub", {"hub": {"featureGates": {"ClusterProfile": True}}}, "has not applied", marks=long),
        pytest.param("Hub", {"registry": "mirror.example.com/ocm"}, "is still at quay.io", marks=long),
        ("ClusterManager", {"bundleVersion": "v1.1.1"}, "is rolling"),
        pytest.param("Hub", {"hub": {"hubAddOns": [{"name": POLICY}]}}, POLICY, marks=long),
        pytest.param("Hub", {"hub": {"addOnConfigs": [add_on("v1"), add_on("v2")]}}, "probe-v2", marks=long),
        ("Klusterlet", of_edge(klusterlet={"values": {"replicaCount": 2}}), "has not applied"),
        pytest.param("Spoke", of_edge(klusterlet={"annotations": {"a": "b"}}), "annotations", marks=long),
        ("ManagedClusterAddOn", probe(), "probe is not available"),
        pytest.param("Spoke", probe(annotations={"a": "b,c=d"}), "probe has", marks=long),
        pytest.param("Spoke", probe(deploymentConfig={"agentInstallNamespace": "a"}), "probe has", marks=long),
        pytest.param("Spoke", probe(), "probe has", marks=long),
        pytest.param("Spoke", of_edge(addOns=[]), "probe", marks=long),
    ],
)  # fmt: skip
def test_an_edit_fails_until_its_controller_has_acted(hub, cluster, asleep, edit, why):
    if (asleep, why[:5]) == ("Spoke", "probe") and "probe" not in str(cluster.api.get(EDGE)["spec"]):
        hub.edit(**probe())  # The `long` cases can run without the one that enables it.
    with cluster.asleep(asleep):
        hub.fails(why, **edit)
        hub.fails(why, **edit)
    hub.edit(**edit)


def test_a_spoke_that_the_hub_alone_has_made_healthy_still_waits_for_its_agent(hub, cluster):
    edit = of_edge(klusterlet={"values": {"replicaCount": 4}})
    with cluster.asleep("Klusterlet"):
        with cluster.asleep("Spoke"):
            cluster.api.patch(EDGE, {"status": {"phase": "Unhealthy"}}, status=True)
            hub.fails("", **edit)
        until_phase(cluster, EDGE, "Running")
        hub.fails("has not applied", **edit)
    hub.edit(**edit)


def test_what_upstream_has_no_need_to_apply_is_not_awaited(hub, cluster):
    with cluster.asleep("Hub"):
        hub.fails("has not applied", hub={"values": {"replicaCount": 3}})
        hub.edit(hub={"values": {"enableSyncLabels": False}, "featureGates": {"ResourceCleanup": True}})
    hub.stack.refresh()
    assert hub.stack.preview(hub.config()) == {}


@long
def test_a_dead_spokes_add_on_holds_up_no_edit_that_does_not_need_it(hub, cluster):
    hub.edit(**probe())
    name = cluster.api.get(EDGE)["status"]["managedClusterName"]
    cluster.set_fault("ManagedClusterAddOn/probe", "no lease")
    cluster.api.patch(CLUSTER_ADD_ON.ref("probe", name), {"status": {"conditions": None}}, status=True)
    edit = of_edge(cleanupConfig={"purgeAgentNamespace": True})
    hub.fails("probe is not available: no lease", **edit)
    for is_there in (False, True):
        managed = cluster.api.get(kinds.MANAGED_CLUSTER.ref(name))
        Simulator(cluster).set_status(
            managed, conditions=[status_condition(managed, kinds.AVAILABLE, is_there, "Lease")]
        )
        hub.edit(**edit)
    cluster.set_fault("ManagedClusterAddOn/probe", None)


def test_an_upgrade_takes_a_hub_add_on_off_the_spokes_and_puts_it_back(hub, cluster):
    hub.edit(hub={"hubAddOns": [{"name": POLICY}, {"name": "argocd"}]}, **of_edge(addOns=[POLICY]))
    way_out = f"{POLICY}: .*runs on edge-.*take it out of every spoke's `addOns`"
    with pytest.raises(Failure, match=way_out):
        hub.stack.preview(hub.config(bundleVersion="v1.2.0"))

    theirs = cluster.api.apply(CLUSTER_ADD_ON.new(POLICY, "default", spec={}), manager="someone")
    with pytest.raises(Failure, match=f"{POLICY}: .*runs on default.*delete"):
        hub.stack.preview(hub.config(bundleVersion="v1.2.0", **of_edge(addOns=[])))
    cluster.api.delete(Ref.of(theirs))

    # The upgrade has begun already, as the first release let it.
    cluster.api.patch(THE_HUB, {"spec": {"clusterManager": {"source": {"bundleVersion": "v1.2.0"}}}})
    until_phase(cluster, THE_HUB, "Unhealthy")
    with pytest.raises(Failure, match=way_out):
        hub.stack.preview(hub.config(bundleVersion="v1.2.0"))
    with cluster.asleep("Hub"):
        for _ in range(2):
            with pytest.raises(Failure, match=f"gave up waiting for ocm-fleet-hub.*\n.*addons for {POLICY}"):
                hub.stack.up(hub.config(bundleVersion="v1.2.0", timeoutSeconds=4, **of_edge(addOns=[])))
    hub.edit(bundleVersion="v1.2.0", **of_edge(addOns=[]))
    assert image(cluster).endswith(":v1.2.0")
    configured = {"configName": POLICY, "deploymentConfig": {"agentInstallNamespace": "policies"}}
    hub.edit(bundleVersion="v1.2.1", **of_edge(addOns=[configured]))
    dropped = {"hub": {"hubAddOns": [], "removeAddOns": [POLICY, "argocd"]}, **of_edge(addOns=[])}
    with pytest.raises(Failure, match=f"{POLICY}: has a `deploymentConfig` on edge-"):
        hub.stack.preview(hub.config(**dropped))
    hub.edit(**of_edge(addOns=[POLICY]))
    hub.edit(**dropped)
    assert cluster.api.get(kinds.ADD_ON.ref(POLICY)) is None


def test_a_registry_with_a_port_is_pinned_upgraded_and_left_again(hub, cluster):
    hub.edit(registry=f"{REGISTRY}/ocm", bundleVersion="v1.2.1")
    with cluster.asleep("Klusterlet"), pytest.raises(Failure, match=r"edge: .*has not applied"):
        hub.stack.up(hub.config(bundleVersion="v1.3.0", timeoutSeconds=4))
    hub.edit(bundleVersion="v1.3.0")
    assert image(cluster) == f"{REGISTRY}/ocm/registration:v1.3.0"
    overrides = dig(cluster.api.get(EDGE), "spec", "klusterlet", "values", "images", "overrides")
    assert overrides["workImage"] == f"{REGISTRY}/ocm/work:v1.3.0"
    hub.stack.refresh()
    assert hub.stack.preview(hub.config()) == {}

    hub.edit(registry="mirror.example.com/ocm")
    assert image(cluster) == "mirror.example.com/ocm/registration:v1.3.0"
    assert cluster.api.get(THE_HUB)["spec"]["clusterManager"]["source"]["bundleVersion"] == "v1.3.0"


def test_an_agent_that_may_not_upgrade_its_klusterlet_gets_the_way_out(hub, cluster):
    cluster.set_fault("Spoke/edge", 'clusterroles.rbac.authorization.k8s.io "klusterlet" is forbidden')
    edit = of_edge(klusterlet={"values": {"replicaCount": 3}})
    with pytest.raises(Failure, match="run `clusteradm upgrade klusterlet`"):
        hub.stack.up(hub.config(**edit, timeoutSeconds=3))
    cluster.set_fault("Spoke/edge", None)
    hub.edit(**edit)


def test_up_recovers_from_a_destroy_that_stopped_after_the_hub(hub, cluster, capsys):
    order = [*hub.stack.state]
    last = next(index for index, urn in enumerate(order) if urn.endswith("::ocm-fleet-hub"))
    hub.stack._delete([urn for urn in order[last:] if "ocm-fleet" in urn.rpartition("::")[2]], {}, False)
    assert not cluster.api.serves(kinds.ADD_ON)
    capsys.readouterr()
    hub.edit()
    assert "AddOnTemplate fleetconfig-controller-agent" in capsys.readouterr().err
    assert cluster.api.get(EDGE)["status"]["phase"] == "Running"
