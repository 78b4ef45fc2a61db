"""Stands for the installer's files in previews, reviews and `render`, which show resources and not outputs."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from pydantic import SecretStr

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs
from metalfleet.components.harvester_mcm.installer.files import documents
from metalfleet.kube.edits import DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Kind, Object, mapped
from metalfleet.kube.resources.guard import GuardLifecycle

INSTALLER_FILES = Kind("metalfleet.io/v1", "InstallerFiles")


class InstallerFiles(Settings):
    files: list[dict[str, Any]]
    """Each has its node's `name` too."""

    @classmethod
    def of(cls, args: InstallerArgs, registration: Mapping[str, str] | None) -> Self:
        nodes = [each.model_copy(update={"config": _concealed(each.config)}) for each in args.nodes]
        args = args.model_copy(update={"config": _concealed(args.config), "nodes": nodes})
        files = [{"name": name, **document} for name, document in documents(args, registration).items()]
        for each in files:
            if "system_settings" in each:
                each["system_settings"] = _concealed(each["system_settings"])
        return cls(files=files)

    @property
    def creator(self) -> str | None:
        return next((each["name"] for each in self.files if each["install"]["mode"] == "create"), None)

    def shown(self) -> dict[str, Any]:
        return {}


def _concealed(values: Any) -> Any:
    """The files are secret as a whole, so a free-form value may hold a login that nobody marked."""
    return mapped(
        values, lambda each: each if isinstance(each, SecretStr | bool | None) else SecretStr(str(each))
    )


_FOR_NEW_NODES = Rule(
    Level.NOTICE, "changes for the nodes that are installed from now on; no installed node is touched"
)


_SETTINGS = """
    token server_url system_settings.* os.hostname os.password os.ssh_authorized_keys.* os.dns_nameservers.*
    os.ntp_servers.* install.mode install.vip install.vip_mode install.vip_hw_addr install.addons.* install.iso_url
    install.role install.management_interface.*
"""
"""The paths of a file that a setting writes. Any other comes from `config`."""


class InstallerLifecycle(GuardLifecycle):
    settings: InstallerFiles
    rules = {
        INSTALLER_FILES.kind: {
            " ".join(["files files[]", *(f"files[].{path}" for path in _SETTINGS.split())]): _FOR_NEW_NODES,
            "files[].install.automatic files[].install.device files[].install.data_disk": Rule(
                Level.NOTICE,
                "changes which disks a node wipes when it boots with its file, or whether it asks first",
            ),
            DELETED: HARMLESS,
        }
    }

    def objects(self) -> list[Object]:
        return [INSTALLER_FILES.new("installer", files=self.settings.files)]

    def assess(self, change: Change[InstallerFiles]) -> Iterator[Consequence]:
        if change.old and change.new and change.new.creator not in (None, change.old.creator):
            effect = "now creates the cluster; if another node has done so, booting it makes a second one on the VIP"
            yield Consequence(Level.DISRUPTIVE, effect, f"node {change.new.creator}")
