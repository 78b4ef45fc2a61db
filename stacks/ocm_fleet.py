"""`metalfleet:ocmFleet`"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile

import pulumi

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem, repeats
from metalfleet.components.common.address_plan import Plan, spans
from metalfleet.components.common.fields import Ciphertext, Name
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.component import OcmFleet
from metalfleet.components.ocm_fleet.kubeconfigs import Kubeconfig, SpokeKubeconfig
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.servers import fingerprints, is_loopback
from metalfleet.kube.resources.cluster import Cluster, Credentials
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, Topology
from metalfleet.stacks.kubeconfigs import at_hand


class OcmFleetConfig(OcmFleetArgs, ComponentConfig):
    """An Open Cluster Management hub and its spokes."""

    key = "ocmFleet"

    name: Name = "ocm-fleet"
    cluster: Name | None = None
    """The hub. It may be left out when the stack has one cluster."""

    @property
    def _named(self) -> dict[str, str]:
        """The clusters that spokes name, by the setting that names each."""
        return {
            f"{spoke.path}.cluster": spoke.cluster for spoke in self.resolved_spokes.spokes if spoke.cluster
        }

    def uses(self) -> Mapping[str, str | None]:
        return {"cluster": self.cluster, **self._named}

    def connects_to(self) -> list[str | None]:
        return [self.cluster]

    def cluster_labels(self) -> Mapping[str, Mapping[str, str]]:
        spokes = self.resolved_spokes.spokes
        return {spoke.cluster: spoke.settings.labels for spoke in spokes if spoke.cluster}

    def links(self, environment: Topology) -> Iterator[Link]:
        yield from (Link("manages", name) for name in self._named.values())
        if others := sum(not (spoke.cluster or spoke.is_hub) for spoke in self.resolved_spokes.spokes):
            yield Link("manages", f"{others} spoke{'s' * (others > 1)}")

    def address_plans(self, environment: Topology) -> Iterator[Plan]:
        yield Plan(
            self.runs_on(environment), local=spans("hub.apiServer", "the hub's address", self.hub.api_server)
        )

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        hub, (paths, names) = self.runs_on(environment), (list(self._named), list(self._named.values()))
        for path in (path for path, name in self._named.items() if name == hub):
            yield Problem(path, f"{hub} is the hub; remove this spoke and set `hubAsSpoke: true`")
        for index, _ in repeats(names):
            yield Problem(paths[index], f"{names[index]} is a spoke already; keep one")
        yield from (each for each in self._uploads(environment).values() if isinstance(each, Problem))
        for other in self._earlier(environment):
            if other.runs_on(environment) == hub:
                yield Problem("cluster", f"{other.name} has its hub on {hub}, and a cluster can have one")

    def unworkable_conflicts(self, environment: Topology) -> Iterator[Problem]:
        servers, hub = self.resolved_spokes.servers(), self.runs_on(environment)
        if hub in environment.clusters and (source := at_hand(environment, hub)):
            # What is wrong with the hub's own kubeconfig is said where it is used.
            with suppress(Failure, ValueError):
                entries = kubeconfig.select(kubeconfig.read(source)[0], environment.clusters[hub].context)
                servers.hub |= fingerprints(*entries)
        for spoke in self.resolved_spokes.spokes:
            maker = environment.maker(spoke.cluster or "")
            if not spoke.server and maker and (url := maker.proxy_url(environment)) and is_loopback(url):
                yield Problem(
                    spoke.path,
                    f"cluster {spoke.cluster} is reached through {url}, which in a pod of the hub is that pod; "
                    "give Rancher a routable hostname, or set this spoke's `server`",
                )
        found = self._uploads(environment).items()
        yield from self.resolved_spokes.objections(
            servers, {name: each for name, each in found if not isinstance(each, Problem)}
        )
        for other in self._earlier(environment):
            theirs = other._joins(environment)
            for path in {path: None for each, path in self._joins(environment).items() if each in theirs}:
                yield Problem(path, f"is a spoke of {other.name} too, and a cluster can join one hub")

    def _earlier(self, environment: Topology) -> Iterator["OcmFleetConfig"]:
        return takewhile(lambda other: other is not self, environment.of_type(OcmFleetConfig))

    def _joins(self, environment: Topology) -> dict[str, str]:
        """By what identifies each spoke's cluster, where the settings have it."""
        joins = {self.runs_on(environment): "hubAsSpoke"} if self.hub_as_spoke else {}
        spokes = self.resolved_spokes.spokes
        joins |= {each: spoke.path for spoke in spokes for each in spoke.marks(spoke.upload)}
        return joins | {name: path for path, name in self._named.items()}

    def _uploads(self, environment: Topology) -> dict[str, SpokeKubeconfig | Problem]:
        """By spoke, for those that name an existing cluster whose kubeconfig can be read here."""
        uploads: dict[str, SpokeKubeconfig | Problem] = {}
        hub = self.runs_on(environment)
        for spoke in self.resolved_spokes.spokes:
            name = spoke.cluster or ""
            if name in environment.clusters and name != hub and (source := at_hand(environment, name)):
                context = spoke.context or environment.clusters[name].context
                try:
                    config = Kubeconfig.load(source)
                    uploads[spoke.name] = config.upload(context, spoke.server, self.kubernetes_provider)
                except Failure as failure:
                    uploads[spoke.name] = Problem(spoke.path, f"cluster {name}: {failure}")
        return uploads

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        clusters = {name: _spoke_cluster(site, name) for name in self._named.values()}
        hub = site.cluster(self.cluster)
        return Built(OcmFleet(self.name, self, cluster=hub, spoke_clusters=clusters, opts=opts).outputs)


def _spoke_cluster(site: Builder, name: str) -> Cluster | Credentials:
    if name not in site.environment.clusters:
        return site.cluster(name)
    args, source = site.environment.clusters[name], at_hand(site.environment, name)
    if source is None and not site.sources.fetch:
        return Credentials(Ciphertext(""))
    return Credentials(source or site.kubeconfig(name), args.context)
