"""What the component has on a site that does not answer, and no longer declares.

Pulumi cannot put off a deletion, so these resources stay declared, and go with a run that finds the site back.
"""

from collections.abc import Sequence

import pulumi

from metalfleet.kube.apply.registry import PULL_SECRET
from metalfleet.kube.ids import load
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.engine import saved_resources
from metalfleet.kube.resources.helm_release import HelmLifecycle, HelmSettings
from metalfleet.kube.resources.sites import NO_ANSWER, is_placeholder
from metalfleet.kube.resources.state import HELM, OBJECT_SET, ResourceRecord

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


async def hold(names: Sequence[str], sites: Sequence[Cluster], parent: pulumi.Resource) -> None:
    """It runs once the program has declared everything, since a workload may have moved to another component."""
    saved = saved_workloads(*names) if sites else {}
    for site in sites:
        gone = [each for each in saved.get(site.name, ()) if (each.type, each.name) not in declared_on(site)]
        if gone and site.is_known_to_be_down():
            _hold(gone, site, parent)


def _hold(saved: Sequence[ResourceRecord], cluster: Cluster, parent: pulumi.Resource) -> None:
    """Each is declared empty. As the site is down, it keeps its saved inputs and counts as deferred."""
    for each in saved:
        if each.type == HELM:
            address = {key: each.inputs[key] for key in ("release", "namespace")}
            cluster.helm(
                HelmLifecycle, HelmSettings(**address, chart="", version=""), parent=parent, held_if=NO_ANSWER
            )
        else:
            cluster.objects(
                each.name, [], parent=parent, lifecycle=load(each.inputs["rules"]), held_if=NO_ANSWER
            )
    for each in saved_resources() if cluster.sources.registry else ():
        match each.name.split("/"):
            case [cluster.name, namespace, login] if login == f"{PULL_SECRET}-login":
                cluster.pull_secret(namespace)
