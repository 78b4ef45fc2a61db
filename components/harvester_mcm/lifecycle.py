"""What is checked on the Harvester before anything changes."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.common.marks import Recorded, marked
from metalfleet.components.harvester_mcm import embedded
from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs
from metalfleet.components.harvester_mcm.fields import is_system_namespace
from metalfleet.components.harvester_mcm.kinds import BUDGET, IMAGE, NETWORK
from metalfleet.components.harvester_mcm.workloads.system_services import STALLS_UPGRADE
from metalfleet.components.rancher import harvester
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class HarvesterSettings(ComponentSettings):
    cluster: str
    installed: bool
    embedded: bool
    forced: bool
    ui_extension: str | None
    """The version, if the component installs it."""
    images: list[str]
    networks: list[str]
    """As `images`: the addresses of those that are used, and not declared."""

    @classmethod
    def of(cls, args: HarvesterMcmArgs, cluster: str, manager: str) -> Self:
        immutable = {"cluster": cluster, "manager": manager, **marked(args)}
        for key, guests in (("guests", args.guests), ("adoptedGuests", args.adopted_guests)):
            # Moving one out of `guests` would delete it.
            immutable |= {f"guest {each.name}: its list": key for each in guests}
        declared = {*args.image_addresses.values(), *args.network_addresses.values()}
        foreign = {(key, name) for _, key, name in args.references() if "/" in name and name not in declared}
        has_extension = not (args.is_as_proposed or args.ui_extension.existing)
        return cls(
            immutable=immutable if args.installed else {},
            recorded=marked(args, Recorded),
            cluster=cluster,
            installed=args.installed,
            embedded=args.embedded is not None,
            forced=not args.is_as_proposed,
            ui_extension=args.ui_extension.versioned.value if has_extension else None,
            images=sorted(name for key, name in foreign if key == "images"),
            networks=sorted(name for key, name in foreign if key == "networks"),
        )

    @classmethod
    def upgrade(cls, saved: dict[str, Any], version: int) -> dict[str, Any]:
        paths = {
            re.sub(r"guest (\S+): (namespace|cni)", r"guests[\1].\2", key): value
            for key, value in saved.get("immutable", {}).items()
        }
        return saved | {"immutable": paths}

    def shown(self) -> dict[str, Any]:
        """Guests show their own changes."""
        return {key: value for key, value in super().shown().items() if not key.startswith("guest")}


class HarvesterMcmLifecycle(ComponentLifecycle):
    settings: HarvesterSettings

    def assess(self, change: Change[HarvesterSettings]) -> Iterator[Consequence]:
        yield from super().assess(change)
        if change.old and change.new and change.old.installed and not change.new.installed:
            yield refusal(
                "installed", "cannot go back to false, which would remove everything on the Harvester"
            )
        if self.online:
            yield from harvester.upgrade_refusals(self.api)
            yield from _obstacles(change.new, self.api) if change.new else ()


def _obstacles(new: HarvesterSettings, api: "Api") -> Iterator[Consequence]:
    subject, version = f"cluster {new.cluster}", harvester.version(api)
    if new.embedded:
        yield from embedded.obstacles(api, subject, forced=new.forced)
    elif harvester.manages_clusters(api):
        yield refusal(subject, "manages clusters itself, so no other Rancher may; use `manager: embedded`")
    if new.ui_extension and numbers(new.ui_extension)[:2] < numbers(version)[:2]:
        reason = (
            f"{new.ui_extension} is older than Harvester {version}; set it to {version.removeprefix('v')}"
        )
        yield refusal("uiExtension.version", reason)
    for kind, addresses in ((IMAGE, new.images), (NETWORK, new.networks)):
        for namespace, _, name in (each.partition("/") for each in addresses):
            # The node driver would find out only when it makes a VM, and then try for ever.
            if api.get(ref := kind.ref(name, namespace)) is None:
                yield refusal(str(ref), "does not exist; declare it, or use its `metadata.name`")
    yield from _stalling_budgets(api)


def _stalling_budgets(api: "Api") -> Iterator[Consequence]:
    for budget in api.list(BUDGET):
        ref, status = Ref.of(budget), budget.get("status", {})
        # KubeVirt guards each VM with one, and lifts it by migrating the VM.
        of_vm = any(
            "kubevirt.io" in each["apiVersion"]
            for each in dig(budget, "metadata", "ownerReferences", default=[])
        )
        blocks = status.get("expectedPods") and not status.get("disruptionsAllowed")
        if blocks and not of_vm and not is_system_namespace(str(ref.namespace)):
            yield Consequence(Level.NOTICE, STALLS_UPGRADE, str(ref))


def identity(api: "Api", params: Settings) -> dict[str, str]:
    return {"version": harvester.version(api), "vip": harvester.vip(api)}
