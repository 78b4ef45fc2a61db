"""Turns a user's kubeconfig into one that works inside the controller's pod."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Self

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.ocm_fleet.addresses import is_loopback, server_id
from metalfleet.components.ocm_fleet.fields import Provider
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.objects import Object

_MAX_UPLOAD = 256 << 10
_PLUGINS = {"EKS": "aws-iam-authenticator", "GKE": "gke-gcloud-auth-plugin"}
"""The one exec plugin that each variant of the controller's image holds."""
_USE_A_TOKEN = "use a service account's token or a client certificate"


class SpokeKubeconfig(NamedTuple):
    """What the hub gets of a spoke's kubeconfig."""

    text: SecretStr
    server: str
    """Its `server_id`."""


@dataclass(frozen=True)
class Kubeconfig:
    """A kubeconfig as the user has it."""

    text: str = field(repr=False)
    file: Path | None = None

    @classmethod
    def load(cls, source: str, base: Path = Path()) -> Self:
        """From its text, or from a path."""
        loaded = cls(*kubeconfigs.read(source, base))
        kubeconfigs.entries(loaded.text)
        return loaded

    @property
    def contexts(self) -> list[str]:
        return list(kubeconfigs.entries(self.text).contexts)

    def upload(self, context: str | None, server: str | None, provider: Provider) -> SpokeKubeconfig:
        """That one context, with its files inlined. `server` replaces its address."""
        if context is None and len(self.contexts) == 1:
            [context] = self.contexts
        cluster, user = kubeconfigs.select(self.text, context)
        try:
            cluster = self._inlined(cluster | ({"server": server} if server else {}), "certificate-authority")
            user = _login(self._inlined(user, "client-certificate", "client-key", "tokenFile"), provider)
            _refuse_unreachable(cluster)
            text = json.dumps(kubeconfigs.single(cluster, user), sort_keys=True)
            address = server_id(cluster["server"])
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Failure(kubeconfigs.MALFORMED) from None
        if len(text) > _MAX_UPLOAD:
            raise Failure(f"the context is over {_MAX_UPLOAD >> 10} KiB; check its certificates")
        return SpokeKubeconfig(SecretStr(text), address)

    def _inlined(self, entry: Mapping[str, Any], *keys: str) -> Object:
        result = {key: value for key, value in entry.items() if value and key != "extensions"}
        for key in keys:
            path = result.pop(key, None)
            if path and key == "tokenFile":
                result["token"] = self._beside(key, path).decode().strip()
            elif path and f"{key}-data" not in result:
                result[f"{key}-data"] = base64.b64encode(self._beside(key, path)).decode()
        return result

    def _beside(self, key: str, path: str) -> bytes:
        way_out = "embed it with `kubectl config view --flatten --minify`"
        if self.file is None:
            # Text may come from another stack, and must not make this machine upload its own files.
            raise Failure(f"its {key} is a file, which the controller's pod does not have; {way_out}")
        file = self.file.parent / path
        try:
            with file.open("rb") as stream:
                return stream.read(_MAX_UPLOAD)
        except OSError as error:
            raise Failure(f"cannot read its {key} {file} ({error.strerror}); {way_out}") from None


def _refuse_unreachable(cluster: Object) -> None:
    way_out = "set the spoke's `server` to the https:// address at which the hub's pods reach it"
    if not re.match(r"https://[^/:]", cluster["server"], re.IGNORECASE):
        raise Failure(f"its server is no https:// address, so no credentials would be sent; {way_out}")
    if is_loopback(cluster["server"]):
        raise Failure(f"its server is a loopback address, which in a pod is that pod; {way_out}")
    if is_loopback(cluster.get("proxy-url", "")):
        raise Failure("its proxy-url is a loopback address, which in a pod is that pod; take it out")


def _login(user: Object, provider: Provider) -> Object:
    if any(value in ("REDACTED", "DATA+OMITTED") for value in user.values()):
        raise Failure("its credentials are redacted; save it with `kubectl config view --raw`")
    if "auth-provider" in user:
        raise Failure(f"it logs in by an auth-provider, which the controller's pod cannot; {_USE_A_TOKEN}")
    if "exec" in user:
        command, plugin = PureWindowsPath(user["exec"]["command"]).stem, _PLUGINS.get(provider)
        if command != plugin:
            instead = f"use {plugin}, or " if plugin else ""
            raise Failure(
                f"it runs {command}, which the controller's {provider} image lacks; {instead}{_USE_A_TOKEN}"
            )
        return user | {"exec": user["exec"] | {"command": plugin}}
    if not ("token" in user or {"client-certificate-data", "client-key-data"} <= user.keys()):
        raise Failure(f"its context has no credentials; {_USE_A_TOKEN}")
    return user
