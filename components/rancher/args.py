"""The settings of `Rancher`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, PositiveInt

from metalfleet.base.model import Model, Problem
from metalfleet.components.common.marks import Recorded
from metalfleet.components.rancher.content.args import RancherContentArgs
from metalfleet.components.rancher.server_args import RancherServerArgs

_FOR_EXISTING = {"verifyUrl": "server.verifyUrl", "timeoutSeconds": "server.timeout"}


class RancherArgs(Model):
    """Rancher on a cluster that exists. Give `server` to install it, or `existing: true` to use one that runs."""

    server: RancherServerArgs | None = None
    existing: bool = False
    """Use the Rancher that runs on the cluster, and leave its installation alone."""
    content: RancherContentArgs = Field(default_factory=RancherContentArgs)
    """What is inside Rancher: settings, users, login, roles, projects, Git repositories and other clusters."""
    verify_url: Annotated[bool, Recorded()] = True
    """With `existing`. False if this machine can reach Rancher neither by its hostname nor by its address."""
    timeout_seconds: Annotated[PositiveInt, Recorded()] = 1200
    """With `existing`: for Rancher to be ready."""

    def problems(self) -> Iterator[Problem]:
        if self.server is None and not self.existing:
            yield Problem("server", "is required to install Rancher; for one that runs, set `existing: true`")
        elif self.server and self.existing:
            yield Problem("existing", "leaves the installation alone; to manage it, use `server.adopt: true`")
        elif self.server:
            for key in (key for key in self.changed_keys() if key in _FOR_EXISTING):
                yield Problem(key, f"is for `existing: true`; use `{_FOR_EXISTING[key]}`")
