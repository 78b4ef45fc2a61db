"""Rancher and what is inside."""

from pydantic import SecretStr

from metalfleet.catalog import versions
from support.key_examples.base import (
    CLUSTERS,
    HOSTNAME,
    OTHER_CA,
    PEM,
    ROOT_PEM,
    SECRET,
    Example,
    certificate,
    renewed,
    under,
)
from support.rancher import backup_file, private_key

SERVER = {"hostname": HOSTNAME, "bootstrapPassword": SECRET}
FULL_SERVER = SERVER | {
    "version": versions.RANCHER, "tls": {"source": "secret", "ca": ROOT_PEM, **certificate()}, "features": {"uiextension": True},
    "proxy": {"url": SecretStr("http://proxy.example.com:3128")}, "registry": {"host": "registry.example.com", "username": "u", "password": SECRET},
}  # fmt: skip
VCLUSTER = "rancherVcluster"
DIRECTORY = {
    "servers": ["ldap.example.com"],
    "serviceAccountPassword": SECRET,
    "userSearchBase": "dc=example",
}
LOGINS = {
    "genericoidc": {"issuer": "https://id.example.com", "clientId": "rancher", "clientSecret": SECRET},
    "keycloak": {"idpMetadataContent": "<xml/>", "spCert": ROOT_PEM, "spKey": private_key(), "uidField": "uid", "userNameField": "user", "displayNameField": "name", "groupsField": "groups"},
    "azuread": {"tenantId": "example.onmicrosoft.com", "applicationId": "rancher", "applicationSecret": SECRET},
    "github": {"clientId": "rancher", "clientSecret": SECRET},
    "openldap": {**DIRECTORY, "serviceAccountDistinguishedName": "cn=rancher"},
    "activedirectory": {**DIRECTORY, "serviceAccountUsername": "rancher"},
}  # fmt: skip


def vcluster(**settings):
    return {"clusters": CLUSTERS, VCLUSTER: {"cluster": "mgmt", **SERVER, **settings}}


def harvester(**settings):
    return {"clusters": CLUSTERS, "harvesterMcm": {"cluster": "harvester", "manager": "mgmt", **settings}}


def content(*edits, **settings):
    config = harvester(content=settings, uiExtension={"existing": True})
    return Example(
        config, "harvesterMcm.content", tuple(under("harvesterMcm/content", each) for each in edits)
    )


def login(provider):
    other = "github" if provider != "github" else "genericoidc"
    allowed = {"allowedPrincipalIds": ["local://u-1"]}
    edit = {"login/provider": other, "login": {"provider": other, **LOGINS[other]}}
    new_key = [{"login/spKey": private_key()}] if "spKey" in LOGINS[provider] else []
    return content(edit, *new_key, login={"provider": provider, **LOGINS[provider], **allowed})


BACKUP = {
    "s3": {"endpoint": "s3.example.com", "bucket": "backups", "accessKey": SECRET, "secretKey": SECRET},
    "encryptionKey": SecretStr("0123456789abcdef0123456789-1"), "previousEncryptionKeys": [SECRET], "schedule": "0 3 * * *",
    "version": versions.RANCHER_BACKUP["2.15"], "restore": {"file": backup_file(versions.RANCHER)},
}  # fmt: skip
REPO = {"name": "apps", "repo": "https://git.example.com/apps", "keepResources": False}
RANCHER = {
    "Rancher with backups": Example(
        {"clusters": CLUSTERS, "rancher": {"cluster": "mgmt", "server": SERVER | {"backup": BACKUP}, "content": {"adminPassword": SECRET}}},
        ("rancher.server.backup", "rancher.content.adminPassword"),
        (
            {"rancher/server/backup/restore/file": backup_file(versions.RANCHER).replace("08-01", "08-02")},
            {"rancher/server/backup/retention": 7},
            {"rancher/server/backup/version": "110.0.1+up11.0.2"},
        ),
    ),
    "a Rancher that runs": Example(
        {"clusters": CLUSTERS, "rancher": {"cluster": "mgmt", "existing": True}},
        tuple(f"rancher.{key}" for key in ("name", "renamedFrom", "cluster", "existing", "verifyUrl", "timeoutSeconds")),
        ({"rancher/cluster": "spare"}, {"rancher/existing": None, "rancher/server": SERVER}),
    ),
    "a virtual cluster": Example(
        vcluster(
            **FULL_SERVER, storage={"deleteOnRemoval": True}, content={"features": {"token-hashing": True}},
            vcluster={"version": versions.VCLUSTER, "kubernetesVersion": versions.VCLUSTER_KUBERNETES},
        ),
        VCLUSTER,
        (
            {f"{VCLUSTER}/backup": BACKUP},
            *renewed(f"{VCLUSTER}/tls"),
            {f"{VCLUSTER}/hostname": "other.example.com", **under(f"{VCLUSTER}/tls", certificate(name="other.example.com"))},
            {f"{VCLUSTER}/tls/ca": PEM, **under(f"{VCLUSTER}/tls", certificate(OTHER_CA))},
            {f"{VCLUSTER}/tls/source": "rancher", f"{VCLUSTER}/tls": {}},
        ),
    ),
    "Let's Encrypt": Example(vcluster(tls={"source": "letsEncrypt", "email": "ops@example.com", "ca": ROOT_PEM}), f"{VCLUSTER}.tls"),
    "cert-manager in a virtual cluster": Example(vcluster(certManager={"version": versions.CERT_MANAGER}), f"{VCLUSTER}.certManager"),
    "the addon": Example(
        vcluster(route="addon", harvesterVersion="1.8", splitDns=True, ingressAddress="192.0.2.10", importHarvester=True, vcluster={"repository": "https://charts.example.com"}),
        VCLUSTER,
        ({f"{VCLUSTER}/cluster": "spare"}, {f"{VCLUSTER}/route": "chart", f"{VCLUSTER}/harvesterVersion": None}, {f"{VCLUSTER}/harvesterVersion": "1.7"}),
    ),
    **{f"login by {provider}": login(provider) for provider in LOGINS},
    "access": content(
        {"settings": {"ui-pl": "Example", "delete-inactive-user-after": "720h"}},
        {"features": {"uiextension": True}},
        {"users/0/id": "u-x7k2m"},
        {"projects/0/id": "p-x7k2m"},
        {"projects/0/backingNamespace": "p-x7k2m", "projects/0/id": "p-x7k2m"},
        {"projects/0/cluster": "local"},
        {"clusterBindings/0/cluster": "local"},
        settings={"ui-pl": "Example"}, features={"uiextension": False},
        users=[{"username": "ana", "password": SECRET, "globalRoles": ["user"]}],
        roles=[{"name": "viewer", "context": "cluster", "inherits": ["view-1"], "rules": [{"resources": ["pods"], "verbs": ["get"]}]}],
        globalBindings=[{"role": "user", "subjects": ["local://u-1"]}],
        clusterBindings=[{"role": "cluster-member", "subjects": ["local://u-1"]}],
        projects=[{
            "name": "Shop", "namespaces": ["shop"], "quota": {"limitsCpu": "8"}, "namespaceQuota": {"limitsCpu": "2"},
            "containerDefaults": {"limitsCpu": "1"}, "bindings": [{"role": "project-member", "subjects": ["local://u-1"]}],
        }],
    ),
    "Fleet": content(
        {"imports/0/cluster": "spare"},
        imports=[{"cluster": "edge", "labels": {"tier": "shop"}}, {"cluster": "other", "harvester": False}],
        gitRepos=[
            REPO | {"selector": {"tier": "shop"}, "branch": "main", "paths": ["a"], "username": "git", "password": SECRET},
            REPO | {"name": "base", "clusters": ["edge"], "revision": "v1", "sshKey": SECRET},
        ],
    ),
}  # fmt: skip
