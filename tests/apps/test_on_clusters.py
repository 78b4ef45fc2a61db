"""Charts, manifests and patches on real API servers, through the real Helm."""

import json
import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest import mock

import pulumi
import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog import charts, tools
from metalfleet.components import Apps, AppsArgs
from metalfleet.components.apps import leftovers
from metalfleet.components.rancher.harvester import SETTING
from metalfleet.kube import Cluster
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, SECRET, VOLUME_CLAIM, dig, label, secret_text
from support.apps import CLAIM, WIDGETS, archive, banner, stock, web
from support.direct import DirectStack
from support.harvester_mcm import deployment
from support.rancher_vcluster import settings as vcluster_settings
from support.relay import DROP, Relay
from support.settings import on


@pytest.fixture(scope="module")
def fleet(sandbox, cluster, start_cluster):
    stock(sandbox)
    return {"a": cluster, "b": start_cluster("edge"), "c": start_cluster("harvester")}


@pytest.fixture
def config(sandbox, fleet):
    def make(*workloads, clusters="a", **settings):
        apps = {"clusters": [*clusters], "workloads": [*workloads], "timeoutSeconds": 60, **settings}
        return on(sandbox, **fleet) | {"apps": apps}

    return make


def image(cluster, namespace):
    found = dig(cluster.api.get(DEPLOYMENT.ref("web", namespace)), "spec", "template", "spec", "containers")
    return found and found[0]["image"]


def text(cluster, namespace):
    return dig(cluster.api.get(CONFIG_MAP.ref("banner", namespace)), "data", "text")


def test_a_chart_is_installed_upgraded_repaired_and_removed_without_its_data(
    direct, config, cluster, unique, capfd
):
    values = {"data": True, "text": SecretStr("hunter2-of-the-shop")}
    first = config(web(unique, values=values))
    first["clusters"]["a"] = {"kubeconfig": SecretStr(cluster.kubeconfig.read_text())}
    direct.up(first)
    assert cluster.api.get(DEPLOYMENT.ref("web", unique))["status"]["availableReplicas"] == 1
    assert secret_text(cluster.api.get(SECRET.ref("web", unique)), "text") == "hunter2-of-the-shop"
    public = [
        {key: value for key, value in each.inputs.items() if key != "secrets"}
        for each in direct.state.values()
    ]
    assert "hunter2" not in json.dumps(public) + capfd.readouterr().err
    assert direct.up(first) == {}

    second = config(web(unique, "1.1.0", values=values))
    direct.up(second)
    assert "restarts to go from 1.0.0 to 1.1.0" in capfd.readouterr().err
    containers = [{"name": "web", "image": "other"}]
    cluster.api.patch(
        DEPLOYMENT.ref("web", unique), {"spec": {"template": {"spec": {"containers": containers}}}}
    )
    direct.refresh()
    direct.up(second)
    assert "to undo hand edits" in capfd.readouterr().err
    assert image(cluster, unique) == "nginx:1.1.0"

    direct.destroy()
    assert (image(cluster, unique), history(cluster.api, unique, "web")) == (None, [])
    for kept in (VOLUME_CLAIM.ref("data", unique), WIDGETS):
        assert "deletionTimestamp" not in cluster.api.get(kept)["metadata"]

    direct.up(second)
    direct.up(config(web(unique, "1.1.0")))
    assert "deletionTimestamp" not in cluster.api.get(VOLUME_CLAIM.ref("data", unique))["metadata"]


def test_an_upgrade_that_takes_a_stateful_sets_volumes_says_so(direct, config, unique, capfd):
    direct.up(config(web(unique, values={"members": 2})))
    for members, lost in [(1, "the volumes of 1 of the pods of"), (0, "the volumes of StatefulSet")]:
        direct.preview(config(web(unique, values={"members": members})))
        assert f"deletes {lost}" in capfd.readouterr().err
    direct.preview(config(web(unique, values={"members": 3})))
    assert "deletes" not in capfd.readouterr().err


def test_a_release_that_a_killed_run_left_pending_is_finished(direct, config, cluster, unique):
    direct.up(config(web(unique)))
    history(cluster.api, unique, "web")[-1].rewrite(cluster.api, {"info": {"status": "pending-upgrade"}})
    direct.up(config(web(unique)))
    assert history(cluster.api, unique, "web")[-1].status == "deployed"


def test_a_release_that_exists_is_refused_unless_adopted_and_then_stays(
    sandbox, direct, config, cluster, unique
):
    chart = sandbox.bundle / "charts/web-1.0.0.tgz"
    flags = [f"--kubeconfig={cluster.kubeconfig}", "-n", unique, "--create-namespace", "--set=text=theirs"]
    subprocess.run([tools.find("helm"), "install", "web", chart, *flags], check=True, capture_output=True)
    with pytest.raises(Failure, match="exists already; set `adopt: true`"):
        direct.preview(config(web(unique)))
    direct.up(config(web(unique, adopt=True)))
    with pytest.raises(Failure, match="belongs to another stack"):
        DirectStack(sandbox).preview(config(web(unique, adopt=True)))
    direct.up(config(web(unique, "1.1.0")))
    direct.destroy()
    assert image(cluster, unique) == "nginx:1.1.0"
    assert {label(each.secret, OWNER) for each in history(cluster.api, unique, "web")} == {None}


def test_helms_complaint_holds_no_secret(direct, config, unique):
    with pytest.raises(Failure, match=r"cannot use \[secret\]") as raised:
        direct.up(config(web(unique, values={"broken": SecretStr("hunter2-of-the-shop")})))
    assert "hunter2" not in str(raised.value)


def test_a_fleet_downloads_a_chart_once(direct, config, fleet, unique, tmp_path):
    (file := tmp_path / "web-1.0.0.tgz").write_bytes(archive("1.0.0"))
    (tmp_path / "index.yaml").write_text(charts.repository_index([file]))
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        workload = web(unique, clusterValues={"b": {"image": "httpd"}})
        workload["chart"]["repository"] = f"http://127.0.0.1:{server.server_port}"
        direct.up(config(workload, clusters="ab") | {"bundle": None})
        server.shutdown()
    assert [image(fleet[name], unique) for name in "ab"] == ["nginx:1.0.0", "httpd:1.0.0"]
    assert asked.count("/web-1.0.0.tgz") == 1


def test_a_removal_waits_for_a_dead_site_whose_kubeconfig_is_computed(direct, cluster, unique):
    def program(*workloads):
        kubeconfig = pulumi.Output.from_input(route.kubeconfig.read_text())
        args = AppsArgs.model_validate({"workloads": workloads})
        Apps("shop", args, clusters=[Cluster("a", kubeconfig=kubeconfig, site=True)])

    with Relay(cluster) as route, mock.patch.object(leftovers, "saved_resources", direct.saved):
        direct.up(partial(program, banner(unique)))
        route.intercept = lambda method, path: DROP
        direct.up(program)
        assert ([*direct.deferred()], text(cluster, unique)) == (["a"], "open")
        route.intercept = lambda method, path: None
        direct.up(program)
    assert (direct.deferred(), text(cluster, unique)) == ({}, None)


@contextmanager
def stuck(*clusters):
    for each in clusters:
        each.set_fault("Pod/app", "stall")
    try:
        yield
    finally:
        for each in clusters:
            each.set_fault("Pod/app", None)


def ordered(namespace, words):
    app = deployment()
    app["spec"]["template"]["metadata"]["annotations"] = {"text": words}
    return {"name": "app", "namespace": namespace, "manifest": [app, CLAIM]}, banner(namespace, words)


def test_a_failure_stops_later_workloads_and_later_clusters_and_the_next_up_goes_on(
    direct, config, fleet, unique
):
    def up(words, timeout=60, **rollout):
        direct.up(config(*ordered(unique, words), clusters="abc", timeoutSeconds=timeout, rollout=rollout))

    def texts():
        return [text(each, unique) for each in fleet.values()]

    with (
        stuck(fleet["b"]),
        pytest.raises(Failure, match=r"(?s)b: workload app: .*done \(1\): a.*untouched \(1\): c"),
    ):
        up("one", 4)
    assert texts() == ["one", None, None]
    assert fleet["c"].api.get(DEPLOYMENT.ref("app", unique)) is None
    up("one", 4)
    assert texts() == ["one"] * 3

    with stuck(fleet["a"]), pytest.raises(Failure, match=r"(?s)1 failed.*done \(2\): b, c"):
        up("two", 4, stopAfterFailures=2, maxUnavailable=2)
    assert texts() == ["one", "two", "two"]
    with stuck(fleet["a"]):
        up("two", down=["a"])
    assert texts() == ["two"] * 3

    direct.up(config(clusters="abc"))
    assert texts() == [None] * 3
    assert "deletionTimestamp" not in fleet["a"].api.get(VOLUME_CLAIM.ref("data", unique))["metadata"]


def test_a_chart_that_does_not_start_is_named_and_reverting_the_edit_reverts_it(
    direct, config, cluster, unique
):
    direct.up(config(web(unique)))
    with (
        cluster.fault("Pod/web", "stall"),
        pytest.raises(Failure, match=f"Deployment {unique}/web is rolling out"),
    ):
        direct.up(config(web(unique, "1.1.0"), timeoutSeconds=2))
    direct.up(config(web(unique)))
    assert image(cluster, unique) == "nginx:1.0.0"


@pytest.mark.long
def test_a_cluster_that_a_component_makes_gets_its_workloads_in_the_same_run(sandbox, direct, config, unique):
    stack = config(web(unique), banner(unique), clusters=["rancher-vcluster"])
    stack["rancherVcluster"] = vcluster_settings(cluster="b", verifyUrl=False)
    direct.preview(stack)
    before = {each.name for each in sandbox.clusters()}
    direct.up(stack)
    [virtual] = (each for each in sandbox.clusters() if each.name not in before)
    assert (image(virtual, unique), text(virtual, unique)) == ("nginx:1.0.0", "open")
    assert direct.up(stack) == {}


def test_a_patch_sets_a_harvesters_backup_target(direct, config, fleet):
    harvester, ref = fleet["c"], SETTING.ref("backup-target")

    def patch(key, **settings):
        target = {"type": "s3", "bucketName": "vms", "accessKeyId": "id", "secretAccessKey": key}
        objects = [SETTING.new(ref.name, value=SecretStr(json.dumps(target)))]
        return config({"name": "backups", "patch": objects, **settings}, clusters="c")

    with pytest.raises(Failure, match="belongs to no namespace"):
        direct.preview(patch("first", namespace="default"))
    direct.up(patch("first"))
    assert harvester.events("Setting/backup-target") == ["logs in with first"]
    direct.refresh()
    assert direct.up(patch("first")) == {}, (
        "Harvester has taken the login out of the value, which is no hand edit"
    )
    with (
        harvester.fault("Setting/backup-target", "no such bucket"),
        pytest.raises(Failure, match="no such bucket"),
    ):
        direct.up(patch("second"))
    direct.up(patch("third"))
    assert harvester.events("Setting/backup-target")[-1] == "logs in with third"
