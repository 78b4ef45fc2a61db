"""A host's disks: which one is the root, how they form RAID volumes, and the image to write."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from metalfleet.base.model import Model, Problem
from metalfleet.components.common.fields import matching, url

_Hint = Annotated[str, Field(min_length=1)]
_DeviceName = Annotated[
    str,
    matching(
        r"/dev/(disk/by-path/)?[^/]+",
        "a device in /dev/ or /dev/disk/by-path/; to name a disk by its ID, use wwn or serialNumber",
    ),
]


class RootDeviceHints(Model):
    """Picks a disk. It must match every hint."""

    device_name: _DeviceName | None = None
    hctl: _Hint | None = None
    model: _Hint | None = None
    vendor: _Hint | None = None
    serial_number: _Hint | None = None
    wwn: _Hint | None = None
    wwn_with_extension: _Hint | None = None
    wwn_vendor_extension: _Hint | None = None
    min_size_gigabytes: NonNegativeInt | None = None
    rotational: bool | None = None

    @property
    def empty(self) -> bool:
        """Whether the operator would see no hint; it drops a size of 0."""
        return self.rotational is None and not any(vars(self).values())


def _level(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _level_schema(*levels: str) -> Any:
    numbers = [int(level) for level in levels if level.isdigit()]
    return BeforeValidator(_level, json_schema_input_type=Literal[(*levels, *numbers)])


_HardwareLevel = Annotated[
    Literal["0", "1", "2", "5", "6", "1+0", "5+0", "6+0"],
    _level_schema("0", "1", "2", "5", "6", "1+0", "5+0", "6+0"),
]
_SoftwareLevel = Annotated[Literal["0", "1", "1+0"], _level_schema("0", "1", "1+0")]


class HardwareVolume(Model):
    level: _HardwareLevel
    name: Annotated[str, Field(max_length=64)] | None = None
    size_gibibytes: NonNegativeInt | None = None
    rotational: bool | None = None
    number_of_physical_disks: PositiveInt | None = None
    controller: str | None = None
    physical_disks: list[str] | None = None

    def problems(self) -> Iterator[Problem]:
        if not self.physical_disks:
            return
        if not self.controller:
            yield Problem("controller", "is required with physicalDisks")
        if self.number_of_physical_disks not in (None, len(self.physical_disks)):
            yield Problem(
                "numberOfPhysicalDisks",
                f"is {self.number_of_physical_disks}, but physicalDisks lists {len(self.physical_disks)}",
            )


class SoftwareVolume(Model):
    level: _SoftwareLevel
    size_gibibytes: NonNegativeInt | None = None
    physical_disks: Annotated[list[RootDeviceHints], Field(min_length=2)] | None = None


class Raid(Model):
    """The volumes to build. An empty list erases those that exist. Without `raid`, hardware volumes stay."""

    hardware_raid_volumes: list[HardwareVolume] | None = Field(None, alias="hardwareRAIDVolumes")
    software_raid_volumes: list[SoftwareVolume] | None = Field(
        None, alias="softwareRAIDVolumes", max_length=2
    )

    def problems(self) -> Iterator[Problem]:
        if self.hardware_raid_volumes and self.software_raid_volumes:
            yield Problem("softwareRAIDVolumes", "cannot be combined with hardwareRAIDVolumes; keep one")
        if self.software_raid_volumes and self.software_raid_volumes[0].level != "1":
            yield Problem("softwareRAIDVolumes[0].level", "must be 1, since the host boots from this volume")


ImageUrl = Annotated[str, url("http", "https", "oci", "file")]
_DIGITS = {"md5": 32, "sha256": 64, "sha512": 128}


class Image(Model):
    """The operating system to write to the root disk."""

    url: ImageUrl
    checksum: str | None = None
    """The digest, or the URL of a file that holds it."""
    checksum_type: Literal["md5", "sha256", "sha512", "auto"] | None = None
    format: Literal["raw", "qcow2", "vdi", "vmdk", "live-iso"] | None = None
    oci_auth_secret_name: str | None = None

    def problems(self) -> Iterator[Problem]:
        if not self.checksum:
            if self.format != "live-iso" and not self.url.startswith("oci://"):
                yield Problem("checksum", "is required, unless the format is live-iso or the URL is oci://")
        elif "://" in self.checksum:
            try:
                url("http", "https", "file").func(self.checksum)  # type: ignore[call-arg]
            except ValueError as error:
                yield Problem("checksum", str(error))
        else:
            kinds = [self.checksum_type] if self.checksum_type in _DIGITS else list(_DIGITS)
            if not any(re.fullmatch(f"[0-9a-fA-F]{{{_DIGITS[kind]}}}", self.checksum) for kind in kinds):
                yield Problem("checksum", f"is neither a URL nor a whole {' or '.join(kinds)} digest")
