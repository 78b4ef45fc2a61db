"""A Rancher whose hostname does not resolve is still asked, by its address."""

import pytest

from metalfleet.components.rancher import handle, kinds
from metalfleet.kube.apply.lifecycle import rollout
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import SERVICE
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.systems.rancher_imports import INGRESS
from support.harvester_mcm import settings
from support.rancher import eventually, run_rancher
from support.settings import on


def test_it_is_asked_at_its_ingress_or_its_service_and_never_passed_over(cluster, capsys):
    def verify():
        handle.is_ready(cluster.api, handle.Expected(verify=True))

    run_rancher(cluster, hostname="rancher.invalid")
    eventually(lambda: rollout(cluster.api.get(kinds.WEBHOOK)).done)
    cluster.set_fault("Ingress/rancher", "down")
    with pytest.raises(Pending, match=r"does not resolve, and at 127\.0\.0\.1, .* answers 503"):
        verify()
    cluster.set_fault("Ingress/rancher", None)
    verify()
    assert "answers at 127.0.0.1, but rancher.invalid does not resolve" in capsys.readouterr().err

    cluster.api.delete(INGRESS)
    with pytest.raises(Pending, match=r"publishes no address for it.* `verifyUrl: false`"):
        verify()

    service = SERVICE.ref("rancher", kinds.SYSTEM_NAMESPACE)
    spec = {"type": "LoadBalancer", "ports": [{"port": 443}]}
    cluster.api.apply(SERVICE.new(service.name, service.namespace, spec=spec))
    cluster.api.patch(service, {"status": {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}}, status=True)
    verify()


def test_a_harvesters_own_rancher_is_asked_at_the_vip(sandbox, start_cluster, direct, capsys):
    embedded = {"serverUrl": f"https://harvester.invalid:{free_port()}", "forceUnsupported": True}
    value = settings(manager="embedded", embedded=embedded, uiExtension={"existing": True})
    direct.up({**on(sandbox, harvester=start_cluster("harvester")), "harvesterMcm": value})
    assert "answers at 127.0.0.1, but harvester.invalid does not resolve" in capsys.readouterr().err
