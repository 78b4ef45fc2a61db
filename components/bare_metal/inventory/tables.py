"""Inventories with one host a row: our own CSV, EKS Anywhere's hardware.csv and NetBox's device export."""

from collections.abc import Mapping
from pathlib import Path

from metalfleet.base.model import nearest
from metalfleet.components.bare_metal.inventory.columns import (
    CELL_READERS,
    ESCAPED,
    FIELDS,
    HEADERS,
    IGNORE,
    JSON_CELLS,
    MAPPED_ONLY,
    NETMASK,
    NODE_NAME,
    STATIC_ADDRESS,
    AmbiguousCellError,
    field_of,
    keys_of,
    probably_meant,
)
from metalfleet.components.bare_metal.inventory.files import Table
from metalfleet.components.bare_metal.inventory.leftovers import COLUMNS_LEFT_OUT, decided_by, doubt
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import (
    MAX_VALUES,
    TOO_MANY_VALUES,
    Inventory,
    InventoryError,
    Record,
    most_values_in,
    put,
)
from metalfleet.components.bare_metal.inventory.sheet import Sheet, open_sheet, squeezed
from metalfleet.kube.objects import dig

INTERFACE_FIELDS = ("interface.device", "interface.name", "interface.mac", "interface.managementOnly")
_HEADERS = {"csv": HEADERS | {ESCAPED: ESCAPED}, "eks-anywhere": HEADERS | STATIC_ADDRESS, "netbox": HEADERS}
_MAY_BE_A_RECORD = ("networkData.macAddresses", "networkData.ipAddresses", "nodeOf", NODE_NAME, "attach")
"""A sheet can have a column of such a name for a purpose of its own."""
_UNLESS_MEANT = (
    "If a column is only a record, map it to `ignore` in inventory.columns (--column on the command line)"
)
_NETBOX = {"site", "rack", "role", "manufacturer", "type", "status", "tenant", "location"}


def read_table(table: Table, options: InventoryOptions, base: Path) -> Inventory:
    file, mapped = table.name, _mapped(options.columns)
    known = HEADERS | STATIC_ADDRESS | dict.fromkeys(_NETBOX, IGNORE) | mapped
    expected = "name, bmc.address and bootMACAddress"
    sheet = open_sheet(
        file, table.text, lambda cell: field_of(cell, known) is not None, expected, is_typed=table.is_typed
    )
    inventory = Inventory(file, options.format or _format(sheet, options))
    columns, unknown = _columns(sheet, _HEADERS[inventory.format], mapped, inventory)
    keys = {path: f'column "{sheet.header[index]}"' for index, path in columns.items()}
    # Whole maps come first, so that a `labels.rack` column adds to a `labels` one.
    plan = [
        (index, path, keys_of(path), CELL_READERS.get(path))
        for index, path in sorted(columns.items(), key=lambda column: len(keys_of(column[1])))
    ]
    escapes = next((index for index, path in columns.items() if path == ESCAPED), None)
    deciding = {
        index: path
        for index in unknown
        if (path := decided_by(sheet.header[index])) and path not in mapped.values()
    }
    unnamed = [index for index in unknown if not sheet.header[index]]
    optional = {
        path: _UNLESS_MEANT for path in _MAY_BE_A_RECORD if any(each.startswith(path) for each in keys)
    }
    values = 0
    for number, cells in sheet.rows(inventory):
        escaped = cells[escapes].split("|") if escapes is not None and escapes < len(cells) else ()
        record = Record(f"row {number}", {"bmc": {}}, keys, optional=optional)
        record.ragged = len(cells) != len(sheet.header)
        for index, path, where, reader in plan:
            if index != escapes and index < len(cells) and (cell := cells[index]):
                cell = cell.removeprefix("'") if path in escaped else cell
                if path in JSON_CELLS and (values := values + most_values_in(cell)) > MAX_VALUES:
                    raise InventoryError(f"{file} {TOO_MANY_VALUES}")
                try:
                    if why := table.unreadable.get((number, index)):
                        raise ValueError(why)
                    put(record.data, where, reader(cell) if reader else cell)
                except AmbiguousCellError as error:
                    put(record.data, where, cell)
                    record.doubts[path] = str(error)
                except ValueError as error:
                    inventory.mistakes.append(f"{file}, row {number}, {keys[path]}: {error}")
        _complete(record, inventory.format, options)
        for index, path in deciding.items():
            # Beside a column that names the disk, another only describes it.
            if any(cells[index : index + 1]) and not (path == "rootDeviceHints" and path in record.data):
                way_out = (
                    "map it to a field or to `ignore` in inventory.columns (--column on the command line)"
                )
                record.doubts[path] = doubt(f'column "{sheet.header[index]}"', path, way_out)
        if filled := [f"column {index + 1}" for index in unnamed if any(cells[index : index + 1])]:
            inventory.note(COLUMNS_LEFT_OUT, *filled)
        inventory.add(record)
    if inventory.format == "netbox":
        from metalfleet.components.bare_metal.inventory.netbox import add_boot_macs

        add_boot_macs(inventory, options, mapped, base)
    return inventory


def _mapped(columns: Mapping[str, str]) -> dict[str, str]:
    """The user's map of columns, checked."""
    special = (IGNORE, NETMASK, *INTERFACE_FIELDS)
    targets = HEADERS | {squeezed(name): name for name in (*special, *MAPPED_ONLY)}
    fields = {header: field_of(target, targets) for header, target in columns.items()}
    if unknown := [columns[header] for header, path in fields.items() if path is None]:
        choices = [*FIELDS, *special]
        raise InventoryError(
            *(
                f"inventory.columns: a host has no field {name!r}; {nearest(name, choices)}"
                for name in unknown
            )
        )
    return {squeezed(header): path for header, path in fields.items() if path}


def _format(sheet: Sheet, options: InventoryOptions) -> str:
    names = set(map(squeezed, sheet.header))
    if "ipaddress" in names and names & {"netmask", "gateway", "nameservers"}:
        return "eks-anywhere"
    exported = len(names & _NETBOX) >= (2 if "oobip" in names else 6)
    return "netbox" if options.interfaces or exported else "csv"


def _columns(
    sheet: Sheet, headers: Mapping[str, str], mapped: Mapping[str, str], inventory: Inventory
) -> tuple[dict[int, str], list[int]]:
    """The field that each column fills, by position, and the positions of the unknown ones."""
    place = f"{sheet.file}, row {sheet.header_row}"
    way_out = "inventory.columns (--column on the command line)"
    mapped = {header: path for header, path in mapped.items() if path not in INTERFACE_FIELDS}
    columns: dict[int, str] = {}
    unknown: list[int] = []
    mistakes = []
    has_nodes = "nodeOf" in (mapped.get(squeezed(each)) or field_of(each, headers) for each in sheet.header)
    if not (has_nodes or NODE_NAME in sheet.header):
        headers = {word: path for word, path in headers.items() if path != NODE_NAME}
    for index, header in enumerate(sheet.header):
        path = mapped.get(squeezed(header))
        if path is None and (path := field_of(header, headers)) in mapped.values():
            path = None  # The user chose another column for this field.
        if path is None:
            unknown.append(index)
        elif path in columns.values():
            twin = next(sheet.header[other] for other in columns if columns[other] == path)
            inventory.doubts.append(
                f'{place}: columns "{twin}" and "{header}" both give {path}; map one to `ignore` in {way_out}'
            )
        elif path != IGNORE:
            columns[index] = path
    names = [sheet.header[index] for index in unknown if sheet.header[index]]
    for header in names if inventory.format != "netbox" else ():
        if meant := probably_meant(header, columns.values()):
            inventory.doubts.append(
                f'{place}, column "{header}": is unknown; did you mean {meant}? '
                f"Rename it, or map it to a field or to `ignore` in {way_out}"
            )
    absent = mapped.keys() - set(map(squeezed, sheet.header))
    mistakes += [
        f"{place}: no column is called {header!r}, which {way_out} maps to {mapped[header]}"
        for header in sorted(absent)
        if mapped[header] != IGNORE
    ]
    for path in ("name", "bmc.address"):
        if path not in columns.values():
            netbox = inventory.format == "netbox" and path == "bmc.address"
            add = 'export the column "OOB IP" too' if netbox else "add one"
            mistakes.append(f"{place}: no column gives {path}; {add}, or name it in {way_out}")
    if mistakes:
        raise InventoryError(*inventory.doubts, *mistakes)
    if names:
        inventory.note(COLUMNS_LEFT_OUT, *names)
    return columns, unknown


def _complete(record: Record, kind: str, options: InventoryOptions) -> None:
    """What takes more than one cell, or a setting."""
    data = record.data
    if address := data["bmc"].get("address"):
        record.set_address(address, options.bmc_scheme)
    netmask, own = data.pop(NETMASK, None), dig(data, "networkData", "address")
    if netmask and own and "/" not in own:
        data["networkData"]["address"] = f"{own}/{netmask.lstrip('/')}"
    elif netmask:
        record.assumed[NETMASK] = (
            "The netmask is left out where there is no address, or that has its own prefix"
        )
    if kind != "csv" and "name" in data:
        data["name"] = data["name"].lower()
