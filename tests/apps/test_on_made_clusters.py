"""Apps on clusters that the stack makes, with no cluster."""

import pytest

from metalfleet.base.consequence import Level
from metalfleet.review.offline import compared, declare
from metalfleet.stacks.rendering import declared_by
from support.apps import banner, web
from support.settings import environment
from support.workload_cluster import site, virtual

SHOP = virtual("shop", labels={"tier": "edge"}, deletionProtection=False)
CHOICES = [{"clusters": ["shop"]}, {"selector": {"tier": "edge"}}]


def stack(*clusters, **choice):
    return environment(site([*clusters]) | {"apps": {"workloads": [web("a"), banner("a")], **choice}})


@pytest.mark.parametrize("choice", CHOICES)
def test_a_workload_cluster_is_chosen_and_is_a_site(choice):
    found = declared_by(stack(SHOP, virtual("lab"), **choice))
    assert {
        each.name: "site" in each.inputs for each in found if each.name.endswith(("/web", "-banner"))
    } == {
        "shop/a/web": True,
        "shop/manifest-banner": True,
    }


def test_a_workload_cluster_leaves_together_with_its_apps():
    before, after = stack(SHOP, virtual("lab"), **CHOICES[1]), stack(virtual("lab"), **CHOICES[1])
    found = compared(declare(before), declare(after), "test")
    assert found.worst is not Level.REFUSED
    assert [each.subject for each in found.consequences if "loses the workloads" in each.effect] == [
        "cluster shop"
    ]
