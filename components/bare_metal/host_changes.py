"""What each edit to a host does to the machine, and which edits are refused."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from metalfleet.components.bare_metal.host_marks import (
    CLAIMED_FIELDS,
    ON_REMOVE,
    POWER,
    consumer,
    inspections,
    is_ours,
    mac,
    replaces_board,
    spec,
)
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.consequence import Consequence, Level
from metalfleet.kube.objects import Object, Ref, annotation
from metalfleet.kube.rules import Change

Effects = Iterator[tuple[Level, str]]

_WIPES = "the partition table of every disk is wiped"
_NEXT_TIME = ("rootDeviceHints", "bootMode", "userData", "preprovisioningNetworkDataName", "image")


def fleet_consequences(
    changes: Sequence[Change],
    before: int,
    after: int,
    settings: Mapping[str, Any],
    existing: Callable[[], list[Object]] | None,
) -> Iterator[Consequence]:
    """`existing` lists every host on the cluster. Without it, what was last applied stands for the cluster."""
    consents: Mapping[str, Mapping[str, str]] = settings.get("consents", {})
    removed: dict[str, Object] = {}
    added: dict[str, Object] = {}
    moved: dict[str, Object] = {}
    for change in changes:
        old, new, live = change.of(HOST)
        current = live if existing else old
        if new is None:
            effects = _removal(current) if current else iter(())
            removed |= {change.key: current} if current else {}
        elif current is None:
            effects = _enrolment(new)
            added[change.key] = new
        else:
            effects = _edit(old, new, current, consents.get(change.key, {}))
            moved |= {change.key: new} if {*_identities(new)} - {*_identities(current)} else {}
        yield from (Consequence(level, effect, change.key) for level, effect in effects)
    if added and (existing or removed):
        yield from _identity_refusals(
            added, removed, existing() if existing else [*removed.values()], consents
        )
    if moved and existing:
        changing = {Ref.of(host) for host in (*moved.values(), *removed.values())}
        holders = _holders([host for host in existing() if Ref.of(host) not in changing])
        for name, host in moved.items():
            for identity in (each for each in _identities(host) if each in holders):
                yield Consequence(Level.REFUSED, _taken(identity, holders[identity]), name)
    lost = len(removed.keys() - {consents.get(name, {}).get("renamedFrom") for name in added})
    if after >= 0 and 2 * lost > before > 0 and settings.get("removingHosts") != lost:
        yield Consequence(
            Level.REFUSED,
            f"{lost} of {before} hosts would be removed, as if the inventory were cut short; "
            f"restore it, or set `removingHosts: {lost}`",
            "hosts",
        )


def _cleans(host: Object) -> bool:
    return bool(spec(host, "automatedCleaningMode") != "disabled")


def _enrolment(host: Object) -> Effects:
    if spec(host, "externallyProvisioned"):
        return
    if spec(host, "inspectionMode") != "disabled":
        yield Level.DISRUPTIVE, "is rebooted into the agent for inspection"
    if _cleans(host):
        yield Level.DESTRUCTIVE, _WIPES
    if spec(host, "raid") is not None:
        yield Level.DESTRUCTIVE, "its RAID is rebuilt, which erases the disks"
    yield from _imaging(host)
    if not spec(host, "online"):
        yield Level.DISRUPTIVE, "is powered off"


def _imaging(host: Object) -> Effects:
    if spec(host, "image", "format") == "live-iso":
        yield Level.DISRUPTIVE, f"is rebooted into {spec(host, 'image', 'url')}"
    elif spec(host, "image"):
        yield Level.DESTRUCTIVE, f"its root disk is overwritten with {spec(host, 'image', 'url')}"


def _removal(host: Object) -> Effects:
    if user := consumer(host):
        yield Level.REFUSED, f"is in use by {user}; delete that Machine first, or put the host back"
    elif annotation(host, ON_REMOVE) != "deprovision":
        yield Level.NOTICE, "is no longer managed; the machine keeps running"
    else:
        yield Level.DESTRUCTIVE, "is deprovisioned and powered off"
        if _cleans(host):
            yield Level.DESTRUCTIVE, _WIPES


def _edit(old: Object | None, new: Object, current: Object, consent: Mapping[str, str]) -> Effects:
    if replaces_board(current, new):
        yield from _new_board(new, current, consent)
        return
    if mac(old) and not mac(new):
        yield Level.REFUSED, f"its bootMACAddress cannot be unset; put {mac(old)} back"
    yield from _running_or_not(new, current)
    if spec(current, "bmc", "address") != spec(new, "bmc", "address"):
        if phase(current) in ("provisioning", "deprovisioning"):
            yield Level.REFUSED, f"its BMC cannot move while it is {phase(current)}; run again afterwards"
        yield (
            Level.NOTICE,
            "is detached for a moment while its BMC address changes; the machine keeps running",
        )
    if inspections(new) > inspections(current):
        if consumer(current) or spec(current, "image"):
            yield Level.REFUSED, "is in use, so it cannot be inspected again; put `inspection` back"
        yield Level.DISRUPTIVE, "is rebooted into the agent for inspection"
    if annotation(new, ON_REMOVE) and not annotation(current, ON_REMOVE):
        yield Level.NOTICE, "from now on, removing it or destroying the stack deprovisions it"
    if spec(new, "raid") is not None and spec(new, "raid") != spec(current, "raid"):
        yield Level.DESTRUCTIVE, "its RAID is rebuilt, which erases the disks, as soon as it is not in use"
    if consumer(current):
        yield from _claimed(old, new, current)
    else:
        yield from _unclaimed(old, new, current, consent)


def _running_or_not(new: Object, current: Object) -> Effects:
    was, now = spec(current, "externallyProvisioned"), spec(new, "externallyProvisioned")
    if was and not now:
        yield (
            Level.REFUSED,
            "is enrolled as `running`, which cannot be undone in place; to have it inspected, "
            "remove it with one `up` and add it as `new` with the next",
        )
    elif now and not was and phase(current) not in ("new", "available", "provisioned"):
        yield Level.REFUSED, f"cannot become `running` while it is {phase(current)}; run again afterwards"


def _new_board(new: Object, current: Object, consent: Mapping[str, str]) -> Effects:
    if consent.get("replacesMAC") != mac(current):
        yield (
            Level.REFUSED,
            f"its bootMACAddress would change from {mac(current)} to {mac(new)}; if the board was replaced, "
            f'set `replacesMAC: "{mac(current)}"` on the host, which enrols it again',
        )
        return
    yield from _enrolled_again(new, current, consent)
    yield from _enrolment(new)


def _enrolled_again(new: Object, current: Object, consent: Mapping[str, str]) -> Effects:
    image = spec(current, "image", "url")
    if user := consumer(current):
        yield Level.REFUSED, f"is in use by {user}, so it cannot be enrolled again; delete that Machine first"
    elif image and not spec(new, "externallyProvisioned") and consent.get("reimage") != image:
        yield (
            Level.REFUSED,
            f"runs {image}, which enrolling it again would end; say `state: running` to keep it as it is, "
            f"or set `reimage: {image}`",
        )


def _claimed(old: Object | None, new: Object, current: Object) -> Effects:
    for field in CLAIMED_FIELDS:
        asked = spec(new, field) is not None and (field != "online" or annotation(new, POWER))
        edited = old is not None and spec(old, field) != spec(new, field)
        if asked and edited and spec(new, field) != spec(current, field):
            setting = "cleaning" if field == "automatedCleaningMode" else field
            yield (
                Level.REFUSED,
                f"is claimed by Cluster API, which now decides its `{setting}`; "
                "keep the old value for this host in hostOverrides",
            )


def _unclaimed(old: Object | None, new: Object, current: Object, consent: Mapping[str, str]) -> Effects:
    running, wanted = spec(current, "image", "url"), spec(new, "image", "url")
    # An image that somebody else wrote is not ours to take away, and neither is a running host's.
    ours = (spec(old, "image") or is_ours(current, "image")) and not spec(new, "externallyProvisioned")
    ends = running and wanted != running and (wanted or ours)
    # Beside either of these, `reimage` was the consent to enrol the host again.
    spent = next((f", and remove `{key}`" for key in ("renamedFrom", "replacesMAC") if key in consent), "")
    if ends and (spent or consent.get("reimage") != running):
        yield (
            Level.REFUSED,
            f"runs {running}, and changing or removing its image deprovisions it; "
            f"set `reimage: {running}` to do so on purpose{spent}",
        )
    elif ends:
        yield Level.DESTRUCTIVE, "is deprovisioned, and the system on it is lost"
    wakes = annotation(new, POWER) and spec(new, "online") and not spec(current, "online")
    # The operator writes no image to a host that is off.
    if wanted != running or (wakes and phase(current) != "provisioned"):
        yield from _imaging(new)
    if _cleans(new) and (ends or not _cleans(current)):
        yield Level.DESTRUCTIVE, _WIPES if ends else f"{_WIPES} whenever it is next cleaned or deprovisioned"
    if running and not ends and old and any(spec(old, field) != spec(new, field) for field in _NEXT_TIME):
        yield Level.NOTICE, "its boot, disk and first-boot settings take effect when it is next provisioned"
    if annotation(new, POWER) and spec(new, "online") != spec(current, "online"):
        yield (Level.NOTICE, "is powered on") if spec(new, "online") else (Level.DISRUPTIVE, "is powered off")


def _identities(host: Object) -> list[tuple[str, Any]]:
    from metalfleet.components.bare_metal.bmc import endpoint

    address = spec(host, "bmc", "address")
    try:
        bmc = address and endpoint(address)[1:]
    except ValueError:
        bmc = address
    return [(what, value) for what, value in (("boot MAC", mac(host)), ("BMC", bmc)) if value]


def _holders(hosts: Sequence[Object]) -> dict[tuple[str, Any], Ref]:
    return {identity: Ref.of(host) for host in hosts for identity in _identities(host)}


def _taken(identity: tuple[str, Any], holder: Ref) -> str:
    return f"has the {identity[0]} of {holder}; enrol each machine once"


def _identity_refusals(
    added: Mapping[str, Object],
    removed: Mapping[str, Object],
    existing: Sequence[Object],
    consents: Mapping[str, Mapping[str, str]],
) -> Iterator[Consequence]:
    """Ironic would drive one machine under two names, and upstream checks for neither."""
    holders = _holders(existing)
    present, leaving = {Ref.of(host) for host in existing}, {Ref.of(host) for host in removed.values()}
    for name, host in added.items():
        consent = consents.get(name, {})
        former = Ref.of(host)._replace(name=consent.get("renamedFrom", ""))
        effects: list[tuple[Level, str]] = []
        if former in leaving:
            effects += _enrolled_again(host, removed[former.name], consent)
        elif former in present:
            effects += [(Level.REFUSED, f"is `renamedFrom` {former.name}, which this run does not remove")]
        for identity in _identities(host):
            holder = holders.get(identity, former)
            if holder in leaving and holder != former:
                way_out = f"set `renamedFrom: {holder.name}` on it, which enrols it again"
                effects += [
                    (Level.REFUSED, f"is {holder.name} under a new name; put the name back, or {way_out}")
                ]
            elif holder != former:
                effects += [(Level.REFUSED, _taken(identity, holder))]
        yield from (Consequence(level, effect, name) for level, effect in effects)
