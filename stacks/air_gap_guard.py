"""Shows `airGapped` and `inside` in reviews. They change what is refused, and no object."""

from typing import Any

from metalfleet.base.consequence import Level
from metalfleet.kube.edits import DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import Kind, Object
from metalfleet.kube.resources.guard import GuardLifecycle

_AIR_GAP = Kind("metalfleet.io/v1", "AirGap")


class AirGap(Settings):
    inside: list[str]

    def shown(self) -> dict[str, Any]:
        return {}


class AirGapLifecycle(GuardLifecycle):
    settings: AirGap
    rules = {
        _AIR_GAP.kind: {
            "inside.*": HARMLESS,
            DELETED: Rule(Level.NOTICE, "is lifted: what points outside the site is no longer refused"),
        }
    }

    def objects(self) -> list[Object]:
        return [_AIR_GAP.new("site", inside=self.settings.inside)]
