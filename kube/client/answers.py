"""Tells an API server's answers from those of whatever stands before it, such as a proxy or a login page."""

from collections.abc import Callable
from typing import Any

from metalfleet.kube.objects import Kind, Object, Ref

Shape = Callable[[Object], bool]


def is_refusal(answer: Object) -> bool:
    return (
        answer.get("kind") == "Status"
        and answer.get("status") == "Failure"
        and isinstance(answer.get("message", ""), str)
    )


def is_not_found(answer: Object, ref: Ref) -> bool:
    """It must name the object: a gateway to many clusters says NotFound of a cluster that it has lost."""
    return is_refusal(answer) and answer.get("reason") == "NotFound" and _name(answer, "details") == ref.name


def is_success(answer: Object) -> bool:
    """Of any request. Only `/version` has no kind."""
    return ("kind" in answer or "gitVersion" in answer) and not is_refusal(answer)


def is_object(answer: Object, ref: Ref) -> bool:
    return answer.get("kind") == ref.kind and _name(answer, "metadata") == ref.name


def is_deletion(answer: Object, ref: Ref) -> bool:
    return is_object(answer, ref) or (answer.get("kind"), answer.get("status")) == ("Status", "Success")


def is_page(answer: Object) -> bool:
    return (
        is_success(answer)
        and isinstance(answer.get("metadata"), dict)
        and _all(answer, "items", lambda item: bool(_name(item, "metadata")))
    )


def is_group_list(answer: Object) -> bool:
    """Every API server has some groups."""
    return (
        answer.get("kind") == "APIGroupList"
        and bool(answer.get("groups"))
        and _all(answer, "groups", lambda group: _all(group, "versions", lambda each: "groupVersion" in each))
    )


def is_resource_list(answer: Object, kind: Kind) -> bool:
    return (
        answer.get("kind") == "APIResourceList"
        and answer.get("groupVersion") == kind.api_version
        and _all(answer, "resources", lambda each: each.keys() >= {"name", "kind", "namespaced"})
    )


def _name(answer: Object, part: str) -> Any:
    return found.get("name") if isinstance(found := answer.get(part), dict) else None


def _all(answer: Object, key: str, shape: Shape) -> bool:
    """Go writes an empty list as null."""
    items = answer.get(key, False)
    return items is None or (
        isinstance(items, list) and all(isinstance(item, dict) and shape(item) for item in items)
    )
