"""The proposal's test plan under each manager, and the choice of the embedded one."""

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.harvester_mcm.embedded import SUPPORT
from metalfleet.components.harvester_mcm.kinds import VM
from metalfleet.components.harvester_mcm.shared import WORKLOAD_FLAG
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher import kinds
from metalfleet.kube.client.api import connect
from metalfleet.kube.objects import DEPLOYMENT, NAMESPACE, annotation, condition, dig
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.systems.harvester_guests import UI_PLUGIN
from support import rancher_vcluster
from support.harvester_mcm import LOGIN, PASSWORD, deployment, embedded, guest, provisioning_cluster, settings
from support.rancher import eventually
from support.settings import on

GROUP = "genericoidc_group://shop"
TENANTS = {
    "login": LOGIN,
    "users": [{"username": "shop-admin", "password": PASSWORD}],
    "clusterBindings": [{"role": "cluster-member", "subjects": ["shop-admin"]}],
    "projects": [
        {
            "name": "shop",
            "quota": {"limitsCpu": "16"},
            "namespaceQuota": {"limitsCpu": "8"},
            "namespaces": ["shop"],
            "bindings": [{"role": "project-owner", "subjects": [GROUP]}],
        }
    ],
}
FEATURE = kinds.FEATURE.ref(kinds.MULTI_CLUSTER)


def set_feature(harvester, value):
    harvester.api.patch(FEATURE, {"spec": {"value": value}})


def set_setting(harvester, **fields):
    harvester.api.delete(SUPPORT)
    if fields:
        harvester.api.apply(harvesters.SETTING.new(SUPPORT.name, **fields), manager="harvester")


@pytest.fixture(scope="module")
def remote(start_cluster):
    return start_cluster("harvester")


@pytest.mark.parametrize("manager", ["elsewhere", "vcluster", "embedded"])
def test_the_same_configuration_tells_all_three_stories(
    manager, sandbox, direct, harvester, remote, cluster, request
):
    clusters, others = {"harvester": harvester, "remote": remote, "plain": cluster}, {}
    if manager == "elsewhere":
        clusters["mgmt"], keys = request.getfixturevalue("rancher"), {}
    elif manager == "vcluster":
        keys = {"manager": "rancher-vcluster"}
        others["rancherVcluster"] = rancher_vcluster.settings(
            cluster="harvester", port=free_port(), importHarvester=True, storage={"deleteOnRemoval": True}
        )
    else:
        keys = embedded(forceUnsupported=True)

    def config(**changes):
        common = {
            "workloads": [{"name": "app", "namespace": "apps", "manifest": [deployment()]}],
            "content": {**TENANTS, "imports": ["plain", {"cluster": "remote", "harvester": True}]},
        }
        value = settings(guest(protect=False), **{**common, **keys, **changes})
        return {**on(sandbox, **clusters), **others, "harvesterMcm": value}

    assert "harvester-mcm-guest-web-cluster" in direct.preview(config())
    direct.up(config())
    assert direct.preview(config()) == {}
    outputs = direct.outputs["harvester-mcm"]
    if manager == "vcluster":
        home = rancher_vcluster.virtual_cluster(sandbox, harvester)
    else:
        home = clusters.get("mgmt", harvester)
    url, id_ = outputs["rancherUrl"], outputs["id"]

    flag = kinds.FEATURE.ref(WORKLOAD_FLAG)
    assert kinds.is_on(home.api.get(flag))
    assert harvester.api.get(DEPLOYMENT.ref("app", "apps"))["status"]["availableReplicas"] == 1

    assert (id_ == "local") == (manager == "embedded")
    remote_path = "" if manager == "embedded" else f"/v1/management.cattle.io.clusters/{id_}"
    assert outputs["harvesterApi"] == f"{url}{remote_path}/v1/harvester"
    assert outputs["directApi"] == "https://127.0.0.1/v1/harvester"
    other = outputs["imports"]["remote"]
    assert other["harvesterApi"] == f"{url}/v1/management.cattle.io.clusters/{other['id']}/v1/harvester"
    assert "harvesterApi" not in outputs["imports"]["plain"]
    for each in (*outputs["imports"].values(), outputs["guests"]["web"]):
        assert (
            condition(home.api.get(kinds.MANAGEMENT_CLUSTER.ref(each["id"])), "Connected")["status"] == "True"
        )
    assert (
        dig(home.api.get(UI_PLUGIN.ref("harvester", "cattle-ui-plugin-system")), "spec", "plugin", "version")
        == "1.8.2"
    )
    assert len(harvester.api.list(VM, "web")) == 1
    assert connect(outputs["guests"]["web"]["kubeconfig"]).server.endswith(
        f"/k8s/clusters/{kinds.cluster_id('web')}"
    )

    provider = kinds.AUTH_CONFIG.ref("genericoidc")
    assert home.api.get(provider)["enabled"]
    [project] = home.api.list(kinds.PROJECT, id_)
    assert project["spec"]["resourceQuota"]["limit"] == {"limitsCpu": "16"}
    assert (
        annotation(harvester.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID)
        == f"{id_}:{project['metadata']['name']}"
    )
    assert [each["clusterName"] for each in home.api.list(kinds.CLUSTER_BINDING)] == [id_]

    if manager == "embedded":
        assert harvester.api.get(SUPPORT) is None, "a stable release would store the setting and ignore it"
        direct.refresh()
        assert direct.preview(config()) == {}
        direct.up(config(embedded={**keys["embedded"], "enabled": False}))
        assert not home.api.get(provider)["enabled"]
        assert annotation(home.api.get(provider), kinds.CLEANUP) == "user-locked"
        assert home.api.get(kinds.AUTH_CONFIG.ref("local"))["enabled"]
        assert provisioning_cluster(home, "web")
    direct.up(config(workloads=None, containerWorkloads=False))
    assert not kinds.is_on(home.api.get(flag))
    assert harvester.api.get(DEPLOYMENT.ref("app", "apps")) is None
    assert home.api.get(provider)["enabled"]
    assert [each["groupPrincipalName"] for each in home.api.list(kinds.PROJECT_BINDING)] == [GROUP]
    assert home.events("AuthConfig/genericoidc") == []

    direct.destroy()
    assert harvester.api.list(VM) == []
    assert [harvesters.imported_into(each.api) for each in (harvester, remote, cluster)] == [None] * 3
    assert harvesters.manages_clusters(harvester.api) == (manager == "embedded"), "the flag stays on"
    set_feature(harvester, None)


@pytest.fixture
def own(sandbox, harvester):
    """Configurations for the embedded Rancher, which starts as a stable release has it."""
    keys = embedded()

    def config(**fields):
        value = settings(manager="embedded", embedded={**keys["embedded"], **fields})
        return {**on(sandbox, harvester=harvester), "harvesterMcm": value}

    harvester.api.patch(kinds.SETTING.ref("server-url"), {"value": None})
    yield config
    set_setting(harvester)
    set_feature(harvester, None)


@pytest.mark.parametrize(
    ("setting", "feature"),
    [({}, False), ({"default": "false"}, False), ({"value": "true"}, True), ({}, True)],
    ids=["stable", "left over with the feature off", "made by hand", "forced before"],
)
def test_embedded_is_refused_where_the_release_does_not_support_it(setting, feature, own, direct, harvester):
    set_setting(harvester, **setting)
    set_feature(harvester, feature)
    with pytest.raises(
        Failure, match=r"v1.8.2 does not support.*rancherVcluster.*Rancher elsewhere.*forceUnsupported"
    ):
        direct.up(own())
    assert harvesters.manages_clusters(harvester.api) == feature
    assert dig(harvester.api.get(SUPPORT), "value") == setting.get("value")


def test_a_release_that_supports_embedded_gets_the_setting_and_keeps_its_feature(own, direct, harvester):
    set_setting(harvester, default="false")
    set_feature(harvester, True)
    feature = harvester.api.get(FEATURE)["spec"]
    direct.up(own())
    assert harvester.api.get(SUPPORT)["value"] == "true"
    assert harvester.api.get(UI_PLUGIN.ref("harvester", "cattle-ui-plugin-system")) is None
    direct.up(own(enabled=False))
    assert harvester.api.get(SUPPORT)["value"] == "false"
    direct.destroy()
    assert "value" not in harvester.api.get(SUPPORT)
    assert harvester.api.get(FEATURE)["spec"] == feature


def test_forcing_writes_the_feature_first_and_the_setting_second(own, direct, harvester):
    set_setting(harvester, default="false")
    direct.up(own(forceUnsupported=True))
    feature, setting = map(harvester.api.get, (FEATURE, SUPPORT))
    assert (feature["spec"]["value"], setting["value"]) == (True, "true")
    assert int(feature["metadata"]["resourceVersion"]) < int(setting["metadata"]["resourceVersion"])
    direct.destroy()


def test_an_imported_harvester_becomes_its_own_manager_only_after_leaving(
    own, config, direct, harvester, rancher
):
    direct.up(config(settings()))
    with pytest.raises(Failure, match=f"is imported into {rancher.url}") as refused:
        direct.up(own(forceUnsupported=True))
    assert "/v3/import/" not in str(refused.value)
    assert not harvesters.manages_clusters(harvester.api)

    direct.destroy()
    direct.up(own(forceUnsupported=True))
    assert harvesters.manages_clusters(harvester.api)

    direct.destroy()
    with pytest.raises(Failure, match="manages clusters itself"):
        direct.up(config(settings()))
    assert provisioning_cluster(rancher, "harvester") is None


def test_two_harvesters_share_one_ranchers_flag_and_extension(sandbox, direct, harvester, remote, rancher):
    first = settings(name="east", containerWorkloads=True)
    second = settings(name="west", cluster="remote", containerWorkloads=True)
    clusters = on(sandbox, harvester=harvester, remote=remote, mgmt=rancher)
    direct.up({**clusters, "harvesterMcm": [first, second]})
    direct.up({**clusters, "harvesterMcm": [second]})
    assert kinds.is_on(rancher.api.get(kinds.FEATURE.ref(WORKLOAD_FLAG)))
    assert rancher.api.get(UI_PLUGIN.ref("harvester", "cattle-ui-plugin-system"))
    assert eventually(lambda: kinds.registered_clusters(rancher.api) == ["remote"])
    direct.destroy()
