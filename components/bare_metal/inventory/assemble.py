"""From an inventory's records to whole hosts, with each mistake reported where it was written."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from metalfleet.base.consequence import abbreviate
from metalfleet.base.model import Problem, problems_in
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.network_data import form_of
from metalfleet.components.bare_metal.inventory.duplicates import duplicates
from metalfleet.components.bare_metal.inventory.groups import HostGroup
from metalfleet.components.bare_metal.inventory.layers import Layer, holds, merged, settles, without
from metalfleet.components.bare_metal.inventory.record import Inventory, Record, count_values
from metalfleet.components.bare_metal.inventory.shared import Surroundings

_HostType = TypeVar("_HostType", bound=Host)
_Found = tuple[int, Problem]
"""A record's position, and a problem with the path that it has in a Host."""

_LISTED_SINGLY = 5
_MOST_LISTED, _MOST_PROBLEMS, _MOST_VALUES = 1000, 200_000, 20_000
_QUOTED_VALUE = re.compile(r"""^(['"]).*\1(?= is | has )""")
_FROM_SETTINGS = "is required; give it with the host, in hostDefaults or in hostOverrides"


class Assembled(NamedTuple, Generic[_HostType]):
    hosts: list[_HostType]
    """Those that are sound."""
    problems: list[Problem]
    doubts: list[Problem]
    """What is not understood. Such hosts load, so that their stack can be compared and destroyed."""


def assemble(
    inventory: Inventory,
    model: type[_HostType],
    defaults: Layer,
    groups: Sequence[HostGroup],
    overrides: dict[str, Layer],
) -> Assembled[_HostType]:
    problems = _of_the_file(inventory, inventory.mistakes)
    around = Surroundings(inventory.records, defaults, groups, overrides)
    if excess := around.excess():
        return Assembled([], [excess], [])
    problems += around.problems()
    in_settings = set(problems)
    whole = [
        merged(around.under(index), record.data, around.overrides[index])
        for index, record in enumerate(inventory.records)
    ]

    hosts: list[_HostType] = []
    found: list[_Found] = []
    doubted: list[tuple[Record, Problem]] = []
    for index, (record, data) in enumerate(zip(inventory.records, whole, strict=True)):
        if len(found) > _MOST_PROBLEMS:
            problems.append(Problem("hosts", f"has too many mistakes; the check ended before {record.place}"))
            break
        layers = (around.under(index), around.overrides[index])
        needs = {
            path: why for path, why in record.needs.items() if not any(settles(each, path) for each in layers)
        }
        if model is Host:
            _drop_spare_macs(data, inventory)
        found += [(index, Problem(*need)) for need in needs.items()]
        if "" in needs:  # The entry as a whole is unreadable.
            continue
        if count_values(record.data) > _MOST_VALUES:
            found.append((index, Problem("", f"has more than {_MOST_VALUES:,} values, the limit for a host")))
            continue
        host, wrong = _validated(model, data)
        if wrong and record.optional:
            host, _ = _validated(model, merged(layers[0], without(record.data, record.optional), layers[1]))
        if host is None:
            found += [(index, each) for each in wrong if not _follows_from(needs, each.path)]
        else:
            hosts.append(host)
            doubted += [(record, _with_way_out(each, record, layers[1])) for each in wrong]
    _note_assumptions(inventory, whole)
    found += duplicates(inventory.records, whole)

    of_records: list[tuple[Record, Problem]] = []
    for index, problem in sorted(found, key=lambda each: each[0]):
        record = inventory.records[index]
        source = None if holds(record.data, problem.path) else around.source(index, problem.path)
        if holds(around.overrides[index], problem.path):
            problems.append(problem.under(f"hostOverrides.{record.data['name']}"))
        elif not (source and problem.under(source) in in_settings):
            of_records.append((record, _worded(problem, record, source)))
    doubted += (
        (record, Problem(path, why))
        for record, override in zip(inventory.records, around.overrides, strict=True)
        for path, why in record.doubts.items()
        if not settles(override, path)
    )
    doubts = [*_of_the_file(inventory, inventory.doubts), *_reported(doubted)]
    return Assembled(hosts, [*problems, *_reported(of_records)], doubts)


def _of_the_file(inventory: Inventory, mistakes: list[str]) -> list[Problem]:
    problems = [Problem("hosts", mistake) for mistake in mistakes[:_MOST_LISTED]]
    if (more := len(mistakes) - _MOST_LISTED) > 0:
        problems.append(Problem("hosts", f"{inventory.file or 'the list'} has {more:,} more mistakes"))
    return problems


def _validated(model: type[_HostType], data: Layer) -> tuple[_HostType | None, list[Problem]]:
    try:
        return model.model_validate(data), []
    except ValidationError as error:
        return None, problems_in(error)


def _with_way_out(problem: Problem, record: Record, override: Layer) -> Problem:
    path, message = _worded(problem, record, "hostOverrides" if holds(override, problem.path) else None)
    return Problem(path, ". ".join([message, *dict.fromkeys(record.optional.values())]))


def _reported(found: Iterable[tuple[Record, Problem]]) -> Iterator[Problem]:
    alike: dict[Problem, list[tuple[Record, Problem]]] = defaultdict(list)
    for record, problem in found:
        alike[problem._replace(message=_QUOTED_VALUE.sub("", problem.message))].append((record, problem))
    for same in alike.values():
        yield from _placed(same)


def _follows_from(needs: dict[str, str], path: str) -> bool:
    return path in needs or path.partition(".")[0] in needs


def _drop_spare_macs(host: Layer, inventory: Inventory) -> None:
    """A sheet may have the MAC addresses of every host, and only some hosts a bond."""
    network = host.get("networkData")
    if isinstance(network, dict) and "macAddresses" in network and form_of(network) != "interfaces":
        inventory.note("The MAC addresses of interfaces are left out where networkData has no `interfaces`")
        if len(network) == 1:
            del host["networkData"]


def _note_assumptions(inventory: Inventory, hosts: Sequence[Layer]) -> None:
    names: dict[str, list[str]] = defaultdict(list)
    for record, host in zip(inventory.records, hosts, strict=True):
        for path, note in record.assumed.items():
            if not holds(host, path):
                names[note].append(str(host.get("name")))
    for note, which in names.items():
        inventory.note(f"{note}: {abbreviate(which)}")


def _worded(problem: Problem, record: Record, source: str | None) -> Problem:
    path, message = problem
    if message == "is required" and path in ("bmc.username", "bmc.password"):
        message = _FROM_SETTINGS
    if path == "name" and record.file and "lower-case" in message and re.search("[A-Z]", record.data["name"]):
        message += ", or set inventory.lowerCaseNames (--lower-case-names on the command line)"
    if record.ragged:
        message = _QUOTED_VALUE.sub("the value", message)
        message = re.sub(r"^\S+(?= is | already )", "the value", message)
        message = re.sub(r""", not ['"].*""", "", message)
    if source and source != "hostDefaults":
        message += f" (set in {source})"
    return Problem(path, message)


def _placed(same: list[tuple[Record, Problem]]) -> Iterator[Problem]:
    """The problem at each record's place, or once if many hosts have it."""
    also = ""
    if len(same) > _LISTED_SINGLY:
        others = ", ".join(record.seen_from(same[0][0]) for record, _ in same[1 : _LISTED_SINGLY + 1])
        more = ", ..." if len(same) > _LISTED_SINGLY + 1 else ""
        also, same = f" (also for {len(same) - 1:,} more hosts: {others}{more})", same[:1]
    for record, (path, message) in same:
        if record.file is None:
            yield Problem(path, message + also).under(record.place)
        else:
            place = ", ".join(filter(None, (record.file, record.place, _key_in_file(record, path))))
            yield Problem("hosts", f"{place}: {message}{also}")


def _key_in_file(record: Record, path: str) -> str:
    if path in record.keys:
        return record.keys[path]
    parents = [key for key in record.keys if path.startswith((f"{key}.", f"{key}["))]
    return f"{record.keys[max(parents, key=len)]} ({path})" if parents else path
