"""What two hosts of a fleet cannot share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from metalfleet.base.model import Problem, repeats
from metalfleet.components.bare_metal.hosts.bmc import endpoint
from metalfleet.components.bare_metal.hosts.identity import Machines
from metalfleet.components.bare_metal.hosts.macs import mac_address
from metalfleet.components.bare_metal.inventory.layers import Layer
from metalfleet.components.bare_metal.inventory.record import Record
from metalfleet.kube.objects import dig


def duplicates(records: Sequence[Record], hosts: Sequence[Layer]) -> Iterator[tuple[int, Problem]]:
    """Each with its host's position. Works on the merged data, so that a host with another mistake still counts."""

    def column(path: str, parse: Callable[[str], Any] = str) -> list[Any]:
        keys = path.split(".")
        return [_parsed(dig(host, *keys), parse) for host in hosts]

    names = column("name")

    def owner(first: int, index: int) -> str:
        place = records[first].seen_from(records[index])
        return f"{names[first]} ({place})" if names[first] and not records[first].ragged else place

    for index, first in repeats(names):
        yield (
            index,
            Problem(
                "name", f"{names[index]!r} is also the name of {records[first].seen_from(records[index])}"
            ),
        )
    for path, values in {
        "bootMACAddress": column("bootMACAddress", mac_address),
        "networkData.address": column("networkData.address", lambda text: text.partition("/")[0].lower()),
        "renamedFrom": column("renamedFrom"),
    }.items():
        for index, first in repeats(values):
            message = f"{values[index]} already belongs to {owner(first, index)}; give each host its own"
            yield index, Problem(path, message)

    present = set(names)
    for index, old in enumerate(column("renamedFrom")):
        if old and old in present and old != names[index]:
            yield (
                index,
                Problem("renamedFrom", f"a host is still called {old}; remove or rename that one first"),
            )

    machines = Machines[int]()
    for index, (address, bmc) in enumerate(
        zip(column("bmc.address"), column("bmc.address", endpoint), strict=True)
    ):
        if not bmc:
            continue
        if (clash := machines.with_bmc(address)) is not None:
            way_out = "give each host its own address, port or system path"
            yield (
                index,
                Problem("bmc.address", f"{bmc.host} is already the BMC of {owner(clash, index)}; {way_out}"),
            )
        machines.add(index, bmc=address)


def _parsed(value: Any, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(value) if isinstance(value, str) else None
    except ValueError:
        return None
