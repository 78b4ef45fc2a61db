"""From an inventory's records to whole hosts, with each mistake reported where it was written."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from pydantic import ValidationError

from metalfleet.base.model import Problem, problems_in
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.inventory.duplicates import duplicates
from metalfleet.components.bare_metal.inventory.groups import HostGroup
from metalfleet.components.bare_metal.inventory.layers import Layer, holds, merged
from metalfleet.components.bare_metal.inventory.record import Inventory, Record
from metalfleet.components.bare_metal.inventory.shared import Surroundings, count_values

_HostType = TypeVar("_HostType", bound=Host)
_Found = tuple[int, Problem]
"""A record's position, and a problem with the path that it has in a Host."""

_LISTED_SINGLY = 5
_MOST_LISTED, _MOST_PROBLEMS, _MOST_VALUES = 1000, 200_000, 20_000
_FROM_SETTINGS = "is required; give it with the host, in hostDefaults or in hostOverrides"


def assemble(
    inventory: Inventory,
    model: type[_HostType],
    defaults: Layer,
    groups: Sequence[HostGroup],
    overrides: dict[str, Layer],
) -> tuple[list[_HostType], list[Problem]]:
    """The hosts that are sound, and every problem with the others."""
    problems = [Problem("hosts", mistake) for mistake in inventory.mistakes[:_MOST_LISTED]]
    if (more := len(inventory.mistakes) - _MOST_LISTED) > 0:
        problems.append(Problem("hosts", f"{inventory.file} has {more:,} more mistakes"))
    around = Surroundings(inventory.records, defaults, groups, overrides)
    if excess := around.excess():
        return [], [excess]
    problems += around.problems()
    in_settings = set(problems)
    whole = [
        merged(around.under(index), record.data, around.overrides[index])
        for index, record in enumerate(inventory.records)
    ]

    hosts: list[_HostType] = []
    found: list[_Found] = []
    for index, (record, data) in enumerate(zip(inventory.records, whole, strict=True)):
        if len(found) > _MOST_PROBLEMS:
            problems.append(Problem("hosts", f"has too many mistakes; the check ended before {record.place}"))
            break
        needs = {
            path: why
            for path, why in record.needs.items()
            if not holds(around.overrides[index], path) and not holds(around.under(index), path)
        }
        found += [(index, Problem(*need)) for need in needs.items()]
        if "" in needs:  # The entry as a whole is unreadable.
            continue
        if count_values(record.data) > _MOST_VALUES:
            found.append((index, Problem("", f"has more than {_MOST_VALUES:,} values, the limit for a host")))
            continue
        try:
            hosts.append(model.model_validate(data))
        except ValidationError as error:
            found += [(index, problem) for problem in problems_in(error) if problem.path not in needs]
    found += duplicates(inventory.records, whole)

    alike: dict[Problem, list[Record]] = defaultdict(list)
    for index, problem in sorted(found, key=lambda each: each[0]):
        record = inventory.records[index]
        source = None if holds(record.data, problem.path) else around.source(index, problem.path)
        if holds(around.overrides[index], problem.path):
            problems.append(problem.under(f"hostOverrides.{record.data['name']}"))
        elif not (source and problem.under(source) in in_settings):
            alike[_worded(problem, record, source)].append(record)
    for problem, records in alike.items():
        problems += _placed(problem, records, inventory.file)
    return hosts, problems


def _worded(problem: Problem, record: Record, source: str | None) -> Problem:
    path, message = problem
    if message == "is required" and path in ("bmc.username", "bmc.password"):
        message = _FROM_SETTINGS
    if record.ragged:
        message = re.sub(r"""^(['"]).*\1(?= is | has )""", "the value", message)
        message = re.sub(r"^\S+(?= is | already )", "the value", message)
        message = re.sub(r""", not ['"].*""", "", message)
    if source and source != "hostDefaults":
        message += f" (set in {source})"
    return Problem(path, message)


def _placed(problem: Problem, records: list[Record], file: str | None) -> Iterator[Problem]:
    """The problem at each record's place, or once if many hosts have it."""
    message = problem.message
    if len(records) > _LISTED_SINGLY:
        others = ", ".join(record.place for record in records[1 : _LISTED_SINGLY + 1])
        more = ", ..." if len(records) > _LISTED_SINGLY + 1 else ""
        message += f" (also for {len(records) - 1:,} more hosts: {others}{more})"
        records = records[:1]
    for record in records:
        if file is None:
            yield Problem(problem.path, message).under(record.place)
        else:
            place = ", ".join(filter(None, (file, record.place, _key_in_file(record, problem.path))))
            yield Problem("hosts", f"{place}: {message}")


def _key_in_file(record: Record, path: str) -> str:
    if path in record.keys:
        return record.keys[path]
    parents = [key for key in record.keys if path.startswith((f"{key}.", f"{key}["))]
    return f"{record.keys[max(parents, key=len)]} ({path})" if parents else path
