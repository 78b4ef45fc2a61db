"""The CA with which spokes verify the hub. Upstream freezes it, so only a new Hub can be given one."""

import ssl
from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.kube.objects import CONFIG_MAP, Object, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ROOT = CONFIG_MAP.ref("kube-root-ca.crt", "kube-system")
_REQUIRED = "Set it to the PEM text of the CA that signed the certificate at `hub.apiServer`"


class UntrustedError(Failure):
    """The server answered, with a certificate that the CA does not vouch for."""


def verified_ca(api: "Api", server: str | None) -> str:
    """The cluster's own CA, once `server` has proved to use it. Without one, joins stay inside the cluster."""
    if not (ca := dig(api.get(_ROOT), "data", "ca.crt")):
        raise Failure(f"is required, as the cluster has no {_ROOT}. {_REQUIRED}")
    try:
        if server:
            shake_hands(server, ca)
    except Failure as failure:
        raise Failure(
            f"is required, as the cluster's own CA could not be verified: {failure}. {_REQUIRED}"
        ) from None
    return str(ca)


def shake_hands(server: str, ca: str) -> None:
    """Connect as a spoke would, trusting `ca` alone and sending no credential. Any HTTP answer will do."""
    import httpx2

    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go, too, takes an intermediate CA as a root.
    try:
        trust.load_verify_locations(cadata=ca)
        with httpx2.stream("GET", f"{server.rstrip('/')}/version", verify=trust, timeout=10):
            return
    except (httpx2.HTTPError, OSError, ValueError, ImportError) as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise UntrustedError(f"{server} has another certificate ({cause.verify_message})") from None
        raise Failure(f"{server} does not answer from here ({type(error).__name__})") from None


def consequences(api: "Api", hub: Object | None, server: str) -> Iterator[Consequence]:
    """For settings that give `server` and no CA. `hub` is the live Hub."""
    if hub is None:
        try:
            verified_ca(api, server)
        except Failure as failure:
            yield refusal("hub.ca", str(failure))
        else:
            yield Consequence(Level.NOTICE, f"becomes the cluster's own CA, which {server} uses", "hub.ca")
    elif (kept := dig(hub, "spec", "ca")) and dig(hub, "spec", "apiServer") != server:
        try:
            shake_hands(server, kept)
        except UntrustedError as failure:
            way_out = "give an address whose certificate that CA signed"
            yield refusal("hub.apiServer", f"{failure}, and the Hub's `ca` cannot change; {way_out}")
        except Failure as failure:
            yield Consequence(
                Level.NOTICE, f"is not checked against the Hub's `ca`: {failure}", "hub.apiServer"
            )
