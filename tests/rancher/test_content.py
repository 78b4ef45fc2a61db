import base64

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import kinds, settings
from metalfleet.components.rancher.content.args import UserArgs
from metalfleet.components.rancher.content.project_args import ProjectArgs
from metalfleet.components.rancher.content.users import password_hash
from metalfleet.kube.objects import NAMESPACE, SECRET, Ref, annotation, dig, encode, secret_text
from support.rancher import GITHUB, LDAP, OIDC, PASSWORD, deny_once, eventually, fails_until_woken, program

OPS = "openldap_group://cn=ops,dc=example,dc=com"


def names(home, kind):
    return {each["metadata"]["name"] for each in home.api.list(kind)}


def user_id(username):
    return UserArgs(username=username, password=PASSWORD).object_name


def logs_in(home, id_, password):
    secret = home.api.get(SECRET.ref(id_, kinds.PASSWORDS))
    stored = {key: base64.b64decode(value) for key, value in secret["data"].items()}
    hashed = annotation(secret, "cattle.io/password-hash") == "pbkdf2sha3512"
    return hashed and stored["password"] == password_hash(password, stored["salt"])


def test_everything_inside_is_accepted_stays_put_and_goes_again(home, direct, capsys):
    rules = [{"resources": ["pods"], "verbs": ["get"]}]
    content = {
        "settings": {"first-login": False, "password-min-length": 14},
        "features": {"harvester-baremetal-container-workload": True},
        "login": LDAP,
        "users": [{"username": "alice", "password": PASSWORD, "globalRoles": ["auditor"]}],
        "roles": [
            {"name": "auditor", "context": "global", "rules": rules, "inherits": ["viewer"]},
            {"name": "viewer", "context": "cluster", "rules": rules, "inherits": ["nodes-view"]},
        ],
        "globalBindings": [{"role": "admin", "subjects": [OPS]}],
        "clusterBindings": [{"role": "viewer", "subjects": ["alice", "openldap_user://uid=bob"]}],
        "projects": [
            {
                "name": "Web shop",
                "quota": {"limitsCpu": 8, "limitsMemory": "16Gi"},
                "namespaceQuota": {"limitsCpu": "500m", "limitsMemory": "8Gi"},
                "containerDefaults": {"requestsCpu": "100m"},
                "namespaces": ["shop"],
                "bindings": [{"role": "project-owner", "subjects": ["alice"]}],
            }
        ],
        "gitRepos": [
            {"name": "apps", "repo": "git@example.com:a.git", "selector": {}, "sshKey": "key", "wait": True},
            {
                "name": "own",
                "repo": "https://example.com/b",
                "clusters": ["local"],
                "username": "u",
                "password": "p4",
            },
        ],
    }
    watched = (kinds.USER, kinds.PROJECT, kinds.GLOBAL_ROLE, kinds.ROLE_TEMPLATE, kinds.GIT_REPO)
    watched += (kinds.GLOBAL_BINDING, kinds.CLUSTER_BINDING, kinds.PROJECT_BINDING)
    before = [names(home, kind) for kind in watched]
    direct.up(program(home, content=content))

    (project,), (binding,) = home.api.list(kinds.PROJECT), home.api.list(kinds.PROJECT_BINDING)
    assert binding["metadata"]["namespace"] == project["status"]["backingNamespace"]
    assert binding["userName"] == user_id("alice")
    assert annotation(home.api.get(NAMESPACE.ref("shop")), kinds.PROJECT_ID) == binding["projectName"]
    assert project["spec"]["resourceQuota"]["limit"] == {"limitsCpu": "8", "limitsMemory": "16Gi"}
    assert kinds.setting(home.api, "first-login") == "false"
    assert logs_in(home, user_id("alice"), PASSWORD.get_secret_value())
    (target,) = home.api.get(kinds.GIT_REPO.ref("apps", "fleet-default"))["spec"]["targets"]
    assert target["clusterSelector"]["matchExpressions"][0]["values"] == ["harvester"]
    assert home.api.get(kinds.GIT_REPO.ref("own", "fleet-local"))["spec"]["keepResources"]
    direct.refresh()
    assert direct.up(program(home, content=content)) == {}

    capsys.readouterr()
    content["clusterBindings"][0]["subjects"].remove("alice")
    assert direct.up(program(home, content=content)) == {"r-bindings": "update"}
    assert "disruptive: alice as viewer on local: loses that access" in capsys.readouterr().err

    direct.destroy()
    assert [names(home, kind) for kind in watched] == before
    assert kinds.setting(home.api, "first-login") == "true"
    assert "deletionTimestamp" not in home.api.get(NAMESPACE.ref("shop"))["metadata"]


def test_a_thousand_bindings_take_no_more_resources_than_one(home, direct):
    def stack(count):
        subjects = [f"github_user://{number}" for number in range(count)]
        return program(home, content={"globalBindings": [{"role": "user", "subjects": subjects}]})

    assert direct.preview(stack(1000)) == direct.preview(stack(1))


def test_a_password_that_the_user_chose_stays_until_the_stack_changes_it(home, direct):
    def stack(password, **more):
        user = {"username": "carol", "password": password, "mustChangePassword": True, **more}
        return program(home, content={"users": [user]})

    id_ = user_id("carol")
    direct.up(stack(PASSWORD))
    chosen = {
        "password": base64.b64encode(password_hash("her own", b"salt")).decode(),
        "salt": encode("salt"),
    }
    home.api.patch(SECRET.ref(id_, kinds.PASSWORDS), {"data": chosen}, manager="rancher")
    home.api.patch(kinds.USER.ref(id_), {"mustChangePassword": False}, manager="rancher")
    direct.refresh()
    assert direct.up(stack(PASSWORD)) == {}
    direct.up(stack(PASSWORD, displayName="Carol"))
    assert logs_in(home, id_, "her own")
    assert not home.api.get(kinds.USER.ref(id_)).get("mustChangePassword")
    direct.up(stack(SecretStr("another password")))
    assert logs_in(home, id_, "another password")
    direct.destroy()


@pytest.mark.parametrize("removed", [False, True])
def test_turning_a_login_provider_off_keeps_its_users_and_bindings(home, direct, removed):
    ref = kinds.AUTH_CONFIG.ref("genericoidc")
    direct.up(program(home, content={"login": OIDC}))
    config = home.api.get(ref)
    assert (config["enabled"], config["accessMode"]) == (True, "restricted")
    assert config["rancherUrl"] == f"{home.url}/verify-auth"
    namespace, name = config["clientSecret"].split(":")
    assert secret_text(home.api.get(SECRET.ref(name, namespace)), "clientsecret") == "oidc-secret"
    home.api.apply(kinds.USER.new("u-outside", principalIds=["genericoidc_user://1"]))

    direct.up(program(home, content={} if removed else {"login": {**OIDC, "enabled": False}}))
    assert eventually(lambda: annotation(home.api.get(ref), kinds.CLEANUP)) in (
        "user-locked",
        "rancher-locked",
    )
    assert not home.api.get(ref).get("enabled")
    assert home.api.get(kinds.USER.ref("u-outside"))
    assert home.events("AuthConfig/genericoidc") == []
    assert home.api.get(kinds.AUTH_CONFIG.ref("local"))["enabled"]
    direct.destroy()


def test_a_provider_that_is_turned_off_by_hand_does_lose_its_users(home):
    """So the simulated clean-up, which the test above avoids, is real."""
    ref = kinds.AUTH_CONFIG.ref("freeipa")
    home.api.apply(kinds.USER.new("u-doomed", principalIds=["freeipa_user://1"]))
    home.api.patch(ref, {"enabled": True})
    eventually(lambda: annotation(home.api.get(ref), kinds.CLEANUP) == "unlocked")
    home.api.patch(ref, {"enabled": False})
    eventually(lambda: not home.api.get(kinds.USER.ref("u-doomed")))


def test_switching_providers_turns_the_old_one_off(home, direct):
    direct.up(program(home, content={"login": OIDC}))
    direct.up(program(home, content={"login": LDAP}))
    on = {config["metadata"]["name"] for config in home.api.list(kinds.AUTH_CONFIG) if config.get("enabled")}
    assert on == {"local", "openldap"}
    ldap = home.api.get(kinds.AUTH_CONFIG.ref("openldap"))
    assert (ldap["port"], ldap["tls"], ldap["userLoginAttribute"]) == (636, True, "uid")
    assert home.api.get(SECRET.ref(ldap["serviceAccountPassword"].split(":")[1], kinds.GLOBAL_DATA))
    direct.destroy()


def test_a_login_provider_stays_on_when_another_component_takes_it_over(home, direct):
    direct.up(program(home, content={"login": OIDC}))
    direct.up(program(home, content={"login": OIDC}, title="heir"))
    assert home.api.get(kinds.AUTH_CONFIG.ref("genericoidc"))["enabled"]
    direct.destroy()
    assert not home.api.get(kinds.AUTH_CONFIG.ref("genericoidc")).get("enabled")


def test_an_estate_that_exists_is_refused_by_name_and_stays_once_adopted(home, direct, capsys):
    estate = [
        kinds.USER.new("u-dave", username="dave"),
        kinds.PROJECT.new(
            "p-old",
            "local",
            spec={"clusterName": "local", "displayName": "Old"},
            status={"backingNamespace": "p-old"},
        ),
        kinds.ROLE_TEMPLATE.new("helper", context="project"),
        kinds.GIT_REPO.new("infra", "fleet-default", spec={"repo": "https://example.com/infra"}),
        kinds.CLUSTER_BINDING.new(
            "crtb-1", "local", clusterName="local", roleTemplateName="cluster-member", groupPrincipalName=OPS
        ),
        NAMESPACE.new("legacy"),
    ]
    uids = [home.api.apply(obj, manager="somebody")["metadata"]["uid"] for obj in estate]
    home.api.patch(kinds.AUTH_CONFIG.ref("github"), {"enabled": True}, manager="somebody")
    home.api.patch(kinds.SETTING.ref("ui-pl"), {"value": "theirs"}, manager="somebody")
    home.api.patch(kinds.FEATURE.ref("harvester"), {"spec": {"value": False}}, manager="somebody")
    role = {"name": "helper", "context": "project", "inherits": ["read-only"]}
    repo = {"name": "infra", "repo": "https://example.com/infra", "selector": {}}
    for content, reason in [
        (
            {"users": [{"username": "dave", "password": PASSWORD}]},
            "user dave: exists already; set `id: u-dave`",
        ),
        ({"users": [{"username": "erin", "id": "u-erin"}]}, "user erin: Rancher has no such user"),
        ({"projects": [{"name": "Old"}]}, "project local/Old: exists already; set `id: p-old`"),
        ({"projects": [{"name": "New", "namespaces": ["legacy"]}]}, "namespace local/legacy: exists already"),
        ({"projects": [{"name": "Old", "id": "p-old"}]}, "set `backingNamespace: p-old`"),
        ({"features": {"harvester": True}}, "feature harvester: was set the other way"),
        ({"roles": [role]}, "RoleTemplate helper: exists already"),
        ({"gitRepos": [repo]}, "GitRepo fleet-default/infra: exists already"),
        (
            {"clusterBindings": [{"role": "cluster-member", "subjects": [OPS]}]},
            "exists already as .* local/crtb-1",
        ),
        ({"login": GITHUB}, "login provider github: is set up already"),
        ({"login": OIDC}, "Rancher has github on"),
        ({"settings": {"ui-pl": "ours"}}, "setting ui-pl: has another value"),
    ]:
        with pytest.raises(Failure, match=reason):
            direct.preview(program(home, content=content))

    adopted = {
        "adopt": True,
        "users": [{"username": "dave", "id": "u-dave"}],
        "projects": [
            {
                "name": "Old",
                "id": "p-old",
                "backingNamespace": "p-old",
                "namespaces": ["legacy"],
                "bindings": [{"role": "helper", "subjects": ["dave"]}],
            }
        ],
        "roles": [role],
        "gitRepos": [repo],
        "login": GITHUB,
        "clusterBindings": [{"role": "cluster-member", "subjects": [OPS]}],
    }
    direct.up(program(home, content=adopted))
    assert [each["metadata"]["name"] for each in home.api.list(kinds.CLUSTER_BINDING, "local")] == ["crtb-1"]
    direct.refresh()
    assert direct.preview(program(home, content=adopted)) == {}
    capsys.readouterr()
    direct.preview(program(home, content=adopted | {"clusterBindings": []}))
    assert "keeps that access by a binding that was there before" in capsys.readouterr().err
    direct.destroy()
    assert [dig(home.api.get(Ref.of(obj)), "metadata", "uid") for obj in estate] == uids
    github = home.api.get(kinds.AUTH_CONFIG.ref("github"))
    assert github["enabled"]
    assert home.api.get(SECRET.ref(github["clientSecret"].split(":")[1], kinds.GLOBAL_DATA))
    home.api.patch(Ref.of(github), {"enabled": False})


def test_a_project_is_not_removed_while_rancher_would_delete_a_namespace_with_it(home, direct):
    stays, doomed = {"name": "Stays"}, {"name": "Doomed"}
    direct.up(program(home, content={"projects": [stays, doomed]}))
    made = {
        kinds.PROJECT_ID: f"local:{ProjectArgs(**doomed).object_name}",
        "field.cattle.io/creatorId": "u-1",
    }
    home.api.apply(NAMESPACE.new("by-hand", annotations=made))
    reason = "project local/Doomed: Rancher would delete its namespaces by-hand"
    with pytest.raises(Failure, match=reason):
        direct.up(program(home, content={"projects": [stays]}))
    with pytest.raises(Failure, match=reason):
        direct.destroy()
    assert home.api.get(kinds.PROJECT.ref(ProjectArgs(**doomed).object_name, "local"))
    home.api.patch(NAMESPACE.ref("by-hand"), {"metadata": {"annotations": {kinds.PROJECT_ID: None}}})
    direct.destroy()
    assert "deletionTimestamp" not in home.api.get(NAMESPACE.ref("by-hand"))["metadata"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"settings": {"frist-login": "false"}}, "did you mean first-login"),
        ({"features": {"harvestre": True}}, "did you mean harvester"),
        (
            {"globalBindings": [{"role": "admn", "subjects": [OPS]}]},
            "global role admn: .* did you mean admin",
        ),
        ({"projects": [{"name": "A", "cluster": "edge"}]}, r"projects\[0\].cluster: .* does not manage edge"),
    ],
)
def test_a_name_that_rancher_does_not_have_fails_the_preview(home, direct, content, reason):
    with pytest.raises(Failure, match=reason):
        direct.preview(program(home, content=content))


def test_a_pinned_setting_and_a_locked_flag_are_refused(home, direct):
    home.api.patch(kinds.SETTING.ref("ui-brand"), {"source": "env", "value": "suse"})
    home.api.patch(kinds.FEATURE.ref("rke2"), {"status": {"lockedValue": True}})
    with pytest.raises(Failure, match="setting ui-brand: is fixed by Rancher's environment"):
        direct.preview(program(home, content={"settings": {"ui-brand": "other"}}))
    with pytest.raises(Failure, match="feature rke2: Rancher has locked it on"):
        direct.preview(program(home, content={"features": {"rke2": False}}))


def test_a_flag_that_restarts_rancher_says_so(home, direct, capsys, monkeypatch):
    monkeypatch.setattr(settings, "_EXIT_DELAY", 0)
    direct.up(program(home, content={"features": {"uiextension": False}}))
    assert "feature uiextension: restarts every Rancher pod" in capsys.readouterr().err
    direct.destroy()
    assert kinds.is_on(home.api.get(kinds.FEATURE.ref("uiextension")))


def test_an_edit_of_a_global_role_is_not_done_before_rancher_has_acted(home, direct):
    def up(*verbs):
        role = {"name": "reader", "context": "global", "rules": [{"resources": ["pods"], "verbs": verbs}]}
        direct.up(program(home, content={"roles": [role]}))

    up("get")
    fails_until_woken(home.asleep("GlobalRole"), lambda: up("get", "list"), "role reader")
    direct.destroy()


def test_what_the_webhook_denies_until_its_cache_has_caught_up_is_sent_again(home, direct, monkeypatch):
    missing = 'roletemplates.management.cattle.io "base" not found'
    left = deny_once(
        monkeypatch,
        apply={
            "RoleTemplate": f"unable to get roletemplate base with error {missing}",
            "ClusterRoleTemplateBinding": "the referenced role template was not found",
            "Project": "cluster not found",
        },
        delete={
            "RoleTemplate": 'roletemplate "base" cannot be deleted because it is inherited by roletemplate(s)'
        },
    )
    content = {
        "roles": [{"name": "heir", "context": "cluster", "inherits": ["nodes-view"]}],
        "clusterBindings": [{"role": "heir", "subjects": [OPS]}],
        "projects": [{"name": "Early"}],
    }
    direct.up(program(home, content=content))
    direct.destroy()
    assert left == {"apply": {}, "delete": {}}


def test_a_project_is_not_removed_with_its_secrets(home, direct):
    project = ProjectArgs(name="Keyed")
    direct.up(program(home, content={"projects": [project]}))
    labels = {"management.cattle.io/project-scoped-secret": project.object_name}
    secret = home.api.apply(SECRET.new("shared", project.bindings_namespace("local"), labels=labels))
    with pytest.raises(Failure, match="would delete its project secrets shared"):
        direct.destroy()
    home.api.delete(Ref.of(secret))
    direct.destroy()


def test_roles_are_written_and_deleted_so_that_none_inherits_from_a_missing_one(home, direct, monkeypatch):
    """As Rancher's webhook demands, which the sandbox does not run."""
    api = home.api
    apply, delete = api.apply, api.delete

    def checked_apply(obj, **options):
        assert all(api.get(kinds.ROLE_TEMPLATE.ref(name)) for name in obj.get("roleTemplateNames", ()))
        return apply(obj, **options)

    def checked_delete(ref, **options):
        assert not any(
            ref.name in role.get("roleTemplateNames", ()) for role in api.list(kinds.ROLE_TEMPLATE)
        )
        return delete(ref, **options)

    monkeypatch.setattr(api, "apply", checked_apply)
    monkeypatch.setattr(api, "delete", checked_delete)
    chain = [{"name": f"r{n:02}", "context": "project", "inherits": [f"r{n + 1:02}"]} for n in range(12)]
    last = {"name": "r12", "context": "project", "rules": [{"resources": ["pods"], "verbs": ["get"]}]}
    direct.up(program(home, content={"roles": [*chain, last]}))
    assert api.get(kinds.ROLE_TEMPLATE.ref("r12"))["rules"]
    direct.destroy()
    assert "r12" not in names(home, kinds.ROLE_TEMPLATE)
