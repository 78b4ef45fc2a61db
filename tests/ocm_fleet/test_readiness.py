"""When a spoke's add-on counts as working, given what the hub holds."""

from types import SimpleNamespace

import pytest

from metalfleet.components.ocm_fleet.kinds import AVAILABLE, CLUSTER_ADD_ON, MANAGED_CLUSTER, SPOKE
from metalfleet.components.ocm_fleet.spokes.readiness import SpokeProgress


@pytest.mark.parametrize("available", ["True", "Unknown"], ids=["online", "offline"])
def test_only_an_add_on_that_was_installed_another_way_may_stay_silent(available):
    held = [
        MANAGED_CLUSTER.new("a-1", status={"conditions": [{"type": AVAILABLE, "status": available}]}),
        *(CLUSTER_ADD_ON.new(name, "a-1") for name in ("ours", "theirs")),
    ]
    api = SimpleNamespace(list=lambda kind: [each for each in held if each["kind"] == kind.kind])
    spoke = SPOKE.new(
        "a",
        "ocm-spoke-a",
        spec={"addOns": [{"configName": "ours"}, {"configName": "theirs"}]},
        status={"managedClusterName": "a-1", "enabledAddons": ["ours", "theirs"]},
    )
    assert [*SpokeProgress(api, ["theirs"]).outstanding(spoke)] == ["add-on ours is not available: no report"]
