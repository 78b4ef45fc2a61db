"""An HTTPS proxy on loopback, which leads made-up names to sandbox clusters and every other name nowhere."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def tunnel(monkeypatch, routes):
    """`routes` has a cluster for each host name. Yields the list of the names that were asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(host := self.path.rpartition(":")[0])
            if host not in routes:
                self.send_error(502)
                return
            port = int(routes[host].api.server.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                self.send_response(200)
                self.end_headers()
                other = {far: self.connection, self.connection: far}
                while data := (end := select.select([*other], [], [])[0][0]).recv(65536):
                    other[end].sendall(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, monkeypatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {
            "https_proxy": f"http://127.0.0.1:{server.server_port}",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
            patch.setenv(name.upper(), value)
        try:
            yield asked
        finally:
            server.shutdown()
