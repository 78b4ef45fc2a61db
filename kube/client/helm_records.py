"""Helm's own record of a release: one Secret for each revision."""

import base64
import gzip
import json
from typing import TYPE_CHECKING, Any, NamedTuple

from metalfleet.kube.objects import SECRET, Object, Ref, encode, label, merge, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class HelmRecord(NamedTuple):
    secret: Object

    @property
    def revision(self) -> str:
        return str(label(self.secret, "version"))

    @property
    def status(self) -> str:
        return str(label(self.secret, "status"))

    def content(self) -> dict[str, Any]:
        """The chart, the values under `config`, and the rendered `manifest`."""
        packed = base64.b64decode(secret_text(self.secret, "release") or "")
        content: dict[str, Any] = json.loads(gzip.decompress(packed))
        return content

    def rewrite(self, api: "Api", changes: dict[str, Any]) -> None:
        content = merge(self.content(), changes)
        packed = base64.b64encode(gzip.compress(json.dumps(content).encode())).decode()
        labels = {"status": content["info"]["status"]}
        api.patch(Ref.of(self.secret), {"metadata": {"labels": labels}, "data": {"release": encode(packed)}})

    def mark(self, api: "Api", labels: dict[str, str | None]) -> None:
        api.patch(Ref.of(self.secret), {"metadata": {"labels": labels}})


def history(api: "Api", namespace: str, name: str) -> list[HelmRecord]:
    """Oldest first."""
    secrets = api.list(SECRET, namespace, labels=f"owner=helm,name={name}")
    return sorted(map(HelmRecord, secrets), key=lambda record: int(record.revision))
