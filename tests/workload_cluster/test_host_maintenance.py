"""A host that a workload cluster has claimed goes out for repair and comes back. The tests build on each other."""

from contextlib import ExitStack

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds, nodes
from metalfleet.components.cluster_api.settling import require_settled
from metalfleet.components.common.metal3 import HOST, MAINTENANCE
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import Ref, annotation, label, merge
from metalfleet.sandbox.simulator import status_condition
from metalfleet.sandbox.systems import metal3_hosts
from support.direct import DirectStack
from support.nodes import PlayedNodes
from support.rancher import eventually, run_rancher
from support.settings import on
from support.workload_cluster import on_metal, pool, site

pytestmark = pytest.mark.timeout(900)
SHOP = kinds.CLUSTER.ref("shop", "metal3")
APPS = {"name": "apps", "replicas": 1, "machine": {"hostSelector": {"role": "apps"}}}
HOSTS = pool("shop", 4, labels={"role": "server"}) + pool("apps", 2, labels={"pool": "shop", "role": "apps"})
SETTINGS = on_metal("shop", controlPlane={"machine": {"hostSelector": {"role": "server"}}}, workers=[APPS])
NEW_WORKERS = {
    "workers": [merge(APPS, {"machine": {"image": {"url": "https://images.example.com/next.raw"}}})]
}


class Site:
    def __init__(self, sandbox, manager):
        self.sandbox, self.manager, self.api, self.stack = sandbox, manager, manager.api, DirectStack(sandbox)
        self.stack.up(self.config())
        claimed = {label(each.host, "role"): each for each in nodes.nodes(self.api, SHOP)}
        self.server, self.worker = claimed["server"], claimed["apps"]
        [self.workload] = (each for each in sandbox.clusters() if each.name.startswith("capi-shop"))
        server, worker = (each.machine["status"]["nodeRef"] for each in (self.server, self.worker))
        self.node, self.nodes = worker["name"], PlayedNodes(self.workload, "shop", [server, worker], [server])

    def config(self, out=None, consent=False, **edits):
        taken = {"maintenance": True, "allowQuorumLoss": consent}
        hosts = [each | taken if out and each["name"] == out.name else each for each in HOSTS]
        return on(self.sandbox, mgmt=self.manager) | site(merge(SETTINGS, edits), hosts)

    def marks(self, node):
        machine = self.api.get(Ref.of(node.machine))
        return annotation(machine, MAINTENANCE), annotation(machine, "cluster.x-k8s.io/skip-remediation")

    def machines(self):
        return {Ref.of(each.machine) for each in nodes.nodes(self.api, SHOP)}


@pytest.fixture(scope="module")
def shop(sandbox, start_cluster):
    run_rancher(manager := start_cluster("capi"))
    eventually(lambda: manager.api.serves(kinds.CAPI_PROVIDER))
    return Site(sandbox, manager)


def test_a_worker_is_drained_and_a_rollout_in_the_same_edit_does_not_begin(shop):
    before, refused = shop.machines(), f"{shop.worker.name}, which is in maintenance"
    reboots = shop.api.apply(kinds.REMEDIATION.new(Ref.of(shop.worker.machine).name, "metal3"))
    with pytest.raises(Failure, match=refused):
        shop.stack.up(shop.config(shop.worker, **NEW_WORKERS))
    shop.stack.up(shop.config(shop.worker))
    assert (shop.nodes.is_cordoned(shop.node), shop.nodes.has_pod(shop.node)) == (True, False)
    assert shop.marks(shop.worker) == (shop.worker.name, "metalfleet")
    assert shop.api.get(HOST.ref(shop.worker.name, "metal3"))["status"]["operationalStatus"] == "detached"
    for edit in (NEW_WORKERS, {"replaceMachines": 1}, {"workers": [APPS | {"replicas": 0}]}):
        with pytest.raises(Failure, match=refused):
            shop.stack.preview(shop.config(shop.worker, **edit))
    assert (shop.machines(), shop.api.get(Ref.of(reboots))) == (before, None)


def test_other_edits_go_through_while_the_worker_is_switched_off(shop):
    metal3_hosts.switch(shop.manager, shop.worker.name, on=False)
    shop.nodes.boot(shop.node, ready="Unknown")
    workers = kinds.MACHINE_DEPLOYMENT.ref("shop-apps", "metal3")

    def report(ref, **conditions):
        found = [status_condition(shop.api.get(ref), key, value, "Node") for key, value in conditions.items()]
        shop.api.patch(ref, {"status": {"conditions": found}}, status=True)

    # The simulator takes every Node for ready, so this is what Cluster API would report.
    with ExitStack() as held:
        for kind in (kinds.CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT, kinds.MACHINE):
            held.enter_context(shop.manager.asleep(kind.kind))
        shop.api.patch(workers, {"status": {"readyReplicas": 0}}, status=True)
        report(Ref.of(shop.worker.machine), Ready=False)
        report(SHOP, Available=False, ControlPlaneAvailable=True, ControlPlaneInitialized=True)
        shop.stack.up(shop.config(shop.worker, labels={"tier": "gold"}, timeoutSeconds=60))
        assert shop.api.get(workers)["status"]["readyReplicas"] == 0

        report(Ref.of(shop.server.machine), Ready=False)
        with pytest.raises(Pending, match="is not available"):
            require_settled(shop.api, SHOP)
        report(Ref.of(shop.server.machine), Ready=True)
    assert not metal3_hosts.is_on(shop.manager, shop.worker.name)


def test_it_comes_back_as_the_same_machine_once_a_remediation_has_finished(shop, capsys):
    before, events = shop.machines(), len(shop.manager.events(shop.worker.name))
    shop.nodes.boot(shop.node)
    host, power_off = HOST.ref(shop.worker.name, "metal3"), "reboot.metal3.io/metal3-remediation-1"
    shop.api.patch(host, {"metadata": {"annotations": {power_off: "{}"}}}, manager="capm3")
    with pytest.raises(Failure, match="being remediated"):
        shop.stack.up(merge(shop.config(), {"bareMetal": {"timeoutSeconds": 12}}))
    assert "is first switched off and on" in capsys.readouterr().err
    assert shop.nodes.is_cordoned(shop.node)
    shop.api.patch(host, {"metadata": {"annotations": {power_off: None}}}, manager="capm3")
    shop.stack.up(shop.config())
    eventually(lambda: metal3_hosts.is_on(shop.manager, shop.worker.name))
    assert shop.manager.events(shop.worker.name)[events:] == ["powered on"]
    assert (shop.marks(shop.worker), shop.nodes.is_cordoned(shop.node)) == ((None, None), False)
    assert shop.machines() == before
    assert shop.stack.preview(shop.config(**NEW_WORKERS))


def test_the_only_server_takes_consent_and_then_its_control_plane_keeps_its_size(shop):
    with pytest.raises(Failure, match="cluster shop would lose its etcd quorum"):
        shop.stack.preview(shop.config(shop.server))
    shop.stack.up(shop.config(shop.server, consent=True))
    with pytest.raises(Failure, match=f"cannot change its size while {shop.server.name} is in maintenance"):
        shop.stack.preview(shop.config(shop.server, consent=True, controlPlane={"replicas": 3}))
