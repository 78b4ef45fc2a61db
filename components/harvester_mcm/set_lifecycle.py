"""What the sets on a Harvester share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate
from metalfleet.base.console import say
from metalfleet.components.harvester_mcm.kinds import IMAGE, NETWORK, VM
from metalfleet.components.rancher import harvester
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import VOLUME_CLAIM, Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class HarvesterLifecycle(SetLifecycle):
    """Refuses every change while Harvester upgrades, even one that `--target` took past the guard."""

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if change.members and self.online:
            yield from harvester.upgrade_refusals(self.api)
        yield from super().assess(change)


class NamespaceSettings(SetSettings):
    delete: bool = False
    """A namespace goes once it holds nothing of a VM's."""


class NamespaceLifecycle(HarvesterLifecycle):
    settings: NamespaceSettings

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        if not change.new and self.settings.delete:
            effect = (
                "deletes the namespace with what is in it, unless it holds a VM, volume, image or network"
            )
            yield Consequence(Level.DESTRUCTIVE, effect, change.key)

    def keeps(self, live: Object) -> bool:
        if not self.settings.delete:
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
