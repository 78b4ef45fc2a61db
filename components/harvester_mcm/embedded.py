"""Harvester's own Rancher as the manager: the feature first, and the setting second."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pulumi

from metalfleet.base.computed import derived
from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.model import Model
from metalfleet.components.common.fields import ComputableUrl, HttpsUrl
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.components.rancher import harvester, kinds
from metalfleet.components.rancher.handle import RunningRancher, await_rancher
from metalfleet.components.rancher.settings import FeatureLifecycle, feature_members
from metalfleet.kube.apply.lifecycle import Apply
from metalfleet.kube.edits import ASSESSED, DELETED
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Object, Ref, dig
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

EMBEDDED = "embedded"
SUPPORT = harvester.SETTING.ref("rancher-manager-support")
UNSUPPORTED = (
    "turns on multi-cluster management in the Rancher that runs Harvester's own nodes, which upstream does "
    "not support; it stays on after removal"
)


class EmbeddedArgs(Model):
    """For `manager: embedded`."""

    server_url: ComputableUrl[HttpsUrl]
    """Where guests and imported clusters reach Harvester. Its certificate must cover this name."""
    enabled: bool = True
    """False hides the management menus and turns outside login off. Guests, users and bindings stay."""
    force_unsupported: bool = False
    """Turn the feature on in a release that does not support it."""


def has_setting(setting: Object | None) -> bool:
    """Harvester accepts a setting of any name, but gives a `default` only to those that it knows."""
    return bool(dig(setting, "default"))


def obstacles(api: "Api", subject: str, *, forced: bool) -> Iterator[Consequence]:
    if server := harvester.imported_into(api):
        yield refusal(
            subject,
            f"is imported into {server}, so it cannot manage clusters itself; name that Rancher in `manager`, "
            "or remove the import first",
        )
    elif not forced and not (has_setting(api.get(SUPPORT)) and harvester.manages_clusters(api)):
        yield refusal(
            subject,
            f"Harvester {harvester.version(api)} does not support `manager: embedded`. Set `manager` to the "
            "cluster of a metalfleet:rancherVcluster, which needs no second machine, or to that of a Rancher "
            "elsewhere. To force it at your own risk, set `embedded.forceUnsupported: true`",
        )


def embedded_rancher(
    name: str,
    args: EmbeddedArgs,
    *,
    cluster: Cluster,
    parent: pulumi.Resource,
    after: After,
    verify_url: bool,
    timeout: int,
) -> tuple[RunningRancher, pulumi.Resource]:
    """The Rancher, and the setting that shows its menus."""
    if args.force_unsupported:
        members = feature_members({kinds.MULTI_CLUSTER: True})
        after = [
            cluster.objects(
                f"{name}-feature", members, parent=parent, after=after, lifecycle=LockedLifecycle, patch=True
            )
        ]
    rancher = await_rancher(
        f"{name}-rancher",
        cluster=cluster,
        parent=parent,
        after=after,
        set_url=derived(str.rstrip, args.server_url, "/"),
        verify_url=verify_url,
        timeout=timeout,
    )
    setting = cluster.objects(
        f"{name}-setting",
        {f"setting {SUPPORT.name}": [harvester.SETTING.new(SUPPORT.name, value=str(args.enabled).lower())]},
        parent=parent,
        after=[rancher.ready],
        lifecycle=SupportLifecycle,
        patch=True,
    )
    return rancher, setting


class LockedLifecycle(FeatureLifecycle):
    """Turning the feature off would strand every guest, project and binding."""

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        if change.new:
            yield from super().effects(change)
            if not kinds.is_on(change.of(kinds.FEATURE).live):
                yield Consequence(Level.IRREVERSIBLE, UNSUPPORTED, change.key)

    def keeps(self, live: Object) -> bool:
        return True


class SupportLifecycle(HarvesterLifecycle):
    """A release that lacks the setting would store it and do nothing, so it is not written there."""

    rules = {harvester.SETTING.kind: {f"value {DELETED}": ASSESSED}}

    def may_lack(self, ref: Ref) -> bool:
        return True

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, _ = change.of(harvester.SETTING)
        if dig(old, "value") == "true" and dig(new, "value") != "true":
            yield Consequence(Level.DISRUPTIVE, "hides multi-cluster management from every user", change.key)

    def write(self, change: MemberChange, apply: Apply) -> None:
        if has_setting(change.live.get(SUPPORT)):
            super().write(change, apply)
