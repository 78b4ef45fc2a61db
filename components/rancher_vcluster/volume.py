"""The volume that holds all of Rancher's state.

It is declared here and not left to the chart, whose claim template can never change. So it can grow, and no
uninstall removes it.
"""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.rancher.vcluster_keys import ETCD_CLAIM
from metalfleet.components.rancher_vcluster.kinds import RELEASE, STORAGE_CLASS
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.edits import ASSESSED
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    DEFAULT_CLASS,
    VOLUME_CLAIM,
    Object,
    Ref,
    annotation,
    dig,
    label,
    without_none,
)

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

RAN = "metalfleet.io/ran"
"""Annotation: the versions and distribution that last ran on the volume, as JSON."""
CLAIM_NAMES = {"sqlite": f"data-{RELEASE}-0", "etcd": ETCD_CLAIM}
"""By backing store, the name under which the chart's StatefulSet looks for its claim."""
_SIZE = ("spec", "resources", "requests", "storage")
_SYNCED = f"vcluster.loft.sh/managed-by={RELEASE}"


def claim(namespace: str, backing_store: str, size_gib: int, storage_class: str | None) -> Object:
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": f"{size_gib}Gi"}},
        "storageClassName": storage_class,
    }
    return VOLUME_CLAIM.new(
        CLAIM_NAMES[backing_store], namespace, labels={"app": "vcluster"}, spec=without_none(spec)
    )


def last_run(api: "Api", namespace: str) -> dict[str, Any]:
    """What last ran on the volume that is there; empty if there is none, or nothing ever did."""
    for name in CLAIM_NAMES.values():
        if noted := annotation(api.get(VOLUME_CLAIM.ref(name, namespace)), RAN):
            return dict(json.loads(noted))
    return {}


def inner_losses(api: "Api", namespace: str, *, may_delete: bool) -> Iterator[Consequence]:
    """The host's copies of claims made inside belong to the vcluster's Service, and go with an uninstall."""
    for each in api.list(VOLUME_CLAIM, namespace, labels=_SYNCED, metadata_only=True):
        subject = str(Ref.of(each))
        if may_delete:
            yield Consequence(
                Level.DESTRUCTIVE, "was made inside the virtual cluster, and is deleted", subject
            )
        else:
            yield refusal(
                subject,
                "was made inside the virtual cluster, so an uninstall would delete it; save its content and "
                "delete it, or first apply `storage.deleteOnRemoval: true`",
            )


class VolumeSettings(SetSettings):
    delete_on_removal: bool


class VolumeLifecycle(SetLifecycle):
    settings: VolumeSettings
    rules = {VOLUME_CLAIM.kind: {"spec.resources.requests.storage spec.storageClassName": ASSESSED}}

    def keeps(self, live: Object) -> bool:
        return not (live["kind"] == VOLUME_CLAIM.kind and self.settings.delete_on_removal)

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(VOLUME_CLAIM)
        if new and live and not (label(live, OWNER) or annotation(live, RAN)):
            yield refusal(
                change.key,
                "is from another installation, and vcluster would delete the Rancher that it injected "
                "there; leave that Rancher as it is, and use the chart in another `vcluster.namespace`",
            )
        elif new and (existing := live or (None if self.online else old)):
            yield from _edits(change.key, existing, old, new)
            if label(existing, "app") != label(new, "app"):
                yield Consequence(Level.NOTICE, "gets the label by which Harvester knows it", change.key)
        elif new:
            yield from self._class_problems(new["spec"].get("storageClassName")) if self.online else ()
        elif old and self.settings.delete_on_removal:
            effect = "is deleted with all of Rancher's data: users, projects and registered clusters"
            yield Consequence(Level.DESTRUCTIVE, effect, change.key)

    def _class_problems(self, wanted: str | None) -> Iterator[Consequence]:
        classes = {each["metadata"]["name"]: each for each in self.api.list(STORAGE_CLASS)}
        if wanted and wanted not in classes:
            known = ", ".join(classes) or "none"
            yield refusal("storage.className", f"the cluster has no class {wanted}; it has: {known}")
        for name, each in classes.items():
            used = name == wanted or (not wanted and annotation(each, DEFAULT_CLASS) == "true")
            if used and dig(each, "parameters", "numberOfReplicas") == "1":
                effect = "keeps one copy of Rancher's data, and such a volume blocks Harvester's upgrades"
                yield Consequence(Level.NOTICE, effect, f"StorageClass {name}")


def _edits(subject: str, existing: Object, old: Object | None, new: Object) -> Iterator[Consequence]:
    from lightkube.utils.quantity import parse_quantity

    size, had = dig(new, *_SIZE), dig(existing, *_SIZE)
    growth = (parse_quantity(size) or 0) - (parse_quantity(had) or 0)
    if growth < 0:
        yield refusal("storage.sizeGib", f"the volume has {had} and cannot shrink; ask for at least that")
    elif growth:
        yield Consequence(Level.IRREVERSIBLE, f"grows from {had} to {size}, and cannot shrink", subject)
    has, named, wanted = (dig(each, "spec", "storageClassName") for each in (existing, old, new))
    if (named or wanted) and wanted != has:
        yield refusal(
            "storage.className", f"the volume's is {has or 'the default'} and cannot change; put it back"
        )
