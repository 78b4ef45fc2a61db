"""Hosts that are written for Metal3 already: BareMetalHost manifests, and OpenShift's install-config.yaml."""

import base64
from collections.abc import Iterator
from typing import Any

from metalfleet.components.bare_metal.inventory.layers import as_record
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.record import Inventory, Record, given
from metalfleet.components.bare_metal.inventory.syntax import parse_yaml, place_of, typed
from metalfleet.kube.objects import dig

_ALIKE = ("bootMACAddress", "bootMode", "rootDeviceHints")
_SAME_IN_SPEC = (*_ALIKE, "architecture", "description", "disablePowerOff", "image", "online", "raid")
_EXTRA_IN_SPEC = ("customDeploy", "firmware", "hardwareProfile", "inspectionMode", "metaData", "taints")
_TRANSLATED = (
    "automatedCleaningMode",
    "bmc",
    "consumerRef",
    "externallyProvisioned",
    "networkData",
    "preprovisioningNetworkDataName",
    "userData",
)
_OF_THE_USER = ("customDeploy", "image", "metaData", "networkData", "online", "userData")
"""What belongs to whoever uses a host: Cluster API, or the system that is running on it."""
_MANIFEST_KEYS = {
    "name": "metadata.name",
    "labels": "metadata.labels",
    "bmc.address": "spec.bmc.address",
    **{key: f"spec.{key}" for key in _SAME_IN_SPEC},
}
_Secrets = dict[tuple[str, str], Any]


def openshift_host(
    place: str, host: dict[str, Any], options: InventoryOptions, inventory: Inventory
) -> Record:
    data = {key: host.get(key) for key in ("name", "bmc", *_ALIKE)} | {"labels": {"role": host.get("role")}}
    if host.get("networkConfig"):
        inventory.note("networkConfig is left out, since it is NMState; give static addresses as networkData")
    # An unknown key goes through, to be reported as a slip.
    data |= {key: host[key] for key in host if key not in (*data, "role", "networkConfig", "hardwareProfile")}
    return _record(place, data, {"labels": "role"})


def _record(place: str, data: dict[str, Any], keys: dict[str, str]) -> Record:
    record = as_record(place, given(data))
    record.keys = keys
    return record


def read_manifests(file: str, documents: list[Any]) -> Inventory:
    inventory = Inventory(file, "manifests")
    objects = list(_objects(documents))
    secrets = {_identity(each): each for each in objects if each.get("kind") == "Secret"}
    for index, each in enumerate(objects):
        place = place_of(each, f"items[{index}]")
        kind = str(each.get("kind"))
        if kind == "BareMetalHost" and isinstance(each.get("spec"), dict):
            inventory.add(_host(place, each, secrets, inventory))
        elif kind.lower() in ("baremetalhost", "none") or dig(each, "spec", "bmc"):
            inventory.mistakes.append(f"{file}, {place}: needs `kind: BareMetalHost` and a `spec`")
        elif kind != "Secret":
            inventory.note(f"Objects of the kind {kind} are left out")
    return inventory


def _objects(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        items = document if isinstance(document, list) else dig(document, "items")
        if isinstance(items, list):
            yield from _objects(items)
        else:
            yield document if isinstance(document, dict) else {}


def _identity(manifest: dict[str, Any]) -> tuple[str, str]:
    return str(dig(manifest, "metadata", "namespace") or ""), str(dig(manifest, "metadata", "name"))


def _host(place: str, manifest: dict[str, Any], secrets: _Secrets, inventory: Inventory) -> Record:
    spec = given(manifest["spec"])
    running = str(spec.get("externallyProvisioned")).lower() in ("true", "yes", "on")
    if running or "consumerRef" in spec:
        spec = {key: value for key, value in spec.items() if key not in _OF_THE_USER}
        inventory.note("The image, data and power of hosts that are claimed or running are left out")
    if running:
        spec.pop("raid", None)
    if spec.get("automatedCleaningMode") == "metadata":
        inventory.note("automatedCleaningMode is left out; to have disks wiped, say cleaning: true")

    extra = {key: typed(spec[key]) for key in _EXTRA_IN_SPEC if key in spec}
    if dig(manifest, "metadata", "annotations", "inspect.metal3.io") == "disabled":
        extra["inspectionMode"] = "disabled"
    if running:
        extra.pop("inspectionMode", None)
    labels = dig(manifest, "metadata", "labels")
    if isinstance(labels, dict):
        labels = {key: value for key, value in labels.items() if not _managed(key)}
    # An unknown key goes through, to be reported as a slip.
    data = {key: value for key, value in spec.items() if key not in (*_EXTRA_IN_SPEC, *_TRANSLATED)}
    data |= {"name": dig(manifest, "metadata", "name"), "state": "running" if running else None}

    needs: dict[str, str] = {}

    def secret(field: str, name: Any, *keys: str) -> Any:
        try:
            return _secret(secrets, _identity(manifest)[0], name, keys) if name else None
        except LookupError:
            if field.startswith("bmc."):
                inventory.note("A BMC login is left out where its Secret is not in the file")
                return None
            why = f"the Secret {name} is not in this file; add it, or give {field} in hostOverrides"
            if "image" in spec:  # The system would be written without its keys or addresses.
                needs[field] = why
            else:
                inventory.note(f"{field} is left out where its Secret is not in the file")
        except ValueError:
            needs[field] = f"the Secret {name} does not hold it as base64 text"
        return None

    bmc = dict(spec["bmc"]) if isinstance(spec.get("bmc"), dict) else {}
    login = bmc.pop("credentialsName", None)
    data["bmc"] = bmc | {key: secret(f"bmc.{key}", login, key) for key in ("username", "password")}
    data["userData"] = secret("userData", dig(spec, "userData", "name"), "userData", "value")
    source = dig(spec, "networkData", "name") or spec.get("preprovisioningNetworkDataName")
    network = secret("networkData", source, "networkData", "value")

    record = _record(place, data, _MANIFEST_KEYS)
    # Apart from the rest, since an empty value means something in these.
    record.data |= {key: value for key, value in {"labels": labels, "spec": extra}.items() if value}
    record.needs |= needs
    if network:
        try:
            (record.data["networkData"],) = typed(parse_yaml(str(network)))
        except ValueError:
            record.needs["networkData"] = f"the Secret {source} does not hold a network_data.json document"
    return record


def _managed(label: str) -> bool:
    """Whether Cluster API or metalfleet wrote this label, and so owns it."""
    domain = label.partition("/")[0]
    return domain.endswith("cluster.x-k8s.io") or domain.startswith("metalfleet.")


def _secret(secrets: _Secrets, namespace: str, name: Any, keys: tuple[str, ...]) -> Any:
    found = secrets.get((namespace, str(name))) or secrets.get(("", str(name)))
    for key in keys:
        if (text := dig(found, "stringData", key)) is not None:
            return text
        if (encoded := dig(found, "data", key)) is not None:
            text = base64.b64decode("".join(str(encoded).split()), validate=True).decode()
            # `echo admin | base64` leaves a line break, which the operator trims from a login.
            return text.strip() if key in ("username", "password") else text
    raise LookupError(name)
