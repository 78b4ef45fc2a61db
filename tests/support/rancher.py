"""Programs that use the Rancher layer alone."""

import pulumi
from pydantic import SecretStr, ValidationError

from metalfleet.catalog.sources import Sources
from metalfleet.components.common.model import problems_in
from metalfleet.components.common.rancher import kinds
from metalfleet.components.common.rancher.content import configure_rancher
from metalfleet.components.common.rancher.content_args import RancherContentArgs
from metalfleet.components.common.rancher.handle import await_rancher
from metalfleet.components.common.rancher.server import install_rancher
from metalfleet.components.common.rancher.server_args import RancherServerArgs
from metalfleet.kube.cluster import Cluster
from metalfleet.kube.objects import NAMESPACE
from metalfleet.kube.polling import Pending, until
from metalfleet.sandbox.processes import free_port
from metalfleet.sandbox.systems import rancher as simulated

PASSWORD = SecretStr("0123456789012345")
SERVER = {"hostname": "rancher.localhost", "bootstrapPassword": PASSWORD}
OIDC = {
    "provider": "genericoidc",
    "issuer": "https://id.example.com",
    "clientId": "rancher",
    "clientSecret": SecretStr("oidc-secret"),
}
GITHUB = {"provider": "github", "clientId": "rancher", "clientSecret": SecretStr("github-secret")}
LDAP = {
    "provider": "openldap",
    "servers": ["ldap.example.com"],
    "serviceAccountDistinguishedName": "cn=rancher,dc=example,dc=com",
    "serviceAccountPassword": SecretStr("ldap-secret"),
    "userSearchBase": "ou=people,dc=example,dc=com",
}


def program(home, *, server=None, content=None, outputs=None, **others):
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
        configure_rancher("r", args, rancher=rancher, clusters=clusters, parent=place["parent"])
        if outputs is not None:
            pulumi.Output.all(url=rancher.url, ca=rancher.ca).apply(outputs.update)

    return declare


def run_rancher(cluster, version="2.15.0"):
    """A Rancher that somebody else installed. Returns its URL."""
    url = f"https://rancher.localhost:{free_port()}"
    cluster.api.apply(NAMESPACE.new(kinds.SYSTEM_NAMESPACE))
    cluster.api.apply(simulated.server(version, CATTLE_SERVER_URL=url))
    eventually(lambda: cluster.api.get(kinds.WEBHOOK))
    return url


def eventually(holds):
    def probe():
        if not (found := holds()):
            raise Pending("not yet")
        return found

    return until("the cluster", 90, probe)


def complaints(model, **settings):
    try:
        model(**settings)
    except ValidationError as error:
        return "\n".join(map(str, problems_in(error)))
    return ""
