"""`metalfleet:apps`"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import takewhile

import pulumi
from pydantic import SecretStr

from metalfleet.base.model import Problem, repeats
from metalfleet.components.apps.args import AppsArgs
from metalfleet.components.apps.component import Apps
from metalfleet.components.apps.leftovers import saved_workloads
from metalfleet.components.common.fields import Labels, Name
from metalfleet.kube.client.connection import client
from metalfleet.kube.client.outages import outage
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, Topology


class AppsConfig(AppsArgs, ComponentConfig):
    """Charts and manifests on clusters that exist, or that other components make."""

    key = "apps"

    name: Name = "apps"
    clusters: tuple[Name, ...] = ()
    """By name. Without these and `selector`, the stack's only cluster."""
    selector: Labels | None = None
    """Also every cluster of the stack that has these labels, but no Harvester. `{}` selects them all."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for index, _ in repeats(self.clusters):
            yield Problem(f"clusters[{index}]", f"{self.clusters[index]} is listed twice; keep one")

    def uses(self) -> Mapping[str, str | None]:
        if not self.clusters and self.selector is None:
            return {"clusters": None}
        return {f"clusters[{index}]": name for index, name in enumerate(self.clusters)}

    def connects_to(self) -> list[str]:
        """It can do without each of its clusters for a while."""
        return []

    def runs_on(self, environment: Topology) -> str:
        return ""

    def links(self, environment: Topology) -> Iterator[Link]:
        return (Link("installs on", name) for name in self.targets(environment))

    def targets(self, environment: Topology) -> dict[str, dict[str, str]]:
        """The clusters that get the workloads, each with its labels."""
        labels: dict[str, dict[str, str]] = {name: {} for name in _running(environment)}
        for _, cluster, given in _given_labels(environment):
            labels.get(cluster, {}).update(given)
        names = {*map(environment.cluster_name, self.uses().values())}
        if self.selector is not None:
            matching = {name for name, own in labels.items() if self.selector.items() <= own.items()}
            names |= matching - {*_harvesters(environment)}
        return {name: labels.get(name, {}) for name in sorted(names)}

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        targets = self.targets(environment)
        yield from self.misfits(targets)
        yield from self._disputed_labels(environment)
        for name in sorted({*self.force_remove} & environment.needed()):
            yield Problem("forceRemove", f"a component runs on {name}, so it is no site; take it out")
        for other in takewhile(lambda each: each is not self, environment.of_type(AppsConfig)):
            theirs = {each.name for each in other.workloads}
            twice = [index for index, each in enumerate(self.workloads) if each.name in theirs]
            if twice and (shared := sorted(targets.keys() & other.targets(environment).keys())):
                reason = f"{other.name} has a workload of that name on {shared[0]} too; rename one"
                yield from (Problem(f"workloads[{index}].name", reason) for index in twice)

    def _disputed_labels(self, environment: Topology) -> Iterator[Problem]:
        used = {**dict.fromkeys(self.selector or (), "selector"), self.rollout.by or "": "rollout.by"}
        first: dict[tuple[str, str], tuple[str, str]] = {}
        for giver, cluster, given in _given_labels(environment):
            for key in given.keys() & used.keys():
                other, value = first.setdefault((cluster, key), (giver, given[key]))
                if value != given[key]:
                    yield Problem(
                        used[key],
                        f"{cluster} has `{key}: {value}` in {other} and `{key}: {given[key]}` in {giver}; "
                        "make them agree",
                    )

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        targets = self.targets(site.environment)
        clusters = [*map(site.cluster, targets)]
        former = [*map(site.cluster, self._former_sites(site, targets))]
        return Built(
            Apps(self.name, self, clusters=clusters, labels=targets, former=former, opts=opts).outputs
        )

    def _former_sites(self, site: Builder, targets: Mapping[str, object]) -> list[str]:
        """Those that may be down. One that answers is not declared, so that it leaves the state with its workloads."""
        environment, asked = site.environment, {}
        others = {*_running(environment)} - environment.needed() - targets.keys() - {*self.force_remove}
        if not (others and site.sources.fetch):
            return []
        former = sorted(others & saved_workloads(self.name, self.renamed_from).keys())
        for name in former:
            if (args := environment.clusters.get(name)) is None:
                continue
            text = (
                args.kubeconfig.get_secret_value()
                if isinstance(args.kubeconfig, SecretStr)
                else args.kubeconfig
            )
            if text:
                asked[name] = outage(partial(client, {"kubeconfig": text, "context": args.context}))
        return [name for name in former if name not in asked or asked[name].result()]


def _running(environment: Topology) -> Iterator[str]:
    yield from environment.clusters
    for entry in environment.components:
        # A virtual cluster can be stopped.
        yield from entry.provides() if getattr(entry, "enabled", True) else ()


def _given_labels(environment: Topology) -> Iterator[tuple[str, str, Mapping[str, str]]]:
    """Where the stack file gives them, the cluster, and the labels."""
    for name, args in environment.clusters.items():
        yield "clusters", name, args.labels
    for entry in environment.components:
        path = environment.path(entry)
        yield from ((path, name, labels) for name, labels in entry.cluster_labels().items())


def _harvesters(environment: Topology) -> Iterator[str]:
    for entry in environment.components:
        if use := entry.rancher_use():
            yield from (each.cluster for each in use.content.imports if each.harvester)
            if use.imports_host or entry.key == "harvesterMcm":
                yield entry.runs_on(environment)
