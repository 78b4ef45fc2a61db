"""VM images. Harvester cannot edit an image's source, so each source gets an object of its own."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import urlsplit

from metalfleet.base.consequence import Level, abbreviate
from metalfleet.base.console import say
from metalfleet.base.model import Model, Problem
from metalfleet.components.common.fields import DnsName, HttpUrl, Name, matching
from metalfleet.components.harvester_mcm.fields import SharedNamespace
from metalfleet.components.harvester_mcm.kinds import IMAGE
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.components.rancher.kinds import derived_name
from metalfleet.kube.apply.lifecycle import READY, State
from metalfleet.kube.edits import DELETED, Rule
from metalfleet.kube.objects import VOLUME_CLAIM, Object, Ref, condition, dig, is_true, without_none


class ImageArgs(Model):
    """A disk image that Harvester downloads."""

    name: Annotated[Name, matching(".*", "a name", limit=54)]
    namespace: SharedNamespace = "default"
    url: HttpUrl
    checksum: (
        Annotated[str, matching("[0-9a-fA-F]{128}", "a SHA-512 sum; Harvester takes no other")] | None
    ) = None
    storage_class: DnsName | None = None

    @property
    def object_name(self) -> str:
        source = (self.url, (self.checksum or "").lower(), self.storage_class or "")
        return derived_name(self.name, *source, length=8)

    @property
    def address(self) -> str:
        return f"{self.namespace}/{self.object_name}"

    def problems(self) -> Iterator[Problem]:
        if "signature=" in urlsplit(self.url).query.lower():
            yield Problem("url", "is signed, and the cluster would show the signature; use a plain URL")


def image_object(image: ImageArgs) -> Object:
    spec = {
        "displayName": image.object_name,
        "sourceType": "download",
        "url": image.url,
        "checksum": image.checksum and image.checksum.lower(),
    }
    annotations = without_none({"harvesterhci.io/storageClassName": image.storage_class})
    return IMAGE.new(image.object_name, image.namespace, annotations=annotations, spec=without_none(spec))


class ImageLifecycle(HarvesterLifecycle):
    rules = {
        "*": {
            DELETED: Rule(
                Level.IRREVERSIBLE, "deletes the stored image, unless a volume or a backup still uses it"
            )
        }
    }
    awaited = (IMAGE.kind,)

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

        storage_class = dig(live, "status", "storageClassName")
        volumes = self.api.list(VOLUME_CLAIM) if storage_class else []
        users = [
            str(Ref.of(each)) for each in volumes if dig(each, "spec", "storageClassName") == storage_class
        ]
        reason = f"it backs {abbreviate(users, 3)}" if users else None
        try:
            # Harvester's webhook also knows of backups and templates.
            self.api.delete(Ref.of(live), dry_run=True)
        except ApiError as error:
            reason = reason or str(error)
        if reason:
            say(f"{Ref.of(live)} stays on the cluster: {reason}")
        return reason is not None
