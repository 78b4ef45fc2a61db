"""What the component no longer declares, and Pulumi alone would not see to.

Pulumi cannot put off a deletion, so the resources of a site that does not answer stay declared, and go with a run
that finds the site back.
"""

from collections.abc import Sequence
from typing import Any

import pulumi

from metalfleet.kube.apply.registry import PULL_SECRET
from metalfleet.kube.ids import load
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import options
from metalfleet.kube.resources.declared import end_of_declarations
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.helm_release import HelmLifecycle, HelmSettings
from metalfleet.kube.resources.sites import NO_ANSWER, is_placeholder
from metalfleet.kube.resources.state import HELM, OBJECT_SET, ResourceRecord
from metalfleet.kube.resources.sweep import Sweep

TYPE = "metalfleet:index:Apps"


def saved_workloads(*names: str | None) -> dict[str, list[ResourceRecord]]:
    """By cluster, those in the state of a component with one of these names."""
    parents = tuple(f"{TYPE}::{name}" for name in names if name)
    found: dict[str, list[ResourceRecord]] = {}
    for each in saved_resources():
        if (
            each.type in (HELM, OBJECT_SET)
            and each.parent.endswith(parents)
            and not is_placeholder(each.inputs)
        ):
            found.setdefault(each.inputs["cluster"], []).append(each)
    return found


def declared_on(cluster: Cluster) -> set[tuple[str, str]]:
    """The type and name of each workload that any component declares there."""
    return cluster.once("workloads", None, set[tuple[str, str]])


def sweep(cluster: Cluster) -> Sweep:
    """What each workload must come after, so that it can be removed although its first install is killed."""

    async def listed(wanted: str) -> list[str]:
        await end_of_declarations()
        return sorted(name for type_, name in declared_on(cluster) if type_ == wanted)

    def names(wanted: str) -> pulumi.Output[list[str]]:
        return pulumi.Output.from_input(listed(wanted))

    def declare() -> Sweep:
        own = {"owner": cluster.access.id, "releases": names(HELM), "sets": names(OBJECT_SET)}
        return Sweep(f"{cluster.name}/workloads", cluster.inputs | own, options(cluster, [cluster.access]))

    return cluster.once("the sweep", None, declare)


async def hold(names: Sequence[str], sites: Sequence[Cluster], parent: pulumi.Resource) -> None:
    """It waits for the program to declare everything, since a workload may have moved to another component."""
    await end_of_declarations()
    saved = saved_workloads(*names) if sites else {}
    swept = {each.inputs["cluster"] for each in saved_resources() if each.type == Sweep.type} if sites else ()
    for site in sites:
        gone = [each for each in saved.get(site.name, ()) if (each.type, each.name) not in declared_on(site)]
        is_swept_no_more = site.name in swept and not declared_on(site)
        if (gone or is_swept_no_more) and await pulumi.Output.from_input(site.silence).future():
            _hold(gone, site, parent)


def _hold(saved: Sequence[ResourceRecord], cluster: Cluster, parent: pulumi.Resource) -> None:
    """Each is declared empty. As the site is down, it keeps its saved inputs and counts as deferred."""
    common: dict[str, Any] = {"parent": parent, "after": [sweep(cluster)], "held_if": NO_ANSWER}
    for each in saved:
        if each.type == HELM:
            address = {key: each.inputs[key] for key in ("release", "namespace")}
            cluster.helm(HelmLifecycle, HelmSettings(**address, chart="", version=""), **common)
        else:
            cluster.objects(each.name, [], lifecycle=load(each.inputs["rules"]), **common)
    for each in saved_resources() if cluster.sources.registry else ():
        match each.name.split("/"):
            case [cluster.name, namespace, login] if login == f"{PULL_SECRET}-login":
                cluster.pull_secret(namespace)
