"""What is checked on the Harvester before anything changes."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.versions import numbers
from metalfleet.components.harvester_mcm import embedded
from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs
from metalfleet.components.harvester_mcm.fields import is_system_namespace
from metalfleet.components.harvester_mcm.guest_lifecycle import IS_PROTECTED
from metalfleet.components.harvester_mcm.kinds import BUDGET, IMAGE, NETWORK
from metalfleet.components.harvester_mcm.system_services import STALLS_UPGRADE
from metalfleet.components.rancher import harvester
from metalfleet.kube.objects import Ref, dig
from metalfleet.kube.resources.guard import Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def frozen(args: HarvesterMcmArgs, harvester: str, manager: str) -> Settings:
    fixed = {"cluster": harvester, "manager": manager} if args.installed else {}
    for guest in args.guests if args.installed else ():
        fixed |= {f"guest {guest.name}: namespace": guest.vm_namespace, f"guest {guest.name}: cni": guest.cni}
    for key, guests in (("guests", args.guests), ("adoptedGuests", args.adopted_guests)):
        # Moving one out of `guests` would delete it.
        fixed |= {f"guest {each.name}: its list": key for each in guests if args.installed}
    return fixed


def summary(args: HarvesterMcmArgs, harvester: str) -> Settings:
    """What `may_change` needs to know."""
    declared = {*args.image_addresses.values(), *args.network_addresses.values()}
    foreign = {(key, name) for _, key, name in args.references() if "/" in name and name not in declared}
    has_extension = not (args.is_as_proposed or args.ui_extension.existing)
    return {
        "cluster": harvester,
        "installed": args.installed,
        "embedded": args.embedded is not None,
        "forced": not args.is_as_proposed,
        "uiExtension": args.ui_extension.versioned.value if has_extension else None,
        "guests": {guest.name: guest.protect for guest in args.guests if args.installed},
        **{sort: sorted(name for key, name in foreign if key == sort) for sort in ("images", "networks")},
    }


def may_change(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    if new is None:
        return
    if old and old["installed"] and not new["installed"]:
        yield refusal("installed", "cannot go back to false, which would remove everything on the Harvester")
    for name, protected in old["guests"].items() if old else ():
        if protected and name not in new["guests"]:
            yield refusal(f"guest {name}", IS_PROTECTED)
    if api is None:
        return
    subject, version = f"cluster {new['cluster']}", harvester.version(api)
    yield from harvester.upgrade_refusals(api)
    if new["embedded"]:
        yield from embedded.obstacles(api, subject, forced=new["forced"])
    elif harvester.manages_clusters(api):
        yield refusal(subject, "manages clusters itself, so no other Rancher may; use `manager: embedded`")
    if new["uiExtension"] and numbers(new["uiExtension"])[:2] < numbers(version)[:2]:
        reason = (
            f"{new['uiExtension']} is older than Harvester {version}; set it to {version.removeprefix('v')}"
        )
        yield refusal("uiExtension.version", reason)
    for kind, addresses in ((IMAGE, new["images"]), (NETWORK, new["networks"])):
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


def may_remove(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    if api and new is None:
        yield from harvester.upgrade_refusals(api)


def identity(api: "Api", params: Mapping[str, Any]) -> dict[str, str]:
    return {"version": harvester.version(api), "vip": harvester.vip(api)}
