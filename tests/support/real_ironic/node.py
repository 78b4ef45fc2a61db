"""The calls to Ironic that Bare Metal Operator v0.13.2 makes for one host, after its pkg/provisioner/ironic.

It knows Redfish with network boot, a whole-disk image and software RAID, and sends no config drive. An operation
returns once it is complete. Until then each call takes one step, and raises `BusyError`.
"""

from urllib.parse import urlsplit

SOFTWARE = "softwareRAIDVolumes"
_FIELDS = (
    "uuid,name,provision_state,target_provision_state,power_state,target_power_state,last_error,maintenance,fault,"
    "driver_info,disable_power_off,automated_clean,network_data,instance_uuid,instance_info,raid_interface"
)


class BusyError(Exception):
    def __init__(self, *, accepted=False):
        self.accepted = accepted
        """Whether Ironic has just taken up the work itself."""


class FailedError(Exception):
    """Becomes the host's `errorMessage`."""


class TransientError(Exception):
    """The operator only logs these, and writes no status."""


class Node:
    def __init__(self, ironic, host):
        self._ironic, self._host, self._spec = ironic, host, host["spec"]
        self._name = "{namespace}~{name}".format(**host["metadata"])
        known = host["status"]["provisioning"]["ID"]
        self.now = self._find(known) if known else None

    def __getitem__(self, field):
        if self.now is None:
            raise TransientError("the host is not registered")
        return self.now[field]

    @property
    def state(self):
        return self["provision_state"]

    def _find(self, identity):
        answer = self._ironic.get(f"nodes/{identity}", params={"fields": _FIELDS})
        return None if answer.status_code == 404 else answer.raise_for_status().json()

    def _call(self, method, path, body=None):
        answer = self._ironic.request(method, path, json=body)
        if answer.status_code == 409:
            raise BusyError
        if not answer.is_success:
            raise TransientError(f"{method} {path}: {answer.text}")
        return answer.json() if answer.content else None

    def _on_node(self, method, path="", body=None):
        return self._call(method, f"nodes/{self['uuid']}{path}", body)

    def _update(self, **fields):
        changes = [
            {"op": "remove" if value is None else "add", "path": f"/{key}", "value": value}
            for key, value in fields.items()
            if self[key] != value
        ]
        if changes:
            self.now = self._on_node("PATCH", body=changes)
        return bool(changes)

    def _maintenance(self, wanted):
        self._on_node(
            "PUT" if wanted else "DELETE", "/maintenance", {"reason": "deletion"} if wanted else None
        )
        raise BusyError

    def _move(self, target, **more):
        if self["fault"]:
            raise BusyError
        if self["maintenance"]:
            self._maintenance(False)
        self._on_node("PUT", "/states/provision", {"target": target, **more})
        raise BusyError(accepted=target in ("inspect", "clean", "service"))

    def _leave_failed_cleaning(self):
        if self["maintenance"]:
            self._maintenance(False)
        self._move("manage")

    def _cleans(self):
        return self._spec.get("automatedCleaningMode") != "disabled"

    def register(self, login, network_data, *, login_changed, retry):
        bmc, stays_on = self._spec["bmc"], self._spec.get("disablePowerOff", False)
        address = urlsplit(bmc["address"])
        driver_info = {
            "redfish_address": f"{address.scheme.partition('+')[2] or 'https'}://{address.netloc}",
            "redfish_system_id": address.path,
            "redfish_username": login["username"],
            "redfish_password": login["password"],
        } | ({"redfish_verify_ca": False} if bmc.get("disableCertificateVerification") else {})
        self.now = self.now or self._find(self._name)
        if self.now is None:
            self._enrol(driver_info, stays_on)
        else:
            moved = self["driver_info"]["redfish_address"] != driver_info["redfish_address"]
            self._update(
                disable_power_off=stays_on, **{"driver_info": driver_info} if login_changed or moved else {}
            )
        if network_data:
            self._update(network_data=network_data)
        if self.state == "enroll":
            if self["last_error"] and not (login_changed or retry):
                raise FailedError(self["last_error"])
            self._move("manage")
        if self.state == "verifying":
            raise BusyError
        if self.state not in ("cleaning", "clean wait", "deploying", "wait call-back", "inspecting"):
            self._update(automated_clean=self._cleans())

    def _enrol(self, driver_info, stays_on):
        mac = self._spec["bootMACAddress"]
        if self._call("GET", f"ports?address={mac}")["ports"]:
            raise FailedError(f"MAC address {mac} conflicts with an existing node")
        node = {
            "name": self._name,
            "driver": "redfish",
            "driver_info": driver_info,
            "boot_interface": "ipxe",
            "firmware_interface": "redfish",
            "inspect_interface": "agent",
            "raid_interface": "redfish",
            "disable_power_off": stays_on,
            "properties": {"capabilities": "boot_mode:uefi", "cpu_arch": "x86_64"},
        }
        self.now = self._call("POST", "nodes", node)
        self._call("POST", "ports", {"node_uuid": self["uuid"], "address": mac, "pxe_enabled": True})

    def inspect(self, *, again, retry):
        """The inventory."""
        match self.state:
            case "available":
                self._move("manage")
            case "inspecting" | "inspect wait":
                raise BusyError
            case "inspect failed" if not (retry or "aborted" in self["last_error"]):
                raise FailedError(self["last_error"])
            case "inspect failed":
                self._move("inspect")
            case "manageable":
                answer = self._ironic.get(f"nodes/{self['uuid']}/inventory")
                if again or answer.status_code == 404:
                    self._move("inspect")
                return answer.raise_for_status().json()["inventory"]
        raise TransientError(f"cannot inspect from {self.state}")

    def prepare(self, wanted, built, firmware_steps, *, unprepared, retry):
        """`wanted` and `built` are lists of software volumes. None asks for nothing."""
        steps = []
        if unprepared and wanted is not None and wanted != (built or []):
            steps = [("raid", "delete_configuration"), ("deploy", "erase_devices_metadata")]
            steps += [("raid", "create_configuration")] if wanted else []
        steps = [*({"interface": kind, "step": step} for kind, step in steps), *firmware_steps]
        match self.state:
            case "available" if steps:
                self._move("manage")
            case "manageable":
                if unprepared and wanted:
                    disks = [
                        {
                            "size_gb": each.get("sizeGibibytes") or "MAX",
                            "raid_level": each["level"],
                            "controller": "software",
                        }
                        for each in wanted
                    ]
                    self._update(raid_interface="agent")
                    self._on_node("PUT", "/states/raid", {"logical_disks": disks})
                if steps:
                    self._move("clean", clean_steps=steps)
            case "available":
                pass
            case "clean failed" if retry:
                self._leave_failed_cleaning()
            case "clean failed":
                raise FailedError(self["last_error"])
            case "cleaning" | "clean wait":
                raise BusyError
            case _:
                raise TransientError(f"cannot prepare from {self.state}")

    def report(self, path):
        return self._on_node("GET", f"/{path}" + "?detail=true" * (path == "bios"))[path]

    def service(self, steps):
        match self.state:
            case "active" if steps:
                self._move("service", service_steps=steps)
            case "servicing" | "service wait":
                raise BusyError
            case "service failed":
                raise FailedError(self["last_error"])

    def provision(self):
        image = self._spec["image"]
        match self.state:
            case "active":
                return
            case "manageable":
                self._move("provide")
            case "clean failed":
                self._leave_failed_cleaning()
            case "deploy failed" if self["instance_info"].get("image_source") == image["url"]:
                raise FailedError(f"Image provisioning failed: {self['last_error']}")
            case "available" | "deploy failed":
                instance = {
                    "capabilities": {},
                    "root_device": {"wwn": f"s== {self._spec['rootDeviceHints']['wwn']}"},
                    "image_source": image["url"],
                    "image_checksum": image["checksum"],
                    "image_disk_format": image["format"],
                }
                self._update(instance_uuid=self._host["metadata"]["uid"], instance_info=instance)
                checks = self._on_node("GET", "/validate")
                if reasons := [
                    checks[each]["reason"] for each in ("boot", "deploy") if not checks[each]["result"]
                ]:
                    raise FailedError("; ".join(reasons))
                self._move("active")
        raise BusyError

    def adopt(self, *, deprovisioning, retry):
        match self.state:
            case "enroll" | "verifying":
                raise TransientError(f"cannot adopt from {self.state}")
            case "manageable" if not deprovisioning:
                self._move("adopt")
            case "adopting":
                raise BusyError
            case "adopt failed" if retry:
                self._move("adopt")
            case "adopt failed":
                raise FailedError(f"Host adoption failed: {self['last_error']}")
            case "active" if self["maintenance"] and not self["fault"]:
                self._maintenance(False)

    def deprovision(self, *, retry):
        match self.state:
            case "available":
                return
            case "error" | "clean failed" if not retry:
                raise FailedError(self["last_error"])
            case "clean failed":
                self._leave_failed_cleaning()
            case "manageable":
                self._move("provide")
            case "error" | "active" | "deploy failed" | "wait call-back":
                self._update(automated_clean=self._cleans())
                self._move("deleted")
        raise BusyError

    def delete(self, *, force=False):
        """Also how a host is detached."""
        if self.now is None:
            return
        match self.state:
            case "inspect wait" | "clean wait" | "wait call-back" if force:
                self._move("abort")
            case "inspect wait" | "clean wait" | "wait call-back":
                raise BusyError
            case "verifying" | "deploying" | "cleaning" | "inspecting" | "deleting":
                raise BusyError
            case "available" | "manageable":
                self._update(instance_uuid=None)
            case state if state != "enroll" and not self["maintenance"]:
                self._maintenance(True)
        self._on_node("DELETE")
        raise BusyError

    def power(self, *, on, hard=False, retry):
        if not on and (self.state == "inspect wait" or (self.state == "clean wait" and not self._cleans())):
            self._move("abort")
        if not on and self.state == "inspect failed" and self["target_provision_state"]:
            self._move("manage")
        if self["power_state"] == ("power on" if on else "power off"):
            return
        if self["target_power_state"]:
            raise BusyError
        if self["last_error"] and not retry and (on or "aborted" not in self["last_error"]):
            raise FailedError(self["last_error"])
        if not self["target_provision_state"]:
            off = "rebooting" if self["disable_power_off"] else "power off"
            soft = {"target": f"soft {off}", "timeout": 180}
            self._on_node(
                "PUT", "/states/power", {"target": "power on" if on else off} if on or hard or retry else soft
            )
        raise BusyError
