"""Many hosts: where they are listed, what they share and what is particular to one."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from metalfleet.base.model import Model, Problem, base_folder, invalid, problems_in
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.inventory.assemble import Assembled, assemble
from metalfleet.components.bare_metal.inventory.groups import HostGroup
from metalfleet.components.bare_metal.inventory.layers import Written, as_layer, listed
from metalfleet.components.bare_metal.inventory.options import InventoryOptions
from metalfleet.components.bare_metal.inventory.read import read_inventory
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError

_Layer = Annotated[dict[str, Any], AfterValidator(as_layer)]


class _Shared(Model):
    """What must be valid before any host can be."""

    inventory: InventoryOptions = Field(default_factory=InventoryOptions)
    """How to read the inventory file."""
    host_defaults: Annotated[_Layer, Written("defaults")] = Field(default_factory=dict)
    """Laid under every host. What would disturb a server never reaches a running one."""
    host_groups: tuple[HostGroup, ...] = ()
    """Laid over the defaults, in this order, and under each matching host's own entry."""
    host_overrides: dict[str, Annotated[_Layer, Written("host")]] = Field(default_factory=dict)
    """By host name, laid over that host."""


class HostList(_Shared):
    """Hosts, from the settings or a file. Once validated, each has its defaults, groups and overrides merged in."""

    hosts: Annotated[tuple[Host, ...], Written("hosts")] = ()
    """A list of hosts, the path of an inventory file or a folder, or a list that has such paths."""

    _notes: tuple[str, ...] = ()
    _doubts: tuple[str, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the inventory file holds that was left out."""
        return self._notes

    @property
    def doubts(self) -> list[Problem]:
        """What the inventory file says that is not understood, and so is refused."""
        return [Problem("hosts", message) for message in self._doubts]

    def to_data(self) -> dict[str, Any]:
        remarks = {"notes": self._notes, "doubts": self._doubts}
        return super().to_data() | {key: lines for key, lines in remarks.items() if lines}

    @model_validator(mode="wrap")
    @classmethod
    def _assembled(cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not isinstance(data, Mapping):
            return handler(data)
        if (base := base_folder(info)) is None:
            # These hosts are whole. Merging again would bring back the defaults that they dropped.
            fleet = handler({key: data[key] for key in data if key not in ("notes", "doubts")})
            fleet._notes, fleet._doubts = tuple(data.get("notes", ())), tuple(data.get("doubts", ()))
            return fleet
        (hosts, problems, doubts), notes = _hosts(data, base)
        try:
            # With the sound hosts only, so that a subclass's mistakes are reported in the same run.
            fleet = handler({**data, "hosts": hosts})
        except ValidationError as error:
            problems += problems_in(error)
        if problems:
            raise invalid([*problems, *doubts], cls.__name__)
        fleet._notes, fleet._doubts = tuple(notes), tuple(each.message for each in doubts)
        return fleet


def _hosts(data: Mapping[str, Any], base: Path) -> tuple[Assembled[Host], list[str]]:
    keys = {key for name, field in _Shared.model_fields.items() for key in (name, field.alias)}
    try:
        shared = _Shared.model_validate({key: data[key] for key in data if key in keys})
        inventory = _inventory(data.get("hosts", ()), shared.inventory, base)
    except ValidationError as error:
        return Assembled([], problems_in(error), []), []
    except InventoryError as error:
        return Assembled([], [Problem("hosts", message) for message in error.messages], []), []
    assembled = assemble(inventory, Host, shared.host_defaults, shared.host_groups, shared.host_overrides)
    return assembled, inventory.notes


def _inventory(written: Any, options: InventoryOptions, base: Path) -> Inventory:
    if isinstance(written, str | os.PathLike):
        return read_inventory(written, options, base)
    if not isinstance(written, list | tuple):
        raise InventoryError("must be a list of hosts, or the path of an inventory file or folder")
    paths = {index: each for index, each in enumerate(written) if isinstance(each, str | os.PathLike)}
    entries = ((f"hosts[{index}]", each) for index, each in enumerate(written) if index not in paths)
    inventory = listed(entries, options)
    if paths:
        inventory.extend(read_inventory([*paths.values()], options, base))
    return inventory
