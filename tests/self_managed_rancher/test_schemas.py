"""Upstream's own CRDs take every object of every provider, with no field dropped."""

import pytest
from pydantic import SecretStr

from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import fixes
from metalfleet.components.cluster_api.objects import day_two_objects
from metalfleet.kube.objects import NAMESPACE, Ref, mapped
from metalfleet.sandbox.served import Served, upstream
from metalfleet.sandbox.simulator import Simulator
from support.self_managed_rancher import INFRASTRUCTURE, config
from support.settings import environment
from support.workload_cluster import BONDED

pytestmark = pytest.mark.skipif(not upstream(), reason="it takes upstream's CRDs; set METALFLEET_UPSTREAM")


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(simulate=False)
    cluster.api.apply(NAMESPACE.new("self-managed"))
    return cluster


@pytest.mark.parametrize("provider", INFRASTRUCTURE)
def test_a_strict_dry_run_passes(cluster, provider):
    settings = config(provider, controlPlane={"replicas": 1}, workers=[{"name": "apps", "replicas": 1}])
    given = settings["selfManagedRancher"]
    given["healthChecks"] = {"reboot" if provider == "metal3" else "replace": True}
    if provider == "metal3":
        given["workers"][0]["machine"] = {"networks": BONDED}
    [args] = environment(settings).of_key("selfManagedRancher")
    built = day_two_objects(args, Sources(), ["rack1", "rack2"])
    objects = [fixes.as_on(obj, obj) for members in built for member in members.values() for obj in member]
    custom = {kind for obj in objects if not cluster.api.serves(kind := Ref.of(obj).type)}
    table = [Served(kind, f"{kind.kind.lower()}s") for kind in custom]
    for each in table:
        assert "properties" in each.crd()["spec"]["versions"][-1]["schema"]["openAPIV3Schema"], each.kind
    Simulator(cluster).serve(table)
    for obj in mapped(objects, lambda value: "x" if isinstance(value, SecretStr) else value):
        cluster.api.apply(obj, dry_run=True)
