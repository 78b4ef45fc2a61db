"""Lays one file's settings over another's."""

import difflib
import pkgutil
from collections import Counter
from collections.abc import Iterable

from metalfleet.base.model import join_path, nearest
from metalfleet.stacks.component_config import COMPONENTS
from metalfleet.stacks.includes.tree import Node, Origin, name_key
from metalfleet.stacks.stack_file import PREFIX

Address = tuple[str, ...]
_NULL_IS_A_VALUE = {
    *("hosts", "hostdefaults", "hostgroups", "hostoverrides"),
    *("spec", "podspec", "manifest", "patch", "machine", "machineconfig", "userdata"),
    *("config", "systemsettings", "deploymentconfig", "extra"),
}
"""Under these keys, and in chart values, a null also takes away a default."""


class Merge:
    """Uses up the layers that it is given."""

    def __init__(self) -> None:
        self.root = Node({}, Origin(""))
        self.removed: dict[Address, Origin] = {}

    def add(self, layer: Node) -> None:
        self.root = self._over(self.root, layer, ())

    def _over(self, low: Node | None, high: Node, at: Address) -> Node:
        self.removed.pop(at, None)
        if low and _is_component(at) and list in (type(low.value), type(high.value)):
            low, high = _as_instances(low, high, at)
        if low and isinstance(low.value, list) and low.value:
            if isinstance(high.value, dict) and _has_names(low, at):
                return self._by_name(low, _entries_of_map(low, high, at), high.origin, at)
            if isinstance(high.value, list) and _has_names(low, at) and _adds_to(high, at):
                return self._by_name(low, _entries_of_list(low, high, at), high.origin, at)
        is_merged = low is not None and isinstance(low.value, dict) and isinstance(high.value, dict)
        hides = (low.origin, *low.hides) if low and not is_merged else ()
        if isinstance(high.value, list):
            items = [self._over(None, item, (*at, "[]")) for item in high.value]
            return Node(items, high.origin, hides)
        if not isinstance(high.value, dict):
            return Node(high.value, high.origin, hides)
        merged: dict[str, Node] = low.value if low and is_merged else {}
        for key, item in high.value.items():
            place = (*at, key)
            # Pulumi passes a null at the top as "", and writes it back so.
            if item.value is not None and (at or item.value != ""):
                merged[key] = self._over(merged.get(key), item, place)
            elif key in merged and merged[key].value is not None:
                del merged[key]
                self.removed[place] = item.origin
            elif _keeps_null(at):
                merged[key] = item
            elif at and place not in self.removed:
                _require_no_slip(key, item, [each for each in merged if each not in high.value], at)
        return Node(merged, high.origin, hides)

    def _by_name(self, low: Node, entries: list[tuple[str, Node]], origin: Origin, at: Address) -> Node:
        """Items keep their order, and new ones follow. Only a name that repeats needs its namespace."""
        below = [(_name(item, at) or "", item) for item in low.value]
        counts = (Counter(name for name, _ in each) for each in (below, entries))
        repeated = {name for each in counts for name, count in each.items() if count > 1}

        def identity(name: str, item: Node) -> tuple[str, str | None]:
            return name, item.text("namespace") if name in repeated else None

        items: list[Node | None] = [item for _, item in below]
        unmet = {identity(*each): index for index, each in enumerate(below)}
        known = {name for name, _ in below}
        for name, item in entries:
            index = unmet.pop(identity(name, item), None)
            if index is None and name in known and name in repeated and not item.text("namespace"):
                raise item.origin.error(
                    f"{shown(at)} has {name} more than once; give each its `namespace`, or keep one"
                )
            if item.value is None and index is not None:
                items[index] = None
                self.removed[(*at, name)] = item.origin
            elif item.value is None:
                if (*at, name) not in self.removed:
                    raise item.origin.error(f"{shown(at)} has no {name} to remove; {nearest(name, known)}")
            elif index is None:
                items.append(self._over(None, item, (*at, name)))
            elif not isinstance(item.value, str):  # A name alone says nothing new.
                items[index] = self._over(items[index], item, (*at, name))
        return Node([item for item in items if item], origin)


def shown(address: Iterable[str]) -> str:
    return join_path(address).removeprefix(PREFIX)


def _keeps_null(at: Address) -> bool:
    return any(key in _NULL_IS_A_VALUE or key.endswith("values") for key in map(str.lower, at))


def _require_no_slip(key: str, null: Node, under: list[str], at: Address) -> None:
    """A misspelt null would leave in place what it was to remove."""
    for meant in difflib.get_close_matches(key, under, n=1, cutoff=0.8):
        raise null.origin.error(
            f"{shown(at)} has no {key} to remove; did you mean {meant}? If not, delete this line"
        )


def _is_component(at: Address) -> bool:
    return len(at) == 1 and at[0].removeprefix(PREFIX) in COMPONENTS


def _name(item: Node, at: Address) -> str | None:
    """Text among named items, such as an inventory among hosts, is its own name."""
    if isinstance(item.value, str):
        return item.value
    name = item.text(name_key(at[-1]))
    if name is None and _is_component(at) and isinstance(item.value, dict):
        model = pkgutil.resolve_name(COMPONENTS[at[0].removeprefix(PREFIX)])
        return str(model.model_fields["name"].default)
    return name


def _has_names(items: Node, at: Address) -> bool:
    may_be_text = at[-1] in ("hosts", "imports") and not _keeps_null(at[:-1])
    return all(_name(item, at) and (may_be_text or isinstance(item.value, dict)) for item in items.value)


def _adds_to(items: Node, at: Address) -> bool:
    """A list of inventories, like any list of text, replaces the one under it."""
    return at[-1] == "imports" or not items.value or any(isinstance(item.value, dict) for item in items.value)


def _as_instances(low: Node, high: Node, at: Address) -> tuple[Node, Node]:
    """A component's key holds one instance or a list, and each layer may use either form."""
    if isinstance(low.value, dict):
        return Node([low], low.origin), high
    if not (isinstance(low.value, list) and isinstance(high.value, dict)):
        return low, high
    names = [_name(item, at) or "" for item in low.value]
    if any(key in names for key in high.value):
        fields = pkgutil.resolve_name(COMPONENTS[at[0].removeprefix(PREFIX)]).model_fields
        if any(key not in fields for key in high.value):
            return low, high
    if "name" not in high.value and len(names) == 1:
        return low, Node({names[0]: high}, high.origin)
    if "name" not in high.value and names:
        raise high.origin.error(
            f"{low.origin} has the instances {', '.join(names)}; put these settings under the name of one"
        )
    return low, Node([high], high.origin)


def _entries_of_list(low: Node, high: Node, at: Address) -> list[tuple[str, Node]]:
    if not high.value:
        # `pulumi config rm` leaves this behind when it takes out the last item.
        raise high.origin.error(
            f"{shown(at)} merges by name with {low.origin}, so an empty list is unclear. "
            "Delete this line to keep those items, or write null to remove them"
        )
    for item in high.value:
        if not _name(item, at):
            raise item.origin.error(
                f"{shown(at)} merges by name with {low.origin}; give this item its `{name_key(at[-1])}`"
            )
    return [(_name(item, at) or "", item) for item in high.value]


def _entries_of_map(low: Node, high: Node, at: Address) -> list[tuple[str, Node]]:
    """Sorted, as that is the order in which Pulumi passes a map."""
    key = name_key(at[-1])
    for name, item in high.value.items():
        if item.value is None:
            continue
        if not isinstance(item.value, dict) or (item.text(key) or name) != name:
            raise item.origin.error(
                f"{shown(at)} is a list in {low.origin}, so {name} must be an item's {key}, with its settings or null"
            )
        item.value = {key: Node(name, item.origin), **item.value}
    return sorted(high.value.items())
