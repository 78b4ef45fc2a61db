"""`metalfleet:rancher` on a Rancher that runs already, and as a manager."""

import base64

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content.users import password_hash
from metalfleet.kube.objects import SECRET, secret_text
from metalfleet.review.offline import compared, declare
from support.key_examples.rancher import LOGINS
from support.rancher import ENTRA, PASSWORD, SERVER
from support.settings import environment, mistakes, on

CLUSTERS = {"clusters": {name: {"kubeconfig": name} for name in ("mgmt", "harvester", "edge")}}
EXISTING = {"cluster": "mgmt", "existing": True}


@pytest.fixture
def config(sandbox, home):
    return lambda **content: {**on(sandbox, mgmt=home), "rancher": {"existing": True, "content": content}}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"rancher": {"cluster": "mgmt"}}, "rancher.server: is required to install Rancher"),
        ({"rancher": EXISTING | {"server": SERVER}}, "rancher.existing: leaves the installation alone"),
        ({"rancher": {"server": SERVER, "verifyUrl": False}}, "use `server.verifyUrl`"),
        ({"rancher": EXISTING | {"content": {"imports": ["mgmt"]}}}, "knows it as `local`"),
        ({"rancher": EXISTING | {"content": {"adminPassword": SecretStr("short")}}}, "adminPassword: is too short"),
        ({"rancher": [EXISTING, EXISTING | {"name": "b"}]}, "b has the Rancher on mgmt"),
        (
            {"rancher": [EXISTING | {"content": {"imports": ["edge"]}}, {"name": "b", "cluster": "edge", "server": SERVER}]},
            "rancher imports edge, whose agent would fight",
        ),
        (
            {
                "rancher": EXISTING | {"content": {"login": ENTRA}},
                "harvesterMcm": {"cluster": "harvester", "manager": "rancher", "content": {"login": ENTRA}},
            },
            "content.login: rancher sets it in the same Rancher",
        ),
    ],
)  # fmt: skip
def test_mistakes(settings, said):
    assert said in "\n".join(mistakes(CLUSTERS | settings))


@pytest.mark.parametrize("manager", ["rancher", "mgmt"])
def test_a_harvester_comes_after_the_rancher_that_it_names(manager):
    settings = {
        "rancher": {"cluster": "mgmt", "server": SERVER},
        "harvesterMcm": {"cluster": "harvester", "manager": manager},
    }
    resources = {each.name: each for each in declare(environment(CLUSTERS | settings)).resources.values()}
    assert resources["rancher-ready"].urn in resources["harvester-mcm-import-cluster"].dependencies
    assert "harvester-mcm-rancher-ready" not in resources


@pytest.mark.parametrize("adopt", [False, True])
def test_going_from_installed_to_existing_is_refused_if_it_would_uninstall(adopt):
    sides = ({"server": SERVER | {"adopt": adopt}}, {"existing": True})
    found = compared(*(declare(environment({"rancher": each})) for each in sides), "test").consequences
    assert any("would uninstall the Rancher" in each.effect for each in found) != adopt


def test_a_cluster_with_no_rancher_is_refused_at_once(sandbox, start_cluster, direct):
    with pytest.raises(Failure, match="no Rancher runs on the cluster"):
        direct.preview({**on(sandbox, mgmt=start_cluster()), "rancher": {"existing": True}})


def test_admins_password_is_set_put_back_and_left_on_removal(home, config, direct, capsys):
    [admin] = home.api.list(kinds.USER)
    ref = SECRET.ref(admin["metadata"]["name"], kinds.PASSWORDS)

    def is_password(secret):
        data = {key: base64.b64decode(value) for key, value in home.api.get(ref)["data"].items()}
        return data["password"] == password_hash(secret.get_secret_value(), data["salt"])

    direct.up(config(adminPassword=PASSWORD))
    assert is_password(PASSWORD)
    assert direct.outputs["rancher"]["url"] == home.url
    assert direct.preview(config(adminPassword=PASSWORD)) == {}
    home.api.patch(ref, {"data": {"password": "AAAA"}})
    capsys.readouterr()
    direct.up(config(adminPassword=PASSWORD))
    assert "disruptive: user admin: can no longer log in" in capsys.readouterr().err
    assert is_password(PASSWORD)
    direct.up(config(adminPassword=(other := SecretStr("another-long-password"))))
    direct.destroy()
    assert is_password(other)
    assert home.api.get(kinds.SERVER)


def test_entra_id_and_saml_logins(home, config, direct):
    def stored(reference, key):
        namespace, name = reference.split(":")
        return secret_text(home.api.get(SECRET.ref(name, namespace)), key)

    direct.up(config(login=ENTRA))
    entra = home.api.get(kinds.AUTH_CONFIG.ref("azuread"))
    assert entra["enabled"]
    assert entra["rancherUrl"] == f"{home.url}/verify-auth-azure"
    assert (
        entra["tokenEndpoint"] == f"https://login.microsoftonline.com/{ENTRA['tenantId']}/oauth2/v2.0/token"
    )
    assert stored(entra["applicationSecret"], "applicationsecret") == "entra-secret"

    direct.up(config(login=LOGINS["keycloak"] | {"provider": "okta", "entityId": "rancher"}))
    okta = home.api.get(kinds.AUTH_CONFIG.ref("okta"))
    assert (okta["enabled"], okta["entityID"], okta["rancherApiHost"]) == (True, "rancher", home.url)
    assert stored(okta["spKey"], "spkey") == LOGINS["keycloak"]["spKey"].get_secret_value()
    assert not home.api.get(kinds.AUTH_CONFIG.ref("azuread")).get("enabled")
    direct.destroy()


def test_a_workload_cluster_can_name_it_as_its_manager():
    cluster = {"manager": "rancher", "infrastructure": {"provider": "docker"}}
    stack = environment(
        CLUSTERS | {"rancher": {"cluster": "mgmt", "server": SERVER}, "workloadCluster": cluster}
    )
    resources = {each.name: each for each in declare(stack).resources.values()}
    ready = resources["rancher-ready"].urn
    assert any(
        ready in each.dependencies for name, each in resources.items() if not name.startswith("rancher")
    )
