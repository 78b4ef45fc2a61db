"""What needs no cluster: the models, the chart's values and the password hash."""

import base64
import json
from datetime import UTC, datetime

import jsonschema
import pytest
import trustme
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from metalfleet.components.common.fields import Ciphertext, leaves
from metalfleet.components.common.quantities import amount
from metalfleet.components.rancher.content.access import binding_members
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.content.login import login_objects
from metalfleet.components.rancher.content.users import password_hash
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher.server_values import chart_values, server_secrets
from metalfleet.kube.objects import Ref, dig, merge
from metalfleet.sandbox.served import upstream
from support.rancher import GITHUB, LDAP, OIDC, PASSWORD, SERVER, complaints, private_key

AUTHORITY = trustme.CA()
CA = AUTHORITY.cert_pem.bytes().decode()
HOST = SERVER["hostname"]


def own(name=HOST, authority=AUTHORITY, **options):
    issued = authority.issue_cert(name, **options)
    chain = "".join(each.bytes().decode() for each in issued.cert_chain_pems)
    return {
        "source": "secret",
        "certificate": chain,
        "key": issued.private_key_pem.bytes().decode(),
        "ca": CA,
    }


VARIANTS = {
    "default": {},
    "letsEncrypt": {"tls": {"source": "letsEncrypt", "email": "a@example.com"}, "ingressClass": "traefik"},
    "secret": {"tls": own(), "additionalCa": CA, "features": {"turtles": False}},
    "external": {"tls": {"source": "external"}},
    "gateway": {"tls": own(), "values": {"networkExposure": {"type": "gateway"}}},
    "closed site": {
        "proxy": {"url": SecretStr("http://me:hush@proxy.example.com"), "noProxy": [".example.com"]},
        "registry": {"host": "registry.example.com:5000/mirror", "username": "me", "password": "hush"},
    },
}
ONLY_IN_TEMPLATES = {("hostname",), ("features",), ("extraEnv",), ("letsEncrypt", "email")}


def values_of(**keys):
    return chart_values(RancherServerArgs(**SERVER, **keys))


@pytest.mark.skipif(not upstream(), reason="needs upstream's chart")
@pytest.mark.parametrize("variant", VARIANTS)
def test_chart_values_pass_the_real_schema_and_use_only_real_keys(variant):
    chart, values = upstream() / "rancher/charts/rancher", values_of(**VARIANTS[variant])
    real = yaml.safe_load((chart / "values.yaml").read_text())
    jsonschema.validate(merge(real, values), json.loads((chart / "values.schema.json").read_text()))
    for path, _ in leaves(values):
        keys = path[: next((at for at, key in enumerate(path) if isinstance(key, int)), None)]
        assert keys in ONLY_IN_TEMPLATES or dig(real, *keys) is not None, keys


@pytest.mark.parametrize("variant", VARIANTS)
def test_chart_values_hold_no_secret_and_name_only_secrets_that_are_declared(variant):
    args = RancherServerArgs(**SERVER, **VARIANTS[variant])
    values, text = chart_values(args), json.dumps(chart_values(args))
    assert not any(secret in text for secret in (PASSWORD.get_secret_value(), "hush", "PRIVATE KEY"))
    declared = {Ref.of(obj).name: obj.get("stringData") for obj in server_secrets(args)}
    for source in filter(None, (dig(each, "valueFrom", "secretKeyRef") for each in values["extraEnv"])):
        assert source["key"] in declared[source["name"]]
    named = [each["name"] for each in values.get("imagePullSecrets", ())]
    named += ["tls-ca"] * values["privateCA"] + ["tls-ca-additional"] * values["additionalTrustedCAs"]
    assert {*named, dig(values, "ingress", "tls", "secretName")} - {None} <= declared.keys()


def test_a_gateway_takes_the_same_certificate_as_the_ingress():
    values = values_of(**VARIANTS["gateway"])
    assert values["gateway"]["gatewayClass"]["tls"] == values["ingress"]["tls"]


def test_extra_variables_are_added_to_ours():
    names = [
        each["name"] for each in values_of(values={"extraEnv": [{"name": "A", "value": "b"}]})["extraEnv"]
    ]
    assert names == ["CATTLE_SERVER_URL", "CATTLE_BOOTSTRAP_PASSWORD", "A"]


def test_agents_are_never_strict_without_a_published_ca():
    modes = {name: values_of(**keys)["agentTLSMode"] for name, keys in VARIANTS.items()}
    assert {name for name, mode in modes.items() if mode != "strict"} == {"letsEncrypt", "external"}
    assert "strict agents crash" in complaints(
        RancherServerArgs, **SERVER, agentTlsMode="strict", tls={"source": "external"}
    )


@pytest.mark.parametrize(
    ("flag", "version", "known"),
    [
        ("embedded-cluster-api", "2.13.8", True),
        ("embedded-cluster-api", "2.14.0", False),
        ("turtles", "2.12.12", False),
        ("crt-token-ttl-rotation", "2.14.0", False),
        ("crt-token-ttl-rotation", "2.14.4", True),
        ("from-the-future", "2.16.0", True),
    ],
)
def test_flag_names_are_checked_for_the_version(flag, version, known):
    found = complaints(RancherServerArgs, **SERVER, version=version, features={flag: True})
    assert ("would ignore them all" not in found) == known


@pytest.mark.parametrize(
    "tls",
    [
        own("*.localhost"),
        own(authority=AUTHORITY.create_child_ca()),
        {**own(), "key": Ciphertext("v1:...")},
        {**own(), "ca": None},
        {key: text.replace("\n", "\r\n") for key, text in own().items()},
    ],
)
def test_good_certificates_are_accepted(tls):
    assert complaints(RancherServerArgs, **SERVER, tls=tls) == ""


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        (
            {"tls": own("other.example.com")},
            "tls.certificate: its first certificate is for other.example.com",
        ),
        ({"tls": {**own(), "key": own()["key"]}}, "tls.key: does not belong to the certificate"),
        ({"tls": {**own(), "key": "nonsense"}}, "tls.key: is not a private key"),
        ({"tls": own(authority=trustme.CA())}, "tls.ca: does not hold"),
        ({"tls": own(not_after=datetime(2020, 1, 2, tzinfo=UTC))}, "expired on 2020-01-02"),
        ({"tls": own(not_before=datetime(2999, 1, 1, tzinfo=UTC))}, "is not valid until 2999-01-01"),
        ({"tls": {**own(), "ca": CA[:200]}}, "tls.ca: is cut short"),
        ({"tls": {"source": "secret"}}, "tls.certificate: is required"),
        ({"tls": {"email": "a@example.com"}}, "tls.email: does nothing with `source: rancher`"),
        ({"hostname": "192.0.2.7"}, "hostname: 192.0.2.7 is an address"),
        ({"bootstrapPassword": "admin"}, "bootstrapPassword: is too short"),
        ({"bootstrapPassword": 123456789012}, "bootstrapPassword: must be text"),
        ({"version": "2.11.3"}, "version: 2.11.3 is too old"),
        ({"values": {"bootstrapPassword": "x"}}, "values.bootstrapPassword: cannot be overridden"),
        ({"values": {"extraEnv": [{"name": "CATTLE_SERVER_URL"}]}}, "CATTLE_SERVER_URL follows `hostname`"),
        ({"registry": {"host": "https://registry.example.com"}}, "registry.host: 'https://"),
    ],
)
def test_a_mistake_in_the_server_is_named(keys, complaint):
    assert complaint in complaints(RancherServerArgs, **{**SERVER, **keys})


def _role(name, *inherits):
    return {"name": name, "context": "project", "inherits": inherits}


def _repo(**keys):
    return {"gitRepos": [{"name": "a", "repo": "https://example.com/a", "selector": {}, **keys}]}


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"users": [{"username": "a", "password": "short"}]}, "users[0].password: is too short"),
        ({"users": [{"username": "admin", "password": PASSWORD}]}, "Rancher makes admin itself"),
        (
            {"users": [{"username": "a", "password": PASSWORD}] * 2},
            "users[1].username: is the same as in users[0]",
        ),
        ({"globalBindings": [{"role": "user", "subjects": ["nobody"]}]}, "nobody is not in `users`"),
        ({"globalBindings": [{"role": "user", "subjects": ["github_user://octocat"]}]}, "the numeric id"),
        ({"clusterBindings": [{"role": "admin", "subjects": ["local://u-1"]}]}, "admin is a global role"),
        ({"roles": [_role("a", "b"), _role("b", "a")]}, "break the circle"),
        ({"roles": [_role("a", "cluster-owner")]}, "roles[0].inherits: cluster-owner is a cluster role"),
        ({"projects": [{"name": "A", "quota": {"pods": 1}}]}, "projects[0].namespaceQuota.pods: is required"),
        (
            {
                "projects": [
                    {
                        "name": "A",
                        "quota": {"pods": 3},
                        "namespaceQuota": {"pods": 2},
                        "namespaces": ["a", "b"],
                    }
                ]
            },
            "2 x 2 is more than the project's 3",
        ),
        ({"projects": [{"name": "A", "namespaces": ["kube-system"]}]}, "is named like the system's"),
        ({"projects": [{"name": name, "namespaces": ["a"]} for name in "AB"]}, "a is in A too"),
        ({"settings": {"server-url": "https://a"}}, "settings.server-url: cannot be set here"),
        ({"features": {"turtles": False}}, "features.turtles: is read only at start"),
        ({"login": {**OIDC, "extra": {"enabled": False}}}, "login.extra.enabled: cannot be overridden"),
        ({"login": {**LDAP, "servers": ["ldaps://a"]}}, "login.servers[0]: 'ldaps://a' is not a host"),
        ({"login": {"provider": "otka"}}, "genericoidc"),
        (_repo(repo="https://me:hush@example.com/a"), "gitRepos[0].repo: holds a login"),
        (_repo(selector=None), "nothing would be deployed"),
        (_repo(clusters=["local"]), "Fleet keeps `local` apart"),
    ],
)
def test_a_mistake_in_the_content_is_named(keys, complaint):
    found = complaints(RancherContentArgs, **keys)
    assert complaint in found
    assert "hush" not in found


_DIRECTORY = {key: LDAP[key] for key in ("servers", "serviceAccountPassword", "userSearchBase")}
_SAML = {"provider": "keycloak", "spCert": CA, "spKey": private_key(), "idpMetadataContent": "<xml/>"}
_SAML |= dict.fromkeys(("uidField", "userNameField", "displayNameField", "groupsField"), "x")


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("spKey", "saml.key", "must be an RSA key"),
        ("spKey", private_key("ECDSA"), "must be an RSA key"),
        ("idpMetadataContent", "https://id.example.com/metadata", "not a URL or a path"),
    ],
)
def test_saml_settings_that_rancher_cannot_start_from(key, value, said):
    with pytest.raises(ValueError, match=said):
        RancherContentArgs(login=_SAML | {key: value})


@pytest.mark.parametrize(
    ("login", "field", "expected"),
    [
        (GITHUB, "clientSecret", {"hostname": "github.com", "tls": True}),
        (
            _SAML,
            "spKey",
            {"rancherApiHost": "https://rancher"},
        ),
        (
            {**LDAP, "encryption": "starttls", "extra": {"userLoginAttribute": "mail"}},
            "serviceAccountPassword",
            {
                "port": 389,
                "tls": False,
                "starttls": True,
                "userLoginAttribute": "mail",
                "connectionTimeout": 5000,
            },
        ),
        (
            {"provider": "activedirectory", "serviceAccountUsername": "r", "port": 3269, **_DIRECTORY},
            "serviceAccountPassword",
            {"port": 3269, "tls": True, "userLoginAttribute": "sAMAccountName", "userDisabledBitMask": 2},
        ),
    ],
)
def test_a_provider_gets_the_defaults_that_rancher_would_not_fill_in(login, field, expected):
    secret, config = login_objects(RancherContentArgs(login=login).login, "https://rancher")
    assert config.items() >= {**expected, field: f"cattle-global-data:{Ref.of(secret).name}"}.items()
    assert [*secret["stringData"]] == [field.lower()]
    assert not any(isinstance(value, SecretStr) for _, value in leaves(config))


def test_the_password_hash_matches_the_example_in_ranchers_manual():
    salt = base64.b64decode("m8Co+CfMDo5XwVl0FqYzGcRIOTgRrwFSqW8yurh5DcE=")
    assert (
        base64.b64encode(password_hash("Pass1234567!", salt))
        == b"1c1Y4CdjlehGWFz26F414x2qoj4gch5L5OXsx35MAa8="
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.sets(st.text("ab,= -é", min_size=1).map(lambda text: f"openldap_group://cn={text}x"), min_size=1))
def test_each_subject_gets_a_binding_whose_name_does_not_depend_on_the_others(subjects):
    def named(some):
        args = RancherContentArgs(globalBindings=[{"role": "user", "subjects": sorted(some)}])
        return {obj["groupPrincipalName"]: Ref.of(obj).name for (obj,) in binding_members(args, {}).values()}

    together = named(subjects)
    assert len({*together.values()}) == len(subjects)
    assert all(named([subject])[subject] == name for subject, name in together.items())


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 10**6))
def test_quantities_compare_across_units(number):
    assert amount(f"{number * 1000}m") == amount(str(number)) == number
    assert amount(f"{number * 1024}Mi") == amount(f"{number}Gi") >= amount(f"{number}G")


def test_a_quantity_that_only_a_cluster_can_hold_is_read_and_junk_is_not_unlimited():
    assert (amount("1e3"), amount("1Ei"), amount("0")) == (1000, 2**60, 0)
    with pytest.raises(ValueError, match="plenty is no quantity"):
        amount("plenty")
