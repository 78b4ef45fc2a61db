"""Reading a BareMetalHost: upstream's status, and the annotations that carry a host's settings."""

from typing import Any

from metalfleet.components.common.metal3 import PAUSED, phase
from metalfleet.kube.objects import MANAGER, Object, annotation, condition, dig

POWER = "metalfleet.io/power"
"""Present only while the settings ask for a power state. Otherwise `online` is written just once."""
INSPECTION = "metalfleet.io/inspection"
ON_REMOVE = "metalfleet.io/on-remove"
NODE_OF = "metalfleet.io/node"
"""The cluster that the host is a node of, a slash, and its Node's name."""
DETACHED_BY_US = "metalfleet.io/detached"
"""`RUNNING` while the settings keep the host detached, and `true` during a removal or a move of its BMC."""
RUNNING = "running"
LOGIN = "metalfleet.io/login"
"""The host's uid, and the version of its BMC's Secret that the operator has yet to find good, or has."""
WOKEN = "metalfleet.io/woken"
"""A new value makes the operator look at a host, or take its Secret for a new login."""

DETACHED = "baremetalhost.metal3.io/detached"
INSPECT = "inspect.metal3.io"
FINALIZER = "baremetalhost.metal3.io"
UNHEALTHY = "capi.metal3.io/unhealthy"
"""Cluster API claims no host that has it. Its Metal3 provider 1.13 knows a newer name as well."""
LEAVING = "metalfleet.io/leaving"
"""How our value of `UNHEALTHY` starts."""

UNREGISTERED = ("new", "unmanaged", "registering")
AT_REST = ("available", "ready", "provisioned", "externally provisioned")
AT_WORK = ("inspecting", "preparing", "provisioning", "deprovisioning")
IN_USE = ("provisioning", "provisioned")

CLAIMED_FIELDS = ("online", "image", "userData", "automatedCleaningMode")
"""Those that metalfleet can set, and that belong to Cluster API once it has claimed the host."""


def spec(host: Object | None, *path: str) -> Any:
    return dig(host, "spec", *path)


def consumer(host: Object | None) -> str | None:
    reference = spec(host, "consumerRef")
    return f"{reference.get('kind', 'consumer')} {reference.get('name')}" if reference else None


def is_detached(host: Object | None) -> bool:
    return bool(dig(host, "status", "operationalStatus") == "detached")


def stays_detached(host: Object | None) -> bool:
    """Whether it is a `running` host that the operator is to keep away from."""
    return bool(annotation(host, DETACHED_BY_US) == RUNNING)


def is_going(host: Object) -> bool:
    return dig(host, "metadata", "deletionTimestamp") is not None


def is_paused(host: Object) -> bool:
    return annotation(host, PAUSED) is not None


def is_paused_by_others(host: Object) -> bool:
    """A pivot lifts its own pause."""
    return is_paused(host) and not annotation(host, PAUSED).startswith("metalfleet.io/")


def is_detached_by_others(host: Object) -> bool:
    return annotation(host, DETACHED) is not None and not annotation(host, DETACHED_BY_US)


def held_by_others(host: Object) -> str | None:
    """The annotation with which somebody keeps the operator away from it."""
    return PAUSED if is_paused_by_others(host) else DETACHED if is_detached_by_others(host) else None


def is_observed(host: Object) -> bool:
    """Whether the status is about the present spec. Operators before 0.13 do not say."""
    generation = dig(host, "metadata", "generation")
    return bool(condition(host, "Manageable").get("observedGeneration", generation) == generation)


def has_power_failure(host: Object) -> bool:
    """Ironic has lost the BMC, and does nothing more with the machine. The operator counts that as no error."""
    return condition(host, "Manageable").get("reason") == "PowerFailure"


def has_failed(host: Object) -> bool:
    return bool(dig(host, "status", "errorType")) and not (is_detached(host) or is_paused(host))


def lags_login(host: Object, record: str) -> bool:
    """Whether `triedCredentials` or `goodCredentials` is from before our last login. A moved host has a new uid."""
    uid, _, version = str(annotation(host, LOGIN)).partition(" ")
    recorded = int(dig(host, "status", record, "credentialsVersion") or 0)
    return uid == host["metadata"]["uid"] and recorded < int(version)


def checks_login_anew(new: Object, live: Object) -> bool:
    """Ironic puts a login to the BMC only for a node that is new to it. Work on the machine tries it as well."""
    is_held = is_paused(live) or is_detached_by_others(live) or stays_detached(live) or stays_detached(new)
    return phase(live) in AT_REST and not (is_held or is_busy(live) or is_going(live))


def is_busy(host: Object) -> bool:
    """Whether Ironic is working on the machine. Work that has failed is not under way."""
    failed = has_power_failure(host) or dig(host, "status", "errorType") not in (None, "", "detach error")
    if is_detached(host) or failed:
        return False
    return phase(host) in AT_WORK or dig(host, "status", "operationalStatus") == "servicing"


def cleans(host: Object) -> bool:
    return bool(spec(host, "automatedCleaningMode") != "disabled")


def bmc_address(host: Object | None) -> str | None:
    address: str | None = spec(host, "bmc", "address")
    return address


def changes_verification(old: Object | None, new: Object, live: Object) -> bool:
    """The operator tells Ironic of it only with a new login or address: `Register` in pkg/provisioner/ironic."""
    was, wanted, now = (
        bool(spec(each, "bmc", "disableCertificateVerification")) for each in (old, new, live)
    )
    return wanted != now and (wanted or was)


def mac(host: Object | None) -> str | None:
    address = spec(host, "bootMACAddress")
    return address.lower() if address else None


def inspections(host: Object | None) -> int:
    return int(annotation(host, INSPECTION) or 0)


def replaces_board(current: Object | None, wanted: Object) -> bool:
    return bool(mac(current) and mac(wanted) and mac(current) != mac(wanted))


def is_ours(live: Object, *path: str) -> bool:
    """Whether leaving this field of the spec out would remove it."""
    entries = dig(live, "metadata", "managedFields", default=[])
    keys = [f"f:{key}" for key in ("spec", *path)]
    return {each["manager"] for each in entries if dig(each, "fieldsV1", *keys) is not None} == {MANAGER}
