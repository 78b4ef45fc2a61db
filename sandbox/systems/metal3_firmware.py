"""The Bare Metal Operator's two controllers for firmware, after v0.13.2, and the machines' own BIOS.

Every Redfish machine starts with `_BIOS`, and version 1.0 of `bios` and `bmc`. A file's version is the last number
in its URL. The fault of `Firmware/<name>` stalls or fails the work on it.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path

from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import Kind, Object, Ref, annotation, condition, dig
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import System

_VERSION = "metal3.io/v1alpha1"
_HOST = Kind(_VERSION, "BareMetalHost")
_SETTINGS, _COMPONENTS = Kind(_VERSION, "HostFirmwareSettings"), Kind(_VERSION, "HostFirmwareComponents")
_POLICY, _SCHEMA = Kind(_VERSION, "HostUpdatePolicy"), Kind(_VERSION, "FirmwareSchema")
FIRMWARE_KINDS = (
    Served(_SETTINGS, "hostfirmwaresettings"),
    Served(_COMPONENTS, "hostfirmwarecomponents"),
    Served(_POLICY, "hostupdatepolicies", status=False),
    Served(_SCHEMA, "firmwareschemas", status=False),
)
_SWITCH = {"attribute_type": "Enumeration", "allowable_values": ["Enabled", "Disabled"]}
_BIOS: dict[str, tuple[str, Object]] = {
    "ProcTurboMode": ("Enabled", _SWITCH),
    "SriovGlobalEnable": ("Disabled", _SWITCH),
    "SecureBootStatus": ("Disabled", _SWITCH | {"read_only": True}),
    "AcPwrRcvryUserDelay": ("60", {"attribute_type": "Integer", "lower_bound": 60, "upper_bound": 600}),
    "AssetTag": ("", {"attribute_type": "String", "min_length": 0, "max_length": 10}),
}


def _file(cluster: ControlPlane, name: str) -> Path:
    return cluster.folder / f"{name}.firmware"


def machine(cluster: ControlPlane, name: str) -> dict[str, dict[str, str]]:
    """Its `settings` and `versions`."""
    if _file(cluster, name).exists():
        return dict(json.loads(_file(cluster, name).read_text()))
    settings = {key: value for key, (value, _) in _BIOS.items()}
    return {"settings": settings, "versions": {"bios": "1.0", "bmc": "1.0"}}


def change(cluster: ControlPlane, name: str, part: str, values: dict[str, str]) -> None:
    now, draft = machine(cluster, name), _file(cluster, f"{name}.draft")
    draft.write_text(json.dumps(now | {part: now[part] | values}))
    draft.replace(_file(cluster, name))


def _is_redfish(host: Object) -> bool:
    return not host["spec"]["bmc"]["address"].startswith(("ipmi:", "libvirt:"))


@contextmanager
def _unless_changed() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status == HTTPStatus.CONFLICT:
            raise Pending("it has changed again") from None
        raise


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Firmware:
    """What the controller of hosts does with one host's firmware."""

    def __init__(self, sim: Simulator, host: Object) -> None:
        self.sim, self.host, self.name = sim, host, host["metadata"]["name"]

    def _get(self, kind: Kind) -> Object | None:
        return self.sim.api.get(kind.ref(self.name, self.host["metadata"]["namespace"]))

    def claim_objects(self) -> None:
        """Make those that are missing, and own them all."""
        blanks: dict[Kind, Object | None] = {_SETTINGS: {"settings": {}}, _POLICY: None}
        blanks[_COMPONENTS] = {"updates": []} if _is_redfish(self.host) else None
        owner = {
            "apiVersion": _VERSION,
            "kind": _HOST.kind,
            "name": self.name,
            "uid": self.host["metadata"]["uid"],
        }
        for kind, spec in blanks.items():
            if found := self._get(kind):
                if owner not in dig(found, "metadata", "ownerReferences", default=[]):
                    self.sim.patch(found, {"metadata": {"ownerReferences": [owner]}})
            elif spec:
                blank = kind.new(self.name, self.host["metadata"]["namespace"], spec=spec)
                blank["metadata"]["resourceVersion"] = "1"  # A conflict, should it exist by now.
                with _unless_changed():
                    self.sim.apply(blank, self.host)

    def due(self, *, by_policy: bool = False) -> list[Object]:
        """The objects with valid changes. One whose conditions are for another generation holds the host up."""
        policy = dig(self._get(_POLICY), "spec", default={}) if by_policy else {}
        kinds = {"firmwareSettings": _SETTINGS, "firmwareUpdates": _COMPONENTS}
        found = []
        for key, kind in kinds.items():
            obj = self._get(kind) if not by_policy or policy.get(key) == "onReboot" else None
            if obj and (changed := condition(obj, "ChangeDetected")):
                if changed["observedGeneration"] != obj["metadata"]["generation"]:
                    raise Pending(f"{kind.kind} is not ready yet")
                found += [obj] * (changed["status"] == condition(obj, "Valid")["status"] == "True")
        return found

    def steps(self, due: list[Object]) -> dict[str, dict[str, str]]:
        """By part of the machine, what Ironic is asked to change."""
        found: dict[str, dict[str, str]] = {"settings": {}, "versions": {}}
        for obj in due:
            for name, value in dig(obj, "spec", "settings", default={}).items():
                if str(value) != machine(self.sim.cluster, self.name)["settings"][name]:
                    found["settings"][name] = str(value)
            for update in dig(obj, "spec", "updates", default=[]):
                if update not in dig(obj, "status", "updates", default=[]):
                    found["versions"][update["component"]] = re.findall(r"\d+(?:\.\d+)+", update["url"])[-1]
        return {part: values for part, values in found.items() if values}

    def forget_updates(self, due: list[Object]) -> None:
        """After a failure, while the change is still reported as detected."""
        for obj in due:
            if obj["kind"] == _COMPONENTS.kind and dig(obj, "status", "updates"):
                self.sim.set_status(obj, updates=None)

    def apply(self, due: list[Object]) -> None:
        for part, values in self.steps(due).items():
            change(self.sim.cluster, self.name, part, values)
            self.sim.cluster.record(self.name, "BIOS set" if part == "settings" else "flashed")
        for obj in due:
            if obj["kind"] == _COMPONENTS.kind:
                self.sim.set_status(obj, updates=obj["spec"]["updates"] or None)


def _readable(sim: Simulator, seen: Object) -> tuple[Object, Object] | None:
    """The object as it is now and its host, once Ironic has verified that. Nothing ends the wait for a held host."""
    obj, host = sim.api.get(Ref.of(seen)), sim.api.get(Ref.of(seen)._replace(kind=_HOST.kind))
    holds = (annotation(host, f"baremetalhost.metal3.io/{key}") for key in ("detached", "paused"))
    if not (obj and host and dig(host, "status", "goodCredentials")) or any(
        each is not None for each in holds
    ):
        return None
    return obj, host


def _save(sim: Simulator, obj: Object, status: Object, *, changed: bool, valid: bool) -> None:
    conditions = [
        status_condition(obj, "ChangeDetected", changed, "Success"),
        status_condition(obj, "Valid", valid, "Success" if valid else "ConfigurationError"),
    ]
    # The controller of settings overlooks a new generation.
    keys = ["status", *["observedGeneration"] * (obj["kind"] == _COMPONENTS.kind)]
    is_same = all(condition(obj, each["type"]).get(key) == each[key] for each in conditions for key in keys)
    if not is_same or any(dig(obj, "status", key) != value for key, value in status.items()):
        version = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        changes = {"metadata": version, "status": status | {"conditions": conditions, "lastUpdated": _now()}}
        with _unless_changed():
            sim.api.patch(Ref.of(obj), changes, status=True, manager="simulator")
    if changed and valid:
        raise Pending("it looks again sooner while there is a change")


def _is_valid(name: str, value: str) -> bool:
    rule = _BIOS.get(name, ("", {"read_only": True}))[1]
    if "lower_bound" in rule:
        return value.isdecimal() and rule["lower_bound"] <= int(value) <= rule["upper_bound"]
    fits = value in rule.get("allowable_values", [value]) and len(value) <= rule.get("max_length", 99)
    return fits and not rule.get("read_only")


def read_settings(sim: Simulator, seen: Object) -> None:
    if not (found := _readable(sim, seen)):
        return
    obj, host = found
    name, namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
    reported = machine(sim.cluster, name)["settings"] if _is_redfish(host) else {}
    if not dig(obj, "status", "schema"):
        sim.apply(
            _SCHEMA.new(
                "schema-1", namespace, spec={"schema": {key: rule for key, (_, rule) in _BIOS.items()}}
            )
        )
    wanted = {key: str(value) for key, value in dig(obj, "spec", "settings", default={}).items()}
    changed = not wanted.items() <= reported.items()
    valid = not changed or all(key in reported and _is_valid(key, value) for key, value in wanted.items())
    status = {"settings": reported, "schema": {"name": "schema-1", "namespace": namespace}}
    _save(sim, obj, status, changed=changed, valid=valid)


def read_components(sim: Simulator, seen: Object) -> None:
    if not (found := _readable(sim, seen)):
        return
    obj, versions = found[0], machine(sim.cluster, seen["metadata"]["name"])["versions"]
    components = [
        {"component": name, "initialVersion": "1.0", "currentVersion": version}
        for name, version in versions.items()
    ]
    changed = obj["spec"]["updates"] != dig(obj, "status", "updates", default=[])
    _save(sim, obj, {"components": components}, changed=changed, valid=True)


SYSTEM = System(controllers={_SETTINGS: read_settings, _COMPONENTS: read_components})
