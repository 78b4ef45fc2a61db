"""A site whose API server is a dictionary, and whose agent connects as soon as it is written. Sixty real ones are too many."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from metalfleet.components.rancher import kinds
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import merge

_SERVED = {
    "/api/v1": {"Namespace": False, "Secret": True, "ConfigMap": True},
    "/apis/apps/v1": {"Deployment": True},
    "/apis/rbac.authorization.k8s.io/v1": {"ClusterRoleBinding": False},
}


class PlayedSite(ThreadingHTTPServer):
    def __init__(self, name, rancher, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name, self.rancher, self.answers = name, rancher, threading.Event()
        self.answers.set()
        system = {"kind": "Namespace", "metadata": {"name": "kube-system", "uid": uuid4().hex}}
        self.objects = {"/api/v1/namespaces/kube-system": system}
        self.kubeconfig = folder / f"{name}.yaml"
        self.kubeconfig.write_text(kubeconfig.for_token(f"http://127.0.0.1:{self.server_port}", None, name))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.answers.set()
        self.shutdown()
        self.server_close()

    def answer(self, method, path, body):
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
                status = {"conditions": conditions, "version": {"gitVersion": "v1.34.3"}}
                self.rancher.set_status(
                    self.rancher.api.get(kinds.MANAGEMENT_CLUSTER.ref(kinds.cluster_id(self.name))), **status
                )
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
    def serve(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        if not self.server.answers.is_set():
            self.server.answers.wait()  # As when packets are dropped.
            return
        status, answer = self.server.answer(self.command, self.path.partition("?")[0], body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_PATCH = do_DELETE = serve  # noqa: N815

    def log_message(self, *_):
        pass
