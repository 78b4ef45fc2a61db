"""A workload through the real engine: the review of a label, `status`, and an offline spoke."""

import pytest

from metalfleet.automation import DeferredError, Level, Stack
from metalfleet.components.ocm_fleet import kinds
from metalfleet.sandbox.simulator import Simulator, status_condition
from support.apps import banner
from support.ocm_fleet import fleet, spoke
from support.project import write_stack_file
from support.reviews import assert_found
from support.settings import on

pytestmark = [pytest.mark.engine, pytest.mark.long]


def test_a_label_moves_a_workload_and_the_review_says_where(sandbox, cluster, tmp_path):
    file = tmp_path / "Pulumi.work.yaml"

    def declare(north, text="open"):
        settings = fleet(
            *(spoke(name, labels={"region": "north" if name == north else "south"}) for name in "ab"),
            hub={"featureGates": {"ManifestWorkReplicaSet": True}},
            placements=[
                {
                    "name": "p",
                    "namespace": "apps",
                    "clusterSets": ["global"],
                    "matchLabels": {"region": "north"},
                }
            ],
            workloads=[banner("shop", text) | {"placement": "p"}],
        )
        write_stack_file(file, on(sandbox, mgmt=cluster) | settings)

    declare("a")
    stack = Stack.from_file(file, env=sandbox.environment())
    stack.up(stop_at=Level.REFUSED)
    declare("b")
    review = stack.preview()
    assert_found(review, Level.DISRUPTIVE, "loses workload banner", "a")
    assert_found(review, Level.NOTICE, "gains workload banner", "b")
    stack.up(stop_at=Level.REFUSED)
    [work] = cluster.api.list(kinds.MANIFEST_WORK, labels=kinds.PLACED_BY)
    assert work["metadata"]["namespace"].startswith("b-")
    status = stack.status()
    assert (status.healthy, status.drifted) == (True, False)

    found = cluster.api.get(kinds.MANAGED_CLUSTER.ref(work["metadata"]["namespace"]))
    Simulator(cluster).set_status(
        found, conditions=[status_condition(found, kinds.AVAILABLE, False, "Lease")]
    )
    declare("b", "closed")
    with pytest.raises(DeferredError, match="b is offline"):
        stack.up(stop_at=Level.REFUSED)
    assert "not on every spoke: b is offline" in [row.problems.get("banner") for row in stack.status().rows]
