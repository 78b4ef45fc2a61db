"""One pass of Bare Metal Operator v0.13.2 over one host, after its internal/controller/metal3.io.

It leaves out the limit on hosts at once, checking BIOS settings, retrying a servicing, and giving up on a host that
is being deleted.
"""

import copy
import json
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import Enum, auto

from metalfleet.kube.objects import SECRET, Ref, dig, secret_text
from support.real_ironic.conditions import conditions
from support.real_ironic.firmware import Firmware
from support.real_ironic.node import SOFTWARE, BusyError, FailedError, Node

MANAGER = "baremetal-operator"
_FINALIZER, _SECRET_FINALIZER = "baremetalhost.metal3.io", "baremetalhost.metal3.io/secret"
_DETACHED, _PAUSED, _INSPECT = (
    "baremetalhost.metal3.io/detached",
    "baremetalhost.metal3.io/paused",
    "inspect.metal3.io",
)
_REBOOT = "reboot.metal3.io"
_HARDWARE = "hardwareRAIDVolumes"
_TIMED = {
    "registering": "register",
    "inspecting": "inspect",
    "provisioning": "provision",
    "deprovisioning": "deprovision",
}
_POWERING_OFF = "powering off before delete"


class Next(Enum):
    """When the operator looks at the host again."""

    AT_ONCE = auto()
    SOON = auto()
    AT_LEISURE = auto()
    AFTER_BACKING_OFF = auto()


class _EndError(Exception):
    """Ends the pass."""


class Pass:
    def __init__(self, api, ironic, host):
        self.api, self.ironic, self.host, self.spec = api, ironic, host, host["spec"]
        self.metadata, self.annotations = host["metadata"], host["metadata"].get("annotations", {})
        self.now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        blank = {"errorCount": 0, "errorMessage": "", "operationalStatus": "", "poweredOn": False}
        self.status = (
            blank | {"provisioning": {"ID": "", "state": ""}} | copy.deepcopy(host.get("status", {}))
        )
        self.provisioning = self.status["provisioning"]
        self.state = self.provisioning["state"]

    def run(self):
        if _PAUSED in self.annotations:
            return Next.AT_LEISURE
        if _FINALIZER not in self.metadata.get("finalizers", []):
            if "deletionTimestamp" not in self.metadata:
                self._update(finalizers=[*self.metadata.get("finalizers", []), _FINALIZER])
            return Next.AT_ONCE
        self.login = self._acquire_login() if self.state else None
        self.node = Node(self.ironic, self.host | {"status": self.status})
        try:
            self._begin_deletion()
            self._detach()
            self._register()
            self.firmware = Firmware(self.api, self.node, self.host, self.now)
            if self.state not in ("", "deleting"):
                self.firmware.read()
            handler = {"": self._new, "externally provisioned": self._steady, _POWERING_OFF: self._power_off}
            outcome = (handler.get(self.state) or getattr(self, f"_{self.state}"))() or Next.AT_ONCE
        except _EndError as end:
            [outcome] = end.args
        self.status["conditions"] = conditions(self.host, self.status, self.node.now, self.now)
        if self.status != self.host.get("status") and _FINALIZER in self.metadata["finalizers"]:
            path = "/apis/metal3.io/v1alpha1/namespaces/{namespace}/baremetalhosts/{name}/status"
            self.api.request(
                "PUT",
                path.format(**self.metadata),
                body=self.host | {"status": self.status | {"lastUpdated": self.now}},
                params={"fieldManager": MANAGER},
                headers={"Content-Type": "application/json"},
            )
        return outcome

    def _update(self, **metadata):
        """Through the operator's Go type, which spells out both lists of volumes."""
        raid = {"raid": {_HARDWARE: None, SOFTWARE: None} | self.spec["raid"]} if "raid" in self.spec else {}
        changed = self.host | {"metadata": self.metadata | metadata, "spec": self.spec | raid}
        self.host = self.api.update(changed, manager=MANAGER) or changed
        self.metadata = self.host["metadata"] | metadata

    def _secret(self, name):
        return self.api.get(SECRET.ref(name, self.metadata["namespace"]))

    def _acquire_login(self):
        secret = self._secret(self.spec["bmc"]["credentialsName"])
        if secret is None or self.state == "deleting":
            return secret
        metadata, uid = secret["metadata"], self.metadata["uid"]
        owners = metadata.get("ownerReferences", [])
        if uid in (each["uid"] for each in owners):
            return secret
        owner = {
            "apiVersion": self.host["apiVersion"],
            "kind": self.host["kind"],
            "name": self.metadata["name"],
            "uid": uid,
        }
        metadata["ownerReferences"] = [*owners, owner]
        metadata["labels"] = metadata.get("labels", {}) | {"environment.metal3.io": "baremetal"}
        metadata["finalizers"] = [_SECRET_FINALIZER]
        return self.api.update(secret, manager=MANAGER)

    def _enter(self, state):
        self._time_end(self.state)
        self._time_start(state)
        self.provisioning["state"] = state
        if state in ("registering", "inspecting", "provisioning"):
            self.provisioning["bootMode"] = self.spec.get("bootMode", "UEFI")

    def _complete(self, state):
        self.status["errorCount"] = 0
        self._enter(state)

    def _time_start(self, state):
        history = self.status.setdefault("operationHistory", {})
        if (key := _TIMED.get(state)) and (key not in history or "end" in history[key]):
            history[key] = {"start": self.now}

    def _time_end(self, state):
        times = self.status.get("operationHistory", {}).get(_TIMED.get(state))
        if ended := times is not None and "end" not in times:
            times["end"] = self.now
        return ended

    def _has(self, error):
        return self.status.get("errorType") == error

    def _clear_error(self):
        self.status.pop("errorType", None)
        self.status |= {"operationalStatus": "OK", "errorMessage": ""}

    @contextmanager
    def _asking_ironic(self, error):
        """Yields whether this is a retry. Work that goes on clears the host's error."""
        try:
            yield self._has(error)
        except BusyError:
            if error != "detach error" or self._has(error):
                self._clear_error()
            raise _EndError(Next.SOON) from None
        except FailedError as failure:
            self.status |= {"operationalStatus": "error", "errorType": error, "errorMessage": str(failure)}
            self.status["errorCount"] += 1
            raise _EndError(Next.AFTER_BACKING_OFF) from None

    def _begin_deletion(self):
        if "deletionTimestamp" not in self.metadata or self.state == "deleting":
            return
        if self.status["operationalStatus"] == "detached" or self.state in ("", "registering"):
            self._enter("deleting")
        elif self.state in ("provisioning", "provisioned"):
            self._enter("deprovisioning")
        elif self.state in ("deprovisioning", _POWERING_OFF):
            return
        else:
            self._enter(_POWERING_OFF)
        raise _EndError(Next.AT_ONCE)

    def _detach(self):
        if _DETACHED in self.annotations and self.state != "deleting":
            at_rest = self.state in ("available", "provisioned", "externally provisioned")
            if at_rest or json.loads(self.annotations[_DETACHED] or "{}").get("force"):
                with self._asking_ironic("detach error"):
                    self.node.delete(force=not at_rest)
                self.status["operationalStatus"] = "detached"
                raise _EndError(Next.AT_LEISURE)
        if self.status["operationalStatus"] == "detached":
            self.status["operationalStatus"] = "error" if "errorType" in self.status else "OK"
            raise _EndError(Next.AT_ONCE)

    def _register(self):
        if self.state in ("", "deleting"):
            return
        name, namespace, version = (
            self.login["metadata"][key] for key in ("name", "namespace", "resourceVersion")
        )
        login = {"credentials": {"name": name, "namespace": namespace}, "credentialsVersion": version}
        unproven = self._has("registration error") or self.status.get("goodCredentials") != login
        if unproven:
            self._time_start("registering")
        changed, self.status["triedCredentials"] = self.status.get("triedCredentials") != login, login
        network = (name := self.spec.get("preprovisioningNetworkDataName")) and self._secret(name)
        with self._asking_ironic("registration error") as retry:
            try:
                self.node.register(
                    {key: secret_text(self.login, key) for key in ("username", "password")},
                    network and json.loads(secret_text(network, "networkData")),
                    login_changed=changed,
                    retry=retry,
                )
            except BusyError:
                self._note_id()
                raise
        self._note_id()
        hints = self.spec.get("rootDeviceHints", {"deviceName": "/dev/sda"})
        if self.provisioning.get("rootDeviceHints") != hints:
            self.provisioning["rootDeviceHints"], self.status["hardwareProfile"] = hints, "unknown"
            raise _EndError(Next.AT_ONCE)
        if unproven:
            self.status["goodCredentials"] = login
            self._clear_error()
        if (self.state != "registering" and self._time_end("registering")) or unproven:
            raise _EndError(Next.AT_ONCE)

    def _note_id(self):
        if self.node.now and self.provisioning["ID"] != self.node["uuid"]:
            self.provisioning["ID"] = self.node["uuid"]
            if self.state == "preparing":
                self._forget_settings()

    def _forget_settings(self):
        self.provisioning.pop("rootDeviceHints", None)
        self.provisioning.get("raid", {}).pop(SOFTWARE, None)

    def _new(self):
        self._enter("registering")

    def _registering(self):
        if self.spec.get("externallyProvisioned"):
            self._complete("externally provisioned")
        else:
            self._complete("preparing" if self.spec.get("inspectionMode") == "disabled" else "inspecting")

    def _inspecting(self):
        again = self.annotations.get(_INSPECT, "disabled") != "disabled"
        with self._asking_ironic("inspection error") as retry:
            try:
                inventory = self.node.inspect(again=again, retry=retry)
            except BusyError as busy:
                if busy.accepted and again:
                    self._update(
                        annotations={key: value for key, value in self.annotations.items() if key != _INSPECT}
                    )
                raise
        self._clear_error()
        self.status["hardware"] = {
            "nics": [{"name": each["name"], "mac": each["mac_address"]} for each in inventory["interfaces"]]
        }
        self._complete("preparing")

    def _wanted_raid(self):
        """No `raid` means no software volumes, once there has been any."""
        asked = {key: volumes for key, volumes in self.spec.get("raid", {}).items() if volumes is not None}
        assert _HARDWARE not in asked, "sushy-tools' fake machines have no RAID controller"
        return asked or ({SOFTWARE: []} if "raid" in self.provisioning else None)

    def _preparing(self):
        wanted, built = self._wanted_raid(), self.provisioning.get("raid")
        with self._asking_ironic("preparation error") as retry:
            unprepared = retry or wanted != built
            try:
                self.node.prepare(
                    dig(wanted, SOFTWARE),
                    None if retry else dig(built, SOFTWARE),
                    self.firmware.steps(),
                    unprepared=unprepared,
                    retry=retry,
                )
            except BusyError as busy:
                if busy.accepted:
                    self.provisioning |= {"raid": wanted} if wanted else {}
                    self.firmware.begun()
                elif retry:
                    raise _EndError(Next.SOON) from None
                raise
        if wanted:
            self.provisioning["raid"] = wanted
        self._clear_error()
        self._complete("available")

    def _available(self):
        if self.spec.get("externallyProvisioned"):
            self._forget_settings()
            return self._enter("externally provisioned")
        if self.annotations.get(_INSPECT, "disabled") != "disabled":
            return self._enter("inspecting")
        if self._wanted_raid() != self.provisioning.get("raid") or self.firmware.steps():
            return self._enter("preparing")
        if self.spec["online"] and "image" in self.spec:
            self._clear_error()
            return self._enter("provisioning")
        return self._hold_power()

    def _image_withdrawn(self):
        wanted = dig(self.spec, "image", "url")
        return not wanted or dig(self.provisioning, "image", "url") not in (None, "", wanted)

    def _provisioning(self):
        if "errorType" in self.status or self._image_withdrawn():
            return self._enter("deprovisioning")
        with self._asking_ironic("provisioning error"):
            self.node.provision()
        self.provisioning["image"] = self.spec["image"]
        return self._complete("provisioned")

    def _provisioned(self):
        return self._enter("deprovisioning") if self._image_withdrawn() else self._steady()

    def _adopt(self):
        with self._asking_ironic("provisioned registration error") as retry:
            self.node.adopt(deprovisioning=self.state == "deprovisioning", retry=retry)

    def _steady(self):
        self._adopt()
        return self._hold_power()

    def _hold_power(self):
        seen = {"power on": True, "power off": False}.get(self.node["power_state"], self.status["poweredOn"])
        if seen != self.status["poweredOn"]:
            self.status["poweredOn"] = seen
            if self._has("power management error"):
                self._clear_error()
            return Next.AT_ONCE
        runs = self.state != "available"
        if not seen and _REBOOT in self.annotations:
            self._update(
                annotations={key: value for key, value in self.annotations.items() if key != _REBOOT}
            )
            return Next.AT_ONCE
        if self.status["operationalStatus"] == "servicing":
            return self._service()
        if runs and not seen and self.spec["online"] and self.firmware.steps(by_policy=True):
            self.status["operationalStatus"] = "servicing"
            return Next.AT_ONCE
        if seen != (wanted := self.spec["online"] and not (runs and _REBOOT in self.annotations)):
            with self._asking_ironic("power management error") as retry:
                self.node.power(on=wanted, hard=self.status["errorCount"] > 0, retry=retry)
        return Next.AT_LEISURE

    def _service(self):
        with self._asking_ironic("servicing error"):
            try:
                self.node.service(self.firmware.steps(by_policy=True))
            except BusyError as busy:
                if busy.accepted:
                    self.firmware.begun()
                raise _EndError(Next.SOON) from None
        self._clear_error()
        return Next.AT_ONCE

    def _deprovisioning(self):
        if dig(self.provisioning, "image", "url"):
            self._adopt()
        with self._asking_ironic("provisioning error") as retry:
            self.node.deprovision(retry=retry)
        self.provisioning["image"] = {"url": ""}
        self._forget_settings()
        self._complete(_POWERING_OFF if "deletionTimestamp" in self.metadata else "available")

    def _power_off(self):
        if not self.spec.get("disablePowerOff"):
            with self._asking_ironic("power management error") as retry:
                self.node.power(on=False, hard=True, retry=retry)
        self.status["poweredOn"] = False
        self._complete("deleting")

    def _deleting(self):
        try:
            self.node.delete()
        except BusyError:
            return Next.SOON
        if self.login:
            self.api.patch(Ref.of(self.login), {"metadata": {"finalizers": None}}, manager=MANAGER)
        self._update(finalizers=[each for each in self.metadata["finalizers"] if each != _FINALIZER])
        return Next.AT_LEISURE
