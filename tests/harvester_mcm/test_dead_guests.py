"""Apps on a guest that stops answering."""

from unittest import mock

import pytest

from metalfleet.components.apps import leftovers
from metalfleet.kube.objects import CONFIG_MAP
from support.apps import banner
from support.harvester_mcm import guest, provisioning_cluster, settings


@pytest.mark.long
def test_a_dead_guest_blocks_no_other_cluster_and_leaves_with_its_apps(stack, config, sandbox, rancher):
    def up(*workloads, guests=("web",)):
        apps = {"clusters": [*guests, "mgmt"], "workloads": [*workloads]}
        made = (guest(name, protect=False) for name in guests)
        with mock.patch.object(leftovers, "saved_resources", stack.saved):
            stack.up(config(settings(*made)) | {"apps": apps})

    def text(cluster):
        found = cluster.api.get(CONFIG_MAP.ref("banner", "shop"))
        return found and found["data"]["text"]

    up(banner("shop"))
    [inside] = [each for each in sandbox.clusters() if each.name.startswith("guest-web")]
    assert text(inside) == "open"

    inside.stop()
    up(banner("shop", "closed"))
    assert (text(rancher), [*stack.deferred()]) == ("closed", ["web"])
    up()
    assert (text(rancher), [*stack.deferred()]) == (None, ["web"])
    up(guests=())
    assert (provisioning_cluster(rancher, "web"), stack.deferred()) == (None, {})
