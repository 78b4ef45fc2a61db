"""Kubeconfigs that are used somewhere else than on this machine: in a pod, or on a node."""

import re
from pathlib import PureWindowsPath

from metalfleet.base.errors import Failure
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.client.servers import is_loopback
from metalfleet.kube.objects import Object

EMBED = "embed it with `kubectl config view --flatten --minify`"
FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_USE_A_TOKEN = "use a service account's token or a client certificate"


def require_portable(
    cluster: Object, user: Object, where: str, new_server: str, plugin: str | None = None
) -> None:
    """Fail unless the context works there as it does here.

    :param new_server: How to give it another address.
    :param plugin: The one exec plugin that is there.
    """
    if key := next((key for key in FILE_KEYS if cluster.get(key) or user.get(key)), None):
        raise Failure(f"its {key} is a file, which {where} does not have; {EMBED}")
    if any(value in ("REDACTED", "DATA+OMITTED") for value in user.values()):
        raise Failure("its credentials are redacted; save it with `kubectl config view --raw`")
    if user.get("auth-provider"):
        raise Failure(f"it logs in by an auth-provider, which {where} cannot; {_USE_A_TOKEN}")
    if user.get("exec"):
        if (command := PureWindowsPath(user["exec"]["command"]).stem) != plugin:
            instead = f"use {plugin}, or " if plugin else ""
            raise Failure(f"it runs {command}, which {where} lacks; {instead}{_USE_A_TOKEN}")
    elif not (user.get("token") or (user.get("client-certificate-data") and user.get("client-key-data"))):
        raise Failure(f"its context has no credentials; {_USE_A_TOKEN}")
    if not re.match(r"https://[^/:]", cluster["server"], re.IGNORECASE):
        raise Failure(f"its server is no https:// address, so no credentials would be sent; {new_server}")
    if is_loopback(cluster["server"]):
        raise Failure(f"its server is a loopback address, which leads {where} to itself; {new_server}")
    if is_loopback(cluster.get("proxy-url") or ""):
        raise Failure(f"its proxy-url is a loopback address, which leads {where} to itself; take it out")


def portable_server(text: str, where: str) -> str:
    """That of a kubeconfig that is handed on as it is. Fails unless its `current-context` works there."""
    if not kubeconfigs.is_inline(text):
        raise Failure(
            "must be the file's text, and not its path; set it with `pulumi config set --secret --path`"
        )
    entries = kubeconfigs.entries(text)
    if not (isinstance(entries.current, str) and entries.current in entries.contexts):
        raise Failure("it has no current-context; choose one with `kubectl config use-context`")
    try:
        cluster, user = kubeconfigs.select(text, entries.current)
        require_portable(cluster, user, where, "give it an address that is reached from there")
        kubeconfigs.require_valid(cluster, user)
        return str(cluster["server"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Failure(kubeconfigs.MALFORMED) from None
