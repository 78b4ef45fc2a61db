"""The Bare Metal Operator's state machine, after v0.13.2. What it would do to a machine is recorded as an event.

The fault of `BareMetalHost/<name>` is the BMC's. That of `Agent/<name>` stalls or fails the work on the machine:
inspection, RAID, imaging and cleaning.
"""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import SECRET, Kind, Object, Ref, annotation, dig, secret_text
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System

HOST = Served(Kind("metal3.io/v1alpha1", "BareMetalHost"), "baremetalhosts")
_IRONIC = Kind("ironic.metal3.io/v1alpha1", "Ironic").ref("ironic", "ironic")
_FINALIZER = "baremetalhost.metal3.io"
_DETACHED, _PAUSED, _STATUS = (f"baremetalhost.metal3.io/{key}" for key in ("detached", "paused", "status"))
_INSPECT = "inspect.metal3.io"
_HARDWARE, _SOFTWARE = "hardwareRAIDVolumes", "softwareRAIDVolumes"
_WELL = {"errorType": None, "errorMessage": "", "errorCount": 0, "operationalStatus": "OK"}
_WORK_ERRORS = {
    "inspecting": "inspection error",
    "preparing": "preparation error",
    "provisioning": "provisioning error",
    "deprovisioning": "provisioning error",
}
_RETRIES = 3

_provided: set[str] = set()
"""The uids of hosts whose node Ironic holds as `available`. It cleans the others on the way there."""
_unverified: set[str] = set()
"""Those whose BMC's certificate Ironic does not verify. It learns that only when a host is registered anew."""


def _off_switch(cluster: ControlPlane, name: str) -> Path:
    return cluster.folder / f"{name}.off"


def switch(cluster: ControlPlane, name: str, *, on: bool) -> None:
    """Press a machine's power button. Every machine is on until somebody does."""
    _off_switch(cluster, name).unlink(missing_ok=True) if on else _off_switch(cluster, name).touch()


def is_on(cluster: ControlPlane, name: str) -> bool:
    return not _off_switch(cluster, name).exists()


class _Host:
    """One step for one host. Writing the status brings the next."""

    def __init__(self, sim: Simulator, host: Object) -> None:
        self.sim, self.host = sim, host
        self.name, self.uid = host["metadata"]["name"], host["metadata"]["uid"]
        self.spec, self.status = host["spec"], host.get("status", {})
        self.state = dig(self.status, "provisioning", "state", default="")
        self.detached = self.status.get("operationalStatus") == "detached"

    def happens(self, event: str) -> None:
        self.sim.cluster.record(self.name, event)

    def enter(self, state: str, status: Object | None = None, **provisioning: Any) -> None:
        self.sim.set_status(
            self.host,
            provisioning={"state": state, **provisioning},
            poweredOn=is_on(self.sim.cluster, self.name),
            **_WELL,
            **status or {},
        )

    def power(self, on: bool) -> None:
        if is_on(self.sim.cluster, self.name) != on:
            self.happens("powered on" if on else "powered off")
            switch(self.sim.cluster, self.name, on=on)

    def work(self) -> None:
        """Boot the agent, and return once it has done what the state asks for."""
        self.power(True)
        if fault := self.sim.cluster.faults().get(f"Agent/{self.name}"):
            if fault != "stall":
                count = min(self.status["errorCount"] + 1, _RETRIES + 1)
                failure = {"errorType": _WORK_ERRORS[self.state], "errorMessage": fault, "errorCount": count}
                self.sim.set_status(self.host, **failure, operationalStatus="error")
            raise Pending(fault)

    def abort(self) -> None:
        if self.state in _WORK_ERRORS and not self.status.get("errorType"):
            self.happens(f"aborted while {self.state}")

    def provide(self) -> None:
        if self.uid not in _provided and self.spec.get("automatedCleaningMode") != "disabled":
            self.happens("wiped")
        _provided.add(self.uid)

    def reconcile(self) -> None:
        request = annotation(self.host, _DETACHED)
        if dig(self.host, "metadata", "deletionTimestamp"):
            self.delete()
        elif _FINALIZER not in dig(self.host, "metadata", "finalizers", default=[]):
            self.sim.set_finalizer(self.host, _FINALIZER, True)
        elif saved := annotation(self.host, _STATUS):
            if not self.status:
                self.sim.set_status(self.host, **json.loads(saved))
            self.sim.patch(self.host, {"metadata": {"annotations": {_STATUS: None}}})
        elif not self.status:
            self.write_back()
            self.enter("registering", ID="")
        elif request is not None and (
            '"force":true' in request or self.state in ("available", "provisioned", "externally provisioned")
        ):
            self.detach()
        elif self.register():
            self.advance()

    def write_back(self) -> None:
        """The operator updates the whole object, and spells an absent list of volumes as null."""
        if (raid := self.spec.get("raid")) is not None:
            nulls = {key: None for key in (_HARDWARE, _SOFTWARE) if key not in raid}
            update = HOST.kind.new(self.name, self.host["metadata"]["namespace"], spec={"raid": nulls})
            update["metadata"]["resourceVersion"] = self.host["metadata"]["resourceVersion"]
            self.sim.apply(update)

    def detach(self) -> None:
        self.sim.fault(self.host)
        if not self.detached:
            self.abort()
            _provided.discard(self.uid)
            self.sim.set_status(self.host, operationalStatus="detached")

    def delete(self) -> None:
        moving = annotation(self.host, "clusterctl.cluster.x-k8s.io/delete-for-move") is not None
        if moving and not self.sim.api.get(_IRONIC):
            raise Pending("clusterctl has wiped its pause, but without Ironic nothing reaches the machine")
        if not self.detached and self.state not in ("", "registering"):
            if self.state in ("provisioning", "provisioned"):
                self.enter("deprovisioning")
                return
            if self.state != "deprovisioning":
                self.abort()
            elif self.status["errorCount"] <= _RETRIES:  # After that, it gives up and deletes the host.
                self.deprovision()
            if not self.spec.get("disablePowerOff"):
                self.power(False)
        self.sim.set_finalizer(self.host, _FINALIZER, False)

    def register(self) -> bool:
        """Whether the BMC takes the login. It takes any password but `wrong`."""
        login = SECRET.ref(self.spec["bmc"]["credentialsName"], self.host["metadata"]["namespace"])
        secret = self.sim.api.get(login)
        tried = {"credentialsVersion": dig(secret, "metadata", "resourceVersion", default="0")}
        refused = secret_text(secret, "password") in (None, "wrong")
        if error := self.sim.fault(self.host) or (refused and "the BMC refused the login"):
            failure = {"errorType": "registration error", "errorMessage": error, "errorCount": 1}
            self.sim.set_status(self.host, **failure, operationalStatus="error", triedCredentials=tried)
            raise Pending(error)
        known = self.status.get("triedCredentials") == tried and not self.detached
        if known and self.status.get("errorType") != "registration error":
            return True
        if bool(self.spec["bmc"].get("disableCertificateVerification")) != (self.uid in _unverified):
            _unverified.symmetric_difference_update([self.uid])
            self.happens("BMC unverified" if self.uid in _unverified else "BMC verified")
        self.sim.set_status(self.host, **_WELL, triedCredentials=tried, goodCredentials=tried)
        return False

    def advance(self) -> None:
        wanted = dig(self.spec, "image", "url")
        match self.state:
            case "registering" | "available" if self.spec.get("externallyProvisioned"):
                self.enter("externally provisioned")
            case "registering":
                self.enter("preparing" if self.spec.get("inspectionMode") == "disabled" else "inspecting")
            case "inspecting":
                self.work()
                self.happens("inspected")
                if annotation(self.host, _INSPECT) is not None:
                    self.sim.patch(self.host, {"metadata": {"annotations": {_INSPECT: None}}})
                _provided.discard(self.uid)
                self.enter("preparing")
            case "preparing":
                self.prepare()
            case "available" if annotation(self.host, _INSPECT) == "":
                self.enter("inspecting")
            case "available" if self.target_raid() != self.built_raid():
                self.enter("preparing")
            case "available" if wanted and self.spec["online"]:
                self.enter("provisioning")
            case "provisioning" if wanted:
                self.work()
                self.provide()
                self.happens("imaged")
                self.enter("provisioned", image={"url": wanted})
            case "provisioning" | "provisioned" if (
                not wanted or dig(self.status, "provisioning", "image", "url") != wanted
            ):
                self.enter("deprovisioning")
            case "deprovisioning":
                self.deprovision()
                ended = {"deprovision": {"end": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}}
                raid = {_SOFTWARE: None} if self.built_raid() else None
                self.enter("available", {"operationHistory": ended}, image=None, raid=raid)
            case _:
                self.power(self.spec["online"])
                self.sim.set_status(self.host, poweredOn=self.spec["online"])

    def deprovision(self) -> None:
        self.work()
        self.happens("deprovisioned")
        _provided.discard(self.uid)
        self.provide()

    def built_raid(self) -> Object:
        return _lists(dig(self.status, "provisioning", "raid"))

    def target_raid(self) -> Object:
        """Asking for none keeps the hardware volumes, and clears the software ones."""
        if asked := _lists(self.spec.get("raid")):
            return asked
        built = self.built_raid()
        return built and _lists({_HARDWARE: built.get(_HARDWARE) or None, _SOFTWARE: []})

    def prepare(self) -> None:
        target, built = self.target_raid(), self.built_raid()
        if _SOFTWARE in target:
            erases = target[_SOFTWARE] != built.get(_SOFTWARE, [])
        else:
            redfish = not self.spec["bmc"]["address"].startswith(("ipmi:", "libvirt:"))
            erases = redfish and _HARDWARE in target and target[_HARDWARE] != built.get(_HARDWARE)
        if erases:
            self.work()
            self.happens("erased for RAID")
            _provided.discard(self.uid)
        self.enter(
            "available", raid={key: target.get(key) for key in (_HARDWARE, _SOFTWARE)} if target else None
        )


def _lists(raid: Object | None) -> Object:
    return {key: volumes for key, volumes in (raid or {}).items() if volumes is not None}


def reconcile(sim: Simulator, seen: Object) -> None:
    host = sim.api.get(Ref.of(seen))
    if host and annotation(host, _PAUSED) is None:
        sim.require("baremetal-operator-controller-manager", "baremetal-operator-system")
        _Host(sim, host).reconcile()


def on_secret(sim: Simulator, secret: Object) -> None:
    """The operator registers a host again when its login changes."""
    name = secret["metadata"]["name"]
    host = name.endswith("-bmc") and sim.api.get(HOST.kind.ref(name[:-4], secret["metadata"]["namespace"]))
    if not (host and dig(host, "status", "triedCredentials")):
        return
    if annotation(host, _DETACHED) is None or dig(host, "status", "provisioning", "state") == "registering":
        step = _Host(sim, host)
        if not step.detached:
            step.register()


SYSTEM = System(controllers={HOST.kind: reconcile, SECRET: on_secret})
