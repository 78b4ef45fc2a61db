"""Upstream's own CRDs take every object of every provider, with no field dropped."""

import pytest
from pydantic import SecretStr

from metalfleet.components.self_managed_rancher.objects import cluster_objects
from metalfleet.kube.objects import NAMESPACE, Ref, mapped
from metalfleet.sandbox.served import Served, upstream
from metalfleet.sandbox.simulator import Simulator
from support.self_managed_rancher import INFRASTRUCTURE, config
from support.settings import environment

pytestmark = pytest.mark.skipif(not upstream(), reason="it takes upstream's CRDs; set METALFLEET_UPSTREAM")


@pytest.fixture(scope="module")
def cluster(start_cluster):
    cluster = start_cluster(simulate=False)
    cluster.api.apply(NAMESPACE.new("self-managed"))
    return cluster


@pytest.mark.parametrize("provider", INFRASTRUCTURE)
def test_a_strict_dry_run_passes(cluster, provider):
    settings = config(provider, controlPlane={"replicas": 1}, workers=[{"name": "apps", "replicas": 1}])
    [args] = environment(settings).of_key("selfManagedRancher")
    objects = [obj for members in cluster_objects(args) for member in members.values() for obj in member]
    custom = {kind for obj in objects if not cluster.api.serves(kind := Ref.of(obj).type)}
    table = [Served(kind, f"{kind.kind.lower()}s") for kind in custom]
    for each in table:
        assert "properties" in each.crd()["spec"]["versions"][-1]["schema"]["openAPIV3Schema"], each.kind
    Simulator(cluster).serve(table)
    for obj in mapped(objects, lambda value: "x" if isinstance(value, SecretStr) else value):
        cluster.api.apply(obj, dry_run=True)
