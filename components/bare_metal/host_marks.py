"""Reading a BareMetalHost: upstream's status, and the annotations that carry a host's settings."""

from typing import Any

from metalfleet.kube.objects import Object, annotation, dig
from metalfleet.kube.ownership import MANAGER

POWER = "metalfleet.io/power"
"""Present only while the settings ask for a power state. Otherwise `online` is written just once."""
INSPECTION = "metalfleet.io/inspection"
ON_REMOVE = "metalfleet.io/on-remove"
DETACHED_BY_US = "metalfleet.io/detached"

DETACHED = "baremetalhost.metal3.io/detached"
INSPECT = "inspect.metal3.io"
FINALIZER = "baremetalhost.metal3.io"

CLAIMED_FIELDS = ("online", "image", "userData", "automatedCleaningMode")
"""Those that metalfleet can set, and that belong to Cluster API once it has claimed the host."""


def spec(host: Object | None, *path: str) -> Any:
    return dig(host, "spec", *path)


def consumer(host: Object | None) -> str | None:
    reference = spec(host, "consumerRef")
    return f"{reference.get('kind', 'consumer')} {reference.get('name')}" if reference else None


def is_detached(host: Object | None) -> bool:
    return bool(dig(host, "status", "operationalStatus") == "detached")


def mac(host: Object | None) -> str | None:
    address = spec(host, "bootMACAddress")
    return address.lower() if address else None


def inspections(host: Object | None) -> int:
    return int(annotation(host, INSPECTION) or 0)


def replaces_board(current: Object | None, wanted: Object) -> bool:
    return bool(mac(current) and mac(wanted) and mac(current) != mac(wanted))


def is_ours(live: Object, field: str) -> bool:
    """Whether leaving the field out would remove it."""
    entries = dig(live, "metadata", "managedFields", default=[])
    holders = [
        each["manager"] for each in entries if dig(each, "fieldsV1", "f:spec", f"f:{field}") is not None
    ]
    return holders == [MANAGER]
