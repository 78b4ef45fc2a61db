"""The add-ons that clusteradm installs on the hub. It uninstalls none while a cluster has it."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from metalfleet.base.consequence import Consequence, abbreviate, refusal
from metalfleet.components.ocm_fleet import pins
from metalfleet.components.ocm_fleet.kinds import CLUSTER_ADD_ON, MANAGED_BY
from metalfleet.components.ocm_fleet.removal import cluster_name
from metalfleet.kube.objects import Object, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class Installation(NamedTuple):
    """Upstream uninstalls one that differs in any part, before it upgrades the hub."""

    name: str
    namespace: str
    bundle: str


def wanted(hub: Object) -> set[Installation]:
    return {
        Installation(each["name"], each.get("installNamespace", ""), pins.source(hub, "bundleVersion"))
        for each in dig(hub, "spec", "hubAddOns", default=[])
    }


def installed(hub: Object | None) -> set[Installation]:
    return {
        Installation(each["name"], each.get("namespace", ""), each.get("bundleVersion", ""))
        for each in dig(hub, "status", "installedHubAddOns", default=[])
    }


def in_use(name: str, where: str) -> Consequence:
    return refusal(
        name,
        f"has to be uninstalled first, which upstream refuses while it runs on {where}; take it out of every "
        "spoke's `addOns` for this `up`, and put it back with the next",
    )


def blockers(api: "Api", name: str, spokes: Collection[Object], *, is_enabled: bool) -> Iterator[Consequence]:
    """`spokes` are the stack's own, and `is_enabled` says whether one of them is declared with the add-on."""
    ours = {*map(cluster_name, spokes)}
    users = {
        each["metadata"]["namespace"]: bool(label(each, MANAGED_BY))
        for each in api.list(CLUSTER_ADD_ON, metadata_only=True)
        if each["metadata"]["name"] == name
    }
    if others := sorted(cluster for cluster, by_spoke in users.items() if not (by_spoke and cluster in ours)):
        yield refusal(
            name,
            f"has to be uninstalled first, which upstream refuses while it runs on {abbreviate(others)}, where "
            f"this stack did not enable it; delete those {CLUSTER_ADD_ON.kind}s",
        )
    if is_enabled and (own := sorted(users.keys() - others)):
        yield in_use(name, abbreviate(own))
