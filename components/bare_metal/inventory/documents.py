"""Inventories in YAML or JSON: telling the formats apart, and our own."""

from typing import Any

from metalfleet.components.bare_metal.hosts.network_data import DOCUMENT_KEYS
from metalfleet.components.bare_metal.inventory import metal3, openstack
from metalfleet.components.bare_metal.inventory.layers import listed
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError
from metalfleet.components.bare_metal.inventory.syntax import parse_json, parse_yaml, place_of, typed
from metalfleet.kube.objects import dig

_LISTS = {
    "yaml": "hosts",
    "tripleo": "nodes",
    "ironic": "nodes",
    "openshift": "platform.baremetal.hosts",
}
_READERS = {
    "tripleo": openstack.tripleo_node,
    "ironic": openstack.ironic_node,
    "openshift": metal3.openshift_host,
}


def read_documents(file: str, text: str, options: InventoryOptions) -> Inventory:
    try:
        documents = [parse_json(text)] if file.lower().endswith(".json") else parse_yaml(text)
    except ValueError as error:
        raise InventoryError(f"{file}{',' if str(error).startswith('line') else ''} {error}") from None
    if not documents:
        return Inventory(file, "yaml")
    kind = options.format or _format(file, documents)
    if kind == "manifests":
        return metal3.read_manifests(file, documents)
    if len(documents) > 1:
        raise InventoryError(f"{file} has {len(documents)} YAML documents; put all hosts in one")
    document, key = documents[0], _LISTS[kind]
    entries = document if isinstance(document, list) else dig(document, *key.split("."))
    if not isinstance(entries, list):
        raise InventoryError(f"{file} has no list under {key}")
    places = [place_of(entry, f"{key}[{index}]") for index, entry in enumerate(entries)]
    if kind == "yaml":
        return _own(file, document, list(zip(places, entries, strict=True)), options)
    inventory = Inventory(file, kind)
    for place, entry in zip(places, entries, strict=True):
        if isinstance(entry, dict):
            inventory.add(_READERS[kind](place, entry, options, inventory))
        else:
            inventory.mistakes.append(f"{file}, {place}: must be a map of keys to values")
    return inventory


def _format(file: str, documents: list[Any]) -> str:
    first = documents[0]
    entries = first if isinstance(first, list) else dig(first, "nodes")
    if any(dig(document, "kind") for document in documents):
        return "manifests"
    if dig(first, "platform") is not None:
        return "openshift"
    if isinstance(entries, list):
        keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
        if keys & {"pm_type", "pm_addr"}:
            return "tripleo"
        if "driver_info" in keys or not entries:
            return "ironic"
        if "kind" in keys:
            return "manifests"
    if isinstance(first, list) or (isinstance(first, dict) and "hosts" in first):
        return "yaml"
    raise InventoryError(
        f"{file} is not an inventory; it needs `hosts`, `nodes` with pm_addr or driver_info, "
        "`platform.baremetal.hosts`, or BareMetalHost objects"
    )


def _own(file: str, document: Any, entries: list[tuple[str, Any]], options: InventoryOptions) -> Inventory:
    inventory = listed(entries, options, file)
    inventory.mistakes += [
        f"{file}, {key}: unknown key; this file holds `hosts`, and hostDefaults belongs in the stack file"
        for key in (document if isinstance(document, dict) else ())
        if key != "hosts" and not key.startswith("x-")  # As in Compose, a home for anchors.
    ]
    for record in inventory.records:
        if "spec" in record.data:
            record.data["spec"] = typed(record.data["spec"])
        for key in DOCUMENT_KEYS:
            if dig(record.data, "networkData", key):
                record.data["networkData"][key] = typed(record.data["networkData"][key])
    return inventory
