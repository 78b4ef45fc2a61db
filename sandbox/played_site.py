"""A site whose API server is a dictionary, and whose agent connects as soon as it is written.

It is for tests and benchmarks with more sites than there is room for real API servers.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from uuid import uuid4

from metalfleet.components.rancher import kinds
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import Object, merge
from metalfleet.sandbox.simulator import Simulator

_SERVED = {
    "/api/v1": {"Namespace": False, "Secret": True, "ConfigMap": True},
    "/apis/apps/v1": {"Deployment": True},
    "/apis/rbac.authorization.k8s.io/v1": {"ClusterRoleBinding": False},
}


class PlayedSite(ThreadingHTTPServer):
    def __init__(self, name: str, rancher: Simulator, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name, self.rancher, self.answers = name, rancher, threading.Event()
        self.answers.set()
        system = {"kind": "Namespace", "metadata": {"name": "kube-system", "uid": uuid4().hex}}
        self.objects: dict[str, Object] = {"/api/v1/namespaces/kube-system": system}
        self.kubeconfig = folder / f"{name}.yaml"
        self.kubeconfig.write_text(kubeconfig.for_token(f"http://127.0.0.1:{self.server_port}", None, name))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.answers.set()
        self.shutdown()
        self.server_close()

    def answer(self, method: str, path: str, body: Object) -> tuple[int, Object]:
        if path in _SERVED:
            listed = [
                {"name": f"{kind.lower()}s", "kind": kind, "namespaced": each}
                for kind, each in _SERVED[path].items()
            ]
            return 200, {
                "kind": "APIResourceList",
                "groupVersion": path.split("/", 2)[2],
                "resources": listed,
            }
        if path in ("/version", "/apis"):
            groups = [{"versions": [{"groupVersion": "apps/v1"}]}]
            return 200, {"gitVersion": "v1.34.3", "kind": "APIGroupList", "groups": groups}
        if method == "PATCH":
            self.objects[path] = merge(self.objects.get(path, {}), body)
            if body.get("kind") == "Deployment":
                conditions = [{"type": each, "status": "True"} for each in ("Connected", "Ready")]
                imported = self.rancher.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id(self.name)))
                assert imported
                self.rancher.set_status(imported, conditions=conditions, version={"gitVersion": "v1.34.3"})
        if path in self.objects:
            return 200, self.objects.pop(path) if method == "DELETE" else self.objects[path]
        if path.endswith(("/secrets", "/namespaces")):
            return 200, {"kind": "List", "metadata": {}, "items": []}
        return 404, {
            "kind": "Status",
            "status": "Failure",
            "reason": "NotFound",
            "details": {"name": path.rpartition("/")[2]},
        }


class _Handler(BaseHTTPRequestHandler):
    server: PlayedSite
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def serve(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if not self.server.answers.is_set():
            self.server.answers.wait()  # As when packets are dropped.
            self.close_connection = True
            return
        status, answer = self.server.answer(self.command, self.path.partition("?")[0], body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PATCH = do_DELETE = serve  # noqa: N815

    def log_message(self, *_: Any) -> None:
        pass
