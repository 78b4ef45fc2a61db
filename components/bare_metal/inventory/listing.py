"""An inventory by itself, without the stack file that may hold its states, logins and consents."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import SecretStr, ValidatorFunctionWrapHandler, field_validator

from metalfleet.base.model import Problem
from metalfleet.components.bare_metal.hosts.args import Host
from metalfleet.components.bare_metal.hosts.bmc import Bmc, Login
from metalfleet.components.bare_metal.hosts.network_data import NetworkData

UNKNOWN_ADDRESS = object()
"""For a BMC, in a format that has no addresses."""


class ListedBmc(Bmc):
    @field_validator("address", mode="wrap")
    @classmethod
    def _may_be_unknown(cls, address: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        return None if address is UNKNOWN_ADDRESS else handler(address)

    username: Login | None = None
    password: Login | None = None


class ListedNetworkData(NetworkData):
    """The defaults or a group may describe the interfaces that it has the addresses of."""

    def problems(self) -> Iterator[Problem]:
        if self.interfaces is None and (self.mac_addresses or self.ip_addresses):
            return (each for each in super().problems() if not each.message.startswith("is required"))
        return super().problems()


class ListedHost(Host):
    """A host before defaults: it may lack its state, its login and its consents."""

    state: Literal["new", "running"] | None = None  # type: ignore[assignment]
    bmc: ListedBmc
    network_data: ListedNetworkData | None = None

    def problems(self) -> Iterator[Problem]:
        return (each for each in self._all_problems() if each not in self.left_to_the_stack())

    def left_to_the_stack(self) -> list[Problem]:
        """What `check` refuses unless the stack's settings add a consent or a hint."""
        return [
            *self._disk_problems(),
            *(each for each in self._all_problems() if each.path == "kubernetesNode"),
        ]

    def _all_problems(self) -> Iterator[Problem]:
        return super().problems() if self.bmc.address else iter(())

    @field_validator("state", mode="before")
    @classmethod
    def _stated(cls, state: Any) -> Any:
        return state

    def written(self, *, secrets: bool = False) -> dict[str, Any]:
        """What the file said, in our format. The password, user data and NMState only on request."""
        data = self.model_dump(by_alias=True, exclude_unset=True, exclude_none=True)
        hidden = [(data["bmc"], "password"), (data, "userData"), (data.get("networkData", {}), "nmstate")]
        for holder, key in ((data["bmc"], "username"), *hidden):
            if isinstance(value := holder.get(key), SecretStr):
                holder[key] = str(value.get_secret_value())
                if not secrets and key != "username":
                    del holder[key]
        return data
