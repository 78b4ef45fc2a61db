"""A cluster as a deletion will find it.

A rule that refuses a deletion runs after the resource's dependents have gone. Asked beforehand, it would
take what they still hold for a stranger's.
"""

from collections.abc import Collection, Sequence
from typing import Any

from metalfleet.kube.api import Api
from metalfleet.kube.objects import Kind, Object, label
from metalfleet.kube.ownership import OWNER, is_adopted
from metalfleet.kube.rules import Rules
from metalfleet.kube.set_state import SetState
from metalfleet.stacks.rehearsal import Declared
from metalfleet.stacks.rendering import OBJECT_SET


def as_found_by(resource: Declared, gone: Sequence[Declared], api: Api) -> Api:
    """`gone` is every resource that the run deletes, each after those that it depends on."""
    earlier, marks, leaving = {resource.urn}, set(), {each.urn for each in gone}
    for each in gone:
        if earlier.intersection(each.dependencies):
            earlier.add(each.urn)
            if each.type == OBJECT_SET and not (each.retain_on_delete or each.deleted_with in leaving):
                marks.add(SetState(each.inputs).owner.mark)
    return _Without(api, marks)


class _Without(Api):
    def __init__(self, api: Api, marks: Collection[str]) -> None:
        vars(self).update(vars(api))
        self._marks = marks

    def list(self, kind: Kind, namespace: str | None = None, **options: Any) -> list[Object]:
        found = super().list(kind, namespace, **options)
        if kind.kind in Rules.kept:
            return found
        return [obj for obj in found if label(obj, OWNER) not in self._marks or is_adopted(obj)]
