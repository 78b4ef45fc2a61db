"""One server, and every rule about it that needs no cluster."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    NonNegativeInt,
    field_validator,
    model_validator,
)

from metalfleet.base.model import Model, Problem, nearest
from metalfleet.components.bare_metal.hosts.bmc import Bmc
from metalfleet.components.bare_metal.hosts.disks import Image, ImageUrl, Raid, RootDeviceHints
from metalfleet.components.bare_metal.hosts.firmware.args import Firmware
from metalfleet.components.bare_metal.hosts.macs import Mac
from metalfleet.components.bare_metal.hosts.network_data import NetworkData
from metalfleet.components.common.fields import DnsName, Labels, Name, Secret, Values, reserved

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}")


def _not_a_uuid(name: str) -> str:
    if _UUID.fullmatch(name):
        raise ValueError(f"{name!r} is a UUID, which Ironic would take for a node's ID; choose another name")
    return name


HostName = Annotated[DnsName, AfterValidator(_not_a_uuid)]

_STATE = (
    "is required, for the host or in hostDefaults: `new` lets inspection reboot the server, "
    "and `running` leaves it as it is"
)
_OWN_SETTING = (
    "architecture bmc bootMACAddress bootMode description disablePowerOff image networkData online raid "
    "rootDeviceHints userData"
)
_RESERVED = {
    **{key: f"set the host's own {key}" for key in _OWN_SETTING.split()},
    **dict.fromkeys(("consumerRef", "customDeploy", "metaData"), "Cluster API writes it on claiming a host"),
    "automatedCleaningMode": "use cleaning",
    "externallyProvisioned": "use state: running",
    "preprovisioningNetworkDataName": "use networkData",
    "firmware": "no BMC driver accepts it any more; use the host's own firmware.settings",
}


class Host(Model):
    """A server to enrol as a BareMetalHost."""

    name: HostName
    state: Literal["new", "running"]
    """Inspection reboots a `new` server. A `running` one stays detached: it is never inspected, powered or claimed."""
    bmc: Bmc
    boot_mac_address: Mac | None = Field(None, alias="bootMACAddress")
    """The interface that the host boots from, never the BMC's own."""
    boot_mode: Literal["UEFI", "UEFISecureBoot", "legacy"] | None = None
    architecture: str | None = None
    description: str | None = None
    root_device_hints: RootDeviceHints | None = None
    raid: Raid | None = None
    labels: Labels = Field(default_factory=dict)
    network_data: NetworkData | None = None
    image: Image | None = None
    user_data: Secret | None = None
    cleaning: bool = False
    """Consent to wipe every disk before its first image and on each deprovisioning, also for Cluster API."""
    online: bool | None = None
    """Hold an unclaimed host on or off. Unset, it is held as it was last told, and at first on."""
    attach: bool = False
    """Consent to attach a host that is or was `running`. The operator then holds its power on."""
    disable_power_off: bool = False
    inspection: NonNegativeInt = 0
    """Raise it to inspect the host again."""
    firmware: Firmware | None = None
    maintenance: bool = False
    """Drain it, keep Cluster API from claiming it, and leave its power alone. See [hardware](hardware.md)."""
    reboot: NonNegativeInt = 0
    """Raise it to drain and reboot the host once."""
    allow_quorum_loss: bool = False
    """Consent to maintenance, a reboot or servicing that costs its cluster the quorum of etcd."""
    on_remove: Literal["detach", "deprovision"] = "detach"
    node_of: Name | None = None
    """The cluster of the stack that it is a node of. A [rollout](rollouts.md) drains it, and waits for its Node."""
    kubernetes_node: DnsName | None = None
    """The name of its Node, if that is not the host's."""
    adopt: bool = False
    """Take over a BareMetalHost of this name that exists already."""
    replaces_mac: Mac | None = Field(None, alias="replacesMAC")
    """Consent to a new board: the boot MAC address of the old one."""
    renamed_from: HostName | None = None
    """Consent to a new name: the old one."""
    reimage: ImageUrl | None = None
    """Consent to overwrite the disk: the URL of the image that is on it now."""
    spec: Values = Field(default_factory=dict)
    """Other fields of the BareMetalHost's spec."""

    @model_validator(mode="wrap")
    @classmethod
    def _state_asked_for(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        """Turns an absent state into null, which gets an explanation and not just "is required"."""
        absent = isinstance(data, Mapping) and "state" not in data
        return handler({**data, "state": None} if absent else data)

    @field_validator("state", mode="before")
    @classmethod
    def _stated(cls, state: Any) -> Any:
        if state is None:
            raise ValueError(_STATE)
        return state

    @field_validator("reboot", mode="before")
    @classmethod
    def _counted(cls, reboot: Any) -> Any:
        if isinstance(reboot, bool):
            raise ValueError("is a count; set it to 1, and raise it for each further reboot")
        return reboot

    @property
    def is_serviced(self) -> bool:
        """Whether it may be shut down for its firmware while it is in use."""
        return bool(self.firmware and not self.firmware.is_empty and self.firmware.servicing == "reboot")

    def network_data_json(self) -> str | None:
        """The text of OpenStack's network_data.json, if the host has a network that is not NMState."""
        if self.network_data is None or self.network_data.nmstate:
            return None
        return json.dumps(self.network_data.document(self.boot_mac_address), sort_keys=True)

    def problems(self) -> Iterator[Problem]:
        yield from self.driver_problems()
        if self.network_data and self.boot_mac_address:
            yield from (
                each.under("networkData") for each in self.network_data.misfits(self.boot_mac_address)
            )
        yield from self._running_problems() if self.state == "running" else self._disk_problems()
        if self.disable_power_off and self.online is False:
            yield Problem("online", "cannot be false with disablePowerOff")
        if self.disable_power_off and self.is_serviced:
            yield Problem("firmware.servicing", "takes a shutdown; say `defer`, or remove disablePowerOff")
        if self.kubernetes_node and not self.node_of:
            yield Problem("kubernetesNode", "has no effect without `nodeOf`; name the cluster too")
        if self.renamed_from == self.name:
            yield Problem("renamedFrom", "is the host's present name; give the old one")
        if self.replaces_mac and self.replaces_mac == self.boot_mac_address:
            yield Problem("replacesMAC", "is the same as bootMACAddress; give the old board's address")
        if self.spec:
            yield from self._spec_problems()

    def driver_problems(self) -> Iterator[Problem]:
        """What the BMC's driver cannot do, or cannot do without the boot MAC address."""
        endpoint = self.bmc.endpoint
        if not endpoint.driver.redfish:
            lacks = f"is more than {endpoint.scheme} can set up; use a Redfish address for the BMC"
            if self.boot_mode == "UEFISecureBoot":
                yield Problem("bootMode", f"secure boot {lacks}")
            if self.raid and self.raid.hardware_raid_volumes:
                yield Problem("raid.hardwareRAIDVolumes", f"hardware RAID {lacks}")
            if self.firmware and not self.firmware.is_empty:
                yield Problem("firmware", f"a BIOS setting or update {lacks}")
        if self.boot_mac_address:
            return
        if endpoint.driver.needs_mac:
            yield Problem("bootMACAddress", f"is required with a {endpoint.scheme} BMC")
        elif self.state == "running" or self.spec.get("inspectionMode") == "disabled":
            yield Problem("bootMACAddress", "is required for a host that is not inspected")
        elif self.network_data and (key := self.network_data.needs_boot_mac):
            yield Problem("bootMACAddress", f"is required, to say which interface networkData.{key} is for")

    def _running_problems(self) -> Iterator[Problem]:
        disturbs = {
            "image": self.image is not None,
            "reimage": self.reimage is not None,
            "userData": self.user_data is not None,
            "raid": self.raid is not None,
            "cleaning": self.cleaning,
            "online": self.online is False,
            "inspection": self.inspection > 0,
            "onRemove": self.on_remove == "deprovision",
            "spec.inspectionMode": self.spec.get("inspectionMode") == "agent",
        }
        for key, present in disturbs.items():
            if present:
                yield Problem(key, "would disturb a running server; remove it, or say state: new")
        has_firmware = self.firmware is not None and not self.firmware.is_empty
        for key, present in {"firmware": has_firmware, "reboot": self.reboot}.items():
            if present and not self.attach:
                yield Problem(
                    key, "cannot reach a running server that is detached; remove it, or set attach: true"
                )
        if self.firmware and has_firmware and self.firmware.servicing == "defer":
            yield Problem("firmware.servicing", "would wait for ever on a running server; say `reboot`")

    def _disk_problems(self) -> Iterator[Problem]:
        if self.raid is not None and not self.cleaning:
            yield Problem("raid", "erases the disks, even as an empty list; consent with cleaning: true")
        writes = self.image is not None and self.image.format != "live-iso"
        if writes and (self.root_device_hints is None or self.root_device_hints.empty):
            yield Problem(
                "rootDeviceHints",
                "is required with an image, which would otherwise overwrite whichever disk is /dev/sda; "
                "give wwn, serialNumber or deviceName",
            )

    def _spec_problems(self) -> Iterator[Problem]:
        # By key alone, so that an empty `raid: {hardwareRAIDVolumes: []}` is caught too.
        yield from reserved("spec", dict.fromkeys(self.spec), _RESERVED)
        mode = self.spec.get("inspectionMode", "agent")
        if mode == "fast":
            yield Problem("spec.inspectionMode", "`fast` is not supported; use `agent` or `disabled`")
        elif mode not in ("agent", "disabled"):
            yield Problem("spec.inspectionMode", f"is unknown; {nearest(str(mode), ('agent', 'disabled'))}")
        elif mode == "disabled" and self.inspection:
            yield Problem("inspection", "has no effect while spec.inspectionMode is disabled")
