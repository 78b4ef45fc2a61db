"""The BIOS settings and firmware versions that a host is to have."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr

from metalfleet.base.model import Model, Problem
from metalfleet.components.common.fields import HttpUrl, matching


def _setting(value: Any) -> Any:
    if isinstance(value, bool | float):
        raise ValueError(
            f"YAML read this as {str(value).lower()}, which may not be what was typed; "
            'put it in quotes as the BIOS spells it, such as "On"'
        )
    if isinstance(value, SecretStr):
        raise ValueError("cannot be a secret, because the cluster shows it; write it without `secure:`")
    if not isinstance(value, int | str):
        raise ValueError("must be a text or a whole number")
    if isinstance(value, int) and not -(2**31) <= value < 2**31:
        raise ValueError("is too large a number for Metal3; put it in quotes")
    return value


class FirmwareUpdate(Model):
    """The firmware of one component."""

    url: HttpUrl
    """The vendor's file. The BMC downloads it."""
    version: Annotated[str, matching(r"\S(.*\S)?", "a version as `metalfleet status --hosts` shows it")]
    """What the component reports once it runs that file. A host that reports it already is not flashed."""


class Firmware(Model):
    """BIOS settings and firmware versions, for a host with a Redfish BMC. See [hardware](hardware.md)."""

    settings: dict[str, Annotated[int | str, BeforeValidator(_setting)]] = Field(default_factory=dict)
    """BIOS settings, under the vendor's names."""
    updates: dict[str, FirmwareUpdate] = Field(default_factory=dict)
    """By component: `bios`, `bmc`, or `nic:` and the adapter's id."""
    servicing: Literal["reboot", "defer"] | None = None
    """For a host in use: `reboot` drains and reboots it, `defer` waits until it is deprovisioned. Unset refuses."""

    @property
    def is_empty(self) -> bool:
        return not (self.settings or self.updates)

    def problems(self) -> Iterator[Problem]:
        for name in self.settings:
            if "Password" in name:
                yield Problem(
                    f"settings.{name}", "Metal3 sets nothing with `Password` in its name; remove it"
                )
        for name in self.updates:
            if name not in ("bios", "bmc") and not (name.startswith("nic:") and name[4:]):
                yield Problem(
                    f"updates.{name}", "is no component; use bios, bmc, or nic: and the adapter's id"
                )
