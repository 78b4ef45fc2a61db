"""The Bare Metal Operator's state machine, after v0.13.2. What it would do to a machine is recorded as an event.

The fault of `BareMetalHost/<name>` is the BMC's: a registration error, or a power failure once Ironic has verified
it. That of `Agent/<name>` stalls or fails the work on the machine: inspection, RAID, imaging and cleaning.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    CONFIG_MAP,
    SECRET,
    Kind,
    Object,
    Ref,
    annotation,
    condition,
    dig,
    secret_text,
)
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.metal3_firmware import FIRMWARE_KINDS, Firmware

HOST = Served(Kind("metal3.io/v1alpha1", "BareMetalHost"), "baremetalhosts")
_IRONIC = Kind("ironic.metal3.io/v1alpha1", "Ironic").ref("ironic", "ironic")
_FINALIZER = "baremetalhost.metal3.io"
_DETACHED, _PAUSED, _STATUS = (f"baremetalhost.metal3.io/{key}" for key in ("detached", "paused", "status"))
_INSPECT, _REBOOT = "inspect.metal3.io", "reboot.metal3.io"
_HARDWARE, _SOFTWARE = "hardwareRAIDVolumes", "softwareRAIDVolumes"
_WELL = {"errorType": None, "errorMessage": "", "errorCount": 0, "operationalStatus": "OK"}
_WORK_ERRORS = {
    "inspecting": "inspection error",
    "preparing": "preparation error",
    "provisioning": "provisioning error",
    "deprovisioning": "provisioning error",
}
_RETRIES = 3
_CONFIG = CONFIG_MAP.ref("ironic", "baremetal-operator-system")
_GO_TYPE = GoType(
    keeps=[
        f"spec.{path}"
        for path in (
            f"rootDeviceHints.rotational raid.{_HARDWARE}.rotational raid.{_HARDWARE}.sizeGibibytes "
            f"raid.{_SOFTWARE}.sizeGibibytes raid.{_SOFTWARE}.physicalDisks.rotational firmware"
        ).split()
    ],
    adds={"spec.online": False, f"spec.raid.{_HARDWARE}": None, f"spec.raid.{_SOFTWARE}": None},
)


@dataclass
class _Node:
    """What Ironic knows of a host, until that is detached."""

    id: str = field(default_factory=lambda: str(uuid4()))
    is_verified: bool = False
    is_provided: bool = False
    """Ironic holds it as `available`. It cleans a node on the way there."""
    has_slot: bool = False
    refused: object = None
    """The host and login with which verification failed. The operator backs off until one of them changes."""
    busy_until: float | None = None
    has_firmware_objects: bool = False


_one_at_a_time = threading.Lock()
_nodes: dict[str, _Node] = {}
_unverified: set[str] = set()
"""The uids of hosts whose BMC's certificate Ironic does not verify. It learns that only with a new node or login."""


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
        self.node = _nodes.setdefault(self.uid, _Node())
        self.firmware = Firmware(sim, host)
        self.power_failure = self.node.is_verified and sim.cluster.faults().get(
            f"BareMetalHost/{self.name}"
        ) not in (None, "stall")

    def happens(self, event: str) -> None:
        self.sim.cluster.record(self.name, event)

    def save(self, **status: Any) -> None:
        """Every look leaves conditions for the present generation, whatever is still to do."""
        registers = dig(status, "provisioning", "state", default=self.state) == "registering"
        reason = "Registering" if registers else "PowerFailure" if self.power_failure else "Manageable"
        manageable = status_condition(self.host, "Manageable", reason == "Manageable", reason)
        self.sim.set_status(self.host, **status, conditions=[manageable])

    def enter(self, state: str, status: Object | None = None, **provisioning: Any) -> None:
        self.node.has_slot = False
        if state in ("inspecting", "provisioning", "deprovisioning"):
            self.queue()
        # It first looks at the power of a host that is at rest, and that Ironic has adopted.
        power = {"poweredOn": False} if not self.status else {}
        self.save(provisioning={"state": state, **provisioning}, **power, **_WELL, **status or {})

    def queue(self) -> None:
        """Only so many hosts boot from the network at once."""
        if "virtualmedia" not in self.spec["bmc"]["address"]:
            limit = int(dig(self.sim.api.get(_CONFIG), "data", "PROVISIONING_LIMIT", default=20))
            if sum(node.has_slot for node in _nodes.values()) >= limit:
                self.save(operationalStatus="delayed")
                raise Pending("delayed")
            self.node.has_slot = True

    def take_time(self) -> None:
        self.node.busy_until = self.node.busy_until or time.monotonic() + self.sim.cluster.lag
        if time.monotonic() < self.node.busy_until:
            self.save()
            raise Pending("under way")
        self.node.busy_until = None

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
                self.save(**failure, operationalStatus="error")
            raise Pending(fault)
        if self.state != "inspecting":
            self.take_time()

    def abort(self) -> None:
        if self.state in _WORK_ERRORS and not self.status.get("errorType"):
            self.happens(f"aborted while {self.state}")

    def provide(self) -> None:
        if not self.node.is_provided and self.spec.get("automatedCleaningMode") != "disabled":
            self.happens("wiped")
        self.node.is_provided = True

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
            self.enter("registering", ID="")
        elif request is not None and (
            '"force":true' in request or self.state in ("available", "provisioned", "externally provisioned")
        ):
            self.detach()
        elif self.detached:
            self.save(operationalStatus="error" if self.status.get("errorType") else "OK")
        elif self.register():
            self.advance()

    def detach(self) -> None:
        self.sim.fault(self.host)
        if not self.detached:
            self.abort()
        del _nodes[self.uid]
        self.save(operationalStatus="detached")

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
        del _nodes[self.uid]
        self.sim.set_finalizer(self.host, _FINALIZER, False)

    def register(self) -> bool:
        """Only a new node's login is put to the BMC, which takes any password but `wrong`."""
        login = SECRET.ref(self.spec["bmc"]["credentialsName"], self.host["metadata"]["namespace"])
        secret, node, fault = self.sim.api.get(login), self.node, self.sim.fault(self.host)
        tried = {"credentialsVersion": dig(secret, "metadata", "resourceVersion", default="0")}
        edit = tried, self.host["metadata"]["generation"], self.host["metadata"].get("annotations")
        if node.refused == edit:
            return False
        is_new = dig(self.status, "provisioning", "ID") != node.id
        if is_new or node.refused or self.status.get("triedCredentials") != tried:
            if bool(self.spec["bmc"].get("disableCertificateVerification")) != (self.uid in _unverified):
                _unverified.symmetric_difference_update([self.uid])
                self.happens("BMC unverified" if self.uid in _unverified else "BMC verified")
            cleared = {} if node.is_verified else _WELL | {"errorCount": self.status.get("errorCount", 0)}
            self.save(**cleared, triedCredentials=tried, provisioning={"ID": node.id})
            node.refused = None
            return False
        if not node.is_verified:
            if self.state != "registering":
                self.take_time()
            if fault or secret_text(secret, "password") in (None, "wrong"):
                error = {
                    "errorType": "registration error",
                    "errorMessage": fault or "the BMC refused the login",
                }
                self.save(**error, errorCount=self.status.get("errorCount", 0) + 1, operationalStatus="error")
                node.refused = edit
                return False
            node.is_verified = True
        if self.status.get("goodCredentials") != tried:
            self.save(goodCredentials=tried)
            return False
        if not node.has_firmware_objects:
            self.firmware.claim_objects()
            node.has_firmware_objects = True
        return True

    def advance(self) -> None:
        wanted = dig(self.spec, "image", "url")
        if self.power_failure:
            self.save()
            raise Pending("Ironic has put the node in maintenance")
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
                self.node.is_provided = False
                self.enter("preparing")
            case "preparing":
                self.prepare()
            case "available" if annotation(self.host, _INSPECT) == "":
                self.enter("inspecting")
            case "available" if self.target_raid() != self.built_raid() or self.firmware.due():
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
            case "available":
                self.hold_power(self.spec["online"])
            case _:
                self.run()

    def hold_power(self, on: bool) -> None:
        self.power(on)
        self.save(poweredOn=on)

    def run(self) -> None:
        """Only a machine with a system is rebooted on request, and it is serviced while it is off."""
        is_asked, is_off = annotation(self.host, _REBOOT) is not None, not self.status["poweredOn"]
        is_serviced = (
            self.status["operationalStatus"] == "servicing"
            or self.status.get("errorType") == "servicing error"
        )
        if is_asked and (is_off or self.spec.get("disablePowerOff")):
            if not is_off:
                self.happens("restarted")
            self.sim.patch(self.host, {"metadata": {"annotations": {_REBOOT: None}}})
        elif is_serviced:
            self.service()
        elif (
            is_off
            and self.spec["online"]
            and not is_on(self.sim.cluster, self.name)
            and self.firmware.due(by_policy=True)
        ):
            self.save(operationalStatus="servicing")
        else:
            self.hold_power(self.spec["online"] and not is_asked)

    def service(self) -> None:
        self.change_firmware(self.firmware.due(by_policy=True), "servicing error")
        self.save(**_WELL)

    def change_firmware(self, due: list[Object], error: str) -> None:
        if self.firmware.steps(due):
            self.power(True)
            if fault := self.sim.cluster.faults().get(f"Firmware/{self.name}"):
                if fault != "stall":
                    self.firmware.forget_updates(due)
                    self.save(errorType=error, errorMessage=fault, errorCount=1, operationalStatus="error")
                raise Pending(fault)
            self.take_time()
        self.firmware.apply(due)

    def deprovision(self) -> None:
        self.work()
        self.happens("deprovisioned")
        self.node.is_provided = False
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
        if due := self.firmware.due():
            self.change_firmware(due, "preparation error")
            raise Pending("until the firmware's own controllers have seen it")
        target, built = self.target_raid(), self.built_raid()
        if _SOFTWARE in target:
            erases = target[_SOFTWARE] != built.get(_SOFTWARE, [])
        else:
            redfish = not self.spec["bmc"]["address"].startswith(("ipmi:", "libvirt:"))
            erases = redfish and _HARDWARE in target and target[_HARDWARE] != built.get(_HARDWARE)
        if erases:
            self.work()
            self.happens("erased for RAID")
            self.node.is_provided = False
        self.enter(
            "available", raid={key: target.get(key) for key in (_HARDWARE, _SOFTWARE)} if target else None
        )


def _lists(raid: Object | None) -> Object:
    return {key: volumes for key, volumes in (raid or {}).items() if volumes is not None}


def reconcile(sim: Simulator, seen: Object) -> None:
    with _one_at_a_time:
        host = sim.api.get(Ref.of(seen))
        if host and annotation(host, _PAUSED) is None:
            sim.require("baremetal-operator-controller-manager", "baremetal-operator-system")
            _Host(sim, host).reconcile()


def on_secret(sim: Simulator, secret: Object) -> None:
    """The operator looks at a host again when its login changes."""
    name = secret["metadata"]["name"]
    host = name.endswith("-bmc") and sim.api.get(HOST.kind.ref(name[:-4], secret["metadata"]["namespace"]))
    if host and dig(host, "status", "triedCredentials"):
        if sim.cluster.is_asleep(HOST.kind.kind):
            raise Pending("asleep")
        with suppress(Pending):  # Then the host's own loop keeps looking.
            reconcile(sim, host)


def on_firmware(sim: Simulator, obj: Object) -> None:
    """Stands in for the operator's look at every host once a minute, where that would find something new."""
    host = sim.api.get(Ref.of(obj)._replace(kind=HOST.kind.kind))
    if host and (node := _nodes.get(host["metadata"]["uid"])):
        is_owned = dig(sim.api.get(Ref.of(obj)), "metadata", "ownerReferences")
        node.has_firmware_objects &= bool(is_owned)
        if not is_owned or condition(obj, "ChangeDetected").get("status") == "True":
            if sim.cluster.is_asleep(HOST.kind.kind):
                raise Pending("asleep")
            with suppress(Pending):
                reconcile(sim, host)


_ON_FIRMWARE = {served.kind: on_firmware for served in FIRMWARE_KINDS[:3]}
SYSTEM = System(
    controllers={HOST.kind: reconcile, SECRET: on_secret, **_ON_FIRMWARE},
    on_delete=_ON_FIRMWARE,
    written_back={HOST.kind: _GO_TYPE},
)
