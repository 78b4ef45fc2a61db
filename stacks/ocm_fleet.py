"""`metalfleet:ocmFleet`"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pulumi
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem, repeats
from metalfleet.components.common.fields import Ciphertext, Name, readable
from metalfleet.components.ocm_fleet.args import OcmFleetArgs
from metalfleet.components.ocm_fleet.component import Credentials, OcmFleet
from metalfleet.components.ocm_fleet.kubeconfigs import Kubeconfig
from metalfleet.kube.client.kubeconfig import is_inline
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, Topology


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

    def links(self, environment: Topology) -> Iterator[Link]:
        yield from (Link("manages", name) for name in self._named.values())
        if others := sum(not (spoke.cluster or spoke.is_hub) for spoke in self.resolved_spokes.spokes):
            yield Link("manages", f"{others} spoke{'s' * (others > 1)}")

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        hub, (paths, names) = self.runs_on(environment), (list(self._named), list(self._named.values()))
        for path in (path for path, name in self._named.items() if name == hub):
            yield Problem(path, f"{hub} is the hub; remove this spoke and set `hubAsSpoke: true`")
        for index, _ in repeats(names):
            yield Problem(paths[index], f"{names[index]} is a spoke already; keep one")
        yield from self._kubeconfig_problems(environment)
        for other in environment.of_type(OcmFleetConfig):
            if other is self:
                return
            if other.runs_on(environment) == hub:
                yield Problem("cluster", f"{other.name} has its hub on {hub}, and a cluster can have one")
            theirs = other._joins(environment)
            for path in (path for each, path in self._joins(environment).items() if each in theirs):
                yield Problem(path, f"is a spoke of {other.name} too, and a cluster can join one hub")

    def _joins(self, environment: Topology) -> dict[str, str]:
        """By what identifies each spoke's cluster, where the settings have it."""
        joins = {self.runs_on(environment): "hubAsSpoke"} if self.hub_as_spoke else {}
        joins |= {spoke.upload.server: spoke.path for spoke in self.resolved_spokes.spokes if spoke.upload}
        return joins | {name: path for path, name in self._named.items()}

    def _kubeconfig_problems(self, environment: Topology) -> Iterator[Problem]:
        servers = self.resolved_spokes.servers()
        for spoke in self.resolved_spokes.spokes:
            name = spoke.cluster or ""
            if name in environment.clusters and (source := _at_hand(environment, name)):
                context = spoke.context or environment.clusters[name].context
                try:
                    upload = Kubeconfig.load(source).upload(context, spoke.server, self.kubernetes_provider)
                except Failure as failure:
                    yield Problem(spoke.path, f"cluster {spoke.cluster}: {failure}")
                    continue
                if clash := servers.clash(spoke.name, upload.server):
                    yield Problem(spoke.path, clash)

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        clusters = {name: _spoke_cluster(site, name) for name in self._named.values()}
        hub = site.cluster(self.cluster)
        return Built(OcmFleet(self.name, self, cluster=hub, spoke_clusters=clusters, opts=opts).outputs)


def _at_hand(environment: Topology, name: str) -> str | None:
    """A kubeconfig's text or path. `check` also runs where secrets are encrypted and files are absent."""
    source = environment.clusters[name].kubeconfig
    text = readable(source) if isinstance(source, SecretStr) else source
    if not text or is_inline(text):
        return text
    file = environment.base / Path(text).expanduser()
    return str(file) if os.path.isfile(file) else None  # noqa: PTH113  # It takes any text, however long.


def _spoke_cluster(site: Builder, name: str) -> Cluster | Credentials:
    if name not in site.environment.clusters:
        return site.cluster(name)
    args, source = site.environment.clusters[name], _at_hand(site.environment, name)
    if source is None and not site.sources.fetch:
        return Credentials(Ciphertext(""))
    return Credentials(source or site.kubeconfig(name), args.context)
