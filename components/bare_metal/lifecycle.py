"""Which changes of `mode` can be made in place."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.common.lifecycle import ComponentLifecycle, ComponentSettings
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.edits import Rule, cannot_change
from metalfleet.kube.lifecycle import Change, Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

# Any other change would leave two Ironics driving the same machines, or the hosts with none.
_IN_PLACE = {"developer": ("production", "pivot"), "production": ("pivot",), "pivot": ("production",)}

UNINSTALLED = Rule(
    Level.DISRUPTIVE, "is uninstalled, unless hosts stay on the cluster; no machine is affected"
)


class BareMetalSettings(ComponentSettings):
    mode: str


class BareMetalLifecycle(ComponentLifecycle):
    settings: BareMetalSettings

    def assess(self, change: Change[BareMetalSettings]) -> Iterator[Consequence]:
        yield from super().assess(change)
        old, new = change.old, change.new
        if old and new and new.mode not in (old.mode, *_IN_PLACE.get(old.mode, ())):
            way_out = (
                "remove the component with one `up`, which leaves the machines running, and add it again with "
                "them as `running`"
            )
            yield refusal("mode", cannot_change(old.mode, new.mode, way_out))


def has_host_kind(api: "Api", params: Settings) -> None:
    if not api.serves(HOST):
        raise Failure("mode: the cluster has no Bare Metal Operator; use `production` to install one")
