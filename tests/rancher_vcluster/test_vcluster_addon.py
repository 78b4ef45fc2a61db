"""The addon route on a simulated Harvester. From `test_a_failed_addon...` on, the tests are one life story."""

import json
import socket
from contextlib import contextmanager

import pytest
import yaml
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import agent, kinds, web
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.components.rancher_vcluster.kinds import ADDON, RELEASE, STORAGE_CLASS
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api, connect
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import (
    CONFIG_MAP,
    HELM_CHART,
    NAMESPACE,
    SECRET,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Ref,
    condition,
    merge,
    secret_text,
)
from metalfleet.sandbox.processes import free_port
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.mock_run import run_with_mocks
from support.direct import DirectStack
from support.rancher import OIDC, fails_until_woken
from support.rancher_vcluster import (
    CLAIM,
    PASSWORD,
    give_keys_to_the_service,
    keys_of,
    settings,
    virtual_cluster,
)
from support.settings import environment, on

THE_ADDON = ADDON.ref(RELEASE, RELEASE)
CONTENT = {
    "settings": {"ui-pl": "Acme"},
    "login": OIDC,
    "users": [{"username": "ada", "password": SecretStr("a-long-password")}],
    "projects": [{"name": "vms", "cluster": "harvester", "namespaces": ["vms"]}],
}


@pytest.fixture(scope="module")
def host(start_cluster):
    host = start_cluster("harvester")
    host.api.apply(STORAGE_CLASS.new("longhorn", provisioner="driver.longhorn.io", allowVolumeExpansion=True))
    return host


@pytest.fixture(scope="module")
def config(sandbox, host):
    base = {"route": "addon", "port": free_port(), "importHarvester": True, "content": CONTENT}
    base["storage"] = {"className": "longhorn"}
    return lambda *edits, **keys: {
        **on(sandbox, harvester=host),
        "rancherVcluster": settings(base, *edits, **keys),
    }


@pytest.fixture(scope="module")
def stack(sandbox):
    return DirectStack(sandbox)


@contextmanager
def existing(host, obj):
    host.api.apply(obj)
    try:
        yield
    finally:
        host.api.patch(Ref.of(obj), {"metadata": {"finalizers": None}})
        host.api.delete(Ref.of(obj))
        until("its removal", 60, lambda: is_gone(host, Ref.of(obj)))


def is_gone(host, ref):
    if host.api.get(ref):
        raise Pending("it is still there")


@contextmanager
def harvester_at(host, version):
    ref = harvesters.SETTING.ref("server-version")
    before = harvesters.version(host.api)
    host.api.patch(ref, {"value": version})
    try:
        yield
    finally:
        host.api.patch(ref, {"value": before})


def refusal(stack, config):
    with pytest.raises(Failure) as raised:
        stack.preview(config)
    return str(raised.value)


def users(sandbox, host):
    found = virtual_cluster(sandbox, host).api.list(kinds.USER)
    return {user["username"]: user["metadata"]["uid"] for user in found}


def test_a_name_that_does_not_resolve_is_refused_with_the_record_to_create(direct, config):
    said = refusal(direct, config(hostname="rancher.invalid"))
    assert "does not resolve; create the DNS record `rancher.invalid. IN A 127.0.0.1`" in said


def test_a_name_that_resolves_elsewhere_than_the_vip_is_refused(direct, config, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, *a, **k: real(name.replace("rancher.test", "127.0.0.9"), *a, **k)
    )
    assert "resolves to 127.0.0.9; create the DNS record" in refusal(direct, config(hostname="rancher.test"))
    assert direct.preview(config(hostname="rancher.test", ingressAddress="127.0.0.9"))
    assert direct.preview(config(hostname="rancher.test", splitDns=True))


def test_harvesters_own_name_is_not_given_to_rancher(direct, config, host):
    by_name = {"harvester": {"kubeconfig": host.kubeconfig.read_text().replace("127.0.0.1", "localhost")}}
    said = refusal(direct, config(route="chart", hostname="localhost") | {"clusters": by_name})
    assert "give Rancher a name of its own" in said


def test_pitfall_3_harvester_1_6_is_refused_the_addon(direct, config, host):
    with harvester_at(host, "v1.6.1"):
        assert "works on Harvester 1.7, 1.8, 1.9, not 1.6; use `route: chart`" in refusal(direct, config())
        assert direct.preview(config(route="chart"))


def test_pitfall_7_the_pins_follow_the_hosts_version(direct, config, host, capsys):
    with harvester_at(host, "v1.7.3"):
        declared = run_with_mocks(StackBuilder(environment(config())).build)
        found = {(obj["kind"], obj["metadata"]["name"]): obj for each in declared for obj in objects_of(each)}
        assert found["HelmRelease", "rancher"]["spec"]["version"] == "2.13.1"
        assert "v1.34.2-k3s1" in found["Addon", RELEASE]["spec"]["valuesContent"]
        assert 'the host runs 1.7; set it to "1.7"' in refusal(direct, config(harvesterVersion="1.8"))
    with harvester_at(host, "v1.9.0-rc6"):
        assert "needs Rancher 2.15 or later" in refusal(direct, config(version="2.14.0"))
        direct.preview(config())
        assert "deprecates the addon" in capsys.readouterr().err


def test_nothing_is_installed_while_harvester_upgrades(direct, config, host):
    with existing(
        host, harvesters.UPGRADE.new("hvst-upgrade", "harvester-system", spec={"version": "v1.9.0"})
    ):
        assert "Harvester is upgrading" in refusal(direct, config())


def test_what_somebody_else_installed_is_refused_by_name(direct, config, host):
    spec = {"chart": "vcluster", "enabled": False, "repo": "", "valuesContent": "", "version": ""}
    with existing(host, ADDON.new("mine", "default", spec=spec)):
        assert "Addon default/mine: has the same chart" in refusal(direct, config())
    host.api.apply(NAMESPACE.new(RELEASE))
    with existing(host, claim(CLAIM.name)):
        assert f"{CLAIM}: exists already" in refusal(direct, config())
        assert "would delete the Rancher that it injected" in refusal(direct, config(adopt=True))


def claim(name, labels=None):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    return VOLUME_CLAIM.new(name, RELEASE, labels=labels, spec=spec)


def test_classes_that_the_host_lacks_are_refused(direct, config, host, capsys):
    assert "no class fast; it has: longhorn" in refusal(direct, config(storage={"className": "fast"}))
    assert "the host has no class traefik" in refusal(direct, config(ingressClass="traefik"))
    single = STORAGE_CLASS.new(
        "single", provisioner="driver.longhorn.io", parameters={"numberOfReplicas": "1"}
    )
    with existing(host, single):
        direct.preview(config(storage={"className": "single"}))
    assert "blocks Harvester's upgrades" in capsys.readouterr().err


def test_a_failed_addon_is_reported_with_the_log_that_pitfall_8_loses(stack, config, host):
    cause = "Error: x509: certificate signed by unknown authority"
    with host.fault(f"HelmChart/{RELEASE}", cause), pytest.raises(Failure, match=f"failed\n{cause}\n"):
        stack.up(config())


def test_the_next_up_recovers_and_ends_with_harvester_imported(stack, config, sandbox, host):
    stack.up(config())

    outputs, inner = stack.outputs[RELEASE], virtual_cluster(sandbox, host).api
    assert host.api.get(THE_ADDON)["status"]["status"] == "AddonDeploySuccessful"
    assert web.download(f"{outputs['url']}/ping", outputs["ca"]) == "pong"
    assert (
        condition(inner.get(kinds.MANAGEMENT_CLUSTER.ref(outputs["harvesterId"])), "Connected")["status"]
        == "True"
    )
    assert host.events("registration") == ["verified"]
    assert users(sandbox, host).keys() == {"admin", "ada"}
    assert stack.up(config()) == {}


def test_pitfall_6_an_all_digit_password_arrives_as_text_and_only_by_secret(sandbox, host):
    inner = virtual_cluster(sandbox, host).api
    assert (
        secret_text(inner.get(SECRET.ref("bootstrap-secret", "cattle-system")), "bootstrapPassword")
        == PASSWORD
    )
    shown = [
        api.list(kind)
        for api in (host.api, inner)
        for kind in (ADDON, HELM_CHART, CONFIG_MAP, kinds.SERVER.type)
    ]
    assert PASSWORD.lstrip("0") not in json.dumps(shown)


def test_the_kubeconfig_works_from_outside_and_verifies_tls(stack, sandbox, host):
    exported = secret_text(host.api.get(SECRET.ref(f"vc-{RELEASE}", RELEASE)), "config")
    assert kubeconfig.select(exported, None)[0]["server"] == "https://localhost:8443"

    ours = stack.outputs[RELEASE]["kubeconfig"]
    assert connect(ours).get(kinds.ADMIN_CREATED)
    cluster, user = kubeconfig.select(ours, None)
    distrusting = Api(cluster | {"tls-server-name": "other.localhost"}, user)
    distrusting.patience = 0
    with pytest.raises(Failure, match="CERTIFICATE_VERIFY_FAILED"):
        distrusting.get(kinds.ADMIN_CREATED)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"hostname": "other.localhost"}, "would cut off harvester"),
        ({"vcluster": {"distribution": "k8s"}}, 'cannot change from "k3s"'),
        ({"vcluster": {"backingStore": "etcd"}}, 'cannot change from "sqlite"'),
        ({"vcluster": {"version": "v0.32.0"}}, "skips a minor version"),
        ({"vcluster": {"kubernetesVersion": "v1.34.2"}}, "is a downgrade"),
        ({"version": "2.16.0"}, "skips a minor version"),
        ({"storage": {"className": "fast"}}, "longhorn and cannot change"),
        ({"storage": {"sizeGib": 10}}, "cannot shrink"),
        ({"route": "chart"}, "route: the chart must take over just what the addon runs"),
    ],
    ids=str,
)
def test_the_preview_refuses(stack, config, edit, reason):
    assert reason in refusal(stack, config(edit))


UPGRADED = {"version": "2.15.0", "vcluster": {"version": "v0.31.0"}, "storage": {"sizeGib": 30}}


def test_an_upgrade_keeps_the_kubeconfig_known_and_pitfall_4_the_volume_grows(stack, config, sandbox, host):
    changed = stack.preview(config(UPGRADED))
    assert not [name for name in changed if name.endswith(("-kubeconfig", "-users", "cert-manager"))]

    stack.up(config(UPGRADED))
    assert host.api.get(STATEFUL_SET.ref(RELEASE, RELEASE))["status"]["availableReplicas"] == 1
    assert host.api.get(HELM_CHART.ref(RELEASE, RELEASE))["spec"]["version"] == "v0.31.0"
    assert kinds.setting(virtual_cluster(sandbox, host).api, "server-version") == "v2.15.0"
    assert host.api.get(CLAIM)["spec"]["resources"]["requests"]["storage"] == "30Gi"


def test_harvester_knows_the_volume_by_its_label(host):
    assert [Ref.of(each) for each in host.api.list(VOLUME_CLAIM, RELEASE, labels="app=vcluster")] == [CLAIM]


@pytest.mark.long
def test_an_edit_is_not_done_before_harvester_has_deployed_it(stack, config, host):
    for kind, reason, memory in (("Addon", "not taken up", 9), ("HelmChart", "it is at AddonUpdating", 10)):
        edited = config(UPGRADED, vcluster={"memoryGib": memory})
        fails_until_woken(host.asleep(kind), lambda edited=edited: stack.up(edited), reason)


def test_a_failed_upgrade_can_be_reverted(stack, config, sandbox, host):
    before = users(sandbox, host)
    with (
        host.fault(f"HelmChart/{RELEASE}", "Error: no such version"),
        pytest.raises(Failure, match="no such"),
    ):
        stack.up(config(UPGRADED, vcluster={"version": "v0.32.99"}))

    assert stack.preview(config(UPGRADED))
    stack.up(config(UPGRADED))
    assert users(sandbox, host) == before
    assert connect(stack.outputs[RELEASE]["kubeconfig"]).get(kinds.ADMIN_CREATED)
    assert stack.preview(config(UPGRADED)) == {}


def test_pitfall_1_values_that_harvesters_form_saved_are_put_right(stack, config, host):
    ours = host.api.get(THE_ADDON)["spec"]["valuesContent"]
    saved = yaml.safe_dump(merge(yaml.safe_load(ours), {"hostname": "rancher.localhost"}))
    host.api.patch(THE_ADDON, {"spec": {"valuesContent": saved}}, manager="harvester-ui")

    def taken_up():
        if host.api.get(HELM_CHART.ref(RELEASE, RELEASE))["spec"]["valuesContent"] != saved:
            raise Pending("not yet")

    until("the edit", 60, taken_up)
    stack.up(config(UPGRADED))
    addon = host.api.get(THE_ADDON)
    assert (addon["spec"]["valuesContent"], addon["status"]["status"]) == (ours, "AddonDeploySuccessful")


def test_a_volume_made_inside_stops_an_uninstall(stack, config, host):
    with existing(host, claim("backups-x-default", {"vcluster.loft.sh/managed-by": RELEASE})):
        assert "an uninstall would delete it" in refusal(stack, config(UPGRADED, enabled=False))


def test_disabling_keeps_the_data_and_enabling_takes_it_up_again(stack, config, sandbox, host):
    before = users(sandbox, host)
    stack.up(config(UPGRADED, enabled=False))

    assert host.api.get(THE_ADDON)["status"]["status"] == "AddonDisabled"
    assert host.api.get(STATEFUL_SET.ref(RELEASE, RELEASE)) is None
    assert harvesters.registration_url(host.api) == ""
    assert users(sandbox, host) == before
    assert stack.up(config(UPGRADED, enabled=False)) == {}
    assert "content.users: cannot be taken out" in refusal(stack, config(UPGRADED, content={"users": []}))
    other = {"projects": [{"name": "other", "cluster": "harvester"}]}
    assert "project harvester/vms" in refusal(stack, config(UPGRADED, content=other))

    stack.up(config(UPGRADED))
    assert users(sandbox, host) == before
    assert agent.server(host.api) == stack.outputs[RELEASE]["url"]


def test_removing_one_part_really_removes_it(stack, config, sandbox, host):
    stack.up(config(UPGRADED, content={"users": []}))
    assert "ada" not in users(sandbox, host)


def test_destroy_keeps_the_data_and_a_new_stack_cannot_downgrade_it(stack, direct, config, sandbox, host):
    stack.destroy()

    inner = virtual_cluster(sandbox, host).api
    assert host.api.get(THE_ADDON) is host.api.get(STATEFUL_SET.ref(RELEASE, RELEASE)) is None
    assert harvesters.registration_url(host.api) == ""
    assert kinds.registered_clusters(inner) == ["harvester"]
    assert kinds.setting(inner, "ui-pl") == "Acme"
    assert "vcluster.version: v0.30.0 is a downgrade" in refusal(
        direct, config(vcluster={"version": "v0.30.0"})
    )


def test_with_etcd_the_addon_keeps_its_keys_whether_it_is_stopped_or_removed(sandbox, start_cluster, direct):
    host = start_cluster("harvester")
    base = settings(route="addon", port=free_port(), vcluster={"backingStore": "etcd"})

    def config(**keys):
        return {**on(sandbox, harvester=host), "rancherVcluster": settings(base, **keys)}

    direct.up(config())
    keys = keys_of(host)
    give_keys_to_the_service(host)
    direct.up(config(enabled=False))
    direct.up(config())
    give_keys_to_the_service(host)
    direct.destroy()
    assert keys
    assert keys_of(host) == keys
