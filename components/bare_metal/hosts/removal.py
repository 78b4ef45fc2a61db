"""What removing a host does to its machine, and the steps that make it so before the host is deleted.

Left to itself, the operator powers off an attached host that is deleted, aborts the work on it, and deletes it
unwiped once its cleaning has failed four times.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING
from uuid import uuid4

from metalfleet.base.consequence import Level, RefusalError, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.erasing import WIPES, Effects
from metalfleet.components.bare_metal.hosts.marks import DETACHED, FORCE, consumer, is_busy, is_detached, spec
from metalfleet.components.bare_metal.hosts.state import DELAYED, UNSEEN, failure
from metalfleet.components.common.metal3 import HOST, PAUSED, phase
from metalfleet.kube.apply.lifecycle import SetLifecycle, SetSettings, State
from metalfleet.kube.apply.readiness import settle
from metalfleet.kube.client.polling import Pending, concurrently, fetch, until
from metalfleet.kube.objects import Object, Ref, annotation, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_CONFLICT = 409
_HOLDS_A_SYSTEM = (*marks.IN_USE, "deprovisioning")


def is_decommissioned(host: Object) -> bool:
    """Whether removal goes through the operator. One that never reached its BMC has nothing to undo."""
    return annotation(host, marks.ON_REMOVE) == "deprovision" and phase(host) not in marks.UNREGISTERED


def pause_refusal(host: Object) -> Effects:
    if marks.is_paused_by_others(host):
        yield Level.REFUSED, f"is paused, so the operator cannot let go of it; remove {PAUSED} first"


def removal(host: Object) -> Effects:
    yield from pause_refusal(host)
    if user := consumer(host):
        yield Level.REFUSED, f"is in use by {user}; delete that Machine first, or put the host back"
    elif is_decommissioned(host):
        yield from _decommissioning(host)
    elif annotation(host, marks.ON_REMOVE):
        yield (
            Level.NOTICE,
            "is no longer managed; its BMC was never reached, so nothing is done to the machine",
        )
    elif is_busy(host):
        yield (
            Level.NOTICE,
            "is no longer managed, once the work under way on it has finished, which may leave it off",
        )
    else:
        yield Level.NOTICE, "is no longer managed; the machine is left as it is"


def _decommissioning(host: Object) -> Effects:
    powers_off, holds_a_system = not spec(host, "disablePowerOff"), phase(host) in _HOLDS_A_SYSTEM
    if marks.in_maintenance(host):
        yield (
            Level.REFUSED,
            "is in maintenance, so it cannot be deprovisioned; put the host back for one `up`, without "
            "`maintenance` or with `onRemove: detach`",
        )
        return
    if annotation(host, DETACHED) is not None and not marks.is_going(host):
        yield (
            Level.REFUSED,
            f"is detached, so it cannot be deprovisioned; remove {DETACHED} from it, or put the host back "
            "with `onRemove: detach` for one `up`",
        )
        return
    if holds_a_system:
        yield (
            Level.DESTRUCTIVE,
            f"is deprovisioned and {'powered off' if powers_off else 'rebooted, and stays on'}",
        )
    elif powers_off:
        yield Level.DISRUPTIVE, "is powered off"
    if not holds_a_system:
        yield Level.NOTICE, "is not provisioned, so removing it erases nothing: its disks keep what they hold"
    elif marks.cleans(host):
        yield Level.DESTRUCTIVE, WIPES
    else:
        yield Level.NOTICE, "has no `cleaning`, so its disks keep what they hold"


def read_again(api: "Api", hosts: Collection[Object]) -> list[Object]:
    """The same hosts as they are now. One that cannot be read may still exist, and be attached."""
    uids = {Ref.of(host): host["metadata"]["uid"] for host in hosts}
    found = fetch(api, uids)
    if lost := [ref.name for ref, uid in uids.items() if dig(found.get(ref), "metadata", "uid") != uid]:
        raise Failure(f"{abbreviate(lost)}: could be read a moment ago, and now cannot; run again")
    return [found[ref] for ref in uids]


def refuse_claimed(hosts: Iterable[Object]) -> None:
    reason = "is in use by Cluster API's {}; put it back and run `pulumi up`"
    if claimed := [
        refusal(host["metadata"]["name"], reason.format(user)) for host in hosts if (user := consumer(host))
    ]:
        raise RefusalError(*claimed)


def _refuse_paused(hosts: Iterable[Object]) -> None:
    if paused := [host["metadata"]["name"] for host in hosts if marks.is_paused(host)]:
        raise Failure(
            f"{abbreviate(paused)}: the operator cannot let go of a paused host; remove {PAUSED} first"
        )


def detach(api: "Api", hosts: Sequence[Object], timeout: float, *, just_read: bool) -> list[Object]:
    """Wait until the operator has let go of the hosts, and return them. Work under way finishes first."""
    _refuse_paused(hosts)

    def ask(now: Sequence[Object]) -> list[Object]:
        attached = [host for host in now if not _is_out_of_reach(host)]
        concurrently(lambda host: _ask_to_detach(api, host), attached)
        return attached

    def detached() -> list[Object]:
        if attached := ask(now := read_again(api, hosts)):
            lines = [f"  {host['metadata']['name']}: {progress(host)}" for host in attached]
            raise Pending(
                "\n".join([f"{len(lines)} left; this needs the operator and Ironic running", *lines])
            )
        return now

    # Not in the wait, which rests after each look for as long as that look took.
    first = [*hosts] if just_read else read_again(api, hosts)
    return until("hosts to be detached", timeout, detached) if ask(first) else first


def _ask_to_detach(api: "Api", host: Object) -> None:
    from metalfleet.kube.client.api import ApiError

    asked, force = annotation(host, DETACHED), marks.needs_force(host)
    if asked == FORCE or (asked is not None and not force):
        return
    annotations = {DETACHED: FORCE if force else ""} | (
        {marks.DETACHED_BY_US: "true"} if asked is None else {}
    )
    version = {"resourceVersion": host["metadata"]["resourceVersion"]} if force else {}
    try:
        api.patch(Ref.of(host), {"metadata": {"annotations": annotations, **version}})
    except ApiError as error:
        if error.status != _CONFLICT:  # It has moved on, and the next look judges it afresh.
            raise


def _is_out_of_reach(host: Object) -> bool:
    """Whether deleting the host now would leave the machine alone."""
    request = annotation(host, DETACHED)
    unseen = "status" not in host and marks.FINALIZER not in dig(host, "metadata", "finalizers", default=[])
    stuck = phase(host) == "unmanaged" or (phase(host) == "registering" and dig(host, "status", "errorType"))
    return (request is not None and is_detached(host)) or (request == FORCE and bool(unseen or stuck))


def progress(host: Object) -> str:
    return dig(host, "status", "errorMessage") or (
        phase(host) if "status" in host else "the operator has not seen it"
    )


def deprovision(lifecycle: SetLifecycle, hosts: Sequence[Object]) -> None:
    """Take the hosts' systems away, and fail unless the operator has done so, cleaning included."""
    _refuse_paused(hosts)
    waiting = _Deprovisioning(SetSettings(timeout=lifecycle.settings.timeout), lifecycle.api, lifecycle.owner)
    # A new value makes the operator try again at once, where it would back off for hours.
    leaving = {marks.UNHEALTHY: f"{marks.LEAVING} {uuid4().hex[:8]}"}

    def begin(host: Object) -> None:
        gone: Object = {"image": None, "customDeploy": None}
        # It would build software RAID again afterwards. On an idle host, dropping that would erase the disks.
        gone |= {"raid": None} if phase(host) in _HOLDS_A_SYSTEM else {}
        # It would power the machine on afterwards, and a deletion takes one that is only starting for off.
        gone |= (
            {}
            if phase(host) in ("available", "ready") or spec(host, "disablePowerOff")
            else {"online": False}
        )
        lifecycle.api.patch(Ref.of(host), {"metadata": {"annotations": leaving}, "spec": gone})

    concurrently(begin, hosts)
    members = {host["metadata"]["name"]: [Ref.of(host)] for host in hosts}
    before = {host["metadata"]["name"]: waiting.state(host) for host in hosts}
    try:
        settle(waiting, "deprovisioning", members, before)
    except Failure as error:
        concurrently(
            lambda host: lifecycle.api.patch(Ref.of(host), {"spec": {"online": spec(host, "online")}}), hosts
        )
        raise Failure(
            f"{error}\nThese hosts stay on the cluster, and their disks may not be wiped. Mend them and run "
            "again, or put them back with `onRemove: detach` and no `image` to let go of them as they are"
        ) from None


class _Deprovisioning(SetLifecycle):
    awaited = (HOST.kind,)

    def state(self, live: Object) -> State:
        now = phase(live)
        if not marks.is_observed(live):
            return UNSEEN
        if now not in _HOLDS_A_SYSTEM:
            return State(now, done=now in (*marks.AT_REST, *marks.AT_WORK) and not is_busy(live))
        is_delayed = dig(live, "status", "operationalStatus") == "delayed"
        return failure(self.api, live) or (DELAYED if is_delayed else State(now))
