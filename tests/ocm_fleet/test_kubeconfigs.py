"""Reading users' kubeconfigs, and making them fit for the controller's pod."""

import base64
import ipaddress
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.errors import Failure
from metalfleet.components.ocm_fleet.kubeconfigs import Kubeconfig
from metalfleet.kube.client.kubeconfig import select
from metalfleet.kube.client.servers import is_loopback
from support.ocm_fleet import EKS, fleet, kubeconfig
from support.settings import environment, mistakes

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def uploaded(source, context=None, server=None, provider="Generic"):
    config = json.loads(
        Kubeconfig.load(str(source)).upload(context, server, provider).text.get_secret_value()
    )
    [cluster], [user] = config["clusters"], config["users"]
    return cluster["cluster"], user["user"]


def merged(*names):
    configs = [json.loads(kubeconfig(name)) for name in names]
    parts = {part: [each[part][0] for each in configs] for part in ("clusters", "users", "contexts")}
    return yaml.safe_dump(configs[0] | parts)


def plugin(command="aws-iam-authenticator", version="v1beta1", **fields):
    return {"exec": {"apiVersion": f"client.authentication.k8s.io/{version}", "command": command, **fields}}


def spokes(config):
    return {each.name: each for each in environment(config).components[0].resolved_spokes.spokes}


def test_only_the_context_that_the_spoke_needs_is_uploaded():
    assert uploaded(merged("a", "b"), "b") == (
        {"server": "https://b.example.com:6443"},
        {"token": "token-of-b"},
    )
    with pytest.raises(Failure, match="set `context` to one of: a, b"):
        uploaded(merged("a", "b"))


def test_files_beside_a_kubeconfig_are_inlined(tmp_path):
    for name in ("ca", "crt", "key", "token"):
        (tmp_path / name).write_text(f"{name}\n")
    user = {"client-certificate": "crt", "client-key": str(tmp_path / "key"), "tokenFile": "token"}
    (tmp_path / "config").write_text(kubeconfig("a", user, **{"certificate-authority": "ca"}))
    cluster, user = uploaded(tmp_path / "config")
    assert base64.b64decode(cluster.pop("certificate-authority-data")) == b"ca\n"
    assert list(cluster) == ["server"]
    assert user == {"client-certificate-data": "Y3J0Cg==", "client-key-data": "a2V5Cg==", "token": "token"}
    (tmp_path / "ca").unlink()
    with pytest.raises(Failure, match="cannot read its certificate-authority"):
        uploaded(tmp_path / "config")


def test_a_server_override_repairs_a_loopback_address():
    cluster, _ = uploaded(kubeconfig("a", server="https://127.0.0.1:6443"), server="https://192.0.2.1")
    assert cluster == {"server": "https://192.0.2.1"}


@pytest.mark.parametrize(
    ("provider", "command"), [("EKS", "aws-iam-authenticator"), ("GKE", "gke-gcloud-auth-plugin")]
)
@pytest.mark.parametrize("path", ["{}", "/opt/bin/{}", "C:\\tools\\{}.exe"])
def test_the_plugin_that_the_image_has_is_called_by_its_bare_name(provider, command, path):
    text = kubeconfig("a", plugin(path.format(command), args=["x"]))
    assert uploaded(text, provider=provider)[1] == plugin(command, args=["x"])
    with pytest.raises(Failure, match=f"it runs {command}, which the controller's Generic pod lacks"):
        uploaded(text)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        *(
            (kubeconfig("a", server=f"https://{host}:6443"), "is a loopback address")
            for host in ("127.0.0.1", "127.1", "LOCALHOST.", "a.localhost", "[::1]", "0.0.0.0")
        ),
        (kubeconfig("a", server="http://192.0.2.1"), "no https:// address"),
        (kubeconfig("a", server="https://192.0.2.1:port"), "malformed"),
        (kubeconfig("a", **{"proxy-url": "socks5://localhost:1080"}), "proxy-url is a loopback"),
        (kubeconfig("a", {"tokenFile": "token"}), "its tokenFile is a file"),
        (kubeconfig("a", {"exec": {"command": "aws"}}), "it runs aws.*use aws-iam-authenticator"),
        (kubeconfig("a", {"auth-provider": {"name": "oidc"}}), "auth-provider"),
        (kubeconfig("a", {}), "no credentials"),
        (kubeconfig("a", {"token": "REDACTED"}), "are redacted"),
        (merged("a") + merged("b"), "several kubeconfigs end to end"),
        (merged("a", "a"), "two contexts named a"),
        ("kind: Config\n", "has no context"),
        ("a:\n\ttoken: token-of-a\n", "malformed at line 2"),
        (merged("a").replace("cluster: a", "cluster: b"), "context 'a' needs a cluster 'b'"),
        ("a: " + "[" * 100_000 + "\n", "malformed|over 20 deep"),
        ("- " * 100_000 + "a\n", "malformed|over 20 deep"),
        ("a: " + "[" * 21 + "]" * 21 + "\n", "over 20 deep"),
        ("a: &a [1, *a]\n", "once its aliases are expanded"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_kubeconfig_that_cannot_work_in_the_pod_is_refused(text, phrase):
    with pytest.raises(Failure, match=phrase) as refusal:
        uploaded(text, provider="EKS")
    assert "token-of" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (kubeconfig("a", plugin(version="v1alpha1")), "apiVersion that kubectl refuses"),
        (kubeconfig("a", plugin(version="v1")), "needs `interactiveMode: Never`"),
        (kubeconfig("a", plugin(interactiveMode="Always")), "needs `interactiveMode: Never`"),
        (kubeconfig("a", {"token": "t", "username": "u", "password": "p"}), "both a token and a password"),
        (
            kubeconfig("a", **{"certificate-authority-data": "Y2E=", "insecure-skip-tls-verify": True}),
            "both a CA",
        ),
        (kubeconfig("a", plugin(), **{"certificate-authority-data": "DATA+OMITTED"}), "CA is redacted"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_the_controllers_client_would_refuse_is_noted(text, phrase):
    assert phrase in Kubeconfig.load(text).upload(None, None, "EKS").fault


@pytest.mark.parametrize(
    ("text", "phrase"),
    [(merged("a") + merged("b"), "end to end"), (merged("a", "a"), "two contexts"), ("\n", "is empty")],
    ids=["joined", "repeated", "empty"],
)
def test_a_clusters_kubeconfig_is_vetted_like_a_spokes(text, phrase):
    with pytest.raises(Failure, match=phrase):
        select(text, "a")


@seeded
@given(st.ip_addresses(v=4) | st.ip_addresses(network="127.0.0.0/8"))
def test_loopback_is_known_in_both_families(address):
    expected = address in ipaddress.ip_network("127.0.0.0/8") or not int(address)
    assert is_loopback(f"https://{address}") == is_loopback(f"https://[::ffff:{address}]:1") == expected


_KEYS = st.sampled_from(["name", "server", "cluster", "user", "exec", "command", "token", "client-key"])
_JUNK = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=4,
)


@seeded
@given(st.sampled_from(["clusters", "users", "contexts"]), st.integers(0, 3), _KEYS, _JUNK)
def test_a_damaged_kubeconfig_is_read_or_refused_but_never_crashes(part, depth, key, junk):
    holder = config = json.loads(kubeconfig("a"))
    *way, last = [part, 0, part[:-1], key][: depth + 1]
    for step in way:
        holder = holder[step]
    holder[last] = junk
    try:
        cluster, _ = uploaded(json.dumps(config))
    except Failure as failure:
        assert "token-of-a" not in str(failure)  # noqa: PT017
    else:
        assert cluster["server"] == "https://a.example.com:6443"


def test_each_file_in_a_folder_is_a_spoke(tmp_path):
    (tmp_path / "Edge_1.kubeconfig.yaml").write_bytes(
        b"\xef\xbb\xbf" + merged("a").replace("\n", "\r\n").encode()
    )
    (tmp_path / "two").write_text(merged("b", "c"))
    for other in ("README.md", ".DS_Store", "ca.crt"):
        (tmp_path / other).write_text("something else")
    [mistake] = mistakes(fleet(spokesFrom=str(tmp_path)))
    assert mistake.startswith("ocmFleet.spokesFrom[two]: the kubeconfig leaves the choice of context open")
    found = spokes(fleet({"name": "two", "context": "c"}, spokesFrom=str(tmp_path)))
    assert set(found) == {"edge-1", "two"}
    assert "token-of-c" in found["two"].upload.text.get_secret_value()


def test_each_context_in_a_file_is_a_spoke(tmp_path):
    arn = "arn:aws:eks:eu-west-1:444455556666:cluster/Pay"
    config = yaml.safe_load(merged("a"))
    config["contexts"][0]["name"] = arn
    (tmp_path / "eks").write_text(yaml.safe_dump(config))
    (tmp_path / "all").write_text(merged("a", "b"))
    assert set(spokes(fleet(spokesFrom=str(tmp_path / "all")))) == {"a", "b"}
    assert spokes(fleet(spokesFrom=str(tmp_path / "eks"), **EKS))["pay"].arn == arn


def test_an_empty_or_damaged_folder_does_not_unjoin_its_spokes(tmp_path):
    config = fleet(spokesFrom=str(tmp_path))
    assert "holds no kubeconfig" in mistakes(config)[0]
    for name, text in {"a.yaml": merged("a"), "a.yml": merged("b"), "c.yaml": ""}.items():
        (tmp_path / name).write_text(text)
    assert mistakes(config) == [
        "ocmFleet.spokesFrom: c.yaml: the kubeconfig is empty; save it again",
        "ocmFleet.spokesFrom: a.yaml and a.yml are both a; rename one",
    ]


def test_too_many_spokes_are_refused_before_any_is_read(tmp_path):
    for number in range(5001):
        (tmp_path / f"edge-{number}").touch()
    [mistake] = mistakes({"ocmFleet": {"spokesFrom": str(tmp_path)}})
    assert "is more than 5,000 spokes, the limit" in mistake
