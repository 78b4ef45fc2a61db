"""What a user can say about an inventory file."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from metalfleet.base.model import Model
from metalfleet.components.bare_metal.hosts.bmc import known_scheme

Format = Literal[
    "csv", "yaml", "eks-anywhere", "netbox", "tripleo", "ironic", "openshift", "agent-config", "manifests"
]


class InventoryOptions(Model):
    """How to read an inventory file, and what to use where its format has a gap."""

    format: Format | None = None
    """Unset, it is told from the file's content."""
    bmc_scheme: Annotated[str, AfterValidator(known_scheme)] | None = None
    """The protocol of each BMC whose address names none, such as `redfish-virtualmedia`."""
    columns: dict[str, str] = Field(default_factory=dict)
    """From a header in the file to a host's field, such as `labels.rack`, or to `ignore`."""
    interfaces: str | None = None
    """The path of NetBox's interface export, which holds the MAC addresses."""
    boot_interface: str | None = None
    """The name of the interface in that export that hosts boot from."""
    sheet: str | Annotated[list[str], Field(min_length=1)] | None = None
    """The sheet or sheets to read, of a workbook that has several."""
    lower_case_names: bool = False
    """Put the file's host names in lower case."""
    nmstate: Literal["translate", "keep"] = "translate"
    """`keep` passes NMState on unchanged, for a site whose images read it."""
    name_prefix: str | None = None
    """A node without a name gets this, followed by its boot MAC address."""
