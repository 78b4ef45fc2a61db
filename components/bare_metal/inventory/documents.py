"""Inventories in YAML or JSON: telling the formats apart, and finding the hosts in each."""

from typing import Any

from metalfleet.base.model import nearest
from metalfleet.components.bare_metal.hosts.network_data import DOCUMENT_KEYS
from metalfleet.components.bare_metal.inventory import metal3, openshift, openstack
from metalfleet.components.bare_metal.inventory.layers import listed
from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.manifest_secrets import Secrets, objects_in
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.other_kinds import refuse_other_document
from metalfleet.components.bare_metal.inventory.reading import Reader, Reading
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError
from metalfleet.components.bare_metal.inventory.syntax import parse_json, parse_yaml, place_of, typed
from metalfleet.kube.objects import dig

_LISTS = {
    "yaml": "hosts",
    "tripleo": "nodes",
    "ironic": "nodes",
    "openshift": "platform.baremetal.hosts",
    "agent-config": "hosts",
}
_READERS = {
    "tripleo": openstack.TRIPLEO,
    "ironic": openstack.IRONIC,
    "openshift": openshift.INSTALL_CONFIG,
    "agent-config": openshift.AGENT_CONFIG,
}
_WITH_HOSTS = ("BareMetalHost", "ClusterInstance", "SiteConfig", "AgentConfig")
_OF_A_DOCUMENT = (*metal3.BOOKKEEPING, "metadata.name")


def parse(file: str, text: str) -> list[Any]:
    try:
        return [parse_json(text)] if file.lower().endswith(".json") else parse_yaml(text)
    except ValueError as error:
        raise InventoryError(f"{file}{',' if str(error).startswith('line') else ''} {error}") from None


def read_documents(
    file: str, documents: list[Any], options: InventoryOptions, secrets: Secrets, *, is_alone: bool
) -> Inventory:
    """Beside other files, one may hold only Secrets or other objects."""
    reading = Reading(Inventory(file, options.format or _format(file, documents)), options, secrets)
    inventory, kind = reading.inventory, reading.inventory.format
    if kind == "manifests":
        others = _manifests(documents, reading)
        if others and not (inventory.records or inventory.mistakes):
            if is_alone:
                raise InventoryError(
                    f"{file} holds only objects of the kind {', '.join(others)}; "
                    f"metalfleet reads hosts from {', '.join(_WITH_HOSTS)}"
                )
            inventory.is_auxiliary = True
        return inventory
    if len(documents) > 1:
        raise InventoryError(f"{file} has {len(documents)} YAML documents; put all hosts in one")
    document, key = documents[0], _LISTS[kind]
    whole = Fields(document)
    entries = whole.take() if isinstance(document, list) else whole.take(*key.split("."))
    if entries is None and kind == "openshift" and not is_alone:
        inventory.note("Files left out, as they have no list under platform.baremetal.hosts", file)
        inventory.is_auxiliary = True
    elif not isinstance(entries, list):
        raise InventoryError(f"{file} has no list under {key}")
    elif kind == "yaml":
        return _own(file, document, _placed(entries, key), options)
    else:
        _add(_READERS[kind], entries, key, reading)
        whole.account(_OF_A_DOCUMENT, inventory)
    return inventory


def _placed(entries: list[Any], key: str) -> list[tuple[str, Any]]:
    return [(place_of(entry, f"{key}[{index}]"), entry) for index, entry in enumerate(entries)]


def _add(reader: Reader, entries: list[Any], key: str, reading: Reading) -> None:
    for place, entry in _placed(entries, key):
        reader.add(place, entry, reading)


def _manifests(documents: list[Any], reading: Reading) -> list[str]:
    """Gives the kinds that hold no host."""
    inventory = reading.inventory
    others: dict[str, None] = {}
    objects = [*objects_in(documents)]
    # A cluster's object stands for the BareMetalHosts that are made from it.
    has_hosts = any(each.get("kind") == "BareMetalHost" for each in objects)
    for place, each in _placed(objects, "items"):
        kind = str(each.get("kind"))
        if kind == "BareMetalHost" and isinstance(each.get("spec"), dict):
            metal3.HOST.add(place, each, reading)
        elif kind in _WITH_HOSTS[1:] and has_hosts:
            inventory.note(f"Left out of {inventory.file}, as it also has BareMetalHosts", kind)
        elif kind in _WITH_HOSTS[1:]:
            _cluster(place, Fields(each), reading)
        elif kind.lower() in ("baremetalhost", "none") or dig(each, "spec", "bmc"):
            inventory.mistakes.append(f"{inventory.file}, {place}: needs `kind: BareMetalHost` and a `spec`")
        elif "rendezvousIP" in each or any(
            node.peek("bmcAddress") for node in Fields(each).items("spec", "nodes")
        ):
            (inventory.doubts if has_hosts else inventory.mistakes).append(
                f"{inventory.file}, {place}: lists hosts, but the kind {kind} is not read; {nearest(kind, _WITH_HOSTS)}"
            )
        else:
            others[kind] = None
            if kind != "Secret":
                inventory.note("Kinds of objects left out", kind)
    return [*others]


def _cluster(place: str, manifest: Fields, reading: Reading) -> None:
    """An object that lists several hosts."""
    kind, inventory = manifest.peek("kind"), reading.inventory
    if kind == "AgentConfig":
        lists = [(openshift.AGENT_CONFIG, manifest.take("hosts"), "hosts")]
    else:
        clusters = manifest.items("spec", "clusters") if kind == "SiteConfig" else [manifest.within("spec")]
        lists = [(openshift.ztp_nodes(manifest, each), each.take("nodes"), "nodes") for each in clusters]
    for reader, entries, key in lists or [(openshift.AGENT_CONFIG, None, "spec.clusters")]:
        if isinstance(entries, list) and entries:
            _add(reader, entries, key, reading)
        else:
            inventory.mistakes.append(f"{inventory.file}, {place}: this {kind} has no list under {key}")
    manifest.account(_OF_A_DOCUMENT, inventory)


def _format(file: str, documents: list[Any]) -> str:
    first = documents[0]
    entries = first if isinstance(first, list) else dig(first, "nodes")
    if len(documents) == 1 and dig(first, "kind") == "AgentConfig":
        return "agent-config"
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
        return "agent-config" if dig(first, "rendezvousIP") else "yaml"
    refuse_other_document(file, first)
    raise InventoryError(
        f"{file} is not an inventory; it needs `hosts`, `nodes` with pm_addr or driver_info, "
        f"`platform.baremetal.hosts`, or objects of the kinds {', '.join(_WITH_HOSTS)}"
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
