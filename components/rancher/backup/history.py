"""What has happened on the cluster: which Rancher Helm last installed, and which restores are done."""

import hashlib
from typing import TYPE_CHECKING

from metalfleet.components.rancher.kinds import SYSTEM_NAMESPACE
from metalfleet.kube.client.connection import uid_of
from metalfleet.kube.client.helm_records import HelmRecord, history
from metalfleet.kube.objects import CONFIG_MAP, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

RECORD = CONFIG_MAP.ref("metalfleet.rancher-restores", "kube-system")
"""By restore, Rancher's Helm revision at its end. No backup holds it and no removal deletes it, so none is repeated."""
_FROM = "from-"


def restore_name(file: str, attempt: int) -> str:
    return f"metalfleet-{hashlib.sha256(file.encode()).hexdigest()[:12]}-{attempt}"


def deployed(api: "Api") -> HelmRecord | None:
    records = history(api, SYSTEM_NAMESPACE, "rancher")
    return next((each for each in reversed(records) if each.status == "deployed"), None)


def _revision(api: "Api") -> str:
    return record.revision if (record := deployed(api)) else "none"


def is_done(api: "Api", restore: str) -> bool:
    return dig(api.get(RECORD), "data", restore) is not None


def decides_version(api: "Api", restore: str) -> bool:
    """Whether Rancher's data is that of the backup, or is about to be: no Helm run has followed the restore."""
    return dig(api.get(RECORD), "data", restore) in (None, _revision(api))


def former_clusters(api: "Api") -> set[str]:
    """The uids of the other clusters that this Rancher was restored from."""
    keys = dig(api.get(RECORD), "data", default={})
    found = {key.removeprefix(_FROM) for key in keys if key.startswith(_FROM)}
    return found and found - {uid_of(api)}


def has_run_on(api: "Api", cluster: str) -> bool:
    """Whether this Rancher's data has been on the cluster of that uid: here, or where it was restored from."""
    return cluster == uid_of(api) or cluster in former_clusters(api)


def note_done(api: "Api", restore: str, cluster: str) -> None:
    done = dig(api.get(RECORD), "data", default={}) | {restore: _revision(api), _FROM + cluster: restore}
    api.apply(CONFIG_MAP.new(RECORD.name, RECORD.namespace, data=done))
