"""Programs that use the Rancher layer alone."""

import time
from types import SimpleNamespace
from unittest import mock

import pulumi
import pytest
import trustme
from pydantic import SecretStr, ValidationError

from metalfleet.base.consequence import Level, lines
from metalfleet.base.errors import Failure
from metalfleet.base.model import problems_in
from metalfleet.catalog.sources import Sources
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.content.declare import configure_rancher
from metalfleet.components.rancher.handle import await_rancher
from metalfleet.components.rancher.server import install_rancher
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.kube.client import polling
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.client.connection import uid_of
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import NAMESPACE, Ref, merge
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.object_set import ObjectSetProvider
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.systems import rancher as simulated
from metalfleet.sandbox.systems import rancher_backup as backups

PASSWORD = SecretStr("0123456789012345")
SERVER = {"hostname": "rancher.localhost", "bootstrapPassword": PASSWORD}
OIDC = {
    "provider": "genericoidc",
    "issuer": "https://id.example.com",
    "clientId": "rancher",
    "clientSecret": SecretStr("oidc-secret"),
}
ENTRA = {
    "provider": "azuread",
    "tenantId": "11111111-2222-3333-4444-555555555555",
    "applicationId": "rancher",
    "applicationSecret": SecretStr("entra-secret"),
}
BACKUP = {
    "s3": {
        "endpoint": "s3.example.com",
        "bucket": "backups",
        "accessKey": PASSWORD,
        "secretKey": SecretStr("s3-secret"),
    },
    "encryptionKey": SecretStr("the-first-encryption-key-1"),
}
GITHUB = {"provider": "github", "clientId": "rancher", "clientSecret": SecretStr("github-secret")}
LDAP = {
    "provider": "openldap",
    "servers": ["ldap.example.com"],
    "serviceAccountDistinguishedName": "cn=rancher,dc=example,dc=com",
    "serviceAccountPassword": SecretStr("ldap-secret"),
    "userSearchBase": "ou=people,dc=example,dc=com",
}


def private_key(sort="RSA"):
    return SecretStr(trustme.CA(key_type=trustme.KeyType[sort]).private_key_pem.bytes().decode())


def backup_file(version="2.15.0", time="2026-08-01T02-00-00Z", cluster=None):
    uid = uid_of(cluster.api) if cluster else "0b0e5f0e-7f0e-4c4b-9d5e-1f2a3b4c5d6e"
    return f"metalfleet-{version}-{uid}-{time}.tar.gz.enc"


def back_up(cluster):
    """As if the schedule were due. Returns the file."""
    [before] = cluster.api.list(backups.BACKUP, labels="metalfleet.io/purpose=schedule")
    time.sleep(1)  # A file's name has the second.
    cluster.api.patch(
        ref := Ref.of(before), {"status": {"nextSnapshotAt": "2026-01-01T02:00:00Z"}}, status=True
    )
    return eventually(
        lambda: {cluster.api.get(ref)["status"]["filename"]} - {before["status"]["filename"]}
    ).pop()


def program(home, *, server=None, content=None, outputs=None, title="r", **others):
    """Installs `server` on `home`, or else awaits the Rancher there, and puts `content` in it."""

    def declare():
        sources = Sources(home.sandbox / "bundle")
        clusters = {
            name: Cluster(name, kubeconfig=each.kubeconfig, sources=sources)
            for name, each in {"home": home, **others}.items()
        }
        place = {"cluster": clusters["home"], "parent": pulumi.ComponentResource("test:index:Rancher", "r")}
        if server is None:
            rancher = await_rancher("r", **place)
        else:
            rancher = install_rancher("r", RancherServerArgs(**server), **place)
        args = RancherContentArgs(**content or {})
        configure_rancher(title, args, rancher=rancher, clusters=clusters, parent=place["parent"])
        if outputs is not None:
            pulumi.Output.all(url=rancher.url, ca=rancher.ca).apply(outputs.update)

    return declare


def run_rancher(cluster, version="2.15.0", hostname="rancher.localhost"):
    """A Rancher that somebody else installed. Returns its URL."""
    url = f"https://{hostname}:{free_port()}"
    cluster.api.apply(NAMESPACE.new(kinds.SYSTEM_NAMESPACE))
    cluster.api.apply(simulated.server(version, CATTLE_SERVER_URL=url))
    eventually(lambda: cluster.api.get(kinds.WEBHOOK))
    return url


def eventually(holds):
    def probe():
        if not (found := holds()):
            raise Pending("not yet")
        return found

    return until("the cluster", 300, probe)


def gives_up(up, reason):
    """`up` runs out of time. A wait gets a second, if what it says has `reason`."""
    said, init = [], Pending.__init__

    def noting(pending, message, **more):
        said.extend([time.monotonic()] * (reason in message))
        init(pending, message, **more)

    def clock():
        return time.monotonic() + 1e6 * (bool(said) and said[-1] - said[0] > 1)

    hurried = mock.patch.object(polling, "time", SimpleNamespace(monotonic=clock, sleep=time.sleep))
    with hurried, mock.patch.object(Pending, "__init__", noting), pytest.raises(Failure, match="gave up"):
        up()


def fails_until_woken(asleep, up, reason):
    """While a controller sleeps, `up` fails, and so does an unchanged one. Afterwards it succeeds."""
    with asleep:
        gives_up(up, reason)
        gives_up(up, reason)
    up()


def deny_once(monkeypatch, **denials):
    """By method of the client and by kind, what a webhook says to the first such request. Returns what is left."""
    for method, said in denials.items():
        real = getattr(Api, method)

        def denying(api, target, *, real=real, said=said, **options):
            kind = target["kind"] if isinstance(target, dict) else target.kind
            if kind in said and not options.get("dry_run"):
                raise ApiError(400, said.pop(kind))
            return real(api, target, **options)

        monkeypatch.setattr(Api, method, denying)
    return denials


def removal_of(stack, name, cluster):
    """What a review says of deleting one resource of a `DirectStack`."""
    [saved] = [each.declared for each in stack.state.values() if each.declared.name == name]
    inputs = stack.state[saved.urn].outputs
    return "\n".join(lines(ObjectSetProvider().consequences(inputs, {}, cluster.api)))


def complaints(model, **settings):
    try:
        model(**settings)
    except ValidationError as error:
        return "\n".join(map(str, problems_in(error)))
    return ""


def _edits():
    """These go through `rancherVcluster`, and hold for every Rancher."""
    alice, bob = ({"username": name, "password": PASSWORD} for name in ("alice", "bob"))
    role = {
        "name": "viewer",
        "context": "cluster",
        "rules": [{"resources": ["pods"], "verbs": ["get", "list"]}],
    }
    shop = {"name": "Shop", "namespaces": ["shop"], "quota": {"pods": 20}, "namespaceQuota": {"pods": 10}}
    repo = {"name": "apps", "repo": "https://example.com/apps", "selector": {}, "keepResources": False}
    content = {
        "login": {**OIDC, "allowedPrincipalIds": ["genericoidc_group://ops"]},
        "users": [alice, bob],
        "roles": [role],
        "clusterBindings": [{"role": "viewer", "subjects": ["alice"]}],
        "projects": [shop],
        "gitRepos": [repo],
        "imports": [{"cluster": "harvester", "harvester": True}],
    }
    base = {**SERVER, "cluster": "mgmt", "verifyUrl": False, "content": content}

    def server(**keys):
        return {"rancherVcluster": merge(base, keys)}

    def edit(**keys):
        return server(content=keys)

    public = {"source": "letsEncrypt", "email": "a@example.com", "allowNewCa": True}
    fewer = {**role, "rules": [{"resources": ["pods"], "verbs": ["get"]}]}
    rows = [
        ("more replicas", server(replicas=5), Level.DISRUPTIVE, "may restart"),
        ("a new CA", server(tls=public), Level.DISRUPTIVE, "cut off"),
        ("a flag that restarts", edit(features={"uiextension": False}), Level.DISRUPTIVE, "restarts every Rancher pod"),
        ("hash tokens", edit(features={"token-hashing": True}), Level.IRREVERSIBLE, "cannot be turned off"),
        ("a flag that nobody judged", edit(features={"aggregated-roletemplates": True}), Level.DISRUPTIVE, "is unjudged"),
        ("a first default limit", edit(projects=[{**shop, "containerDefaults": {"limitsCpu": 1}}]), Level.DISRUPTIVE, "gets the default"),
        ("turn login off", edit(login={"enabled": False}), Level.DISRUPTIVE, "nobody can log in through it"),
        ("remove login", edit(login=None), Level.DISRUPTIVE, "users and bindings are kept"),
        ("narrow login", edit(login={"allowedPrincipalIds": []}), Level.DISRUPTIVE, "no longer allowed"),
        ("remove a user", edit(users=[alice]), Level.IRREVERSIBLE, "user bob: is deleted"),
        ("disable a user", edit(users=[alice, {**bob, "enabled": False}]), Level.DISRUPTIVE, "user bob: is disabled"),
        ("narrow a role", edit(roles=[fewer]), Level.DISRUPTIVE, "loses permissions"),
        ("remove a binding", edit(clusterBindings=[]), Level.DISRUPTIVE, "alice as viewer on local: loses"),
        ("remove a project", edit(projects=[]), Level.IRREVERSIBLE, "its members lose access"),
        ("tighten a quota", edit(projects=[{**shop, "quota": {"pods": 10}}]), Level.DISRUPTIVE, "tighter quota"),
        ("take out a namespace", edit(projects=[{**shop, "namespaces": []}]), Level.DISRUPTIVE, "leaves its project"),
        ("another branch", edit(gitRepos=[{**repo, "branch": "next"}]), Level.DISRUPTIVE, "redeploys"),
        ("another target namespace", edit(gitRepos=[{**repo, "targetNamespace": "b"}]), Level.DESTRUCTIVE, "Fleet deletes"),
        ("a narrower selector", edit(gitRepos=[{**repo, "selector": {"a": "b"}}]), Level.DESTRUCTIVE, "Fleet deletes"),
        ("remove a repository", edit(gitRepos=[]), Level.DESTRUCTIVE, "Fleet deletes"),
        ("remove an import", edit(imports=[]), Level.IRREVERSIBLE, "cluster harvester: leaves Rancher"),
    ]  # fmt: skip
    rows.append(
        ("set admin's password", edit(adminPassword=PASSWORD), Level.DISRUPTIVE, "user admin: can no longer")
    )
    return [(title, server(), after, level, phrase) for title, after, level, phrase in rows]


EDITS = _edits()
