"""How far the operator has come with a host."""

from typing import TYPE_CHECKING

from metalfleet.base.masking import scrub
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.erasing import has_its_raid
from metalfleet.components.bare_metal.hosts.marks import consumer, is_detached, spec
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.objects import SECRET, Object, annotation, dig, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


DELAYED = State(
    "delayed",
    message="the operator boots only PROVISIONING_LIMIT hosts from the network at once",
    queued=True,
)
UNSEEN = State("waiting for the operator")
_POWER_FAILURE = State(
    "power failure",
    failed=True,
    message="Ironic cannot read its power, and looks again every five minutes; check the BMC and its login",
)
_LEFT_DETACHED = State("detached", message="a run that did not finish has left it so; run `up`")


def failure(api: "Api", host: Object) -> State | None:
    status = host.get("status", {})
    if not status.get("errorType"):
        return _POWER_FAILURE if marks.has_power_failure(host) else None
    login = api.get(SECRET.ref(spec(host, "bmc", "credentialsName"), host["metadata"]["namespace"]))
    cause = scrub(status.get("errorMessage", ""), [secret_text(login, "password")])
    return State(status["errorType"], failed=True, message=f"{cause} (try {status.get('errorCount')})")


def host_state(api: "Api", host: Object) -> State:
    status, now = host.get("status", {}), phase(host)
    running = marks.stays_detached(host)
    if marks.in_maintenance(host):
        if is_detached(host):
            return State("in maintenance", done=True)
        return (failure(api, host) if status.get("errorType") == "detach error" else None) or State(
            "detaching"
        )
    if marks.is_paused(host) or marks.is_detached_by_others(host):
        return State("detached or paused", done=True)
    if annotation(host, marks.DETACHED) is not None and not running:
        return _LEFT_DETACHED
    if running and is_detached(host) and now in marks.AT_REST:
        return State(now, done=True)
    if is_detached(host) or marks.lags_login(host, "triedCredentials"):
        return State("registering")
    failed = failure(api, host)
    if not marks.is_observed(host):
        return UNSEEN._replace(message=failed.message if failed else "")
    if failed:
        return failed
    if marks.lags_login(host, "goodCredentials"):
        return State("registering")
    if running:
        return State("detaching" if now in marks.AT_REST else now)
    if status.get("operationalStatus") == "servicing":
        return State("servicing")
    if now in marks.RUNS and annotation(host, marks.REBOOT_ASKED):
        if annotation(host, marks.REBOOT) is not None:
            return State("shutting down")
        if spec(host, "online") and not status.get("poweredOn"):
            return State("powering on")
    if annotation(host, marks.DRAINED) and marks.is_remediated(host):
        return State("being remediated", message="a reboot that a health check asked for has yet to finish")
    if consumer(host):
        return State("claimed", done=True)
    if status.get("operationalStatus") == "delayed":
        return DELAYED
    if annotation(host, marks.INSPECT) == "":
        return State("inspecting")
    if now == "available" and not (spec(host, "externallyProvisioned") or has_its_raid(host)):
        return State("preparing")
    image = spec(host, "image", "url")
    if spec(host, "externallyProvisioned"):
        arrived = now == "externally provisioned"
    elif now == "provisioned":
        arrived = dig(status, "provisioning", "image", "url") == image
    else:
        arrived = now == "available" and not (image and spec(host, "online"))
    if arrived and annotation(host, marks.POWER) and status.get("poweredOn", False) != spec(host, "online"):
        return State("changing power")
    return State(now, done=arrived)
