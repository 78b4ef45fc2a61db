"""Compares what a preview said of a machine with that machine's log, in both directions."""

import re
from dataclasses import dataclass

INSPECTED, WIPED, RAID = "inspection", "erase_devices_metadata", "RAID"
_ON, _OFF = {"On"}, {"ForceOff", "GracefulShutdown", "poweroff"}
_ANY = _ON | _OFF | {"ForceRestart", "GracefulRestart"}


def imaged(image):
    return f"write_image {image['url']}"


@dataclass
class _Meaning:
    work: str | None = None
    """What the agent must do, once."""
    optional: bool = False
    allows: set[str] | frozenset[str] = frozenset(_ANY)
    """Power actions. Whatever takes the agent may have to boot it."""
    ends_on: bool | None = None
    may_end_off: bool = False
    stops_system: bool = False


_MEANINGS = {
    "is rebooted into the agent for inspection": _Meaning(INSPECTED),
    r"its root disk is overwritten with (\S+)": _Meaning(r"write_image \1"),
    "the partition table of every disk is wiped": _Meaning(WIPED),
    "was deprovisioned before, so Ironic may or may not wipe every disk first": _Meaning(
        WIPED, optional=True
    ),
    "its RAID is rebuilt, which erases the disks": _Meaning(RAID),
    "is deprovisioned, and the system on it is lost": _Meaning(stops_system=True),
    "is deprovisioned and powered off": _Meaning(stops_system=True, ends_on=False),
    "is deprovisioned and rebooted, and stays on": _Meaning(
        allows=_ANY - _OFF, stops_system=True, ends_on=True
    ),
    "(.*; the machine at the new one )?is powered on( if it is off.*)?": _Meaning(allows=_ON, ends_on=True),
    "(.*; the machine at the new one )?is powered off( if it is on)?": _Meaning(allows=_OFF, ends_on=False),
    "is no longer managed, .*, which may leave it off": _Meaning(allows=set(), may_end_off=True),
    "is rebooted once|is shut down and serviced, .*": _Meaning(stops_system=True, ends_on=True),
    "is rebooted to change its firmware, which erases no disk": _Meaning(),
    "its BIOS setting .*": _Meaning("BIOS set", allows=set()),
    "its bios firmware goes .*": _Meaning("flashed", allows=set()),
    "goes into maintenance, with no power action: .*": _Meaning(allows=set()),
    "nothing is erased yet, .*|taking it over changes .*": _Meaning(allows=set()),
}
"""By the whole of an effect. Any other must be a notice, and then promises that nothing happens."""


def work_in(log):
    """The agent's work, in order. Clearing RAID erases the disks, and building it begins with that."""
    text = "\n".join(each for each in log if each not in _ANY)
    raid = f"(?<=failed: )delete_configuration|delete_configuration\n{WIPED}(\ncreate_configuration)?"
    return re.sub(raid, RAID, text).splitlines()


def disagreements(said, log, *, was_on, is_on, failed=False):
    """`said` has (level, effect) pairs. A run that has `failed` may leave announced things undone."""
    meant, promised, permitted = [], set(), set()
    for level, effect in said:
        found = [
            (match, each) for pattern, each in _MEANINGS.items() if (match := re.fullmatch(pattern, effect))
        ]
        if not found and level != "notice":
            yield f"the test does not know what this means: {effect}"
        for match, each in found:
            meant.append(each)
            if each.work:
                (permitted if each.optional else promised).add(match.expand(each.work))
    work = work_in(log)
    for index, each in enumerate(work):
        if each.removeprefix("failed: ") not in promised | permitted or each in work[:index]:
            yield f"not announced: {each}"
    for action in sorted(_ANY.intersection(log).difference(*(each.allows for each in meant))):
        yield f"not announced: {action}"
    if failed:
        return
    for each in sorted(promised.difference(work)):
        yield f"announced, but not done: {each}"
    if any(each.stops_system for each in meant) and was_on and not (_ANY - _ON).intersection(log):
        yield "announced as deprovisioned, but its system still runs"
    ends_on = [was_on, *(each.ends_on for each in meant if each.ends_on is not None)][-1]
    if is_on != ends_on and (is_on or not any(each.may_end_off for each in meant)):
        yield f"it ends up {'on' if is_on else 'off'}, which is not what was announced"
