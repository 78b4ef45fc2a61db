"""An encrypted copy of what is about to move. It holds the cluster's CA keys.

`clusterctl move --to-directory` would put them on disk in clear, where a killed run would leave them.
"""

import gzip
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from metalfleet.base.errors import Failure
from metalfleet.catalog.cache import whole_or_nothing
from metalfleet.components.cluster_api import kinds
from metalfleet.kube.objects import Object, Ref, merge


def new_key() -> str:
    return Fernet.generate_key().decode()


def _paused(objects: Sequence[Object]) -> list[Object]:
    """A restore creates the Cluster first and only ever unpauses it.

    Unpaused, it would get new CAs and Machines from the controllers before its own had arrived.
    """
    pause = {"spec": {"paused": True}}
    return [merge(obj, pause) if obj["kind"] == kinds.CLUSTER.kind else obj for obj in objects]


def write(folder: Path, key: str, objects: Sequence[Object]) -> Path:
    file = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.backup"
    with whole_or_nothing(file) as scratch:
        scratch.write_bytes(Fernet(key).encrypt(gzip.compress(json.dumps(_paused(objects)).encode())))
    return file


def extract(file: Path, key: str, folder: Path) -> int:
    """Write the files that `clusterctl move --from-directory` reads into a new folder, and count them."""
    try:
        objects = json.loads(gzip.decompress(Fernet(key).decrypt(file.read_bytes())))
        folder.mkdir(mode=0o700)
    except (InvalidToken, ValueError):
        raise Failure(f"{file} is not a backup for this key; give the stack's `backupKey` output") from None
    except OSError as error:
        raise Failure(
            f"{error.filename}: {error.strerror}; name a backup, and a folder that does not exist"
        ) from None
    # The first release saved the Cluster as it ran.
    for obj in _paused(objects):
        ref = Ref.of(obj)
        target = folder / f"{ref.kind}_{ref.namespace}_{ref.name}.yaml"
        target.touch(mode=0o600)
        target.write_text(json.dumps(obj))
    return len(objects)
