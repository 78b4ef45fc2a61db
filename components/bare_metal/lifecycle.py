"""Which changes of `mode` can be made in place."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.resources.guard import Settings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

# Any other change would leave two Ironics driving the same machines, or the hosts with none.
_IN_PLACE = {"developer": ("production", "pivot"), "production": ("pivot",), "pivot": ("production",)}


def mode_change(old: Settings | None, new: Settings | None, api: "Api | None") -> Iterator[Consequence]:
    if old and new and new["mode"] not in (old["mode"], *_IN_PLACE.get(old["mode"], ())):
        yield refusal(
            "mode",
            f"cannot change from {old['mode']} to {new['mode']} in place. Remove the component with one `up`, "
            "which leaves the machines running, and add it again with them as `running`",
        )


def has_host_kind(api: "Api", params: Mapping[str, Any]) -> None:
    if not api.serves(HOST):
        raise Failure("mode: the cluster has no Bare Metal Operator; use `production` to install one")
