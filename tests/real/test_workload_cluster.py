"""A workload cluster's life under Cluster API's real core manager and webhooks. The tests build on each other.

The RKE2 and Docker providers and the Nodes are played, and Turtles and Rancher are simulated.
"""

from types import SimpleNamespace

import pytest

from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.settling import require_settled
from metalfleet.kube.client.polling import until
from metalfleet.kube.objects import NODE, SECRET, Ref, dig, merge
from metalfleet.sandbox.served import upstream
from support.direct import DirectStack
from support.rancher import eventually, run_rancher
from support.real_cluster_api import KINDS, UNSIMULATED, start_manager
from support.real_played_providers import PlayedProviders
from support.settings import on
from support.workload_cluster import virtual

pytestmark = [pytest.mark.long, pytest.mark.skipif(not upstream(), reason="needs upstream's CRDs")]

POOL = {"name": "apps", "replicas": 3}
SHOP = kinds.CLUSTER.ref("shop", "workload-clusters")


@pytest.fixture(scope="module")
def site(sandbox, start_cluster):
    manager, workload = start_cluster("capi", unsimulated=UNSIMULATED), start_cluster("edge")
    start_manager(manager, workload)
    run_rancher(manager)
    eventually(lambda: manager.api.serves(kinds.CAPI_PROVIDER))
    cluster = virtual(
        "shop", workers=[POOL], healthChecks={"replace": True}, secrets={"login": {"token": "s3cret"}}
    )
    config = on(sandbox, mgmt=manager) | {"workloadCluster": cluster}
    with PlayedProviders(manager, workload):
        yield SimpleNamespace(api=manager.api, workload=workload, stack=DirectStack(sandbox), config=config)


def up(site, **settings):
    site.config = merge(site.config, {"workloadCluster": settings})
    site.stack.up(site.config)


def workers(site):
    return sorted(Ref.of(each).name for each in site.api.list(kinds.MACHINE, labels=kinds.POOL_NAME))


def test_it_is_built_and_what_the_manager_adds_is_no_drift(site):
    up(site)
    require_settled(site.api, SHOP)
    assert len(workers(site)) == 3
    site.stack.refresh()
    assert site.stack.preview(site.config) == {}


def test_the_machine_that_is_named_leaves(site):
    # Left to itself, the manager takes the first by name.
    *staying, last = workers(site)
    up(site, workers=[POOL | {"replicas": 2, "leaving": [last]}])
    assert workers(site) == staying


def test_a_pool_is_replaced_with_no_other_edit(site):
    before = workers(site)
    up(site, workers=[POOL | {"replicas": 2, "replaceMachines": 1}])
    assert len(workers(site)) == 2
    assert {*workers(site)}.isdisjoint(before)


def test_the_health_checks_find_their_machines_and_replace_a_dead_one(site):
    def counts():
        return [dig(each, "status", "expectedMachines") for each in site.api.list(kinds.HEALTH_CHECK)]

    eventually(lambda: counts() == [1, 2])
    dead, alive = workers(site)
    silent = {"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    site.workload.api.patch(NODE.ref(dead), {"status": {"conditions": [silent]}}, status=True)
    eventually(lambda: dead not in workers(site))
    until("the cluster to settle", 120, lambda: require_settled(site.api, SHOP))
    assert alive in workers(site)


def test_destroy_takes_every_machine_down_and_leaves_no_object(site):
    del site.config["workloadCluster"]["secrets"]
    up(site, deletionProtection=False)
    site.stack.destroy()
    events = [event.split() for event in site.workload.events("machines")]
    created, destroyed = (
        sorted(name for was, name in events if was == verb) for verb in ("created", "destroyed")
    )
    assert created == destroyed
    eventually(
        lambda: (
            not [each for kind in (*KINDS.values(), SECRET) for each in site.api.list(kind, SHOP.namespace)]
        )
    )
