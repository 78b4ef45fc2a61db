"""Metal3's part of a move: one Ironic at a time, and no host inspected or cleaned again."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from metalfleet.base.consequence import abbreviate
from metalfleet.base.console import say
from metalfleet.components.common.metal3 import HOST, IRONIC_ELSEWHERE, PAUSED, STATUS, phase
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster
from metalfleet.kube.apply.ownership import OWNER, RELEASED
from metalfleet.kube.client.polling import Pending, concurrently, until
from metalfleet.kube.objects import NAMESPACE, POD, Object, Ref, annotation, dig, is_true, merge

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_OURS = "metalfleet.io/move"
_AT_REST = ("available", "provisioned", "externally provisioned", "unmanaged")


def states(api: "Api", namespace: str | None) -> dict[str, str]:
    """By name, for the hosts that `hold` paused."""
    held = (host for host in api.list(HOST, namespace) if annotation(host, PAUSED) == _OURS)
    return {host["metadata"]["name"]: phase(host) for host in held}


def hold(side: PivotCluster, namespace: str | None) -> None:
    """Pause every host, and copy its status to where a move keeps it.

    The Metal3 provider does this only for claimed hosts, and clusterctl does not wait for it.
    """

    def pause(host: Object) -> None:
        # One patch: the operator deletes the status annotation of a host that is not paused.
        theirs = annotation(host, PAUSED)
        marks = {PAUSED: _OURS if theirs is None else theirs, STATUS: json.dumps(host["status"])}
        side.api.patch(Ref.of(host), {"metadata": {"annotations": marks}})

    def at_rest() -> list[Object]:
        hosts = [host for host in side.api.list(HOST, namespace) if annotation(host, STATUS) is None]
        # Running operations do not move. One that has failed is not running, nor is one of a detached host.
        busy = [
            each
            for each in hosts
            if phase(each) not in _AT_REST and not dig(each, "status", "errorType")
            if dig(each, "status", "operationalStatus") != "detached"
        ]
        if busy:
            raise Pending(abbreviate([f"{host['metadata']['name']} is {phase(host)}" for host in busy]))
        return hosts

    concurrently(pause, until("the hosts to be at rest", side.timeout, at_rest))


def release(side: PivotCluster, namespace: str | None) -> None:
    """Lift our pauses, which nothing else will. The operator then restores each host's status."""
    held = [host for host in side.api.list(HOST, namespace) if annotation(host, PAUSED) == _OURS]
    concurrently(
        lambda host: side.api.patch(Ref.of(host), {"metadata": {"annotations": {PAUSED: None}}}), held
    )


def require_states(api: "Api", namespace: str | None, expected: Mapping[str, str]) -> None:
    found = {host["metadata"]["name"]: phase(host) for host in api.list(HOST, namespace)}
    wrong = [
        f"{name} is {found.get(name, 'missing')}, not {state}"
        for name, state in expected.items()
        if state in _AT_REST and found.get(name) != state
    ]
    if wrong:
        raise Pending(abbreviate(wrong))


def mark_elsewhere(final: PivotCluster, ironic: Object, elsewhere: bool) -> None:
    """While it is marked, `BareMetalOperator` refuses to start an Ironic on the final cluster."""
    marks = {"metadata": {"annotations": {IRONIC_ELSEWHERE: "true" if elsewhere else None}}}
    final.api.patch(NAMESPACE.ref(ironic["metadata"]["namespace"]), marks)


def stop_ironic(side: PivotCluster, ironic: Object) -> None:
    """Scaling it down would not last, and its pod, which serves DHCP, outlives the object."""
    ref = Ref.of(ironic)
    if side.api.get(ref):
        say(f"stopping Ironic on {side}")
        side.api.delete(ref)

    def gone() -> None:
        selector = f"ironic.metal3.io/app={ref.name}-service"
        left = [side.api.get(ref), *side.api.list(POD, ref.namespace, labels=selector)]
        if names := [str(Ref.of(each)) for each in left if each]:
            raise Pending(f"{abbreviate(names)} still exists")

    until(f"Ironic to stop on {side}", side.timeout, gone)


def start_ironic(side: PivotCluster, ironic: Object) -> None:
    """Unless it is there. Whichever set declares it on that cluster can take it over."""
    ref = Ref.of(ironic)
    if side.api.get(ref) is None:
        side.api.apply(merge(ironic, {"metadata": {"labels": {OWNER: RELEASED}}}))

    def ready() -> None:
        if not is_true(side.api.get(ref), "Ready"):
            raise Pending(f"{ref} is not ready")

    until(f"Ironic on {side}", side.timeout, ready)
