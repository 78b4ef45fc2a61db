"""The chart route: on Harvester, through the real Pulumi CLI."""

import json

from pydantic import SecretStr

from metalfleet.components.rancher import agent, kinds, web
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import DEPLOYMENT, NAMESPACE, SECRET, condition, encode, secret_text
from metalfleet.sandbox.processes import free_port
from support.rancher_vcluster import (
    ETCD_CLAIM,
    PASSWORD,
    give_keys_to_the_service,
    keys_of,
    settings,
    virtual_cluster,
)
from support.settings import on

VARIABLE = {"name": "AUDIT_TOKEN", "value": SecretStr("s3cret-audit-token")}


def test_the_whole_life_on_harvester(sandbox, start_cluster, new_project):
    host, project = start_cluster("harvester"), new_project()
    content = {"users": [{"username": "ada", "password": SecretStr("a-long-password")}]}
    base = settings(hostname="rancher.invalid", splitDns=True, port=free_port(), importHarvester=True)
    base |= {"vcluster": {"backingStore": "etcd"}, "values": {"extraEnv": [VARIABLE]}}

    def config(**keys):
        return {**on(sandbox, harvester=host), "rancherVcluster": settings(base, content=content, **keys)}

    shown = project.preview(config(), "--diff")
    for part in ("rancher-vcluster/cattle-system/rancher", "rancher.invalid", "cert-manager", "user ada"):
        assert part in shown
    assert host.api.get(NAMESPACE.ref(RELEASE)) is None

    shown += project.up()
    outputs, inner = project.outputs()[RELEASE], virtual_cluster(sandbox, host, ETCD_CLAIM).api
    assert web.download(f"{outputs['url']}/ping", outputs["ca"], "127.0.0.1") == "pong"
    record = inner.get(kinds.MANAGEMENT_CLUSTER.ref(outputs["harvesterId"]))
    assert condition(record, "Connected")["status"] == "True"
    assert host.events("registration") == ["verified"]
    shown += project.state()
    assert PASSWORD not in shown
    token = VARIABLE["value"].get_secret_value()
    shown += json.dumps(inner.list(DEPLOYMENT))
    assert token not in shown
    assert encode(token) not in shown
    assert (
        secret_text(inner.get(SECRET.ref("rancher-extra-environment", "cattle-system")), "AUDIT_TOKEN")
        == token
    )
    assert kubeconfig.select(outputs["kubeconfig"], None)[1]["token"] not in shown
    assert project.changes() == []
    as_a_list = config() | {"rancherVcluster": [config(name="main")["rancherVcluster"]]}
    assert {step["op"] for step in project.changes(as_a_list)} <= {"update"}

    users = json.dumps([user["metadata"]["uid"] for user in inner.list(kinds.USER)])
    keys = keys_of(host)
    project.up(config(enabled=False))
    assert host.api.get(DEPLOYMENT.ref(RELEASE, RELEASE)) is None
    project.up(config())
    assert json.dumps([user["metadata"]["uid"] for user in inner.list(kinds.USER)]) == users
    assert agent.server(host.api) == outputs["url"]

    give_keys_to_the_service(host)
    project.destroy()
    assert host.api.get(DEPLOYMENT.ref(RELEASE, RELEASE)) is None
    assert harvesters.registration_url(host.api) == ""
    assert host.api.get(ETCD_CLAIM)
    assert json.dumps([user["metadata"]["uid"] for user in inner.list(kinds.USER)]) == users
    assert keys_of(host) == keys
    assert record["status"]["driver"] == "rke2"
    assert virtual_cluster(sandbox, host, ETCD_CLAIM).events("system-agent/harvester") == []
