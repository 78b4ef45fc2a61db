"""Addresses of API servers, as a pod on another machine sees them."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator

from metalfleet.components.common.fields import HttpsUrl
from metalfleet.kube.client.servers import fingerprints, is_loopback, server_id
from metalfleet.kube.objects import encode


def _remote(url: str) -> str:
    server_id(url)
    if is_loopback(url):
        raise ValueError(f"{url} is a loopback address, which in a pod is that pod; give a routable one")
    return url


ServerUrl = Annotated[HttpsUrl, AfterValidator(_remote)]


class Servers:
    """Which spoke is which cluster. Joining a cluster twice makes its agents fight."""

    def __init__(self, hub: str | None, ca: str | None) -> None:
        self.hub = fingerprints({"server": hub, "certificate-authority-data": encode(ca or "")}, {})
        self._spokes: dict[str, str] = {}

    def clash(self, spoke: str, prints: Mapping[str, str]) -> str | None:
        """Note the spoke's `fingerprints`, and say what is wrong if one is taken."""
        unless = "or, if it is another cluster, set `distinct: true` on it"
        for digest, what in prints.items():
            if digest in self.hub:
                return f"has the hub's own {what}; remove it and set `hubAsSpoke: true` {unless}"
            if (other := self._spokes.setdefault(digest, spoke)) != spoke:
                return f"has the same {what} as spoke {other}, so one cluster would join twice; keep one {unless}"
        return None
