"""An inventory file by itself, without the stack file that may hold its states and logins."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import SecretStr, field_validator

from metalfleet.base.model import Problem
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.bmc import Bmc, Login
from metalfleet.components.bare_metal.inventory.assemble import assemble
from metalfleet.components.bare_metal.inventory.record import Inventory, InventoryError

_FROM_THE_STACK = ("userData", "networkData", "rootDeviceHints")


class ListedBmc(Bmc):
    username: Login | None = None  # type: ignore[assignment]
    password: Login | None = None  # type: ignore[assignment]


class ListedHost(Host):
    """A host before defaults: it may lack its state, its login and its consents."""

    state: Literal["new", "running"] | None = None  # type: ignore[assignment]
    bmc: ListedBmc

    def problems(self) -> Iterator[Problem]:
        return self.driver_problems()

    @field_validator("state", mode="before")
    @classmethod
    def _stated(cls, state: Any) -> Any:
        return state

    def written(self, *, secrets: bool = False) -> dict[str, Any]:
        """What the file said, in our format. The password and user data only on request."""
        data = self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
        for holder, key in ((data["bmc"], "username"), (data["bmc"], "password"), (data, "userData")):
            if isinstance(value := holder.get(key), SecretStr):
                holder[key] = str(value.get_secret_value())
                if not secrets and key != "username":
                    del holder[key]
        return data


def hosts_in(inventory: Inventory) -> list[ListedHost]:
    """The file's hosts. What only a stack file can supply becomes one of the inventory's notes."""
    for record in inventory.records:
        for path in _FROM_THE_STACK:
            if why := record.needs.pop(path, None):
                inventory.notes.append(f"{record.place}, {path}: {why}")
    hosts, problems = assemble(inventory, ListedHost, {}, (), {})
    if problems:
        raise InventoryError(*(problem.message for problem in problems))
    return hosts
