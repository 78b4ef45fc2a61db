"""Asks Rancher for `/ping` the way that its users reach it, even before its hostname has a DNS record."""

from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from metalfleet.base.console import say
from metalfleet.components.rancher import harvester, web
from metalfleet.components.rancher.kinds import SERVER, SYSTEM_NAMESPACE
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import SERVICE, Kind, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_INGRESS = Kind("networking.k8s.io/v1", "Ingress")
_GATEWAY = Kind("gateway.networking.k8s.io/v1", "Gateway")
_ADDRESSES_TRIED = 3


def ping(api: "Api", url: str, ca: str, address: str | None) -> None:
    """Raises `Pending` unless Rancher answers. The hostname is always what TLS verifies and what is asked for."""
    if address or web.resolves(url):
        _ask(url, ca, address)
        return
    hostname, failures = str(urlsplit(url).hostname), []
    for candidate in [*dict.fromkeys(filter(None, _addresses(api, hostname)))][:_ADDRESSES_TRIED]:
        try:
            _ask(url, ca, candidate)
        except Pending as failure:
            failures.append(f"at {candidate}, {failure}")
        else:
            say(
                f"Rancher answers at {candidate}, but {hostname} does not resolve here; create its DNS record"
            )
            return
    tried = "; ".join(failures) or "its cluster publishes no address for it"
    raise Pending(
        f"{hostname} does not resolve, and {tried}. Create the DNS record, or set `verifyUrl: false` if this "
        "machine cannot reach Rancher"
    )


def _ask(url: str, ca: str, address: str | None) -> None:
    if web.download(f"{url}/ping", ca, address).strip() != "pong":
        raise Pending(f"something other than Rancher answers at {url}; check its DNS record")


def _addresses(api: "Api", hostname: str) -> Iterator[str | None]:
    """Where the cluster says that it serves the hostname: a Harvester's VIP, a load balancer or a gateway."""
    yield dig(api.get(harvester.VIP), "data", "ip")
    ingresses = [
        each
        for each in api.list(_INGRESS, SYSTEM_NAMESPACE)
        if any(rule.get("host") in (None, hostname) for rule in dig(each, "spec", "rules", default=[]))
    ]
    for front in (*ingresses, api.get(SERVICE.ref(SERVER.name, SYSTEM_NAMESPACE))):
        for each in dig(front, "status", "loadBalancer", "ingress", default=[]):
            yield each.get("ip") or each.get("hostname")
    for gateway in api.list(_GATEWAY, SYSTEM_NAMESPACE):
        yield from (each["value"] for each in dig(gateway, "status", "addresses", default=[]))
