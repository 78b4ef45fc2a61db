"""VM images. Harvester cannot edit an image's source, so each source gets an object of its own."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import urlsplit

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.console import say
from metalfleet.base.model import Model, Problem
from metalfleet.components.common.fields import DnsName, HttpUrl, Name, matching
from metalfleet.components.harvester_mcm.fields import SharedNamespace
from metalfleet.components.harvester_mcm.kinds import IMAGE, STORAGE_CLASS
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle, address
from metalfleet.components.rancher.kinds import adoption, derived_name
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.apply.ownership import is_adopted
from metalfleet.kube.edits import DELETED, Rule, immutable
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import (
    VOLUME_CLAIM,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    is_true,
    merge,
    without_none,
)

_CLASS = "harvesterhci.io/storageClassName"


class ImageArgs(Model):
    """A disk image that Harvester downloads."""

    name: Annotated[Name, matching(".*", "a name", limit=54)]
    namespace: SharedNamespace = "default"
    url: HttpUrl
    checksum: (
        Annotated[str, matching("[0-9a-fA-F]{128}", "a SHA-512 sum; Harvester takes no other")] | None
    ) = None
    storage_class: DnsName | None = None
    id: DnsName | None = None
    """Harvester's name for an image that exists, such as `image-x7k2m`. It is adopted, and stays on removal."""

    @property
    def object_name(self) -> str:
        source = (self.url, (self.checksum or "").lower(), self.storage_class or "")
        return self.id or derived_name(self.name, *source, length=8)

    @property
    def address(self) -> str:
        return f"{self.namespace}/{self.object_name}"

    def problems(self) -> Iterator[Problem]:
        if "signature=" in urlsplit(self.url).query.lower():
            yield Problem("url", "is signed, and the cluster would show the signature; use a plain URL")


def image_object(image: ImageArgs) -> Object:
    spec = {
        "displayName": None if image.id else image.object_name,
        "sourceType": "download",
        "url": image.url,
        "checksum": image.checksum and image.checksum.lower(),
    }
    annotations = without_none({_CLASS: image.storage_class}) | adoption(image.id)
    return IMAGE.new(image.object_name, image.namespace, annotations=annotations, spec=without_none(spec))


def _is_cdi(image: Object) -> bool:
    return bool(dig(image, "spec", "backend") == "cdi")


def _backs(image: Object, volume: Object) -> bool:
    """A backing image has a class of its own. One of CDI's shares its class, and volumes name it."""
    if _is_cdi(image):
        return bool(annotation(volume, "harvesterhci.io/imageId") == address(image)) and address(
            volume
        ) != address(image)
    return bool(dig(volume, "spec", "storageClassName") == image["status"]["storageClassName"])


class ImageLifecycle(HarvesterLifecycle):
    rules = {
        "*": {
            f"spec.url spec.checksum metadata.annotations.{_CLASS}": immutable(
                "take `id` out, which downloads a new image"
            ),
            DELETED: Rule(
                Level.IRREVERSIBLE, "deletes the stored image, unless a volume or a backup still uses it"
            ),
        }
    }
    awaited = (IMAGE.kind,)

    def _class(self, image: Object) -> Object | None:
        return self.api.get(STORAGE_CLASS.ref(name)) if (name := annotation(image, _CLASS)) else None

    def _needs_cdi(self, image: Object) -> bool:
        """The default backend stores an image in Longhorn's first engine, whichever class it names."""
        found = self._class(image)
        return found is not None and (
            found["provisioner"] != "driver.longhorn.io" or dig(found, "parameters", "dataEngine") == "v2"
        )

    def desired(self, obj: Object, live: Object | None) -> Object:
        """An image stays where it is stored."""
        is_cdi = _is_cdi(live) if live else self._needs_cdi(obj)
        return merge(obj, {"spec": {"backend": "cdi"}}) if is_cdi else obj

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        _, new, live = change.of(IMAGE)
        if self.online and new and not live and is_adopted(new):
            yield refusal(
                change.key, "Harvester has no such image; check `id` and `namespace`, or leave `id` out"
            )
        if not (self.online and new and not live and (name := annotation(new, _CLASS))):
            return
        if self._class(new) is None:
            yield refusal(change.key, f"the cluster has no class {name}; check `storageClass`")
        elif self._needs_cdi(new) and new["spec"].get("checksum"):
            yield refusal(
                change.key, f"Harvester verifies no `checksum` in class {name}; take one of the two out"
            )

    def state(self, live: Object) -> State:
        if is_true(live, "Imported") and dig(live, "status", "storageClassName"):
            return READY
        message = condition(live, "RetryLimitExceeded").get("message") or condition(live, "Imported").get(
            "message"
        )
        if is_true(live, "RetryLimitExceeded"):
            return State("failed", failed=True, message=f"{message}; check `url` and `checksum`")
        return State("downloading", message=message or f"{dig(live, 'status', 'progress', default=0)}%")

    def keeps(self, live: Object) -> bool:
        from metalfleet.kube.client.api import ApiError

        volumes = self.api.list(VOLUME_CLAIM) if dig(live, "status", "storageClassName") else []
        users = [str(Ref.of(each)) for each in volumes if _backs(live, each)]
        reason = f"it backs {abbreviate(users, 3)}" if users else None
        try:
            # Harvester's webhook also knows of backups and templates.
            self.api.delete(Ref.of(live), dry_run=True)
        except ApiError as error:
            reason = reason or str(error)
        if reason:
            say(f"{Ref.of(live)} stays on the cluster: {reason}")
        return reason is not None
