"""How far the operator has come with a host."""

from typing import TYPE_CHECKING

from metalfleet.base.masking import scrub
from metalfleet.components.bare_metal.hosts import marks
from metalfleet.components.bare_metal.hosts.marks import consumer, is_detached, spec
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.objects import SECRET, Object, annotation, dig, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def failure(api: "Api", host: Object) -> State | None:
    status = host.get("status", {})
    if not status.get("errorType"):
        return None
    login = api.get(SECRET.ref(spec(host, "bmc", "credentialsName"), host["metadata"]["namespace"]))
    cause = scrub(status.get("errorMessage", ""), [secret_text(login, "password")])
    return State(status["errorType"], failed=True, message=f"{cause} (try {status.get('errorCount')})")


def host_state(api: "Api", host: Object, login_version: int) -> State:
    """`login_version` is that of a new login which the operator has to try, or 0."""
    status, now = host.get("status", {}), phase(host)
    running = marks.stays_detached(host)
    if marks.is_paused(host) or (annotation(host, marks.DETACHED) is not None and not running):
        return State("detached or paused", done=True)
    if running and is_detached(host) and now in marks.AT_REST:
        return State(now, done=True)
    if (
        is_detached(host)
        or int(dig(status, "triedCredentials", "credentialsVersion", default=0)) < login_version
    ):
        return State("registering")
    if failed := failure(api, host):
        return failed
    if running:
        return State("detaching" if now in marks.AT_REST else now)
    if consumer(host):
        return State("claimed", done=True)
    if annotation(host, marks.INSPECT) == "":
        return State("inspecting")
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
