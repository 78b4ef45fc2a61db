"""NetBox keeps MAC addresses out of its device export. This takes them from its interface export."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from metalfleet.components.bare_metal.hosts.bmc import endpoint
from metalfleet.components.bare_metal.hosts.macs import mac_address
from metalfleet.components.bare_metal.inventory.files import as_text, content_of
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError, Record
from metalfleet.components.bare_metal.inventory.sheet import open_sheet, squeezed
from metalfleet.kube.objects import dig

_HEADERS = {
    "device": "interface.device",
    "name": "interface.name",
    "interface": "interface.name",
    # Best first. Before NetBox 4.2, an interface had one "MAC Address".
    "primarymac": "interface.mac",
    "primarymacaddress": "interface.mac",
    "macaddress": "interface.mac",
    "macaddresses": "interface.mac",
    "managementonly": "interface.managementOnly",
    "mgmtonly": "interface.managementOnly",
}
_NO_EXPORT = (
    "NetBox's device export has no MAC addresses; export the interfaces too, and name that file in "
    "inventory.interfaces (--interfaces on the command line)"
)


class _Interface(NamedTuple):
    name: str
    mac: str
    place: str


def add_boot_macs(
    inventory: Inventory, options: InventoryOptions, mapped: Mapping[str, str], base: Path
) -> None:
    devices = _interfaces(options.interfaces, mapped, base, inventory) if options.interfaces else {}
    wanted = options.boot_interface
    for record in inventory.records:
        if "bootMACAddress" in record.data:
            continue
        found = devices.get(str(record.data.get("name")), [])
        found = [each for each in found if wanted is None or each.name.lower() == wanted.lower()]
        if len(found) == 1:
            try:
                record.data["bootMACAddress"] = mac_address(found[0].mac)
            except ValueError as error:
                record.needs["bootMACAddress"] = f"in {found[0].place}, {error}"
        elif found:
            names = ", ".join(dict.fromkeys(each.name for each in found))
            record.needs["bootMACAddress"] = (
                f"the device has several MAC addresses, on {names}; "
                "name the interface that boots in inventory.bootInterface (--boot-interface on the command "
                "line), and give it a primary MAC address"
            )
        elif options.interfaces:
            which = f"interface {wanted}" if wanted else "interface, other than for management,"
            record.needs["bootMACAddress"] = f"{options.interfaces} has no {which} with a MAC address for it"
        elif _needs_mac(record):
            record.needs["bootMACAddress"] = _NO_EXPORT


def _needs_mac(record: Record) -> bool:
    try:
        return endpoint(dig(record.data, "bmc", "address") or "").driver.needs_mac
    except ValueError:
        return False


def _interfaces(
    file: str, mapped: Mapping[str, str], base: Path, inventory: Inventory
) -> dict[str, list[_Interface]]:
    """By device, the MAC addresses that it might boot from."""
    headers = {header: path for header, path in mapped.items() if path.startswith("interface.")}
    headers |= {header: path for header, path in _HEADERS.items() if header not in headers}
    expected = "Device, Name and Primary MAC"
    text = as_text(content_of(base / file, file), file)
    sheet = open_sheet(file, text, lambda cell: squeezed(cell) in headers, expected)
    present = [squeezed(header) for header in sheet.header]
    columns = [(present.index(header), path) for header, path in headers.items() if header in present]
    if not {"interface.device", "interface.name", "interface.mac"} <= {path for _, path in columns}:
        raise InventoryError(f"{file}, row {sheet.header_row}: needs the columns {expected}")
    if others := [header for header in sheet.header if header and squeezed(header) not in headers]:
        inventory.note(f"Columns of {file} left out", *others)
    devices: dict[str, list[_Interface]] = defaultdict(list)
    for number, cells in sheet.rows(inventory):
        row = {path: cells[index] for index, path in reversed(columns) if index < len(cells) and cells[index]}
        if row.get("interface.managementOnly", "").lower() not in ("true", "yes", "1", "✓"):
            devices[row.get("interface.device", "").lower()] += [
                _Interface(row.get("interface.name", ""), mac.strip(), f"{file}, row {number}")
                for mac in re.findall(r"[^,]+", row.get("interface.mac", ""))
                if mac.strip() not in ("—", "-", "None")
            ]
    return devices
