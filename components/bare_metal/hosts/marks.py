"""Reading a BareMetalHost: upstream's status, and the annotations that carry a host's settings."""

import json
from typing import Any

from metalfleet.components.common.metal3 import MAINTENANCE, PAUSED, phase
from metalfleet.kube.objects import MANAGER, Object, annotation, condition, dig

POWER = "metalfleet.io/power"
"""Present only while the settings ask for a power state. Otherwise `online` is written just once."""
INSPECTION = "metalfleet.io/inspection"
ON_REMOVE = "metalfleet.io/on-remove"
NODE_OF = "metalfleet.io/node"
"""The cluster that the host is a node of, a slash, and its Node's name."""
DETACHED_BY_US = "metalfleet.io/detached"
"""`RUNNING` while the settings keep the host detached, `FOR_MAINTENANCE`, or `true` during a removal or a move."""
RUNNING = "running"
DRAINED = "metalfleet.io/drained"
"""`FOR_ROLLOUT` or `FOR_MAINTENANCE`, until its Node and its Machine have been put back."""
FOR_ROLLOUT, FOR_MAINTENANCE = "rollout", "maintenance"
REBOOTS = "metalfleet.io/reboot"
REBOOT_ASKED = "metalfleet.io/reboot-asked"
"""How many reboots we have asked for, also for firmware."""
SERVICING = "metalfleet.io/servicing"
FIRMWARE_ASKED = "metalfleet.io/firmware-asked"
"""Until a rollout has seen the result: a digest of the firmware that it was rebooted for, and its versions before."""
LOGIN = "metalfleet.io/login"
"""The host's uid, and the version of its BMC's Secret that the operator has yet to find good, or has."""
WOKEN = "metalfleet.io/woken"
"""A new value makes the operator look at a host, or take its Secret for a new login."""

DETACHED = "baremetalhost.metal3.io/detached"
FORCE = '{"force":true}'
INSPECT = "inspect.metal3.io"
REBOOT = "reboot.metal3.io"
"""The operator shuts the machine down, removes this, services the machine if that is due, and powers it on."""
FINALIZER = "baremetalhost.metal3.io"
UNHEALTHY = "capi.metal3.io/unhealthy"
"""Cluster API claims no host that has it. Its Metal3 provider 1.13 knows a newer name as well."""
UNCLAIMABLE = (UNHEALTHY, "capm3.metal3.io/unhealthy")
LEAVING = "metalfleet.io/leaving"
"""How our value of `UNHEALTHY` starts."""

UNREGISTERED = ("new", "unmanaged", "registering")
AT_REST = ("available", "ready", "provisioned", "externally provisioned")
AT_WORK = ("inspecting", "preparing", "provisioning", "deprovisioning")
IN_USE = ("provisioning", "provisioned")
RUNS = ("provisioned", "externally provisioned")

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


def in_maintenance(host: Object | None) -> bool:
    return annotation(host, MAINTENANCE) is not None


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
    return phase(live) in AT_REST and not (is_held or in_maintenance(new) or is_busy(live) or is_going(live))


def is_busy(host: Object) -> bool:
    """Whether Ironic is working on the machine. Work that has failed is not under way."""
    failed = has_power_failure(host) or dig(host, "status", "errorType") not in (None, "", "detach error")
    if is_detached(host) or failed:
        return False
    return phase(host) in AT_WORK or dig(host, "status", "operationalStatus") == "servicing"


def needs_force(host: Object) -> bool:
    """`FORCE` aborts work, so it is only for a host with none that would not come to rest, or only by a reboot."""
    may_resume = phase(host) in AT_WORK and (not is_observed(host) or lags_login(host, "triedCredentials"))
    return phase(host) not in AT_REST and not (is_busy(host) or may_resume or is_detached(host))


def keeps_its_system(current: Object, result: Object) -> bool:
    """Whether it is in use, and still is with that image after the edit."""
    is_same = spec(current, "image", "url") == spec(result, "image", "url")
    return phase(current) in (*IN_USE, *RUNS) and bool(is_same or consumer(current))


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


def reboots(host: Object | None) -> int:
    return int(annotation(host, REBOOTS) or 0)


def is_remediated(host: Object) -> bool:
    """Whether the Metal3 provider has asked to power it off. It sees that through even once it is withdrawn."""
    asked = dig(host, "metadata", "annotations", default={})
    return any(key.startswith(f"{REBOOT}/metal3-remediation-") for key in asked)


def firmware_asked(host: Object | None) -> Object:
    return dict(json.loads(annotation(host, FIRMWARE_ASKED) or "{}"))


def replaces_board(current: Object | None, wanted: Object) -> bool:
    return bool(mac(current) and mac(wanted) and mac(current) != mac(wanted))


def is_ours(live: Object, *path: str) -> bool:
    """Whether leaving this field of the spec out would remove it."""
    entries = dig(live, "metadata", "managedFields", default=[])
    keys = [f"f:{key}" for key in ("spec", *path)]
    return {each["manager"] for each in entries if dig(each, "fieldsV1", *keys) is not None} == {MANAGER}
