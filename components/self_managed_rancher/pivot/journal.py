"""The record of a move that has begun. It is kept on the final cluster, which every later run can reach."""

import base64
import json
import zlib
from typing import TYPE_CHECKING, NamedTuple, Self

from metalfleet.kube.objects import CONFIG_MAP, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

JOURNAL = CONFIG_MAP.ref("metalfleet-move", "kube-system")


class Journal(NamedTuple):
    source: str
    """The title of the side that it started from."""
    objects: list[Ref]
    machines: dict[str, str]
    """Provider IDs by name."""
    hosts: dict[str, str]
    """States by name."""
    backup: str

    @classmethod
    def read(cls, api: "Api") -> Self | None:
        found = api.get(JOURNAL)
        if found is None:
            return None
        fields = json.loads(zlib.decompress(base64.b64decode(found["binaryData"]["journal"])))
        return cls(**fields | {"objects": [Ref(*each) for each in fields["objects"]]})

    def write(self, api: "Api") -> None:
        packed = base64.b64encode(zlib.compress(json.dumps(self._asdict()).encode())).decode()
        api.apply(CONFIG_MAP.new(JOURNAL.name, JOURNAL.namespace, binaryData={"journal": packed}))
