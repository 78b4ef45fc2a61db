"""The chart route on a cluster that is no Harvester.

It is one life story, with the user's own certificate, data in etcd, and the host as an ordinary import.
"""

import pytest
import trustme
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import agent, web
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, VOLUME_CLAIM, Ref
from metalfleet.sandbox.processes import free_port
from support.direct import DirectStack
from support.rancher_vcluster import give_keys_to_the_service, keys_of, settings, virtual_cluster
from support.settings import on

ETCD_CLAIM = VOLUME_CLAIM.ref(f"data-{RELEASE}-etcd-0", "management")


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def config(sandbox, cluster, authority):
    issued = authority.issue_cert("rancher.localhost")
    tls = {
        "source": "secret",
        "certificate": issued.cert_chain_pems[0].bytes().decode(),
        "key": SecretStr(issued.private_key_pem.bytes().decode()),
        "ca": authority.cert_pem.bytes().decode(),
    }
    vcluster = {"backingStore": "etcd", "namespace": "management"}
    base = {"port": free_port(), "tls": tls, "vcluster": vcluster, "content": {"imports": ["mgmt"]}}
    return lambda **keys: {**on(sandbox, mgmt=cluster), "rancherVcluster": settings(base, **keys)}


@pytest.fixture(scope="module")
def stack(sandbox):
    return DirectStack(sandbox)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"route": "addon"}, "not a Harvester, so it has no addons"),
        ({"importHarvester": True}, "importHarvester: the host is not a Harvester"),
        ({"splitDns": True}, "ingressAddress: is required"),
        ({"hostname": "rancher.invalid"}, "IN A <ingress address>"),
    ],
    ids=str,
)
def test_what_needs_a_harvester_is_refused(direct, sandbox, cluster, keys, reason):
    with pytest.raises(Failure, match=reason):
        direct.preview({**on(sandbox, mgmt=cluster), "rancherVcluster": settings(keys)})


def test_a_control_plane_that_does_not_start_fails_the_run(stack, config, cluster):
    cluster.set_fault(f"Pod/{RELEASE}", "stall")
    with pytest.raises(Failure, match=r"not ready|deadline|timed out"):
        stack.up(config(timeout=1))
    cluster.set_fault(f"Pod/{RELEASE}", None)


def test_rancher_serves_the_users_certificate(stack, config, sandbox, cluster, authority):
    stack.up(config())

    outputs, inner = stack.outputs[RELEASE], virtual_cluster(sandbox, cluster, ETCD_CLAIM).api
    assert outputs["ca"].strip() == authority.cert_pem.bytes().decode().strip()
    assert web.download(f"{outputs['url']}/ping", outputs["ca"]) == "pong"
    assert inner.get(DEPLOYMENT.ref("cert-manager", "cert-manager")) is None
    assert agent.server(cluster.api) == outputs["url"]
    assert stack.preview(config()) == {}


def test_pitfall_2_a_running_vcluster_is_no_success_while_rancher_does_not_answer(
    stack, config, sandbox, cluster
):
    inner = virtual_cluster(sandbox, cluster, ETCD_CLAIM)
    inner.set_fault("Ingress/rancher", "down")
    with pytest.raises(Failure, match="answers 503"):
        stack.up(config(timeout=3))
    inner.set_fault("Ingress/rancher", None)


def test_pitfall_9_a_new_ca_is_refused_while_agents_trust_the_old(stack, config):
    with pytest.raises(Failure, match="agents trust only the present CA"):
        stack.preview(config(tls={"source": "rancher", "certificate": None, "key": None, "ca": None}))


def test_a_new_node_port_is_followed(stack, config, cluster):
    before = kubeconfig.select(stack.outputs[RELEASE]["kubeconfig"], None)[0]["server"]
    port = 30000 + (int(before.rpartition(":")[2]) + 1) % 2000
    stack.up(config(vcluster={"nodePort": port}))
    assert f"https://127.0.0.1:{port}\n" in stack.outputs[RELEASE]["kubeconfig"]


def test_imported_clusters_keep_their_agents_through_a_stop(stack, config, cluster):
    before = cluster.api.get(agent.AGENT)["metadata"]["uid"]
    stack.up(config(enabled=False))
    stack.up(config())
    assert cluster.api.get(agent.AGENT)["metadata"]["uid"] == before


def test_keys_that_the_service_still_owns_are_not_lost(stack, config, cluster, capsys):
    keys = keys_of(cluster, "management")
    give_keys_to_the_service(cluster, "management")
    with pytest.raises(Failure, match="holds the keys to Rancher's data"):
        stack.destroy()
    stack.up(config(enabled=False))
    assert "is tied to its volume" in capsys.readouterr().err
    assert keys
    assert keys_of(cluster, "management") == keys
    stack.up(config())


def test_destroy_deletes_the_data_when_told_to(stack, config, cluster):
    stack.up(config(storage={"deleteOnRemoval": True}))
    stack.destroy()
    assert cluster.api.get(ETCD_CLAIM) is None
    assert keys_of(cluster, "management") is None
    assert cluster.api.get(NAMESPACE.ref("management"))


def test_a_vcluster_that_was_taken_back_after_its_state_was_lost_can_be_stopped(sandbox, config, cluster):
    DirectStack(sandbox).up(config(content={"imports": []}))
    for kind in (SECRET, VOLUME_CLAIM):
        for obj in cluster.api.list(kind, labels=OWNER):
            cluster.api.patch(Ref.of(obj), {"metadata": {"labels": {OWNER: None}}})
    heir = DirectStack(sandbox)
    heir.up(config(content={"imports": []}, adopt=True))
    assert cluster.api.list(DEPLOYMENT, "management")
    heir.up(config(content={"imports": []}, adopt=True, enabled=False))
    assert not cluster.api.list(DEPLOYMENT, "management")
