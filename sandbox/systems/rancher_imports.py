"""Imports: Rancher's side of them, its HTTPS endpoint, and the agent on the other cluster.

An agent finds its Rancher among the sandbox's clusters, by URL and token. `Deployment/cattle-cluster-agent`
is the fault that keeps it from connecting. A Harvester, and a cluster whose name starts with `rke2`, count as RKE2.
The Job that cleans up after a removed import sleeps for a second, where the real one sleeps for a minute.
"""

import json
import secrets
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

import trustme

from metalfleet.base.errors import Failure
from metalfleet.base.versions import numbers
from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    DEPLOYMENT,
    NAMESPACE,
    SECRET,
    Kind,
    Object,
    Ref,
    annotation,
    dig,
    secret_text,
)
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import System, deployment
from metalfleet.sandbox.systems import rancher_kinds as kinds
from metalfleet.sandbox.systems.rancher_kinds import (
    MANAGEMENT_CLUSTER,
    PROVISIONING_CLUSTER,
    SYSTEM_NAMESPACE,
)
from metalfleet.sandbox.systems.rancher_tunnels import link, linked, proxy

OWN_CA = SECRET.ref("tls-rancher", SYSTEM_NAMESPACE)
INGRESS = Kind("networking.k8s.io/v1", "Ingress").ref("rancher", SYSTEM_NAMESPACE)
_TOKEN_SECRET = "crt-token-default-token"
_FINALIZER = "wrangler.cattle.io/provisioning-cluster-remove"
_CLEANUP = "cattle-cleanup-1"
_CLEANED = ("system", "prometheus", "logging", "fleet-system", "turtles-system", "impersonation-system")
_listening: set[int] = set()
_lock = threading.Lock()


def register_cluster(sim: Simulator, cluster: Object) -> None:
    """Makes the management Cluster and the token. A cluster with `rkeConfig` is another simulator's."""
    if dig(cluster, "spec", "rkeConfig") is not None or not sim.api.get(Ref.of(cluster)):
        return
    sim.require("rancher", SYSTEM_NAMESPACE)
    metadata = cluster["metadata"]
    id_ = dig(cluster, "status", "clusterName") or annotation(cluster, kinds.CHOSEN_ID)
    id_ = id_ or f"c-m-{metadata['uid'][:8]}"
    if metadata.get("deletionTimestamp"):
        for kind in (kinds.PROJECT, kinds.CLUSTER_BINDING, kinds.REGISTRATION_TOKEN, SECRET):
            for each in sim.api.list(kind, id_):
                sim.api.delete(Ref.of(each))
        managed = linked(sim, f"cluster/{id_}")
        with suppress(OutageError):  # Rancher gives up on a cluster that does not answer.
            if (
                managed
                and managed.api.impatient().get(kinds.AGENT)
                and sim.api.get(MANAGEMENT_CLUSTER.ref(id_))
            ):
                managed.apply(
                    kinds.job(_CLEANUP, "default", "cleanup-agent", {"cattle.io/creator": "norman"})
                )
        sim.api.delete(MANAGEMENT_CLUSTER.ref(id_))
        sim.set_finalizer(cluster, _FINALIZER, False)
        return
    sim.set_finalizer(cluster, _FINALIZER, True)
    if not sim.api.get(MANAGEMENT_CLUSTER.ref(id_)):
        # Only now are they copied. From here on the management Cluster is the truth.
        copied = {key: metadata.get(key) for key in ("labels", "annotations")}
        sim.apply(MANAGEMENT_CLUSTER.new(id_, **copied, spec={"displayName": metadata["name"]}))
    sim.apply(NAMESPACE.new(id_))
    sim.set_status(cluster, clusterName=id_)
    if not sim.api.get(kinds.REGISTRATION_TOKEN.ref("default-token", id_)):
        issue_token(sim, id_)


def clean_up(sim: Simulator, job: Object) -> None:
    """It leaves alone a cluster that runs a Rancher, as every Harvester does."""
    if job["metadata"]["name"] == _CLEANUP:
        time.sleep(1)
        for name in () if sim.api.get(kinds.SERVER) else _CLEANED:
            sim.api.delete(NAMESPACE.ref(f"cattle-{name}"))
        sim.api.delete(Ref.of(job))


def issue_token(sim: Simulator, id_: str) -> str:
    """Make the cluster's registration token, or rotate it."""
    url, token = kinds.setting(sim.api, "server-url"), secrets.token_hex(27)
    if not url:
        raise Pending("there is no server-url")
    status = {"token": token, "manifestUrl": f"{url}/v3/import/{token}_{id_}.yaml"}
    version = numbers(kinds.setting(sim.api, "server-version"))
    if version >= (2, 14, 4) or (2, 13, 8) <= version < (2, 14):
        sim.apply(SECRET.new(_TOKEN_SECRET, id_, stringData={"token": token}))
        status = {
            "tokenSecretName": _TOKEN_SECRET,
            "manifestUrl": status["manifestUrl"].replace(token, "{token}"),
        }
    sim.apply(kinds.REGISTRATION_TOKEN.new("default-token", id_, spec={"clusterName": id_}, status=status))
    return token


def manifest(sim: Simulator, path: str) -> list[Object] | None:
    """What Rancher serves at an import URL's path; None for a wrong token."""
    token, _, id_ = path.removeprefix("/v3/import/").removesuffix(".yaml").partition("_")
    if not id_.replace("-", "").isalnum():
        return None
    issued = dig(sim.api.get(kinds.REGISTRATION_TOKEN.ref("default-token", id_)), "status", "token")
    if token != (issued or secret_text(sim.api.get(SECRET.ref(_TOKEN_SECRET, id_)), "token")):
        return None
    url, name = kinds.setting(sim.api, "server-url"), f"cattle-credentials-{id_}"
    variables = [{"name": "CATTLE_SERVER", "value": url}, {"name": "CATTLE_CREDENTIAL_NAME", "value": name}]
    return [
        NAMESPACE.new(SYSTEM_NAMESPACE),
        # Upstream gives it a namespace although its kind has none.
        CLUSTER_ROLE_BINDING.new(
            "cattle-admin-binding", SYSTEM_NAMESPACE, roleRef={"kind": "ClusterRole", "name": "cattle-admin"}
        ),
        SECRET.new(name, SYSTEM_NAMESPACE, stringData={"url": url, "token": token, "namespace": id_}),
        deployment(kinds.AGENT.name, SYSTEM_NAMESPACE, "rancher/rancher-agent", env=variables),
    ]


def ranchers_at(sim: Simulator, url: str) -> Iterator[Simulator]:
    """The sandbox's Ranchers whose `server-url` starts this URL."""
    for file in sorted(sim.cluster.sandbox.glob("*.kubeconfig")):
        # Only a cluster that has run a Rancher is asked, since a stopped one takes long to refuse.
        cluster = ControlPlane(sim.cluster.sandbox, file.stem)
        if any(f"{url}/".startswith(f"{each}/") for each in cluster.events("server-url")):
            with suppress(Failure):
                yield Simulator(cluster)


def run_agent(sim: Simulator, obj: Object) -> None:
    if Ref.of(obj) != kinds.AGENT or not sim.api.get(kinds.AGENT):
        return
    environment = kinds.environment(sim.require(kinds.AGENT.name, SYSTEM_NAMESPACE))
    login = sim.api.get(SECRET.ref(environment.get("CATTLE_CREDENTIAL_NAME", "none"), SYSTEM_NAMESPACE))
    url, token, id_ = (secret_text(login, key) or "" for key in ("url", "token", "namespace"))
    if sim.fault(obj):
        raise Pending("it cannot connect")
    if url not in sim.cluster.events("dials"):
        sim.cluster.record("dials", url)
    for rancher in ranchers_at(sim, url):
        record = manifest(rancher, f"{token}_{id_}") and rancher.api.get(MANAGEMENT_CLUSTER.ref(id_))
        if record:
            link(rancher, id_, sim.cluster)
            conditions = [status_condition(record, name, True, "") for name in ("Connected", "Ready")]
            driver = "rke2" if sim.cluster.name.startswith(("harvester", "rke2")) else "imported"
            rancher.set_status(
                record, conditions=conditions, driver=driver, version={"gitVersion": "v1.34.3"}
            )


def redial(sim: Simulator) -> None:
    """After a restore, each agent that knows this Rancher's URL comes back with the token that it has."""
    url = kinds.setting(sim.api, "server-url")
    for file in sim.cluster.sandbox.glob("*.kubeconfig"):
        if url in (cluster := ControlPlane(sim.cluster.sandbox, file.stem)).events("dials"):
            with suppress(Failure, Pending):
                run_agent(Simulator(cluster), DEPLOYMENT.new(kinds.AGENT.name, SYSTEM_NAMESPACE))


def on_setting(sim: Simulator, setting: Object) -> None:
    if setting["metadata"]["name"] == "server-url":
        listen(sim)


def listen(sim: Simulator) -> None:
    url = kinds.setting(sim.api, "server-url")
    port = urlsplit(url).port
    with _lock:
        if url and url not in sim.cluster.events("server-url"):
            sim.cluster.record("server-url", url)
        if port and port not in _listening:
            threading.Thread(target=_Endpoint(sim, port).serve_forever, daemon=True).start()
            _listening.add(port)
    # A Harvester's own Rancher is behind its VIP.
    if port and not sim.api.get(CONFIG_MAP.ref("vip", "harvester-system")):
        spec = {"rules": [{"host": urlsplit(url).hostname}]}
        ingress = sim.apply(INGRESS.type.new(INGRESS.name, INGRESS.namespace, spec=spec))
        sim.set_status(ingress, loadBalancer={"ingress": [{"ip": "127.0.0.1"}]})


class _Endpoint(ThreadingHTTPServer):
    """Stands for the ingress too, so each connection gets the certificate of the moment."""

    def __init__(self, sim: Simulator, port: int) -> None:
        self.sim = sim
        super().__init__(("127.0.0.1", port), _Handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), self._context().wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)

    def _context(self) -> ssl.SSLContext:
        context, api = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.sim.api
        given = api.get(SECRET.ref("rancher-certificate", SYSTEM_NAMESPACE))
        certificate, key = (
            secret_text(given or api.get(OWN_CA), part) or "" for part in ("tls.crt", "tls.key")
        )
        if given:
            with tempfile.NamedTemporaryFile("w") as file:
                print(certificate, key, sep="\n", file=file, flush=True)
                context.load_cert_chain(file.name)
        else:
            authority = trustme.CA.from_pem(certificate.encode(), key.encode()) if key else trustme.CA()
            authority.issue_cert(str(urlsplit(kinds.setting(api, "server-url")).hostname)).configure_cert(
                context
            )
        return context


class _Handler(BaseHTTPRequestHandler):
    server: _Endpoint

    def parse_request(self) -> bool:
        """False once the request is answered, as one for a guest's API is here, whatever its method."""
        parsed = super().parse_request()
        if parsed and self.path.startswith("/k8s/clusters/"):
            proxy(self.server.sim, self)
            return False
        return parsed

    def do_GET(self) -> None:
        sim = self.server.sim
        objects = manifest(sim, self.path)
        if not sim.api.get(kinds.SERVER) or sim.cluster.faults().get("Ingress/rancher"):
            self.send_error(503)
        elif self.path == "/ping" or objects:
            self.send_response(200)
            body = ("\n---\n".join(map(json.dumps, objects)) if objects else "pong").encode()
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        else:
            self.send_error(404)

    def log_message(self, *_: Any) -> None:
        """A path may hold a token."""


SYSTEM = System(
    controllers={
        PROVISIONING_CLUSTER: register_cluster,
        DEPLOYMENT: run_agent,
        kinds.SETTING: on_setting,
        kinds.JOB: clean_up,
    }
)
