"""The two requests that go to Rancher itself, with no login: `/ping` and an import manifest."""

import socket
import ssl
from urllib.parse import urlsplit

from metalfleet.kube.client.polling import Pending


def loopback(hostname: str) -> str | None:
    """The address of a name under `.localhost`. RFC 6761 reserves it, but many resolvers pass it on to DNS."""
    return "127.0.0.1" if f".{hostname}".endswith(".localhost") else None


def addresses(hostname: str) -> list[str]:
    if address := loopback(hostname):
        return [address]
    try:
        found = [] if hostname.endswith(".invalid") else socket.getaddrinfo(hostname, None)
    except socket.gaierror:
        return []
    return sorted({str(each[4][0]) for each in found})


def resolves(url: str) -> bool:
    return bool(addresses(str(urlsplit(url).hostname)))


def download(url: str, ca: str, address: str | None = None) -> str:
    """The body, over TLS verified for the URL's hostname. Raises `Pending`, naming no more than the host."""
    import httpx2

    target = httpx2.URL(url)
    host = target.netloc.decode()
    address = address or loopback(target.host)
    try:
        with httpx2.Client(
            verify=ssl.create_default_context(cadata=ca or None), trust_env=not address
        ) as client:
            response = client.get(
                target.copy_with(host=address or target.host),
                headers={"Host": host},
                extensions={"sni_hostname": target.host},
                timeout=20,
            )
    except httpx2.TransportError as error:
        hint = "check `tls.ca`" if "CERTIFICATE" in str(error) else "check its DNS record and the ingress"
        raise Pending(f"https://{host} does not answer ({error or type(error).__name__}); {hint}") from None
    if not response.is_success:
        raise Pending(f"https://{host} answers {response.status_code} {response.reason_phrase}")
    return response.text
