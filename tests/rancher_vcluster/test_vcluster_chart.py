"""The chart route: on Harvester, through the real Pulumi CLI."""

import json

from pydantic import SecretStr

from metalfleet.components.common import harvester as harvesters
from metalfleet.components.common.rancher import agent, kinds, web
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.kube import kubeconfig
from metalfleet.kube.objects import NAMESPACE, STATEFUL_SET, condition
from metalfleet.sandbox.processes import free_port
from support.rancher_vcluster import CLAIM, PASSWORD, settings, virtual_cluster
from support.settings import on


def test_the_whole_life_on_harvester(sandbox, start_cluster, new_project):
    host, project = start_cluster("harvester"), new_project()
    content = {"users": [{"username": "ada", "password": SecretStr("a-long-password")}]}
    base = settings(hostname="rancher.invalid", splitDns=True, port=free_port(), importHarvester=True)

    def config(**keys):
        return {**on(sandbox, harvester=host), "rancherVcluster": settings(base, content=content, **keys)}

    shown = project.preview(config(), "--diff")
    for part in ("rancher-vcluster/cattle-system/rancher", "rancher.invalid", "cert-manager", "user ada"):
        assert part in shown
    assert host.api.get(NAMESPACE.ref(RELEASE)) is None

    shown += project.up()
    outputs, inner = project.outputs()[RELEASE], virtual_cluster(sandbox, host).api
    assert web.download(f"{outputs['url']}/ping", outputs["ca"], "127.0.0.1") == "pong"
    record = inner.get(kinds.MANAGEMENT_CLUSTER.ref(outputs["harvesterId"]))
    assert condition(record, "Connected")["status"] == "True"
    assert host.events("registration") == ["verified"]
    shown += project.state()
    assert PASSWORD not in shown
    assert kubeconfig.select(outputs["kubeconfig"], None)[1]["token"] not in shown
    assert project.changes() == []
    as_a_list = config() | {"rancherVcluster": [config(name="main")["rancherVcluster"]]}
    assert {step["op"] for step in project.changes(as_a_list)} <= {"update"}

    users = json.dumps([user["metadata"]["uid"] for user in inner.list(kinds.USER)])
    project.up(config(enabled=False))
    assert host.api.get(STATEFUL_SET.ref(RELEASE, RELEASE)) is None
    project.up(config())
    assert json.dumps([user["metadata"]["uid"] for user in inner.list(kinds.USER)]) == users
    assert agent.server(host.api) == outputs["url"]

    project.destroy()
    assert host.api.get(STATEFUL_SET.ref(RELEASE, RELEASE)) is None
    assert harvesters.registration_url(host.api) == ""
    assert host.api.get(CLAIM)
    assert json.dumps([user["metadata"]["uid"] for user in inner.list(kinds.USER)]) == users
