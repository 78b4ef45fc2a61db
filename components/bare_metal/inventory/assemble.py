"""From an inventory's records to whole hosts, with each mistake reported where it was written."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from pydantic import SecretStr, ValidationError

from metalfleet.base.model import Problem, nearest, problems_in, repeats
from metalfleet.components.bare_metal.hosts.args import Host, mac_address
from metalfleet.components.bare_metal.hosts.bmc import endpoint
from metalfleet.components.bare_metal.hosts.identity import Machines
from metalfleet.components.bare_metal.inventory.layers import IDENTITY, merged
from metalfleet.components.bare_metal.inventory.record import (
    MAX_EXPANDED_MEBIBYTES,
    MAX_VALUES,
    Inventory,
    Record,
)
from metalfleet.components.common.fields import leaves
from metalfleet.kube.objects import dig

_HostType = TypeVar("_HostType", bound=Host)
_Layer = dict[str, Any]
_Found = tuple[int, Problem]
"""A record's position, and a problem with the path that it has in a Host."""

_LISTED_SINGLY = 5
_MOST_LISTED, _MOST_PROBLEMS, _MOST_VALUES = 1000, 200_000, 20_000
_FROM_SETTINGS = "is required; give it with the host, in hostDefaults or in hostOverrides"


def assemble(
    inventory: Inventory, model: type[_HostType], defaults: _Layer, overrides: dict[str, _Layer]
) -> tuple[list[_HostType], list[Problem]]:
    """The hosts that are sound, and every problem with the others."""
    problems = [Problem("hosts", mistake) for mistake in inventory.mistakes[:_MOST_LISTED]]
    if (more := len(inventory.mistakes) - _MOST_LISTED) > 0:
        problems.append(Problem("hosts", f"{inventory.file} has {more:,} more mistakes"))
    if excess := _excess(defaults, len(inventory.records)):
        return [], [Problem("hostDefaults", excess)]
    problems += _settings_problems(inventory, defaults, overrides)
    defaults = merged({}, defaults, dict.fromkeys(key for key in IDENTITY if "." not in key))
    layers = [overrides.get(str(record.data.get("name")), {}) for record in inventory.records]
    whole = [
        merged(defaults, each.data, layer) for each, layer in zip(inventory.records, layers, strict=True)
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
            if not _holds(layers[index], path) and not _holds(defaults, path)
        }
        found += [(index, Problem(*need)) for need in needs.items()]
        if "" in needs:  # The entry as a whole is unreadable.
            continue
        if _count(record.data) > _MOST_VALUES:
            found.append((index, Problem("", f"has more than {_MOST_VALUES:,} values, the limit for a host")))
            continue
        try:
            hosts.append(model.model_validate(data))
        except ValidationError as error:
            found += [(index, problem) for problem in problems_in(error) if problem.path not in needs]
    found += _duplicates(inventory.records, whole)

    alike: dict[Problem, list[Record]] = defaultdict(list)
    for index, problem in sorted(found, key=lambda each: each[0]):
        record = inventory.records[index]
        if _holds(layers[index], problem.path):
            problems.append(problem.under(f"hostOverrides.{record.data['name']}"))
        elif _holds(defaults, problem.path) and _from_defaults(record, problem, problems):
            continue
        else:
            alike[_worded(problem, record)].append(record)
    for problem, records in alike.items():
        problems += _placed(problem, records, inventory.file)
    return hosts, problems


def _count(value: Any) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, items))


def _excess(defaults: _Layer, hosts: int) -> str | None:
    """Each host gets a copy of the defaults."""
    texts = (
        each.get_secret_value() if isinstance(each, SecretStr) else str(each) for _, each in leaves(defaults)
    )
    if (
        hosts * _count(defaults) <= MAX_VALUES
        and hosts * sum(map(len, texts)) <= MAX_EXPANDED_MEBIBYTES * 2**20
    ):
        return None
    return (
        f"for {hosts:,} hosts, these come to more than {MAX_VALUES:,} values or {MAX_EXPANDED_MEBIBYTES} MiB, "
        "the limit; shorten them, or share the hosts out among several stacks"
    )


def _from_defaults(record: Record, problem: Problem, known: list[Problem]) -> bool:
    """Whether it is a mistake in the defaults themselves, which is reported there, once."""
    return not _holds(record.data, problem.path) and problem.under("hostDefaults") in known


def _holds(layer: _Layer, path: str) -> bool:
    """Whether a layer has the key that a problem's path leads to. A label's key can hold dots."""
    head, _, rest = path.partition("[")[0].partition(".")
    if not rest or head not in layer:
        return head in layer
    inner = layer[head]
    return isinstance(inner, dict) and (rest in inner or _holds(inner, rest))


def _settings_problems(inventory: Inventory, defaults: _Layer, overrides: dict[str, _Layer]) -> list[Problem]:
    problems = [
        Problem(f"hostDefaults.{path}", "belongs to one host, so it cannot be a default")
        for path in IDENTITY
        if _holds(defaults, path)
    ]
    try:
        Host.model_validate(merged({}, defaults, {}))
    except ValidationError as error:
        problems += [
            each.under("hostDefaults")
            for each in problems_in(error)
            if _holds(defaults, each.path) and not each.message.startswith("is required")
        ]
    names = dict.fromkeys(str(record.data.get("name")) for record in inventory.records)
    unknown = [name for name in overrides if name not in names]
    for count, name in enumerate(unknown):
        # Looking for a near name among thousands takes time, and listing them all helps nobody.
        hint = nearest(name, names) if count < _LISTED_SINGLY else ""
        way_out = hint if hint.startswith("did you mean") else "remove it, or add the host"
        problems.append(Problem(f"hostOverrides.{name}", f"no host has this name; {way_out}"))
    problems += [
        Problem(f"hostOverrides.{name}.name", "cannot be overridden; rename the host where it is listed")
        for name, layer in overrides.items()
        if "name" in layer
    ]
    return problems


def _worded(problem: Problem, record: Record) -> Problem:
    path, message = problem
    if message == "is required" and path in ("bmc.username", "bmc.password"):
        message = _FROM_SETTINGS
    if record.ragged:
        message = re.sub(r"""^(['"]).*\1(?= is | has )""", "the value", message)
        message = re.sub(r"^\S+(?= is | already )", "the value", message)
        message = re.sub(r""", not ['"].*""", "", message)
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


def _duplicates(records: Sequence[Record], hosts: Sequence[_Layer]) -> Iterator[_Found]:
    """Works on the merged data, so that a host with another mistake still counts."""

    def column(path: str, parse: Callable[[str], Any] = str) -> list[Any]:
        keys = path.split(".")
        return [_parsed(dig(host, *keys), parse) for host in hosts]

    names = column("name")

    def owner(index: int) -> str:
        record = records[index]
        return f"{names[index]} ({record.place})" if names[index] and not record.ragged else record.place

    for index, first in repeats(names):
        yield index, Problem("name", f"{names[index]!r} is also the name of {records[first].place}")
    for path, values in {
        "bootMACAddress": column("bootMACAddress", mac_address),
        "networkData.address": column("networkData.address", lambda text: text.partition("/")[0].lower()),
        "renamedFrom": column("renamedFrom"),
    }.items():
        for index, first in repeats(values):
            message = f"{values[index]} already belongs to {owner(first)}; give each host its own"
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
            yield index, Problem("bmc.address", f"{bmc.host} is already the BMC of {owner(clash)}; {way_out}")
        machines.add(index, bmc=address)


def _parsed(value: Any, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(value) if isinstance(value, str) else None
    except ValueError:
        return None
