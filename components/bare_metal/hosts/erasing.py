"""When an edit erases a machine's disks.

Ironic cleans a machine on its way to a first image and on deprovisioning, and never at enrolment.
"""

from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Level
from metalfleet.components.bare_metal.hosts.marks import IN_USE, bmc_address, cleans, is_ours, spec
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.objects import Object, dig

Effects = Iterator[tuple[Level, str]]

WIPES = "the partition table of every disk is wiped"
WIPES_LATER = f"nothing is erased yet, but {WIPES} when it gets an image, also from Cluster API"
_HARDWARE, _SOFTWARE = "hardwareRAIDVolumes", "softwareRAIDVolumes"
_REBUILT = "its RAID is rebuilt, which erases the disks"


def imaging(host: Object) -> Effects:
    if spec(host, "image", "format") == "live-iso":
        yield Level.DISRUPTIVE, f"is rebooted into {spec(host, 'image', 'url')}"
    else:
        source = spec(host, "image", "url") or "a custom deployment"
        yield Level.DESTRUCTIVE, f"its root disk is overwritten with {source}"


def wipe_before_imaging(current: Object | None) -> Effects:
    if dig(current, "status", "operationHistory", "deprovision", "end"):
        # Only Ironic knows whether it has held the node as `available` since.
        yield Level.DESTRUCTIVE, "was deprovisioned before, so Ironic may or may not wipe every disk first"
    else:
        yield Level.DESTRUCTIVE, WIPES


def first_raid(host: Object) -> Effects:
    if _erases(host, _volumes(spec(host, "raid")), {}):
        yield Level.DESTRUCTIVE, _REBUILT


def _asked_for(old: Object | None, new: Object, current: Object) -> Object:
    """The volumes in the spec afterwards, with those that somebody else put there."""
    theirs = {
        key: volumes
        for key, volumes in _volumes(spec(current, "raid")).items()
        if spec(old, "raid", key) is None and not is_ours(current, "raid", key)
    }
    return theirs | _volumes(spec(new, "raid"))


def raid_after_deprovisioning(old: Object | None, new: Object, current: Object) -> Effects:
    """The operator forgets the software volumes, and builds them again whatever `cleaning` says."""
    if not _asked_for(old, new, current).get(_SOFTWARE):
        return
    if cleans(new):
        yield Level.DESTRUCTIVE, _REBUILT
    else:
        yield (
            Level.REFUSED,
            "has software RAID, which the operator rebuilds after deprovisioning, erasing every disk; "
            "consent with `cleaning: true`",
        )


def raid_after_failure(old: Object | None, new: Object, current: Object) -> Effects:
    """What the operator builds once it has got past the work that failed."""
    if phase(current) in (*IN_USE, "deprovisioning"):
        yield from raid_after_deprovisioning(old, new, current)
        return
    # It trusts nothing of what a failed preparation has built.
    built = {} if phase(current) == "preparing" else _volumes(dig(current, "status", "provisioning", "raid"))
    if _erases(new, _asked_for(old, new, current), built):
        yield Level.DESTRUCTIVE, _REBUILT


def raid_edit(old: Object | None, new: Object, current: Object) -> Effects:
    present, wanted = _volumes(spec(current, "raid")), _asked_for(old, new, current)
    if wanted == present or spec(new, "externallyProvisioned"):
        return
    built = _volumes(dig(current, "status", "provisioning", "raid"))
    if phase(current) == "preparing":
        built |= present
    in_use = phase(current) in (*IN_USE, "deprovisioning")
    if in_use:  # Deprovisioning makes the operator forget the software volumes.
        built.pop(_SOFTWARE, None)
    if not wanted and built.get(_SOFTWARE):
        yield (
            Level.REFUSED,
            "has software RAID, which the operator erases once `raid` is gone; put it back, or erase the disks "
            "on purpose with `raid: {softwareRAIDVolumes: []}` and `cleaning: true`",
        )
    elif not wanted:
        yield Level.NOTICE, "its RAID is no longer managed; the volumes stay as they are"
    elif _erases(new, wanted, built):
        yield Level.DESTRUCTIVE, f"{_REBUILT}, as soon as it is not in use" if in_use else _REBUILT


def has_its_raid(host: Object) -> bool:
    wanted = _volumes(spec(host, "raid"))
    return not wanted or wanted == _volumes(dig(host, "status", "provisioning", "raid"))


def _erases(host: Object, wanted: Object, built: Object) -> bool:
    """As the operator decides: a list of software volumes, even an empty one, hides the hardware ones."""
    if _SOFTWARE in wanted:
        return bool(wanted[_SOFTWARE] != built.get(_SOFTWARE, []))
    scheme, separator, _ = (bmc_address(host) or "").lower().partition("://")
    has_controller = bool(separator) and scheme not in ("ipmi", "libvirt")
    return has_controller and _HARDWARE in wanted and wanted[_HARDWARE] != built.get(_HARDWARE)


def _volumes(raid: Object | None) -> Object:
    """Spelt alike before and after the operator has written it back, adding nulls and dropping zero values."""
    return {key: _without_blanks(volumes) for key, volumes in (raid or {}).items() if volumes is not None}


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_blanks(item)
            for key, item in value.items()
            if item not in (None, "", []) and (key, item) != ("minSizeGigabytes", 0)
        }
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value
