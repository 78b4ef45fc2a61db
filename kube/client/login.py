"""An HTTP client that logs in as a kubeconfig says. No failure here quotes a credential."""

import base64
import json
import os
import re
import subprocess
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter
from lightkube.config.models import UserExec

from metalfleet.base.errors import Failure
from metalfleet.base.masking import maskable, scrub
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.objects import Object, dig, without_none

_SENDABLE = re.compile(r"[ -~]+")
_CONNECTIONS = httpx2.Limits(max_connections=100, max_keepalive_connections=100, keepalive_expiry=30)
"""A new connection costs two more round trips and a TLS handshake, so none is closed between two polls."""


class LoginError(Exception):
    """Why no token can be had."""


def http_client(cluster: Object, user: Object, file: Path | None) -> httpx2.Client:
    """`file` is the kubeconfig, from which relative paths start."""
    try:
        _check(cluster, user)
        if isinstance(token := user.get("token"), str):
            user = {**user, "token": _sendable(token, "its `token`") or None}
        with _key_in_memory(user) as keyed:
            config = KubeConfig.from_dict(kubeconfigs.single(cluster, without_none(keyed)), fname=file).get()
            assert config is not None
            assert config.user is not None
            timeout = httpx2.Timeout(25, connect=10)
            options = client_adapter.ConnectionParams(timeout, proxy=cluster.get("proxy-url") or None)
            parameters = options.httpx_params(config)
        if config.user.token_file:
            parameters["auth"] = _Renewed((file.parent if file else Path()) / config.user.token_file)
        elif config.user.exec and not config.user.token:
            parameters["auth"] = _Renewed(config.user.exec)
        return httpx2.Client(**parameters, limits=_CONNECTIONS)
    except ImportError:
        reason = "a SOCKS proxy needs the package socksio; install it beside metalfleet"
    except httpx2.InvalidURL:
        reason = "a proxy's address in the environment is not a URL"
    except (LoginError, ConfigError, OSError, ValueError) as error:
        reason = scrub(str(error), kubeconfigs.credentials(cluster, user))
    raise Failure(f"cannot use the kubeconfig for {kubeconfigs.without_login(cluster['server'])}: {reason}")


def _check(cluster: Object, user: Object) -> None:
    for key, schemes in (("server", "https?"), ("proxy-url", "https?|socks5h?")):
        if (address := cluster.get(key)) or key == "server":
            try:
                url = httpx2.URL(str(address))
            except (httpx2.InvalidURL, ValueError):
                url = httpx2.URL()
            if not (url.raw_host and re.fullmatch(schemes, url.scheme) and (url.port or 0) < 1 << 16):
                raise LoginError(f"its `{key}` is not a URL such as https://host:6443")
    if not isinstance(name := cluster.get("tls-server-name") or "", str) or not name.isascii():
        raise LoginError("its `tls-server-name` is not a host's name")
    certificate, key_ = (
        user.get(f"client-{part}") or user.get(f"client-{part}-data") for part in ("certificate", "key")
    )
    if certificate and not key_:
        raise LoginError("it has a client certificate without its key; add `client-key-data`")


@contextmanager
def _key_in_memory(user: Object) -> Iterator[Object]:
    """OpenSSL takes a key only as a path, and lightkube would make a file for it."""
    if not (isinstance(data := user.get("client-key-data"), str) and data and hasattr(os, "memfd_create")):
        yield user
        return
    with os.fdopen(os.memfd_create("client-key"), "wb", buffering=0) as memory:
        memory.write(base64.b64decode(data))
        yield {**user, "client-key-data": None, "client-key": f"/proc/self/fd/{memory.fileno()}"}


def _sendable(token: str, what: str) -> str:
    """As for kubectl, white space around a token is no part of it."""
    if (token := token.strip()) and not _SENDABLE.fullmatch(token):
        raise LoginError(f"{what} has a line break or another character that HTTP cannot send")
    return token


class _Renewed(httpx2.Auth):
    """A token from a file or an exec plugin, fetched again when the server rejects it."""

    def __init__(self, source: Path | UserExec) -> None:
        self._source, self._token, self._lock = source, "", threading.Lock()

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        if tried := self._token:
            request.headers["Authorization"] = f"Bearer {tried}"
            if (yield request).status_code != 401:
                return
        with self._lock:
            if self._token == tried:
                self._token = (
                    _from_file(self._source) if isinstance(self._source, Path) else _run(self._source)
                )
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request


def _from_file(file: Path) -> str:
    try:
        token = _sendable(file.read_text(errors="replace"), f"the token in {file}")
    except OSError as error:
        raise LoginError(f"cannot read the token in {file}: {error.strerror}") from None
    if not token:
        raise LoginError(f"{file} holds no token")
    return token


def _run(plugin: UserExec) -> str:
    name = f"the exec plugin {plugin.command}"
    request = {"apiVersion": plugin.apiVersion, "kind": "ExecCredential", "spec": {"interactive": False}}
    variables = {each.name: each.value for each in plugin.env or ()}
    try:
        done = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        raise LoginError(f"cannot run {name}: {getattr(error, 'strerror', error)}") from None
    if done.returncode:
        given = [*variables.values(), *(each.rpartition("=")[2] for each in plugin.args or ())]
        complaint = scrub(done.stderr.decode(errors="replace"), maskable(given)).strip()[-500:]
        raise LoginError(f"{name} ended with status {done.returncode}: {complaint}")
    try:
        status = json.loads(done.stdout)["status"]
        token, certificate = dig(status, "token"), dig(status, "clientCertificateData")
    except (ValueError, LookupError, TypeError, AttributeError):
        token = certificate = None
    if isinstance(token, str) and (token := _sendable(token, f"the token from {name}")):
        return token
    if certificate:
        raise LoginError(f"{name} gives a certificate, and metalfleet takes only a token from a plugin")
    raise LoginError(f"{name} printed no ExecCredential with a token")
