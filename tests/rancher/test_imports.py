import json

import pytest
import trustme

from metalfleet.base.errors import Failure
from metalfleet.components.common.certificates import blocks
from metalfleet.components.rancher import agent, harvester, kinds, registration, web
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import NAMESPACE, SECRET, Kind, annotation, dig, is_true, label, secret_text
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems.rancher_imports import issue_token
from support.direct import DirectStack
from support.rancher import eventually, fails_until_woken, gives_up, program, removal_of

QUOTA = {"quota": {"pods": 4}, "namespaceQuota": {"pods": 2}}
HCI = {"cluster": "hci", "harvester": True}


@pytest.fixture(scope="module")
def edge(start_cluster):
    return start_cluster("edge")


@pytest.fixture(scope="module")
def hci(start_cluster):
    return start_cluster("harvester")


def record(home, name):
    return home.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id(name)))


def token(home, name):
    return secret_text(home.api.get(SECRET.ref("crt-token-default-token", kinds.cluster_id(name))), "token")


def registering(home, id_, *, harvester=False):
    rancher = {"kubeconfig": str(home.kubeconfig)}
    return registration.Registration(rancher=rancher, id=id_, harvester=harvester)


def test_a_cluster_is_imported_past_the_token_placeholder_and_removed_cleanly(home, edge, direct, capsys):
    content = {
        "imports": [{"cluster": "edge", "labels": {"site": "a"}}],
        "clusterBindings": [{"cluster": "edge", "role": "cluster-owner", "subjects": ["github_team://7"]}],
        "projects": [{"name": "Shop", "cluster": "edge", "namespaces": ["shop"], **QUOTA}],
    }
    stack, id_ = program(home, content=content, edge=edge), kinds.cluster_id("edge")
    assert "r-import-edge-connected" in direct.preview(stack)
    direct.up(stack)

    assert (
        "{token}" in home.api.get(kinds.REGISTRATION_TOKEN.ref("default-token", id_))["status"]["manifestUrl"]
    )
    assert is_true(record(home, "edge"), "Connected")
    assert label(record(home, "edge"), "site") == "a"
    assert agent.server(edge.api) == home.url
    assert annotation(edge.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID).startswith(f"{id_}:p-")
    assert edge.api.list(Kind("v1", "ResourceQuota"), "shop")[0]["spec"]["hard"] == {"pods": "2"}
    assert token(home, "edge") not in repr(direct.state) + capsys.readouterr().err

    issue_token(Simulator(home), id_)
    direct.refresh()
    assert direct.up(stack) == {}

    direct.destroy()
    assert record(home, "edge") is None
    assert agent.server(edge.api) is None
    assert edge.api.list(SECRET, kinds.SYSTEM_NAMESPACE) == []
    assert annotation(edge.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID) is None


@pytest.mark.long
def test_a_cluster_is_not_imported_again_before_ranchers_clean_up_is_over(home, edge, direct, sandbox):
    stack = program(home, content={"imports": ["again"]}, again=edge)
    direct.up(stack)
    assert "cattle-logging" in removal_of(direct, "r-import-again-cluster", home)
    other = DirectStack(sandbox)
    with edge.asleep("Job"):
        gives_up(direct.destroy, "cleaning up")
        gives_up(lambda: other.up(stack), "cleaning up")
    direct.destroy()
    other.up(stack)
    assert agent.server(edge.api) == home.url
    assert "deletionTimestamp" not in edge.api.get(NAMESPACE.ref(kinds.SYSTEM_NAMESPACE))["metadata"]
    other.destroy()


def test_an_agent_that_was_deleted_is_put_back_by_the_next_up(home, edge, direct):
    stack = program(home, content={"imports": ["healed"]}, healed=edge)
    direct.up(stack)
    edge.api.delete(agent.AGENT)
    eventually(lambda: not edge.api.list(Kind("apps/v1", "ReplicaSet"), kinds.SYSTEM_NAMESPACE))
    fails_until_woken(edge.asleep("Pod"), lambda: direct.up(stack), "connected")
    assert agent.server(edge.api) == home.url
    assert direct.up(stack) == {}
    direct.destroy()


def test_an_import_is_refused_by_name_unless_adopted_and_then_stays(home, edge, direct, sandbox):
    owner = DirectStack(sandbox)
    owner.up(program(home, content={"imports": ["kept"]}, kept=edge))
    ref = kinds.PROVISIONING_CLUSTER.ref("kept", kinds.FLEET_DEFAULT)
    assert annotation(home.api.get(ref), kinds.NO_CREATOR) == "true"  # Else a dry run is denied.
    home.api.patch(ref, {"metadata": {"labels": {"metalfleet.io/owner": None}}})

    with pytest.raises(Failure, match=f"cluster kept: is imported into {home.url} already"):
        direct.preview(program(home, content={"imports": ["kept"]}, kept=edge))
    with pytest.raises(Failure, match=f"set `id: {kinds.cluster_id('kept')}`"):
        direct.preview(
            program(home, content={"imports": [{"cluster": "kept", "id": "c-m-wrong"}]}, kept=edge)
        )
    mistaken = registration.DeregisterHook(registering(home, "c-m-wrong"), edge.api)
    with pytest.raises(Failure, match="does not know the cluster as c-m-wrong"):
        mistaken.apply()
    mistaken.delete()
    before = edge.api.get(agent.AGENT)["metadata"]["uid"]
    direct.up(
        program(home, content={"imports": [{"cluster": "kept", "id": kinds.cluster_id("kept")}]}, kept=edge)
    )
    direct.destroy()
    assert edge.api.get(agent.AGENT)["metadata"]["uid"] == before
    assert is_true(record(home, "kept"), "Connected")

    home.api.delete(ref)
    eventually(lambda: not record(home, "kept"))
    owner.destroy()


def test_rancher_does_not_import_its_own_cluster(home, direct):
    with pytest.raises(Failure, match="Rancher runs on this very cluster"):
        direct.up(program(home, content={"imports": ["itself"]}, itself=home))
    direct.destroy()
    assert record(home, "itself") is None


def test_a_download_is_verified_against_the_ca_and_names_no_token(home):
    with pytest.raises(Pending, match=r"CERTIFICATE_VERIFY_FAILED.*tls\.ca") as refused:
        web.download(f"{home.url}/v3/import/s3cret_c-m-1.yaml", trustme.CA().cert_pem.bytes().decode())
    assert "s3cret" not in str(refused.value)
    other_name = home.url.replace("rancher.localhost", "other.invalid")
    with pytest.raises(Pending, match="Hostname mismatch"):
        web.download(f"{other_name}/ping", kinds.setting(home.api, "cacerts"), "127.0.0.1")


def test_a_harvester_is_read(hci):
    assert (harvester.version(hci.api), harvester.vip(hci.api)) == ("v1.8.2", "127.0.0.1")
    assert not harvester.manages_clusters(hci.api)
    assert harvester.running_upgrade(hci.api) is None


def test_a_harvester_verifies_tls_and_keeps_the_cas_that_it_had(home, hci, direct):
    theirs = trustme.CA().cert_pem.bytes().decode()
    hci.api.patch(harvester.ADDITIONAL_CA, {"value": theirs})
    direct.up(program(home, content={"imports": [HCI]}, hci=hci))

    assert hci.events("registration") == ["verified"]
    assert label(record(home, "hci"), kinds.PROVIDER) == "harvester"
    bundle = hci.api.get(harvester.ADDITIONAL_CA)["value"]
    assert [*blocks(bundle)] == [*blocks(theirs), *blocks(kinds.setting(home.api, "cacerts"))]
    assert json.loads(hci.api.get(harvester.REGISTRATION)["value"])["insecureSkipTLSVerify"] is False

    hci.api.apply(NAMESPACE.new("tenant"))
    hci.api.patch(
        NAMESPACE.ref("tenant"), {"metadata": {"finalizers": ["controller.cattle.io/namespace-auth"]}}
    )
    direct.destroy()
    assert hci.api.get(harvester.ADDITIONAL_CA)["value"] == theirs
    assert harvester.imported_into(hci.api) is None
    assert record(home, "hci") is None
    assert not dig(hci.api.get(NAMESPACE.ref("tenant")), "metadata", "finalizers")
    assert hci.api.get(kinds.SERVER)


def test_a_harvester_gets_its_agent_back_although_it_ignores_the_same_url(home, hci, direct):
    stack = program(home, content={"imports": [{**HCI, "cluster": "again"}]}, again=hci)
    direct.up(stack)
    hci.api.delete(agent.AGENT)
    direct.up(stack)
    assert agent.server(hci.api) == home.url
    direct.destroy()


def test_a_harvester_that_would_not_verify_tls_never_downloads(home, hci, direct):
    default, downloads = hci.api.get(harvester.REGISTRATION)["default"], hci.events("registration")
    hci.api.patch(harvester.REGISTRATION, {"default": ""})
    direct.up(program(home, content={"imports": [{**HCI, "cluster": "old"}]}, old=hci))
    assert is_true(record(home, "old"), "Connected")
    assert hci.events("registration") == downloads
    direct.destroy()
    assert harvester.imported_into(hci.api) is None
    hci.api.patch(harvester.REGISTRATION, {"default": default})


def test_a_failing_registration_is_reported_without_its_token(home, hci, direct):
    name = "failing"
    direct.up(program(home, content={"imports": [{**HCI, "cluster": name}]}, failing=hci))
    issue_token(Simulator(home), kinds.cluster_id(name))
    hci.api.delete(agent.AGENT)
    hci.set_fault("Setting/cluster-registration-url", f"Get /v3/import/{token(home, name)}: refused")

    def report():
        with pytest.raises(Pending) as pending:
            registration.RegisterHook(
                registering(home, kinds.cluster_id(name), harvester=True), hci.api
            ).apply()
        return "refused" in str(pending.value) and str(pending.value)

    assert "is failing: Get /v3/import/[secret]: refused" in eventually(report)
    hci.set_fault("Setting/cluster-registration-url", None)
    direct.destroy()


def test_a_harvester_stays_imported_while_it_hosts_guests(home, hci, direct):
    direct.up(program(home, content={"imports": [{**HCI, "cluster": "host"}]}, host=hci))
    login = {"harvestercredentialConfig-clusterId": kinds.cluster_id("host")}
    home.api.apply(SECRET.new("cc-1", kinds.GLOBAL_DATA, stringData=login))
    spec = {"cloudCredentialSecretName": f"{kinds.GLOBAL_DATA}:cc-1", "rkeConfig": {}}
    home.api.apply(kinds.PROVISIONING_CLUSTER.new("guest", kinds.FLEET_DEFAULT, spec=spec))
    with pytest.raises(Failure, match="cluster host: hosts guest"):
        direct.destroy()
    home.api.delete(SECRET.ref("cc-1", kinds.GLOBAL_DATA))
    direct.destroy()


@pytest.mark.parametrize(
    ("ref", "change", "undo", "reason"),
    [
        (
            harvester.REGISTRATION,
            {"value": '{"url": "https://other.invalid/v3/import/s3cret_c-1.yaml"}'},
            {"value": ""},
            "is imported into https://other.invalid already",
        ),
        (
            kinds.FEATURE.ref(kinds.MULTI_CLUSTER),
            {"status": {"default": True}},
            {"status": {"default": False}},
            "manages clusters itself",
        ),
    ],
)
def test_a_harvester_that_has_a_manager_is_refused(home, hci, direct, ref, change, undo, reason):
    hci.api.patch(ref, change)
    with pytest.raises(Failure, match=reason) as refused:
        direct.preview(program(home, content={"imports": [HCI]}, hci=hci))
    hci.api.patch(ref, undo)
    assert "s3cret" not in str(refused.value)


def test_a_harvester_is_not_imported_as_a_plain_cluster_nor_during_an_upgrade(home, hci, direct):
    with pytest.raises(Failure, match="is a Harvester; set `harvester: true`"):
        direct.preview(program(home, content={"imports": ["hci"]}, hci=hci))
    hci.api.apply(harvester.UPGRADE.new("up", harvester.SYSTEM_NAMESPACE, spec={"version": "v1.9.0"}))
    with pytest.raises(Failure, match="Harvester is upgrading"):
        direct.preview(program(home, content={"imports": [HCI]}, hci=hci))
    hci.api.delete(harvester.UPGRADE.ref("up", harvester.SYSTEM_NAMESPACE))
