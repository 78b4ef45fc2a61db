"""A proxy on loopback before a sandbox cluster, which a test can make slow or make answer for itself."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx2

from metalfleet.kube.client import kubeconfig


class Answer(NamedTuple):
    status: int
    content_type: str
    body: str | bytes
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def json(cls, status, value):
        return cls(status, "application/json", json.dumps(value))


DROP = Answer(0, "", "")
"""Closes the connection without a word."""
HTML_404 = Answer(404, "text/html", "<html><h1>404 Not Found</h1></html>")


class Relay(ThreadingHTTPServer):
    """`intercept(method, path)` may take its time, and returns an `Answer`, or None to pass the request on."""

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Handler)
        entry, user = kubeconfig.select(cluster.kubeconfig.read_text(), None)
        self.upstream = httpx2.Client(
            base_url=entry["server"],
            verify=ssl.create_default_context(cadata=cluster.ca),
            headers={"Authorization": f"Bearer {user['token']}"},
            timeout=60,
            trust_env=False,
        )
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.kubeconfig = cluster.folder / f"relay-{self.server_port}.yaml"
        self.kubeconfig.write_text(kubeconfig.for_token(self.url, None, "for-the-relay"))
        self.intercept = lambda method, path: None
        self.authorization = None
        """Of the latest request."""
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.upstream.close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.authorization = self.headers["Authorization"]
        answer = self.server.intercept(self.command, self.path.partition("?")[0])
        if answer is None:
            headers = {key: self.headers[key] for key in ("Accept", "Content-Type") if key in self.headers}
            real = self.server.upstream.request(self.command, self.path, content=body, headers=headers)
            answer = Answer(real.status_code, real.headers.get("Content-Type", ""), real.content)
        if answer is not DROP:
            with suppress(ConnectionError):
                self.send_response(answer.status)
                self.send_header("Content-Type", answer.content_type)
                for header in answer.headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.body if isinstance(answer.body, bytes) else answer.body.encode())

    do_GET = do_PATCH = do_POST = do_PUT = do_DELETE = relay  # noqa: N815

    def log_message(self, *_):
        pass
