"""The release's Rancher in a vcluster with etcd: its keys were the Service's, and a secret was in clear."""

import json

import pytest
from pydantic import SecretStr

from metalfleet.components.rancher import kinds
from metalfleet.sandbox.processes import free_port
from support.rancher_vcluster import ETCD_CLAIM, keys_of, settings, virtual_cluster
from support.settings import on

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]


@pytest.fixture
def host(stack):
    return stack.start_clusters("harvester")["harvester"]


@pytest.fixture
def config(stack, sandbox, host):
    values = {"extraEnv": [{"name": "TOKEN", "value": SecretStr("s3cret-token")}]}
    base = settings(port=free_port(), importHarvester=True, vcluster={"backingStore": "etcd"}, values=values)

    def build(**keys):
        return {**on(sandbox, harvester=host), "rancherVcluster": settings(base, **keys)}

    stack.up(build())
    stack.hand_over()
    return build


def test_destroy_before_any_up_keeps_the_keys(stack, config, sandbox, host):
    keys, inner = keys_of(host), virtual_cluster(sandbox, host, ETCD_CLAIM)
    assert "s3cret-token" in json.dumps(inner.api.get(kinds.SERVER))
    assert inner.events("system-agent/harvester") == ["installed"]
    said = "\n".join(each["effect"] for each in stack.review()["consequences"])
    for phrase in (
        "restarts to read the secrets",
        "has taken over the system agent",
        "is tied to its volume",
    ):
        assert phrase in said
    stack.check_destroy()
    assert keys
    assert keys_of(host) == keys


def test_a_stop_before_any_other_up_keeps_the_keys(stack, config, host):
    keys = keys_of(host)
    stack.up(config(enabled=False))
    assert keys
    assert keys_of(host) == keys
