"""What the sets on a Harvester share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, abbreviate
from metalfleet.base.console import say
from metalfleet.components.harvester_mcm.kinds import IMAGE, NETWORK, VM
from metalfleet.components.rancher import harvester
from metalfleet.kube.apply.lifecycle import Lifecycle, MemberChange
from metalfleet.kube.objects import VOLUME_CLAIM, Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class HarvesterLifecycle(Lifecycle):
    """Refuses every change while Harvester upgrades, even one that `--target` took past the guard."""

    def consequences(self, changes: Sequence[MemberChange], before: int, after: int) -> Iterator[Consequence]:
        if changes and self.online:
            yield from harvester.upgrade_refusals(self.api)
        for change in changes:
            yield from self.effects(change)

    def effects(self, change: MemberChange) -> Iterable[Consequence]:
        return ()


class NamespaceLifecycle(HarvesterLifecycle):
    """With the setting `delete`, a namespace goes once it holds nothing of a VM's."""

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        if not change.new and self.settings.get("delete"):
            effect = (
                "deletes the namespace with what is in it, unless it holds a VM, volume, image or network"
            )
            yield Consequence(Level.DESTRUCTIVE, effect, change.key)

    def keeps(self, live: Object) -> bool:
        if not self.settings.get("delete"):
            return True
        name = live["metadata"]["name"]
        held = [
            str(Ref.of(obj))
            for kind in (VM, VOLUME_CLAIM, IMAGE, NETWORK)
            for obj in self.api.list(kind, name, metadata_only=True)
        ]
        if held:
            say(f"Namespace {name} stays, since it holds {abbreviate(held, 3)}")
        return bool(held)


def vms_by_network(api: "Api") -> dict[str, list[Object]]:
    """Every VM, stopped ones too, under each `namespace/name` that it is attached to."""
    found: dict[str, list[Object]] = {}
    for vm in api.list(VM):
        for network in dig(vm, "spec", "template", "spec", "networks", default=[]):
            if name := dig(network, "multus", "networkName"):
                found.setdefault(name if "/" in name else f"{Ref.of(vm).namespace}/{name}", []).append(vm)
    return found


def address(obj: Object) -> str:
    return f"{obj['metadata']['namespace']}/{obj['metadata']['name']}"
