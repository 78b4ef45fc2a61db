"""Takes a Node out of service and puts it back, as `kubectl drain` and `uncordon` do."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from metalfleet.kube.client.errors import OutageError
from metalfleet.kube.client.polling import Pending, concurrently
from metalfleet.kube.objects import NODE, POD, Kind, Object, Ref, annotation, dig, is_true
from metalfleet.kube.selectors import selects

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_DRAINED = "metalfleet.io/drained"
_BUDGET = Kind("policy/v1", "PodDisruptionBudget")


class Drained(NamedTuple):
    """What a Node remembers until it is put back."""

    boot: str
    system: str
    """The caller's name for what the machine ran."""
    was_cordoned: bool


def drained(node: Object) -> Drained | None:
    return Drained(**json.loads(text)) if (text := annotation(node, _DRAINED)) else None


def boot_of(node: Object) -> str:
    return str(dig(node, "status", "nodeInfo", "bootID", default=""))


def cordon(api: "Api", node: Object, system: str) -> None:
    was_cordoned = earlier.was_cordoned if (earlier := drained(node)) else dig(node, "spec", "unschedulable")
    mark = json.dumps(Drained(boot_of(node), system, bool(was_cordoned))._asdict())
    api.patch(Ref.of(node), {"metadata": {"annotations": {_DRAINED: mark}}, "spec": {"unschedulable": True}})


def uncordon(api: "Api", name: str) -> None:
    """One that somebody else had cordoned stays so."""
    if (node := api.get(NODE.ref(name))) and (mark := drained(node)):
        spec = {} if mark.was_cordoned else {"unschedulable": None}
        api.patch(Ref.of(node), {"metadata": {"annotations": {_DRAINED: None}}, "spec": spec})


def evict_all(nodes: Sequence[tuple["Api", Object]]) -> None:
    """Raises `Pending` until the Nodes are empty. The pods of one that is not ready could never end."""
    left = concurrently(lambda each: [*_evict(*each)], (each for each in nodes if is_true(each[1], "Ready")))
    if reasons := [reason for each in left for reason in each]:
        raise Pending("\n  ".join([f"{len(reasons)} left", *reasons]))


def _evict(api: "Api", node: Object) -> Iterator[str]:
    name = node["metadata"]["name"]
    for pod in filter(_must_leave, api.list(POD, fields=f"spec.nodeName={name}")):
        reason = "is ending"
        try:
            if not dig(pod, "metadata", "deletionTimestamp"):
                api.evict(Ref.of(pod))
        except OutageError as error:
            reason = _budgets(api, pod) or str(error)
        yield f"{name}: {Ref.of(pod)} {reason}"


def _must_leave(pod: Object) -> bool:
    owners = dig(pod, "metadata", "ownerReferences", default=[])
    stays = any(each["kind"] in ("DaemonSet", NODE.kind) for each in owners)
    return not (
        stays
        or annotation(pod, "kubernetes.io/config.mirror")
        or dig(pod, "status", "phase") in ("Succeeded", "Failed")
    )


def _budgets(api: "Api", pod: Object) -> str:
    labels = dig(pod, "metadata", "labels", default={})
    names = [
        str(Ref.of(each))
        for each in api.list(_BUDGET, Ref.of(pod).namespace)
        if (selector := dig(each, "spec", "selector")) is not None and selects(selector, labels)
    ]
    return f"is held by {', '.join(names)}" if names else ""
