"""Holds an inventory by itself to the rules that `check` applies to a stack."""

from metalfleet.components.bare_metal.args import BareMetalOperatorArgs
from metalfleet.components.bare_metal.inventory.assemble import assemble
from metalfleet.components.bare_metal.inventory.listing import UNKNOWN_ADDRESS, ListedHost
from metalfleet.components.bare_metal.inventory.reading import NO_BMC
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError

_FROM_THE_STACK = ("userData", "networkData", "rootDeviceHints")


def hosts_in(inventory: Inventory) -> tuple[list[ListedHost], list[str]]:
    """The hosts, and what `check` refuses in them unless the stack's settings take its place.

    What a stack is expected to add becomes one of the inventory's notes.
    """
    for record in inventory.records:
        record.doubts |= {path: record.needs.pop(path) for path in _FROM_THE_STACK if path in record.needs}
        if record.needs.get("bmc.address") == NO_BMC:
            inventory.note(f"bmc.address {record.needs.pop('bmc.address')}")
            record.data["bmc"]["address"] = UNKNOWN_ADDRESS
    hosts, problems, doubts = assemble(inventory, ListedHost, {}, (), {})
    refused = [each.message for each in doubts]
    if problems or inventory.doubts:  # No setting mends the file, so its BMCs are not to be probed.
        raise InventoryError(*(problem.message for problem in problems), *refused)
    for host in hosts:
        for problem in host.left_to_the_stack():
            inventory.note(f"The stack's settings must settle this: {problem}. It concerns", host.name)
    fleet = BareMetalOperatorArgs.model_construct(mode="existing", hosts=tuple(hosts))
    return hosts, refused + [
        f"{inventory.file}: {each.message}" for each in (*fleet.problems(), *fleet.unworkable())
    ]
