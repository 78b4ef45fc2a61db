"""What lies under and over the hosts' own entries: the defaults, the groups and the overrides."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import SecretStr, ValidationError

from metalfleet.base.computed import is_output
from metalfleet.base.model import Problem, nearest, problems_in
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.inventory.groups import HostGroup, memberships
from metalfleet.components.bare_metal.inventory.layers import IDENTITY, Layer, holds, merged, stacked
from metalfleet.components.bare_metal.inventory.record import (
    MAX_EXPANDED_MEBIBYTES,
    MAX_VALUES,
    Record,
    count_values,
)
from metalfleet.components.common.fields import leaves, readable

_HINTED = 5


class Surroundings:
    """By a record's position, the settings that reach it."""

    def __init__(
        self,
        records: Sequence[Record],
        defaults: Layer,
        groups: Sequence[HostGroup],
        overrides: dict[str, Layer],
    ) -> None:
        self._names = dict.fromkeys(str(record.data.get("name")) for record in records)
        self._by_name = overrides
        self._defaults = "hostDefaults", defaults
        self._groups = [
            (f"hostGroups[{number}].settings", each.settings) for number, each in enumerate(groups)
        ]
        self.overrides = [overrides.get(str(record.data.get("name")), {}) for record in records]
        own = [(record.data, layer) for record, layer in zip(records, self.overrides, strict=True)]
        self._joined, self._unmatched = memberships(groups, defaults, own)
        unshared = dict.fromkeys(key for key in IDENTITY if "." not in key)
        self._stacks = {
            joined: stacked(defaults, *(groups[number].settings for number in joined), unshared)
            for joined in {*self._joined}
        }

    def under(self, index: int) -> Layer:
        """The defaults with the host's groups over them."""
        return self._stacks[self._joined[index]]

    def source(self, index: int, path: str) -> str | None:
        """Where a value is written that the host has from the defaults or a group."""
        layers = [self._defaults, *(self._groups[number] for number in self._joined[index])]
        return next((place for place, layer in reversed(layers) if holds(layer, path)), None)

    def excess(self) -> Problem | None:
        """Each host gets a copy of what it shares."""
        hosts = Counter(self._joined)
        values = sum(count * count_values(self._stacks[joined]) for joined, count in hosts.items())
        if values <= MAX_VALUES:
            text = sum(count * _characters(self._stacks[joined]) for joined, count in hosts.items())
            if text <= MAX_EXPANDED_MEBIBYTES * 2**20:
                return None
        return Problem(
            "hostDefaults",
            f"for {len(self._joined):,} hosts, these{' and hostGroups' * bool(self._groups)} come to more than "
            f"{MAX_VALUES:,} values or {MAX_EXPANDED_MEBIBYTES} MiB, the limit; shorten them, or share the "
            "hosts out among several stacks",
        )

    def problems(self) -> Iterator[Problem]:
        """The mistakes in the settings themselves."""
        yield from _layer_problems(*self._defaults, {})
        for place, layer in self._groups:
            yield from _layer_problems(place, layer, self._defaults[1])
        yield from self._unmatched
        for count, name in enumerate(name for name in self._by_name if name not in self._names):
            # Looking for a near name among thousands takes time, and listing them all helps nobody.
            hint = nearest(name, self._names) if count < _HINTED else ""
            way_out = hint if hint.startswith("did you mean") else "remove it, or add the host"
            yield Problem(f"hostOverrides.{name}", f"no host has this name; {way_out}")
        for name, layer in self._by_name.items():
            if "name" in layer:
                reason = "cannot be overridden; rename the host where it is listed"
                yield Problem(f"hostOverrides.{name}.name", reason)


def _layer_problems(place: str, layer: Layer, under: Layer) -> Iterator[Problem]:
    for path in IDENTITY:
        if holds(layer, path):
            yield Problem(f"{place}.{path}", "belongs to one host, so it cannot be a default")
    try:
        Host.model_validate(merged({}, under, layer))
    except ValidationError as error:
        for each in problems_in(error):
            if holds(layer, each.path) and not each.message.startswith("is required"):
                yield each.under(place)


def _characters(layer: Layer) -> int:
    return sum(
        len((readable(each) or "") if isinstance(each, SecretStr) else str(each))
        for _, each in leaves(layer)
        if not is_output(each)
    )
