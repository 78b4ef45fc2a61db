"""What taking a host out for maintenance does, which edits must wait for its end, and which hosts cannot reboot."""

from metalfleet.base.consequence import Level
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.erasing import Effects
from metalfleet.components.bare_metal.hosts.marks import in_maintenance, spec
from metalfleet.components.bare_metal.hosts.removal import pause_refusal
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.objects import Object, dig

NOT_ENROLLED = "is in maintenance, so it is enrolled only when it comes back"
_TAKEN_OUT = (
    "goes into maintenance, with no power action: the operator lets go of it, and Cluster API cannot claim it"
)


def effects(current: Object, new: Object) -> Effects:
    if not in_maintenance(new):
        return
    if bool(spec(new, "externallyProvisioned")) > bool(spec(current, "externallyProvisioned")) and (
        phase(current) == "available"
    ):
        yield Level.REFUSED, "cannot become `running` during maintenance; do that when it comes back"
    if in_maintenance(current):
        return
    yield from pause_refusal(current)
    yield Level.DISRUPTIVE, _TAKEN_OUT
    if dig(current, "status", "operationalStatus") == "servicing" and marks.is_busy(current):
        yield Level.REFUSED, "cannot go into maintenance while it is being serviced; run again afterwards"
    elif marks.is_busy(current):
        yield Level.NOTICE, "first finishes the work under way on it, which may leave it off"


def why_not_rebooted(current: Object, result: Object) -> str | None:
    """The operator would keep the request until the host next runs a system."""
    if in_maintenance(result):
        return "is in maintenance"
    if phase(current) not in marks.RUNS:
        return "runs no system"
    if marks.replaces_board(current, result) or not marks.keeps_its_system(current, result):
        return "gets another system"
    return None if spec(result, "online") else "is off"
