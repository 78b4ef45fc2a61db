"""Turns a user's kubeconfig into one that works inside the controller's pod."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.common.kubeconfigs import EMBED, FILE_KEYS, require_portable
from metalfleet.components.ocm_fleet.fields import Provider
from metalfleet.kube.client import kubeconfig as kubeconfigs
from metalfleet.kube.client.servers import fingerprints, server_id
from metalfleet.kube.objects import Object

_MAX_UPLOAD = 256 << 10
_PLUGINS = {"EKS": "aws-iam-authenticator", "GKE": "gke-gcloud-auth-plugin"}
"""The one exec plugin that each variant of the controller's image holds."""
_NEW_SERVER = "set the spoke's `server` to the https:// address at which the hub's pods reach it"


class SpokeKubeconfig(NamedTuple):
    """What the hub gets of a spoke's kubeconfig."""

    text: SecretStr
    server: str
    """Its `server_id`."""
    fingerprints: dict[str, str]
    fault: str | None
    """What the controller's client would refuse in it."""


def _fault(cluster: Object, user: Object) -> str | None:
    try:
        kubeconfigs.require_valid(cluster, user)
    except Failure as failure:
        return str(failure)
    return None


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
        plugin = _PLUGINS.get(provider)
        try:
            cluster = self._inlined(cluster | ({"server": server} if server else {}))
            user = self._inlined(user)
            require_portable(cluster, user, f"the controller's {provider} pod", _NEW_SERVER, plugin)
            user |= {"exec": user["exec"] | {"command": plugin}} if "exec" in user else {}
            text = json.dumps(kubeconfigs.single(cluster, user), sort_keys=True)
            address, prints = server_id(cluster["server"]), fingerprints(cluster, user)
            if twin := kubeconfigs.through_rancher(self.text, str(context)):
                prints |= dict.fromkeys(fingerprints(twin, {}), "cluster in Rancher")
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Failure(kubeconfigs.MALFORMED) from None
        if len(text) > _MAX_UPLOAD:
            raise Failure(f"the context is over {_MAX_UPLOAD >> 10} KiB; check its certificates")
        return SpokeKubeconfig(SecretStr(text), address, prints, _fault(cluster, user))

    def _inlined(self, entry: Mapping[str, Any]) -> Object:
        result = {key: value for key, value in entry.items() if value and key != "extensions"}
        for key in FILE_KEYS:
            path = result.pop(key, None)
            if path and key == "tokenFile":
                result["token"] = self._beside(key, path).decode().strip()
            elif path and f"{key}-data" not in result:
                result[f"{key}-data"] = base64.b64encode(self._beside(key, path)).decode()
        return result

    def _beside(self, key: str, path: str) -> bytes:
        if self.file is None:
            # Text may come from another stack, and must not make this machine upload its own files.
            raise Failure(f"its {key} is a file, which the controller's pod does not have; {EMBED}")
        file = self.file.parent / path
        try:
            with file.open("rb") as stream:
                return stream.read(_MAX_UPLOAD)
        except OSError as error:
            raise Failure(f"cannot read its {key} {file} ({error.strerror}); {EMBED}") from None
