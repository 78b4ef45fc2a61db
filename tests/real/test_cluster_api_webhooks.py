"""What Cluster API's real core webhooks make of the objects that metalfleet writes."""

import pytest

from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.objects import cluster_objects
from metalfleet.components.self_managed_rancher.args import SelfManagedRancherArgs
from metalfleet.kube.client.api import ApiError
from metalfleet.kube.objects import NAMESPACE, Ref, dig, merge
from metalfleet.sandbox.served import upstream
from support.examples import EXAMPLES, decrypted
from support.real_cluster_api import UNSIMULATED, start_manager
from support.self_managed_rancher import config

pytestmark = [pytest.mark.long, pytest.mark.skipif(not upstream(), reason="needs upstream's CRDs")]

POOLS = [{"name": "more", "replicas": 2}, {"name": "p" * 24, "replicas": 0, "maxSurge": 0}]
SETTINGS = {
    **{
        file.stem: settings
        for file in EXAMPLES
        if (settings := decrypted(file).get("metalfleet:selfManagedRancher"))
    },
    "the longest names": config(clusterName="c" * 24, namespace="n" * 63)["selfManagedRancher"],
}


@pytest.fixture(scope="module")
def api(start_cluster):
    cluster = start_cluster(simulate=False, unsimulated=UNSIMULATED)
    start_manager(cluster)
    return cluster.api


def core_objects(api, settings):
    """With more pools, as some examples have none."""
    args = SelfManagedRancherArgs.model_validate(
        settings | {"workers": [*settings.get("workers", ()), *POOLS]}
    )
    api.apply(NAMESPACE.new(args.namespace))
    objects = (obj for members in cluster_objects(args) for member in members.values() for obj in member)
    return [obj for obj in objects if obj["apiVersion"] == kinds.CLUSTER.api_version]


@pytest.mark.parametrize("name", SETTINGS)
def test_they_accept_each_object_and_change_no_declared_field(api, name):
    objects = core_objects(api, SETTINGS[name])
    assert {Ref.of(obj).type for obj in objects} >= {kinds.CLUSTER, kinds.MACHINE_DEPLOYMENT}
    for obj in objects:
        admitted = api.apply(obj, dry_run=True)
        assert merge(admitted, obj) == admitted


def test_both_kinds_of_webhook_are_asked_about_a_pool(api):
    pool = core_objects(api, config()["selfManagedRancher"])[-1]

    def admitted(version):
        edit = {"spec": {"template": {"spec": {"version": version}}}}
        return dig(api.apply(merge(pool, edit), dry_run=True), "spec", "template", "spec", "version")

    assert admitted("1.35.5") == "v1.35.5"
    with pytest.raises(ApiError, match=r"denied the request.*must be a valid semantic version"):
        admitted("newest")
