"""What becomes of an object that a Go controller reads into its own type and writes back."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from metalfleet.kube.objects import Object

_UNTYPED = ("apiVersion", "kind", "metadata", "status")


class GoType(NamedTuple):
    """Any field that is not named here has `omitempty`, and goes when it is false, 0, "" or [].

    A path is dotted from the top of the object, and passes through lists, as `spec.pools.name` does.
    """

    keeps: Collection[str] = ()
    """What stays as it is: pointers to scalars, fields without `omitempty`, maps and raw JSON."""
    adds: Mapping[str, Any] = {}
    """What is written whenever its parent is: `{}` for a struct held by value, and for a field without
    `omitempty` its zero value."""

    def written_back(self, obj: Object) -> Object:
        typed = {key: value for key, value in obj.items() if key not in _UNTYPED}
        return {key: obj[key] for key in _UNTYPED if key in obj} | dict(self._encoded(typed, ""))

    def _encoded(self, value: Any, path: str) -> Any:
        if path in self.keeps or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return [self._encoded(item, path) for item in value]
        added = {
            at.rpartition(".")[2]: zero for at, zero in self.adds.items() if at.rpartition(".")[0] == path
        }
        paths = {key: f"{path}.{key}" if path else key for key in added | value}
        return {
            key: self._encoded(item, paths[key])
            for key, item in (added | value).items()
            if item or item == {} or key in added or paths[key] in self.keeps
        }
