"""The way from Harvester's addon to the chart, for a Rancher that manages its host."""

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.components.rancher import agent, kinds
from metalfleet.components.rancher_vcluster.kinds import ADDON, RELEASE
from metalfleet.kube.client.connection import uid_of
from metalfleet.kube.objects import HELM_CHART, NAMESPACE, STATEFUL_SET, VOLUME_CLAIM, Ref
from metalfleet.sandbox import bundle
from metalfleet.sandbox.processes import free_port
from support.rancher import BACKUP, PASSWORD
from support.rancher_vcluster import CLAIM, keys_of, settings, virtual_cluster
from support.settings import on

AS_CHART = {
    "route": "chart",
    "adopt": True,
    "version": "2.14.0",
    "vcluster": {"distribution": "k3s", "version": "v0.30.0", "kubernetesVersion": "v1.35.4"},
}


def identities(sandbox, host):
    inner = virtual_cluster(sandbox, host).api
    kept = [host.api.get(CLAIM), host.api.get(agent.AGENT), *inner.list(kinds.USER)]
    kept += inner.list(kinds.MANAGEMENT_CLUSTER)
    return [each["metadata"]["uid"] for each in kept], keys_of(host), kinds.setting(inner, "cacerts")


def test_the_chart_takes_over_with_nothing_lost(sandbox, start_cluster, direct):
    host = start_cluster("harvester")
    bundle.write(sandbox.bundle, artifacts.VCLUSTER.at("0.30.0"))
    content = {"users": [{"username": "ada", "password": PASSWORD}]}
    base = {"route": "addon", "port": free_port(), "importHarvester": True, "content": content}
    base["backup"] = BACKUP

    def config(*edits):
        return {**on(sandbox, harvester=host), "rancherVcluster": settings(base, *edits)}

    direct.up(config())
    before = identities(sandbox, host)
    with pytest.raises(Failure) as refused:
        direct.preview(config({"route": "chart"}))
    for edit in (
        'version: "2.14.0"',
        'vcluster.distribution: "k3s"',
        'vcluster.version: "v0.30.0"',
        "adopt: true",
    ):
        assert f"`{edit}`" in str(refused.value)

    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    inside = VOLUME_CLAIM.new("audit", RELEASE, labels={"vcluster.loft.sh/managed-by": RELEASE}, spec=spec)
    host.api.apply(inside)
    with pytest.raises(Failure, match="was made inside the virtual cluster"):
        direct.preview(config(AS_CHART))
    host.api.delete(Ref.of(inside))
    host.api.patch(Ref.of(inside), {"metadata": {"finalizers": None}})

    direct.up(config(AS_CHART))
    assert not host.api.list(ADDON, RELEASE)
    assert not host.api.list(HELM_CHART, RELEASE)
    assert host.api.get(STATEFUL_SET.ref(RELEASE, RELEASE))
    assert identities(sandbox, host) == before
    direct.up(config(AS_CHART, {"adopt": False}))
    assert direct.preview(config(AS_CHART, {"adopt": False})) == {}
    assert identities(sandbox, host) == before
    with pytest.raises(Failure, match="cannot go from the chart to the addon"):
        direct.preview(config())

    # As the stack does that restores this Rancher elsewhere.
    moved = {"metalfleet.io/rancher-moved-from": uid_of(virtual_cluster(sandbox, host).api)}
    host.api.patch(NAMESPACE.ref(kinds.SYSTEM_NAMESPACE), {"metadata": {"annotations": moved}})
    direct.destroy()
    assert host.api.get(agent.AGENT)


@pytest.mark.long
def test_pulumi_installs_the_chart_before_it_deletes_the_addon(sandbox, start_cluster, new_project):
    host, project = start_cluster("harvester"), new_project()
    bundle.write(sandbox.bundle, artifacts.VCLUSTER.at("0.30.0"))
    base = settings(route="addon", port=free_port(), importHarvester=True)

    def config(*edits):
        managed = {"manager": RELEASE, "cluster": "harvester", "uiExtension": {"existing": True}}
        return {
            **on(sandbox, harvester=host),
            "rancherVcluster": settings(base, *edits),
            "harvesterMcm": managed,
        }

    project.up(config())
    before = identities(sandbox, host)
    project.configure(config(AS_CHART))
    project.run("up", "--yes")
    assert not host.api.list(ADDON, RELEASE)
    assert identities(sandbox, host) == before
    assert project.changes() == []
