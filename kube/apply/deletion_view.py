"""A cluster as a deletion will find it: without what the same run deletes first."""

from collections.abc import Mapping
from typing import Any

from metalfleet.kube.client.api import Api
from metalfleet.kube.objects import Kind, Object, Ref, dig


class DeletionView(Api):
    """Each deletion of a run has one bit, and `earlier` has the bits of those that come before this one.

    :param deleted: By an object's identity, the deletion that removes it.
    :param selected: The same by kind, label and value, for what controllers remove with it.
    """

    def __init__(
        self, api: Api, deleted: Mapping[str, int], selected: Mapping[tuple[str, str, str], int], earlier: int
    ) -> None:
        vars(self).update(vars(api))
        self._whole, self._deleted, self._selected, self._earlier = api, deleted, selected, earlier

    def _is_gone(self, obj: Object) -> bool:
        labels = dig(obj, "metadata", "labels", default={}).items()
        bits = [self._selected.get((obj["kind"], *each), 0) for each in labels]
        return any(bit & self._earlier for bit in (self._deleted.get(Ref.of(obj).identity, 0), *bits))

    def get(self, ref: Ref) -> Object | None:
        found = self._whole.get(ref)
        return None if found is None or self._is_gone(found) else found

    def list(self, kind: Kind, namespace: str | None = None, **options: Any) -> list[Object]:
        return [obj for obj in self._whole.list(kind, namespace, **options) if not self._is_gone(obj)]

    def hides(self, ref: Ref) -> bool:
        return (found := self._whole.get(ref)) is not None and self._is_gone(found)


def goes_first(api: Api, ref: Ref) -> bool:
    """Whether the object exists now, but will have gone when the deletion that is being judged begins."""
    return isinstance(api, DeletionView) and api.hides(ref)
