"""The tunnels through which Rancher reaches the clusters that it manages, and its proxy to a guest's API.

A guest gets an API server, `guest-<name>-<uid>`, when its kubeconfig is first used.
"""

import ssl
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import httpx2

from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import SECRET, Object, dig, secret_text
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.sandbox import Sandbox
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.rancher_kinds import FLEET_DEFAULT, PROVISIONING_CLUSTER

_started: dict[str, httpx2.Client] = {}


def link(rancher: Simulator, id_: str, managed: ControlPlane) -> None:
    """Stands for the agent's tunnel, through which Rancher's controllers reach a cluster."""
    for here, subject, there in (
        (rancher.cluster, f"cluster/{id_}", managed),
        (managed, "rancher", rancher.cluster),
    ):
        if here.events(subject)[-1:] != [there.name]:
            here.record(subject, there.name)


def linked(sim: Simulator, subject: str) -> Simulator | None:
    """The other end of a `link`: `rancher`, or `cluster/<id>`."""
    for name in sim.cluster.events(subject)[-1:]:
        if (other := ControlPlane(sim.cluster.sandbox, name)).kubeconfig.exists():
            return Simulator(other)
    return None


def plane_name(guest: Object) -> str:
    return f"guest-{guest['metadata']['name']}-{guest['metadata']['uid'][:8]}"


def proxy(sim: Simulator, request: BaseHTTPRequestHandler) -> None:
    """Rancher's `/k8s/clusters/<id>`."""
    id_, _, path = request.path.removeprefix("/k8s/clusters/").partition("/")
    guest = next(
        (each for each in sim.api.list(PROVISIONING_CLUSTER) if dig(each, "status", "clusterName") == id_),
        None,
    )
    login = guest and sim.api.get(SECRET.ref(f"{guest['metadata']['name']}-kubeconfig", FLEET_DEFAULT))
    if not (guest and login and request.headers["Authorization"] == f"Bearer {secret_text(login, 'token')}"):
        request.send_error(401)
        return
    body = request.rfile.read(int(request.headers["Content-Length"] or 0))
    if (name := plane_name(guest)) not in _started:
        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(Sandbox(sim.cluster.sandbox).start, name)
            while wait([starting], timeout=2).not_done:
                request.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n")
            cluster, user = kubeconfig.select(starting.result().kubeconfig.read_text(), None)
        link(sim, id_, starting.result())
        _started[name] = httpx2.Client(
            base_url=cluster["server"],
            verify=ssl.create_default_context(cadata=starting.result().ca),
            headers={"Authorization": f"Bearer {user['token']}"},
            timeout=None,
            trust_env=False,
        )
    headers = {key: request.headers[key] for key in ("Accept", "Content-Type") if key in request.headers}
    with (
        suppress(httpx2.HTTPError),
        _started[name].stream(request.command, path, content=body, headers=headers) as answer,
    ):
        request.send_response(answer.status_code)
        request.send_header("Content-Type", answer.headers.get("Content-Type", "text/plain"))
        request.end_headers()
        for chunk in answer.iter_bytes():
            request.wfile.write(chunk)


SYSTEM = System()
