"""BareMetalHost manifests."""

from typing import Any

from pydantic import SecretStr

from metalfleet.components.bare_metal.hosts.network_nmstate import is_nmstate
from metalfleet.components.bare_metal.inventory.leftovers import Fields
from metalfleet.components.bare_metal.inventory.nmstate import read_nmstate
from metalfleet.components.bare_metal.inventory.reading import Reader, Reading, new_record
from metalfleet.components.bare_metal.inventory.record import Record, given
from metalfleet.components.bare_metal.inventory.syntax import parse_yaml, typed

ALIKE = ("bootMACAddress", "bootMode", "rootDeviceHints")
BOOKKEEPING = (
    "apiVersion",
    "kind",
    "status",
    *(
        f"metadata.{key}"
        for key in [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "managedFields",
            "finalizers",
            "ownerReferences",
        ]
    ),
    "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
)
_SAME_IN_SPEC = (*ALIKE, "architecture", "description", "disablePowerOff", "image", "online", "raid")
_EXTRA_IN_SPEC = ("hardwareProfile", "inspectionMode", "taints")
_TRANSLATED = [
    "automatedCleaningMode",
    "bmc",
    "consumerRef",
    "externallyProvisioned",
    "networkData",
    "preprovisioningNetworkDataName",
    "userData",
]
_NOT_OURS = ("customDeploy", "firmware", "metaData")
"""A host's `spec` cannot take these."""
_OF_THE_USER = ("customDeploy", "image", "metaData", "networkData", "online", "userData")
"""What belongs to whoever uses a host: Cluster API, or the system that is running on it."""
_KEYS = {
    "name": "metadata.name",
    "labels": "metadata.labels",
    "bmc.address": "spec.bmc.address",
    **{key: f"spec.{key}" for key in _SAME_IN_SPEC},
}


def _host(manifest: Fields, reading: Reading) -> Record:
    spec, namespace = manifest.within("spec"), manifest.peek("metadata", "namespace")
    running = spec.flag("externallyProvisioned")
    skipped = [*_NOT_OURS, *("raid", "inspectionMode") * bool(running)]
    if running or spec.peek("consumerRef"):
        skipped += _OF_THE_USER
        reading.inventory.note("The image, data and power of hosts that are claimed or running are left out")
    cleaning(spec, reading)

    # An unknown key goes through, to be reported as a slip.
    present = [key for key in given(spec.peek()) if key not in (*skipped, *_TRANSLATED)]
    data = {key: spec.take(key) for key in present if key not in _EXTRA_IN_SPEC}
    data |= {"name": manifest.take("metadata", "name"), "state": "running" if running else None}
    bmc = spec.peek("bmc")
    data["bmc"] = (
        {key: spec.take("bmc", key) for key in bmc if key != "credentialsName"}
        if isinstance(bmc, dict)
        else {}
    )
    record = new_record(data, _KEYS)
    if running is None and spec.peek("externallyProvisioned") not in (None, ""):
        record.doubts["state"] = "spec.externallyProvisioned must be true or false"

    extra = {key: typed(spec.take(key)) for key in present if key in _EXTRA_IN_SPEC}
    if not running and manifest.peek("metadata", "annotations", "inspect.metal3.io") == "disabled":
        extra["inspectionMode"] = manifest.take("metadata", "annotations", "inspect.metal3.io")
    labels = manifest.take("metadata", "labels")
    if isinstance(labels, dict):
        labels = {key: value for key, value in labels.items() if not _managed(key)}
    # Apart from the rest, since an empty value means something in these.
    record.data |= {key: value for key, value in {"labels": labels, "spec": extra}.items() if value}
    held(manifest.within("metadata", "annotations"), record)

    reading.secrets.log_in(record, namespace, spec.text("bmc", "credentialsName"), reading.inventory)

    def secret(field: str, name: str | None, *keys: str) -> tuple[str, str] | None:
        try:
            return reading.secrets.find(namespace, name, *keys) if name else None
        except LookupError:
            if "image" in data:  # The system would be written without its keys or addresses.
                record.needs[field] = (
                    f"the Secret {name} is not in this file; add it, or give {field} in hostOverrides"
                )
            else:
                reading.inventory.note(f"{field} is left out where its Secret is not in the file")
        except ValueError as error:
            unusable = record.needs if "image" in data else record.doubts
            unusable[field] = f"{error}; correct it, or give {field} in hostOverrides"
        return None

    def named(key: str) -> str | None:
        if key in skipped:
            return None
        spec.take_if((key, "namespace"), namespace)
        return spec.text(key, "name")

    if (found := secret("userData", named("userData"), "userData", "value")) and found[1]:
        record.data["userData"] = SecretStr(str(found[1]))
    source = named("networkData") or spec.text("preprovisioningNetworkDataName")
    spec.take_if(("preprovisioningNetworkDataName",), source)
    if (found := secret("networkData", source, "networkData", "nmstate", "value")) and found[1].strip():
        _network(record, reading, str(source), *found)
    return record


def _network(record: Record, reading: Reading, secret: str, key: str, text: str) -> None:
    try:
        (document,) = parse_yaml(text)
    except ValueError:
        document = None
    if is_nmstate(document):
        holder = Fields({key: document})
        source = "nmstate" if key == "nmstate" else "networkData", text
        read_nmstate(holder.within(key), record, reading.options, reading.inventory, macs={}, source=source)
        holder.account((), reading.inventory)
    elif isinstance(document, dict) and key != "nmstate":
        record.data["networkData"] = typed(document)
    else:
        unusable = record.doubts if key == "nmstate" else record.needs
        unusable["networkData"] = (
            f"the Secret {secret} holds neither a network_data.json document nor NMState"
        )


def cleaning(spec: Fields, reading: Reading) -> None:
    spec.take_if(("automatedCleaningMode",), "disabled", "metadata")
    if str(spec.peek("automatedCleaningMode")).lower() == "metadata":
        reading.inventory.note("automatedCleaningMode is left out; to have disks wiped, say cleaning: true")


def held(annotations: Fields, record: Record) -> None:
    """These count with any value, an empty one included."""
    for word in ("detached", "paused"):
        key = f"baremetalhost.metal3.io/{word}"
        if isinstance(annotations.peek(), dict) and key in annotations.peek():
            annotations.take(key)
            if record.data.get("state") != "running":
                record.doubts["state"] = (
                    f"the annotation {key} tells the operator to leave this machine alone; give its state in "
                    "hostOverrides: `running` keeps it so, and `new` lets inspection reboot it"
                )


def _managed(label: Any) -> bool:
    """Whether Cluster API or metalfleet wrote this label, and so owns it."""
    domain = str(label).partition("/")[0]
    return domain.endswith("cluster.x-k8s.io") or domain.startswith("metalfleet.")


HOST = Reader(_host, BOOKKEEPING)
