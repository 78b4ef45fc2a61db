"""One Rancher's life, in order."""

import json

import pytest
import trustme
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.components.rancher import handle, kinds
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, NAMESPACE, POD, SECRET, Kind, secret_text
from metalfleet.sandbox import bundle
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.system import deployment
from support.direct import DirectStack
from support.rancher import PASSWORD, SERVER, complaints, eventually, program

REGISTERED = kinds.MANAGEMENT_CLUSTER.new("c-m-1", spec={"displayName": "edge"})


@pytest.fixture(scope="module")
def server(sandbox):
    for version in ("2.12.12", "2.13.8", "2.14.4", "2.16.0"):
        bundle.write(sandbox.bundle, artifacts.RANCHER.at(version))
    return {**SERVER, "port": free_port(), "version": "2.14.4", "replicas": 1}


@pytest.fixture(scope="module")
def stack(sandbox):
    return DirectStack(sandbox)


@pytest.fixture(scope="module")
def installed(cluster, server, stack):
    outputs = {}
    stack.up(program(cluster, server=server, outputs=outputs))
    return outputs


def test_leftovers_of_an_earlier_rancher_are_named_before_installing(cluster, server, direct):
    webhook = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    cluster.api.apply(webhook.new("rancher.cattle.io"))
    with pytest.raises(Failure, match=r"rancher\.cattle\.io: is left from an earlier Rancher"):
        direct.preview(program(cluster, server=server))
    cluster.api.delete(webhook.ref("rancher.cattle.io"))


def test_a_second_cluster_api_is_refused_unless_turtles_is_off(cluster, server, direct):
    cluster.api.apply(deployment("capi", "default", "capi", {"cluster.x-k8s.io/provider": "cluster-api"}))
    with pytest.raises(Failure, match="Deployment default/capi: is a Cluster API"):
        direct.preview(program(cluster, server=server))
    assert direct.preview(program(cluster, server={**server, "features": {"turtles": False}}))
    cluster.api.delete(DEPLOYMENT.ref("capi", "default"))


def test_a_kubernetes_that_is_too_new_is_refused(cluster, server, direct):
    with pytest.raises(Failure, match=r"2\.12\.12 supports Kubernetes 1\.31 to 1\.33, not 1\.34"):
        direct.preview(program(cluster, server={**server, "version": "2.12.12"}))


def test_a_registry_login_is_refused_where_rancher_would_not_pass_it_on(cluster, server, direct):
    login = {"registry": {"host": "registry.example.com", "username": "puller", "password": PASSWORD}}
    with pytest.raises(Failure, match=r"registry: Rancher 2\.14\.4 gives the login only .* use 2\.15"):
        direct.preview(program(cluster, server=server | login))
    assert direct.preview(program(cluster, server=server | login | {"version": "2.15.0"}))


def test_up_ends_when_rancher_answers_and_a_second_changes_nothing(cluster, server, stack, installed):
    assert installed["url"] == f"https://rancher.localhost:{server['port']}"
    assert installed["ca"] == secret_text(
        cluster.api.get(SECRET.ref("tls-rancher", "cattle-system")), "tls.crt"
    )
    assert cluster.api.get(DEPLOYMENT.ref("cert-manager", "cert-manager"))
    stack.refresh()
    assert stack.up(program(cluster, server=server)) == {}


def test_the_password_reaches_rancher_by_secret_alone(cluster, installed):
    read = secret_text(cluster.api.get(SECRET.ref("bootstrap-secret", "cattle-system")), "bootstrapPassword")
    assert read == PASSWORD.get_secret_value()
    visible = [cluster.api.list(kind) for kind in (CONFIG_MAP, DEPLOYMENT, POD)]
    assert read not in json.dumps([visible, history(cluster.api, "cattle-system", "rancher")[-1].content()])


def test_a_healthy_deployment_is_not_ready_while_its_url_fails(cluster, installed):
    cluster.set_fault("Ingress/rancher", "down")
    with pytest.raises(Pending, match="answers 503"):
        handle.is_ready(cluster.api, handle.Expected(verify=True))
    cluster.set_fault("Ingress/rancher", None)
    with pytest.raises(Pending, match=r"reports version 2\.14\.4, not 2\.15\.0"):
        handle.is_ready(cluster.api, handle.Expected(version="2.15.0"))


@pytest.mark.parametrize(("version", "reason"), [("2.16.0", "skips a minor"), ("2.13.8", "is a downgrade")])
def test_upgrades_go_forward_one_minor_at_a_time(cluster, server, stack, installed, version, reason):
    with pytest.raises(Failure, match=reason):
        stack.preview(program(cluster, server={**server, "version": version}))


def test_a_new_hostname_or_ca_is_refused_once_a_cluster_is_registered(cluster, server, stack, installed):
    renamed = program(cluster, server={**server, "hostname": "other.localhost"})
    assert stack.preview(renamed)
    cluster.api.apply(REGISTERED)
    with pytest.raises(Failure, match=r"hostname: agents dial https://rancher\.localhost.* cut off edge"):
        stack.preview(renamed)
    with pytest.raises(Failure, match=r"tls: agents trust only the present CA.* cut off edge"):
        stack.preview(program(cluster, server={**server, "tls": {"source": "external"}}))
    assert stack.preview(
        program(cluster, server={**server, "tls": {"source": "external", "allowNewCa": True}})
    )
    cluster.api.delete(kinds.MANAGEMENT_CLUSTER.ref("c-m-1"))


def test_agents_are_not_made_strict_before_they_have_passed_the_check(cluster, server, stack, installed):
    mode = kinds.SETTING.ref("agent-tls-mode")
    cluster.api.apply(REGISTERED)
    cluster.api.patch(mode, {"value": "system-store"})
    with pytest.raises(Failure, match="the agents of edge would fail strict checks"):
        stack.preview(program(cluster, server=server))
    cluster.api.patch(mode, {"value": "strict"})
    cluster.api.delete(kinds.MANAGEMENT_CLUSTER.ref("c-m-1"))


def test_an_upgrade_that_never_started_can_be_reverted(cluster, server, stack, installed):
    cluster.set_fault("Pod/rancher-", "stall")
    with pytest.raises(Failure):
        stack.up(program(cluster, server={**server, "version": "2.15.0", "timeout": 1}))
    assert stack.preview(program(cluster, server=server))
    cluster.set_fault("Pod/rancher-", None)


def test_an_upgrade_keeps_the_url_and_ca_known(cluster, server, stack, installed):
    server["version"] = "2.15.0"
    assert "r-identity" not in stack.up(program(cluster, server=server))
    assert kinds.setting(cluster.api, "server-version") == "v2.15.0"


def test_the_users_certificate_is_served_and_its_ca_published(cluster, server, stack, installed):
    authority, outputs = trustme.CA(), {}
    issued = authority.issue_cert("rancher.localhost")
    pems = {"certificate": issued.cert_chain_pems[0], "key": issued.private_key_pem, "ca": authority.cert_pem}
    server["tls"] = {"source": "secret", **{key: pem.bytes().decode() for key, pem in pems.items()}}
    server["proxy"] = {"url": "http://a:first@proxy.invalid:3128"}
    stack.up(program(cluster, server=server, outputs=outputs))
    assert outputs["ca"] == server["tls"]["ca"]


def test_a_new_proxy_login_restarts_rancher(cluster, server, stack, installed):
    before = cluster.api.get(kinds.SERVER)["metadata"]["generation"]
    server["proxy"] = {"url": "http://a:second@proxy.invalid:3128"}
    stack.up(program(cluster, server=server))
    assert cluster.api.get(kinds.SERVER)["metadata"]["generation"] > before


def test_a_secret_variable_leaves_the_deployment_and_every_restart_is_announced(
    cluster, server, stack, installed, capsys
):
    def up(value):
        server["values"] = {"extraEnv": [{"name": "TOKEN", "value": value}]}
        before = cluster.api.get(kinds.SERVER)["metadata"]["generation"]
        capsys.readouterr()
        stack.up(program(cluster, server=server))
        return cluster.api.get(kinds.SERVER)["metadata"]["generation"] > before, capsys.readouterr().err

    up("s3cret-first")
    restarted, said = up(SecretStr("s3cret-first"))
    assert restarted
    assert "disruptive: Rancher: restarts to read the secrets of `values.extraEnv`" in said
    assert "s3cret" not in json.dumps(cluster.api.get(kinds.SERVER))
    assert up(SecretStr("s3cret-first")) == (False, "")
    restarted, said = up(SecretStr("s3cret-second"))
    assert restarted
    assert "disruptive: Rancher: restarts;" in said


def test_a_secret_variable_cannot_refer_to_another():
    variables = [{"name": "A", "value": "a"}, {"name": "B", "value": SecretStr("$(A):s3cret")}]
    said = complaints(RancherServerArgs, **SERVER, values={"extraEnv": variables})
    assert "values.extraEnv[1].value: refers to another variable" in said
    assert "s3cret" not in said


def test_removal_keeps_the_data_and_a_reinstall_cannot_go_back(cluster, server, stack, installed):
    stack.destroy()
    eventually(lambda: not cluster.api.get(kinds.WEBHOOK))
    assert cluster.api.get(kinds.SERVER) is None
    assert cluster.api.get(NAMESPACE.ref("cattle-system"))
    assert [user["username"] for user in cluster.api.list(kinds.USER)] == ["admin"]
    with pytest.raises(Failure, match=r"2\.14\.4 is a downgrade from 2\.15\.0"):
        stack.preview(program(cluster, server={**server, "version": "2.14.4"}))


def test_a_rancher_that_exists_is_refused_by_name_unless_adopted(cluster, server, stack, installed, direct):
    server["adopt"] = True
    stack.up(program(cluster, server=server))
    stack.destroy()
    before = cluster.api.get(kinds.SERVER)["metadata"]["uid"]
    with pytest.raises(
        Failure, match="Helm release cattle-system/rancher: exists already; set `adopt: true`"
    ):
        direct.preview(program(cluster, server={**server, "adopt": False}))
    with pytest.raises(Failure, match=r"would lose the chart values extraEnv\.HTTPS_PROXY"):
        direct.preview(program(cluster, server={**server, "proxy": None}))
    direct.up(program(cluster, server=server))
    direct.destroy()
    assert cluster.api.get(kinds.SERVER)["metadata"]["uid"] == before
    assert cluster.api.get(SECRET.ref("rancher-environment", "cattle-system"))
