"""What a change to the list of hosts does to the machines, and which changes are refused."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.masking import MASK
from metalfleet.components.bare_metal.hosts.edits import Edit, enrolled_again, enrolment
from metalfleet.components.bare_metal.hosts.erasing import Effects
from metalfleet.components.bare_metal.hosts.firmware.edits import FirmwareEdit
from metalfleet.components.bare_metal.hosts.firmware.schema import Schemas
from metalfleet.components.bare_metal.hosts.marks import bmc_address, mac, spec
from metalfleet.components.bare_metal.hosts.removal import removal
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.apply.lifecycle import SetSettings
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Object, Ref, dig


class HostSettings(SetSettings):
    consents: dict[str, dict[str, str]] = {}
    """By host; see `objects.consents`."""
    removing_hosts: int | None = None


def fleet_consequences(
    whole: Change[HostSettings], existing: Callable[[], list[Object]] | None, schemas: Schemas | None = None
) -> Iterator[Consequence]:
    """`existing` lists every host on the cluster. Without it, what was last applied stands for the cluster."""
    changes, consents = whole.members, whole.new.consents if whole.new else {}
    currents: dict[str, Object] = {}
    declared: dict[str, Object] = {}
    for change in changes:
        old, new, live = change.of(HOST)
        if current := live if existing else old and _as_it_would_be(old):
            currents[change.key] = current
        if new is None:
            continue
        declared[change.key] = new
        if current:
            consent = consents.get(change.key, {})
            edit = Edit(old, new, current, consent, _login_changed(change), bool(existing), change)
            yield from _about(change.key, edit.effects())
            firmware = edit.firmware
        else:
            yield from _about(change.key, enrolment(new))
            firmware = FirmwareEdit(change, new, None, bool(existing))
        yield from _about(change.key, firmware.effects(schemas))

    removed = {name: host for name, host in currents.items() if name not in declared}
    formers = {
        name: former
        for name in declared
        if name not in currents and (former := dig(consents, name, "renamedFrom"))
    }
    for name, former in formers.items():
        if former in removed:
            yield from _about(name, enrolled_again(declared[name], removed[former], consents[name]))
    renamed = {*formers.values()}
    lost = [name for name in removed if name not in renamed]
    for name in lost:
        yield from _about(name, removal(removed[name]))

    arriving = {
        name: host for name, host in declared.items() if _identity(host) != _identity(currents.get(name))
    }
    if arriving:
        everyone = existing() if existing else [*currents.values()]
        yield from _identity_refusals(arriving, everyone, currents, declared, formers)
    count = len({*lost} - {change.key for change in changes if change.is_stray})
    if whole.new and 2 * count > whole.size > 0 and whole.new.removing_hosts != count:
        yield refusal(
            "hosts",
            f"{count} of {whole.size} hosts would be removed, as if the inventory were cut short; "
            f"restore it, or set `removingHosts: {count}`",
        )


def edit_of(change: MemberChange, *, online: bool) -> Edit | None:
    """To ask what it does to the machine, and not whether it is allowed. None unless the host exists and stays."""
    old, new, live = change.of(HOST)
    current = live if online else old and _as_it_would_be(old)
    return (
        Edit(old, new, current, {}, login_changed=False, is_live=online, change=change)
        if new and current
        else None
    )


def _login_changed(change: MemberChange) -> bool:
    """Where the secrets are masked, any of them may be the one."""
    if not change.secret_changed:
        return False
    was, now = (objects[0].get("stringData", {}) for objects in (change.old, change.new))
    return bool(was != now or now.get("password") == MASK)


def _about(name: str, effects: Effects) -> Iterator[Consequence]:
    return (Consequence(level, effect, name) for level, effect in dict.fromkeys(effects))


def _as_it_would_be(applied: Object) -> Object:
    """With the status that it has once the operator has done all that it asks for."""
    if spec(applied, "externallyProvisioned"):
        state = "externally provisioned"
    else:
        state = "provisioned" if spec(applied, "image") else "available"
    return applied | {"status": {"provisioning": {"state": state, "raid": spec(applied, "raid")}}}


def _identity(host: Object | None) -> tuple[str | None, str | None]:
    return mac(host), bmc_address(host)


def _identity_refusals(
    arriving: Mapping[str, Object],
    everyone: Sequence[Object],
    currents: Mapping[str, Object],
    declared: Mapping[str, Object],
    formers: Mapping[str, str],
) -> Iterator[Consequence]:
    """Ironic would drive one machine under two names, and upstream checks for neither.

    An address counts as taken until its holder has given it up, so two hosts cannot change places.
    """
    from metalfleet.components.bare_metal.hosts.identity import Machines, place

    machines = Machines[Ref]()
    for host in everyone:
        machines.add(Ref.of(host), mac=mac(host), bmc=bmc_address(host))
    present = {*map(Ref.of, everyone)}
    leaving = {Ref.of(host) for name, host in currents.items() if name not in declared}
    moving = {Ref.of(host) for host in arriving.values()}
    for name, host in arriving.items():
        itself = Ref.of(host)._replace(name=formers.get(name, name))
        if name in formers and itself in present and itself not in leaving:
            yield refusal(name, f"is `renamedFrom` {itself.name}, which this run does not remove")
        (old_mac, old_bmc), (new_mac, new_bmc) = _identity(currents.get(name)), _identity(host)
        same_place = old_bmc and new_bmc and place(old_bmc) == place(new_bmc)
        holders = {
            "boot MAC": None if new_mac == old_mac else machines.with_mac(new_mac, besides=itself),
            "BMC": None if same_place else machines.with_bmc(new_bmc, besides=itself),
        }
        for what, holder in holders.items():
            if holder is None:
                continue
            if holder in leaving and name not in currents:
                way_out = f"set `renamedFrom: {holder.name}` on it, which enrols it again"
                yield refusal(name, f"is {holder.name} under a new name; put the name back, or {way_out}")
            elif holder in leaving or holder in moving:
                yield refusal(
                    name,
                    f"would take the {what} that {holder.name} has now, as if rows had slipped; put it back, "
                    f"or first remove {holder.name} or give it an unused one, with an `up` of its own",
                )
            else:
                yield refusal(name, f"has the {what} of {holder}; enrol each machine once")
