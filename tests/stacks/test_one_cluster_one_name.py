"""Kubeconfigs that lead to one cluster under several names, or that client-go would refuse."""

import base64
import datetime
import json

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.cli.main import main
from metalfleet.kube import Cluster
from metalfleet.kube.objects import CONFIG_MAP, encode
from support.ocm_fleet import fleet, kubeconfig
from support.self_managed_rancher import config as self_managed
from support.settings import mistakes

PROXY = "https://proxy.example.com"
OLD_PLUGIN = {"exec": {"apiVersion": "client.authentication.k8s.io/v1alpha1", "command": "true"}}


def authority(name):
    key, subject = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string(f"CN={name}")
    now = datetime.datetime.now(datetime.UTC)
    made = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now, now).sign(key, None)
    return made.public_bytes(serialization.Encoding.PEM).decode()


OWN_CA = authority("kubernetes")


def under(ca, name, **cluster):
    return kubeconfig(name, **{"certificate-authority-data": encode(ca)}, **cluster)


def token(**claims):
    return {"token": f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"}


def joining(*texts, **settings):
    spokes = [{"name": name, "kubeconfig": SecretStr(text)} for name, text in zip("abc", texts, strict=False)]
    return fleet(*spokes, **settings)


def from_rancher(*clusters):
    """As Rancher writes it: each cluster through its proxy, and then each of its control-plane nodes."""
    servers = {}
    for number, (name, nodes) in enumerate(clusters):
        servers[name] = name, f"https://rancher.example.com/k8s/clusters/c-m-{number}"
        servers |= {f"{name}-{node}": (name, f"https://{node}.{name}.example.com:6443") for node in nodes}
    return yaml.safe_dump(
        {
            "clusters": [{"name": name, "cluster": {"server": url}} for name, (_, url) in servers.items()],
            "users": [{"name": name, "user": {"token": "kubeconfig-u-1:same"}} for name, _ in clusters],
            "contexts": [{"name": name, "context": {"cluster": name, "user": user}} for name, (user, _) in servers.items()],
        }
    )  # fmt: skip


def test_the_contexts_that_rancher_writes_for_one_cluster_are_one_spoke(tmp_path):
    file = tmp_path / "config"
    file.write_text(from_rancher(("shop-eu", ["cp-1", "fqdn"])))
    found = mistakes(fleet(spokesFrom=str(file)))
    assert len(found) == 2
    assert all("same cluster in Rancher as spoke shop-eu," in each for each in found)
    file.write_text(from_rancher(("shop", []), ("shop-eu", [])))
    assert mistakes(fleet(spokesFrom=str(file))) == []


@pytest.mark.parametrize("name", ["kubernetes", "rke2-server-ca@1750000000", "k3s-server-ca@1"])
def test_two_addresses_under_one_clusters_own_ca_are_one_spoke(name):
    ca = authority(name)
    [found] = mistakes(joining(under(ca, "a"), under(ca, "b")))
    assert "spokes[1]: has the same cluster CA as spoke a" in found
    [found] = mistakes(joining(under(ca, "a"), hub={"ca": ca}))
    assert "has the hub's own cluster CA" in found
    assert mistakes(joining(under(ca, "a"), under(authority(name), "b"))) == []


def test_clusters_may_share_a_companys_ca_a_proxys_ca_or_a_persons_token():
    company, own = authority("Example Root"), authority("kubernetes")
    assert mistakes(joining(under(company, "a"), under(company, "b"))) == []
    proxied = (under(own, each, server=f"https://proxy.example.com/{each}") for each in "ab")
    assert mistakes(joining(*proxied)) == []
    assert mistakes(joining(*(kubeconfig(each, token(sub="ann", iss="sso")) for each in "ab"))) == []


def test_clones_with_one_ca_and_clusters_behind_one_address_can_be_declared_distinct():
    ca = authority("kubernetes")
    for texts in ([under(ca, each) for each in "ab"], [kubeconfig(each, server=PROXY) for each in "ab"]):
        [found] = mistakes(joining(*texts))
        assert "set `distinct: true`" in found
        assert mistakes(joining(*texts, spokeDefaults={"distinct": True})) == []


def test_a_service_accounts_token_belongs_to_one_cluster():
    login = token(sub="system:serviceaccount:default:joiner", iss="kubernetes/serviceaccount")
    [found] = mistakes(joining(kubeconfig("a", login), kubeconfig("b", login)))
    assert "has the same service account's token as spoke a" in found


def test_a_spoke_is_not_the_hub_by_the_address_in_the_hubs_kubeconfig():
    config = joining(kubeconfig("inner")) | {"clusters": {"mgmt": {"kubeconfig": kubeconfig("inner")}}}
    [found] = mistakes(config)
    assert "has the hub's own API server" in found


def test_a_user_that_no_context_needs_may_be_empty():
    document = json.loads(kubeconfig("a"))
    document["users"].append({"name": "unused"})
    assert mistakes(joining(json.dumps(document))) == []


@pytest.mark.parametrize(
    ("second", "phrase"),
    [
        (kubeconfig("a", server="https://A.example.com.:6443/"), "clusters.b: has the API server of a"),
        (kubeconfig("b", OLD_PLUGIN), "clusters.b: its exec plugin has an apiVersion that kubectl refuses"),
        (kubeconfig("a", **{"proxy-url": "socks5://b.example.com"}), None),
        (under(OWN_CA, "a", user={"token": "another"}), "clusters.b: has the API server of a"),
        (kubeconfig("a", {"token": "another"}), None),
        (under(OWN_CA, "b"), None),
    ],
    ids=["same", "plugin", "other site", "other user", "routed by login", "clone"],
)
def test_check_reads_the_kubeconfigs_of_the_stacks_clusters(tmp_path, capsys, second, phrase):
    for name, text in {"a": under(OWN_CA, "a"), "b": second}.items():
        (tmp_path / name).write_text(text)
    config = {
        "metalfleet:clusters": {name: {"kubeconfig": name} for name in "ab"},
        "metalfleet:bareMetal": [{"name": name, "cluster": name, "mode": "existing"} for name in "ab"],
    }
    (file := tmp_path / "Pulumi.case.yaml").write_text(yaml.safe_dump({"config": config}))
    assert main(["check", str(file)]) == bool(phrase)
    assert (phrase or "no mistakes") in "".join(capsys.readouterr())


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(simulate=False)


def test_a_kubeconfig_that_helm_could_not_use_is_refused_before_anything_is_written(cluster, direct):
    document = yaml.safe_load(cluster.kubeconfig.read_text())
    document["users"][0]["user"] |= OLD_PLUGIN
    with pytest.raises(Failure, match="apiVersion that kubectl refuses"):
        direct.preview(lambda: Cluster("mgmt", kubeconfig=json.dumps(document)) and None)


PROGRAM = """
import pulumi
from metalfleet.kube import Cluster
from metalfleet.kube.objects import CONFIG_MAP

clusters = {{}}
for name, on in pulumi.Config("test").require_object("sets").items():
    cluster = clusters[on] = clusters.get(on) or Cluster(on, kubeconfig={kubeconfigs}[on])
    cluster.objects(name, [CONFIG_MAP.new(name, "default")], parent=None)
"""


def test_the_preview_knows_one_cluster_by_any_two_addresses(cluster, new_project, tmp_path):
    (alias := tmp_path / "alias").write_text(cluster.kubeconfig.read_text().replace("127.0.0.1", "localhost"))
    project = new_project(program=PROGRAM.format(kubeconfigs={"a": str(cluster.kubeconfig), "b": str(alias)}))
    project.configure({"test:sets": {"one": "a", "two": "b"}})
    assert "is the same cluster as" in project.run("up", "--yes", fails=True)
    assert cluster.api.get(CONFIG_MAP.ref("one", "default")) is None


@pytest.mark.parametrize("key", ["kubeconfig", "cloudConfig"])
@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("harvester.yaml", "must be the file's text"),
        (kubeconfig("harvester", server="https://127.0.0.1:6443"), "its server is a loopback address"),
        (kubeconfig("harvester", {"tokenFile": "/token"}), "its tokenFile is a file"),
        (kubeconfig("harvester", {"exec": {"command": "rancher"}}), "it runs rancher"),
        (kubeconfig("harvester").replace("current-context", "other"), "it has no current-context"),
    ],
)
def test_a_harvester_kubeconfig_must_work_in_the_providers_pod_and_on_the_nodes(key, text, phrase):
    [said] = mistakes(self_managed("harvester", infrastructure={key: SecretStr(text)}))
    assert said.startswith(f"selfManagedRancher.infrastructure.{key}: ")
    assert phrase in said


def test_harvesters_server_is_the_one_of_its_kubeconfig():
    assert mistakes(self_managed("harvester")) == []
    [said] = mistakes(self_managed("harvester", infrastructure={"server": "https://other.example.com"}))
    assert "infrastructure.server: differs from the server in `kubeconfig`" in said
