"""The four deployments, with the operators' real manifests where `METALFLEET_UPSTREAM` has them."""

import shutil

import pytest
import trustme
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts, versions
from metalfleet.components.bare_metal import kinds
from metalfleet.components.bare_metal.kinds import OPERATOR, OPERATOR_CONFIG, OUR_IRONIC
from metalfleet.components.common.metal3 import CLUSTERCTL, HOST, IRONIC
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.objects import CRD, DEPLOYMENT, SECRET, Kind, dig, label, merge, secret_text
from metalfleet.sandbox import bundle
from metalfleet.sandbox.served import upstream
from support.bare_metal import DHCP, ON_A_NODE, fleet, host
from support.direct import DirectStack
from support.settings import on

WEBHOOK = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
CA = trustme.CA().cert_pem.bytes().decode()
PXE = merge(ON_A_NODE, {"networking": {"dhcp": DHCP}})


@pytest.fixture(scope="module")
def own_bundle(sandbox, tmp_path_factory):
    return shutil.copytree(sandbox.bundle, tmp_path_factory.mktemp("own") / "bundle")


@pytest.fixture
def up(sandbox, cluster, own_bundle, direct):
    base = {**on(sandbox, mgmt=cluster), "bundle": str(own_bundle)}
    yield lambda *hosts, **settings: direct.up({**base, "bareMetal": fleet(*hosts, **settings)})
    direct.destroy()
    assert cluster.api.list(DEPLOYMENT) == []


def pod(cluster):
    return cluster.api.get(OPERATOR)["spec"]["template"]


def test_production_has_tls_and_a_login_and_a_settings_change_rolls_the_operator(up, cluster, direct):
    api = cluster.api
    up(host(), ironic=PXE)
    ironic = api.get(OUR_IRONIC)["spec"]
    assert secret_text(api.get(SECRET.ref(ironic["tls"]["certificateName"], "ironic")), "tls.crt")
    assert secret_text(api.get(SECRET.ref(ironic["apiCredentialsName"], "ironic")), "password")
    assert ironic["networking"]["dhcp"] == DHCP
    assert api.get(OPERATOR_CONFIG)["data"] == {"IRONIC_NAME": "ironic", "IRONIC_NAMESPACE": "ironic"}
    assert len([crd for crd in api.list(CRD) if crd["spec"]["group"] == "metal3.io"]) == (
        11 if upstream() else 2
    )
    before = pod(cluster)

    urls = {"deployKernelUrl": "http://192.0.2.1/k", "deployRamdiskUrl": "http://192.0.2.1/r"}
    up(ironic=PXE, operator=urls, removingHosts=1)
    assert api.get(OPERATOR_CONFIG)["data"]["DEPLOY_RAMDISK_URL"] == "http://192.0.2.1/r"
    assert pod(cluster)["metadata"]["annotations"] != before["metadata"]["annotations"]

    tolerations = [{"key": "infra", "operator": "Exists"}]
    operator = {
        "image": "mirror.example.com/bmo:1",
        "imagePullPolicy": "Never",
        "podSpec": {"tolerations": tolerations},
    }
    up(ironic=PXE, operator=operator)
    [container] = pod(cluster)["spec"]["containers"]
    assert (container["image"], container["imagePullPolicy"]) == ("mirror.example.com/bmo:1", "Never")
    assert pod(cluster)["spec"]["tolerations"] == tolerations
    direct.refresh()
    assert up(ironic=PXE, operator=operator) == {}
    with pytest.raises(Failure, match='mode: cannot change from "production" to "existing"'):
        up(mode="existing")
    with pytest.raises(Failure, match='namespace: cannot change from "metal3" to "other"'):
        up(ironic=PXE, namespace="other")


def test_high_availability_with_a_database_that_cannot_be_edited_or_downgraded(up, cluster):
    database = {"host": "db.example.com", "name": "ironic", "username": "ironic", "password": "pw", "ca": CA}
    ironic = {
        "highAvailability": True,
        "database": database,
        "version": "37.0",
        "username": "bmo",
        "password": "pw",
        "tls": {"bmcCA": CA, "trustedCA": CA, "insecureRPC": True},
        "agentImages": [{"kernel": "http://192.0.2.1/k", "initramfs": "http://192.0.2.1/r"}],
        "prometheusExporter": {"disableServiceMonitor": True},
        "networkingService": {"providerNetworks": [{"type": "idle", "mode": "access", "nativeVLAN": 5}]},
        "spec": {"deployRamdisk": {"extraKernelParams": "console=ttyS0"}},
    }
    up(ironic=ironic)
    spec = cluster.api.get(OUR_IRONIC)["spec"]
    assert spec["deployRamdisk"] == {"disableDownloader": True, "extraKernelParams": "console=ttyS0"}
    assert (
        secret_text(cluster.api.get(SECRET.ref(spec["database"]["credentialsName"], "ironic")), "password")
        == "pw"
    )
    assert "HighAvailability=true" in cluster.api.get(kinds.IRONIC_OPERATOR_CONFIG)["data"]["FEATURE_GATES"]
    with pytest.raises(Failure, match=r"ironic\.database: cannot be edited"):
        up(ironic=merge(ironic, {"database": {"host": "other.example.com"}}))
    with pytest.raises(Failure, match="a database cannot go back"):
        up(ironic={**ironic, "version": "35.0"})


def test_developer_installs_no_operator_and_outputs_what_it_needs(up, cluster, direct):
    up(host(), mode="developer", ironic=ON_A_NODE)
    webhooks = [each for each in cluster.api.list(WEBHOOK) if "baremetal" in each["metadata"]["name"]]
    assert (cluster.api.get(OPERATOR), webhooks) == (None, [])
    outputs, spec = direct.outputs["bare-metal"], cluster.api.get(OUR_IRONIC)["spec"]
    assert outputs["operatorEnvironment"] == {"IRONIC_ENDPOINT": "https://172.22.0.2:6385/v1/"}
    login = cluster.api.get(SECRET.ref(spec["apiCredentialsName"], "ironic"))
    assert outputs["ironicPassword"] == secret_text(login, "password")
    assert outputs["ironicCa"].startswith("-----BEGIN CERTIFICATE-----")


def test_external_mounts_the_login_and_ca_and_a_new_password_rolls_the_operator(up, cluster):
    ironic = {
        "url": "https://ironic.example.com:6385/v1/",
        "username": "bmo",
        "password": SecretStr("one"),
        "ca": CA,
    }
    up(mode="external", ironic=ironic)
    assert (cluster.api.get(OUR_IRONIC), cluster.api.get(kinds.IRONIC_OPERATOR)) == (None, None)
    assert cluster.api.get(OPERATOR_CONFIG)["data"] == {"IRONIC_ENDPOINT": ironic["url"]}
    before = pod(cluster)
    secrets = {volume["name"]: volume["secret"]["secretName"] for volume in before["spec"]["volumes"]}
    mounted = {
        mount["mountPath"]: cluster.api.get(SECRET.ref(secrets[mount["name"]], OPERATOR.namespace))
        for mount in before["spec"]["containers"][0]["volumeMounts"]
    }
    assert secret_text(mounted["/opt/metal3/auth/ironic"], "password") == "one"
    assert secret_text(mounted["/opt/metal3/certs/ca"], "tls.crt") == CA
    assert ("/tmp/k8s-webhook-server/serving-certs" in mounted) == bool(upstream())
    up(mode="external", ironic={**ironic, "password": SecretStr("two")})
    assert pod(cluster)["metadata"]["annotations"] != before["metadata"]["annotations"]


def test_pivot_labels_everything_that_clusterctl_must_move(up, cluster):
    api, move = cluster.api, "clusterctl.cluster.x-k8s.io/move"
    up(host(networkData={"address": "192.0.2.10/24"}), mode="pivot", ironic=PXE)
    assert dig(api.get(OUR_IRONIC), "spec", "networking", "keepalived") == {"enabled": True}
    hosts = api.get(CRD.ref("baremetalhosts.metal3.io"))
    assert [label(hosts, key) for key in (CLUSTERCTL, move, f"{move}-hierarchy")] == [""] * 3
    assert label(api.get(CRD.ref("hardwaredata.metal3.io")), move) == ""
    assert label(api.get(CRD.ref("ironics.ironic.metal3.io")), CLUSTERCTL) is None
    assert [label(each, move) for kind in (HOST, SECRET) for each in api.list(kind, "metal3")] == [""] * 3


def test_ironic_is_refused_without_a_node_or_beside_another_dhcp_server(up, cluster):
    with pytest.raises(Failure, match="no untainted node matches rack=none"):
        up(ironic={**PXE, "nodeSelector": {"rack": "none"}})
    up()
    other = IRONIC.new("other", "default", spec={"networking": {"dhcp": DHCP}})
    cluster.set_fault("Ironic/other", "stall")
    cluster.api.apply(other)
    with pytest.raises(Failure, match=r"Ironic default/other serves DHCP on 172\.22\.0\.0/24 already"):
        up(ironic=PXE)
    cluster.api.delete(IRONIC.ref("other", "default"))


def test_a_failed_ironic_ends_the_run_with_upstreams_message(up, cluster):
    cluster.set_fault("Ironic/ironic", "interface eno2 not found")
    with pytest.raises(Failure, match="Ironic ironic/ironic: failed: interface eno2 not found"):
        up()
    cluster.set_fault("Ironic/ironic", None)


def test_a_bumped_default_upgrades_nothing_by_itself(up, cluster, own_bundle, monkeypatch):
    up()
    newer = artifacts.BARE_METAL_OPERATOR.at("v0.14.0")
    bundle.write(own_bundle, newer)
    monkeypatch.setattr(artifacts, "BARE_METAL_OPERATOR", newer)
    monkeypatch.setattr(versions, "BARE_METAL_OPERATOR", "v0.14.0")
    before = pod(cluster)
    with pytest.raises(
        Failure, match=r'operator\.version: v0\.13\.2 is installed.*set it to "v0\.13\.2" to keep'
    ):
        up()
    up(operator={"version": "v0.13.2"})
    assert pod(cluster) == before


def test_a_second_stack_reuses_what_the_first_installed_and_keeps_it_after_the_first_is_gone(
    sandbox, cluster, direct
):
    base, second, machine = on(sandbox, mgmt=cluster), DirectStack(sandbox), host()
    direct.up({**base, "bareMetal": fleet()})
    with pytest.raises(Failure, match=r"cert-manager: belongs to another stack.*certManager\.existing"):
        second.up({**base, "bareMetal": fleet()})
    with pytest.raises(Failure, match="belongs to another stack"):
        second.up({**base, "bareMetal": fleet(certManager={"existing": True})})
    second = DirectStack(sandbox)
    second.up({**base, "bareMetal": fleet(machine, mode="existing")})
    deployments = {each["metadata"]["uid"] for each in cluster.api.list(DEPLOYMENT)}
    direct.destroy()
    assert {each["metadata"]["uid"] for each in cluster.api.list(DEPLOYMENT)} == deployments
    assert label(cluster.api.get(OPERATOR), OWNER) == "released"
    second.up({**base, "bareMetal": fleet(machine, host(), mode="existing")})
    second.destroy()
    direct.up({**base, "bareMetal": fleet()})
    assert {each["metadata"]["uid"] for each in cluster.api.list(DEPLOYMENT)} == deployments
    direct.destroy()
