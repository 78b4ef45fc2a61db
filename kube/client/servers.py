"""Where a kubeconfig leads, as far as that can be told without a connection."""

import base64
import hashlib
import ipaddress
import json
import re
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from metalfleet.base import certificates
from metalfleet.kube.objects import Object

_OWN_CA = re.compile(
    r"CN=(kubernetes|kube-ca|(rke2|k3s)-server-ca@\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})"
)
"""What kubeadm, EKS, RKE, RKE2, k3s and GKE call the CA that they make for one cluster. Any other may be shared."""
_SERVER, _CA, _TOKEN = "API server", "cluster CA", "service account's token"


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


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def server_id(url: str) -> str:
    """The same for every spelling of one address. The path counts: Rancher serves each cluster under one."""
    parts = urlsplit(url)
    return _digest(f"{_host(url)} {parts.port or 443} {parts.path.rstrip('/')}")


def fingerprints(cluster: Object, user: Object) -> dict[str, str]:
    """Digests that another cluster's kubeconfig is unlikely to have, each with what it is of."""
    found, route = {}, "".join(str(cluster.get(key) or "") for key in ("proxy-url", "tls-server-name"))
    if server := cluster.get("server"):
        found[_digest(server_id(server) + route)] = _SERVER
    with suppress(TypeError, ValueError):
        authorities = certificates.parsed(
            base64.b64decode(cluster.get("certificate-authority-data") or "").decode()
        )
        # Whatever is under a path, as behind Rancher, shows the certificate of the proxy.
        if len(authorities) == 1 and not urlsplit(server or "").path.strip("/"):
            found |= {
                _digest(each.signature.hex()): _CA
                for each in authorities
                if _OWN_CA.fullmatch(each.subject.rfc4514_string())
            }
    with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
        claims = json.loads(base64.urlsafe_b64decode(user["token"].split(".")[1] + "=="))
        if claims["sub"].startswith("system:serviceaccount:") and claims.get("aud") in (
            None,
            [claims["iss"]],
        ):
            found[_digest(user["token"].strip())] = _TOKEN
    return found


def proofs(cluster: Object, user: Object) -> dict[str, str]:
    """Like `fingerprints`, but leaving no doubt. Clones share a CA, and a proxy may choose a cluster by the login."""
    digests = {what: digest for digest, what in fingerprints(cluster, user).items()}
    found = {digests[_TOKEN]: _TOKEN} if _TOKEN in digests else {}
    for second in (digests.get(_CA), str(sorted(map(str, user.items())))):
        if second and _SERVER in digests:
            found[_digest(digests[_SERVER] + second)] = _SERVER
    return found
