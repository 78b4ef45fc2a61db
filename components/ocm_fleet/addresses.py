"""Addresses of API servers, as a pod on another machine sees them."""

import hashlib
import ipaddress
import socket
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from metalfleet.components.common.fields import HttpsUrl


def _host(url: str) -> str:
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(OSError, ValueError):
        return socket.inet_ntoa(socket.inet_aton(host))
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    return host


def is_loopback(url: str) -> bool:
    host = _host(url)
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rpartition(".")[2] == "localhost"


def server_id(url: str) -> str:
    """The same for every spelling of one address. The path counts: Rancher serves each cluster under one."""
    parts = urlsplit(url)
    plain = f"{_host(url)} {parts.port or 443} {parts.path.rstrip('/')}"
    return hashlib.sha256(plain.encode()).hexdigest()[:16]


def _remote(url: str) -> str:
    server_id(url)
    if is_loopback(url):
        raise ValueError(f"{url} is a loopback address, which in a pod is that pod; give a routable one")
    return url


ServerUrl = Annotated[HttpsUrl, AfterValidator(_remote)]


class Servers:
    """Which spoke has which API server. Joining a cluster twice makes its agents fight."""

    def __init__(self, hub: str | None) -> None:
        self._hub = hub and server_id(hub)
        self._spokes: dict[str, str] = {}

    def clash(self, spoke: str, server: str) -> str | None:
        """Note the spoke's `server_id`, and say what is wrong if it is taken."""
        if server == self._hub:
            return "has the hub's own API server; remove it and set `hubAsSpoke: true`"
        other = self._spokes.setdefault(server, spoke)
        return None if other == spoke else f"has the same API server as spoke {other}; keep one"
