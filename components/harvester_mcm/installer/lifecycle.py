"""Stands for the installer's files in previews, reviews and `render`, which show resources and not outputs."""

from typing import Any, Self

from pydantic import SecretStr

from metalfleet.base.consequence import Level
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs
from metalfleet.kube.edits import DELETED, HARMLESS, NOT_JUDGED, Rule
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import Kind, Object, mapped
from metalfleet.kube.resources.guard import GuardLifecycle

INSTALLER_FILES = Kind("metalfleet.io/v1", "InstallerFiles")
_FREE_FORM = ("config", "systemSettings")


class InstallerFiles(Settings):
    spec: dict[str, Any]

    @classmethod
    def of(cls, args: InstallerArgs) -> Self:
        nodes = [{"name": each.hostname, **_concealed(each.to_dict())} for each in args.nodes]
        return cls(spec=_concealed(args.to_dict()) | {"version": args.release, "nodes": nodes})

    def shown(self) -> dict[str, Any]:
        return {}


def _concealed(settings: dict[str, Any]) -> dict[str, Any]:
    """The files are secret as a whole, so free text may hold a login that nobody marked."""
    return settings | {
        key: mapped(settings[key], lambda each: SecretStr(each) if isinstance(each, str) else each)
        for key in _FREE_FORM
        if key in settings
    }


_FOR_NEW_NODES = Rule(
    Level.NOTICE, "changes for the nodes that are installed from now on; no installed node is touched"
)


class InstallerLifecycle(GuardLifecycle):
    settings: InstallerFiles
    rules = {
        INSTALLER_FILES.kind: {
            "installer.*": _FOR_NEW_NODES,
            "installer.automatic installer.nodes[].device installer.nodes[].dataDisk": Rule(
                Level.NOTICE,
                "changes which disks a node wipes when it boots with its file, or whether it asks first",
            ),
            "installer.config.* installer.nodes[].config.*": NOT_JUDGED,
            DELETED: HARMLESS,
        }
    }

    def objects(self) -> list[Object]:
        return [INSTALLER_FILES.new("installer", installer=self.settings.spec)]
