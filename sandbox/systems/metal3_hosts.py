"""The Bare Metal Operator's state machine. What it would do to a machine is recorded as an event."""

import json

from metalfleet.components.bare_metal import host_marks as marks
from metalfleet.components.bare_metal import kinds
from metalfleet.components.bare_metal.host_marks import is_detached, spec
from metalfleet.components.common import metal3
from metalfleet.components.common.metal3 import phase
from metalfleet.kube.objects import SECRET, Object, Ref, annotation, dig, secret_text
from metalfleet.kube.polling import Pending
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import Served, System

HOST = Served(metal3.HOST, "baremetalhosts")
_BLANK = {"errorCount": 0, "errorMessage": "", "operationalStatus": "OK", "poweredOn": True}


def reconcile(sim: Simulator, seen: Object) -> None:
    """One step. Writing the status brings the next."""
    host = sim.api.get(Ref.of(seen))
    if host is None or annotation(host, metal3.PAUSED) is not None:
        return
    sim.require(kinds.OPERATOR.name, str(kinds.OPERATOR.namespace))
    if dig(host, "metadata", "deletionTimestamp"):
        _delete(sim, host)
    elif marks.FINALIZER not in dig(host, "metadata", "finalizers", default=[]):
        sim.set_finalizer(host, marks.FINALIZER, True)
    elif saved := annotation(host, metal3.STATUS):
        if "status" not in host:
            sim.set_status(host, **json.loads(saved))
        sim.patch(host, {"metadata": {"annotations": {metal3.STATUS: None}}})
    elif "status" not in host:
        sim.set_status(host, **_BLANK, provisioning={"ID": "", "state": "registering"})
    elif (request := annotation(host, marks.DETACHED)) is not None and (
        "force" in request or phase(host) in ("available", "provisioned", "externally provisioned")
    ):
        sim.fault(host)
        sim.set_status(host, operationalStatus="detached")
    elif _register(sim, host):
        _advance(sim, host)


def _happens(sim: Simulator, host: Object, event: str) -> None:
    sim.cluster.record(host["metadata"]["name"], event)


def _clean(sim: Simulator, host: Object) -> None:
    if spec(host, "automatedCleaningMode") != "disabled":
        _happens(sim, host, "wiped")


def _delete(sim: Simulator, host: Object) -> None:
    if annotation(host, f"{metal3.CLUSTERCTL}/delete-for-move") is not None and not sim.api.get(
        kinds.OUR_IRONIC
    ):
        raise Pending("clusterctl has wiped its pause, but without Ironic nothing reaches the machine")
    if not is_detached(host) and phase(host) not in ("new", "registering"):
        if phase(host) in ("provisioning", "provisioned"):
            _happens(sim, host, "deprovisioned")
            _clean(sim, host)
        if not spec(host, "disablePowerOff"):
            _happens(sim, host, "powered off")
    sim.set_finalizer(host, marks.FINALIZER, False)


def _register(sim: Simulator, host: Object) -> bool:
    """Whether the BMC takes the login. It takes any password but `wrong`."""
    secret = sim.api.get(SECRET.ref(spec(host, "bmc", "credentialsName"), host["metadata"]["namespace"]))
    tried = {"credentialsVersion": dig(secret, "metadata", "resourceVersion", default="0")}
    refused = secret_text(secret, "password") in (None, "wrong")
    if error := sim.fault(host) or (refused and "the BMC refused the login"):
        failure = {"errorType": "registration error", "errorMessage": error, "errorCount": 1}
        sim.set_status(host, **failure, operationalStatus="error", triedCredentials=tried)
        raise Pending(error)
    if host["status"].get("triedCredentials") == tried and host["status"]["operationalStatus"] == "OK":
        return True
    recovered = {"errorType": None, "errorMessage": "", "errorCount": 0, "operationalStatus": "OK"}
    sim.set_status(host, **recovered, triedCredentials=tried, goodCredentials=tried)
    return False


def _advance(sim: Simulator, host: Object) -> None:
    def enter(state: str, **more: object) -> None:
        sim.set_status(host, provisioning={"state": state, **more})

    wanted = spec(host, "image", "url")
    match phase(host):
        case "registering" | "available" if spec(host, "externallyProvisioned"):
            enter("externally provisioned")
        case "registering":
            enter("preparing" if spec(host, "inspectionMode") == "disabled" else "inspecting")
        case "inspecting":
            _happens(sim, host, "inspected")
            again = annotation(host, marks.INSPECT) is not None
            if again:
                sim.patch(host, {"metadata": {"annotations": {marks.INSPECT: None}}})
            enter("available" if again else "preparing")
        case "preparing":
            _clean(sim, host)
            enter("available")
        case "available" if annotation(host, marks.INSPECT) == "":
            enter("inspecting")
        case "available" if wanted and spec(host, "online"):
            enter("provisioning")
        case "provisioning":
            _happens(sim, host, "imaged")
            enter("provisioned", image={"url": wanted or ""})
        case "provisioned" if dig(host, "status", "provisioning", "image", "url") != wanted:
            enter("deprovisioning")
        case "deprovisioning":
            _happens(sim, host, "deprovisioned")
            _clean(sim, host)
            enter("available", image=None)
        case _ if host["status"]["poweredOn"] != spec(host, "online"):
            _happens(sim, host, "powered on" if spec(host, "online") else "powered off")
            sim.set_status(host, poweredOn=spec(host, "online"))


def on_secret(sim: Simulator, secret: Object) -> None:
    """The operator registers a host again when its login changes."""
    name = secret["metadata"]["name"]
    host = name.endswith("-bmc") and sim.api.get(HOST.kind.ref(name[:-4], secret["metadata"]["namespace"]))
    if host and dig(host, "status", "triedCredentials") and annotation(host, marks.DETACHED) is None:
        _register(sim, host)


SYSTEM = System(controllers={HOST.kind: reconcile, SECRET: on_secret})
