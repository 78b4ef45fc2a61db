"""The hub's CA, the drain and the withdrawn login, on a hub whose certificate covers its `apiServer`."""

import pulumi
import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog.sources import Sources
from metalfleet.components import OcmFleet, OcmFleetArgs
from metalfleet.components.ocm_fleet import kinds
from metalfleet.components.ocm_fleet.kinds import HUB, MANIFEST_WORK, SPOKE
from metalfleet.kube import Cluster
from metalfleet.kube.objects import DEPLOYMENT, Ref, dig, merge
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.stacks.mock_run import run_with_mocks
from support.ocm_fleet import HUB_URL, PEM, fleet, rendered, spoke
from support.settings import on
from support.tunnel import tunnel

THE_HUB, ITSELF = HUB.ref("hub", "ocm-hub"), SPOKE.ref("hub-as-spoke", "ocm-spoke-hub-as-spoke")
WORK = {"workload": {"manifests": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}]}}


@pytest.fixture
def hub(start_cluster, sandbox):
    cluster = start_cluster(names=["hub.example.com", "second.example.com"])
    yield cluster
    sandbox.remove(cluster.name)


@pytest.fixture
def dialled(hub, start_cluster, sandbox, monkeypatch):
    """`proxy` has a certificate for its name from another CA, and `alias` leads to the hub under a wrong name."""
    proxy = start_cluster(simulate=False, names=["proxy.example.com"])
    routes = {"hub": hub, "second": hub, "alias": hub, "proxy": proxy}
    with tunnel(monkeypatch, {f"{name}.example.com": each for name, each in routes.items()}) as asked:
        yield asked
    sandbox.remove(proxy.name)


def without_ca(sandbox, cluster, *spokes, **settings):
    base = {"hub": {"ca": None, "protect": False}, "timeoutSeconds": 120}
    return on(sandbox, mgmt=cluster) | fleet(*spokes, **merge(base, settings))


def looks_inside(spoke):
    return dig(spoke, "spec", "klusterlet", "forceInternalEndpointLookup", default=False)


def test_a_hub_gets_its_ca_and_a_drain_that_would_hang_deletes_nothing(new_project, sandbox, hub, dialled):
    api, project = hub.api, new_project()
    elsewhere = {"apiServer": "https://proxy.example.com"}
    shown = project.up(without_ca(sandbox, hub, hub=elsewhere), fails=True)
    assert "hub.ca: is required" in shown
    assert "https://proxy.example.com has another certificate" in shown
    assert not api.list(DEPLOYMENT, "fleetconfig-system")

    shown = project.up(without_ca(sandbox, hub, spoke("a", cleanupConfig={"forceClusterDrain": True})))
    assert api.get(THE_HUB)["spec"]["ca"] == hub.ca
    assert "unverified" not in shown

    namespace = api.list(SPOKE)[0]["status"]["managedClusterName"]
    Simulator(hub).serve([Served(kinds.WORK_REPLICA_SET, "manifestworkreplicasets")])
    api.apply(kinds.WORK_REPLICA_SET.new("shop", "default", spec={"placementRefs": [{"name": "p"}]}))
    placed = {"work.open-cluster-management.io/manifestworkreplicaset": "default.shop"}
    api.apply(MANIFEST_WORK.new("shop", namespace, labels=placed, spec=WORK))
    by_hand = api.apply(MANIFEST_WORK.new("by-hand", namespace, spec=WORK))
    dialled.clear()
    shown = project.up(without_ca(sandbox, hub, timeoutSeconds=20), fails=True)
    assert f"a: still runs ManifestWork {namespace}/by-hand, which a drain would leave" in shown
    assert len(api.list(MANIFEST_WORK)) == 2
    assert not dig(api.list(SPOKE)[0], "metadata", "deletionTimestamp")
    assert api.get(THE_HUB)["spec"]["ca"] == hub.ca
    assert not dialled

    api.delete(Ref.of(by_hand))
    project.up(without_ca(sandbox, hub))
    assert hub.events("Spoke/a") == ["lost shop", "unjoined"]


def test_the_ca_is_verified_once_its_cluster_exists_and_then_stays(direct, sandbox, hub, dialled, capsys):
    def program(kubeconfig=None, **settings):
        def declare():
            given = pulumi.Output.from_input(kubeconfig or hub.kubeconfig.read_text())
            cluster = Cluster("made", kubeconfig=given, sources=Sources(str(sandbox.bundle)))
            base = {"hub": {"apiServer": HUB_URL}, "hubAsSpoke": True}
            OcmFleet("fleet", OcmFleetArgs.model_validate(merge(base, settings)), cluster=cluster)

        return declare

    def moved(host):
        return program(hub={"apiServer": f"https://{host}.example.com", "movedFrom": HUB_URL})

    assert direct.preview(program(pulumi.output.UNKNOWN))["fleet-hub"] == "create"
    assert not dialled
    for host, reason in {"alias": "Hostname mismatch", "silent": "does not answer from here"}.items():
        with pytest.raises(Failure, match=f"hub.ca: is required.*{reason}.*Set it to the PEM text"):
            direct.preview(moved(host))

    direct.up(program())
    assert (hub.api.get(THE_HUB)["spec"]["ca"], looks_inside(hub.api.get(ITSELF))) == (hub.ca, True)
    direct.refresh()
    assert direct.preview(program()) == {}
    with pytest.raises(Failure, match=r"hub\.apiServer: .*another certificate.*`ca` cannot change"):
        direct.preview(moved("proxy"))
    with pytest.raises(Failure, match=r"hub: `spec\.ca` cannot change"):
        direct.preview(program(hub={"ca": PEM}))
    assert "fleet-hub" in direct.preview(moved("second"))

    outside = {"name": "hub-as-spoke", "klusterlet": {"forceInternalEndpointLookup": False}}
    with pytest.raises(Failure, match="forceInternalEndpointLookup` cannot change"):
        direct.preview(program(spokes=[outside]))
    # Naming the CA changes the default for hub-as-spoke, which has joined already.
    direct.up(program(hub={"ca": hub.ca}))
    assert looks_inside(hub.api.get(ITSELF))

    # As the first release left a Hub.
    hub.api.patch(THE_HUB, {"spec": {"ca": None}})
    dialled.clear()
    capsys.readouterr()
    direct.up(program(spokes=[spoke("new")]))
    assert "notice: new: joins unverified" in capsys.readouterr().err
    assert "ca" not in hub.api.get(THE_HUB)["spec"]
    assert not dialled


@pytest.mark.parametrize(("ca", "inside"), [(None, True), (PEM, False)])
def test_hub_as_spoke_dials_the_address_that_a_given_ca_is_for(ca, inside):
    assert looks_inside(rendered(fleet(hubAsSpoke=True, hub={"ca": ca}), "Spoke")["hub-as-spoke"]) is inside


def test_the_callers_protection_reaches_every_resource():
    def program():
        args = OcmFleetArgs.model_validate({"hub": {"protect": False}})
        opts = pulumi.ResourceOptions(protect=True)
        OcmFleet("fleet", args, cluster=Cluster("hub", kubeconfig="absent"), opts=opts)

    ours = [each for each in run_with_mocks(program) if "OcmFleet" in each.urn]
    assert "fleet-removal" in [each.name for each in ours]
    assert [each.name for each in ours if not each.protect] == []
