"""`metalfleet:rancherVcluster`"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import pulumi
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.base.model import Problem
from metalfleet.catalog import versions
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.components.rancher.server_values import proxies
from metalfleet.components.rancher_vcluster import host
from metalfleet.components.rancher_vcluster.args import RancherVclusterArgs
from metalfleet.components.rancher_vcluster.component import RancherVcluster
from metalfleet.kube.client.connection import client
from metalfleet.stacks.claims import Claim, ManagedCluster, RancherUrl
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, RancherUse, Topology


class RancherVclusterConfig(RancherVclusterArgs, ComponentConfig):
    """Rancher in a virtual cluster. Other components can name that cluster by this one's name."""

    key = "rancherVcluster"

    name: Name = "rancher-vcluster"
    cluster: Name | None = None
    """The host. It may be left out when the stack has one cluster."""

    def uses(self) -> Mapping[str, str | None]:
        return {"cluster": self.cluster} | {
            f"content.{key}": name for key, name in self.content.uses().items()
        }

    def sites(self) -> Iterable[str]:
        return self.content.uses().values()

    def provides(self) -> list[str]:
        return [self.name]

    def links(self, environment: Topology) -> Iterator[Link]:
        yield Link("runs Rancher in" if self.enabled else "has stopped", self.name)
        if self.enabled and self.import_harvester:
            yield Link("imports", self.runs_on(environment))
        for each in self.content.imports if self.enabled else ():
            yield Link("imports", each.cluster)

    def address_plans(self, environment: Topology) -> Iterator[Plan]:
        yield Plan(self.runs_on(environment), proxies=proxies(self))

    def claims(self, environment: Topology) -> Iterator[Claim]:
        yield RancherUrl(self.url, "hostname")
        if self.enabled and self.import_harvester:
            yield ManagedCluster(self.runs_on(environment), "imports")
        yield from (ManagedCluster(each.cluster, "imports") for each in self.content.imports if self.enabled)

    def rancher_use(self) -> RancherUse:
        return RancherUse(
            self.content,
            {**self.features, **self.content.features},
            self.import_harvester,
            self.chart_version,
        )

    def rancher_cluster(self, environment: Topology) -> str | None:
        return self.name if self.enabled else None

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        host_name = self.runs_on(environment)
        yield from environment.unmanaged(self, [host_name] if self.import_harvester else [])
        for index, each in enumerate(self.content.imports):
            if each.cluster == self.name:
                yield Problem(f"content.imports[{index}]", "Rancher runs there, and knows it as `local`")
            elif each.cluster == host_name and (each.harvester or self.import_harvester):
                yield Problem(f"content.imports[{index}]", "is the host; use `importHarvester: true` alone")
        for other in () if self.enabled else environment.components:
            if self.name in other.uses().values():
                yield Problem("enabled", f"{other.name} needs the virtual cluster; remove that first")
        for peer in environment.of_type(RancherVclusterConfig):
            if peer is self:
                return
            if peer.hostname == self.hostname:
                yield Problem("hostname", f"{peer.name} has it too; give each Rancher its own")
            if peer.runs_on(environment) != host_name:
                continue
            if peer.vcluster.namespace == self.vcluster.namespace:
                yield Problem("vcluster.namespace", f"{peer.name} has it on this host; choose another")
            if peer.import_harvester and self.import_harvester:
                yield Problem("importHarvester", f"{peer.name} imports this host already; keep one")

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        imports = {name: site.cluster(name) for name in self.content.uses().values()}
        made = RancherVcluster(
            self.name,
            self._for_its_host(site),
            cluster=site.cluster(self.cluster),
            imports=imports,
            opts=opts,
        )
        return Built(made.outputs, made.clusters, made.rancher, made.harvester)

    def _for_its_host(self, site: Builder) -> Self:
        """With the host's version, which must be known before anything is declared: it chooses the charts.

        Where the host cannot be asked this early, the component's Guard asks for the setting.
        """
        given = site.environment.clusters.get(self.runs_on(site.environment))
        if self.route != "addon" or self.harvester_version or not (site.sources.fetch and given):
            return self
        kubeconfig = given.kubeconfig
        if isinstance(kubeconfig, SecretStr):
            kubeconfig = kubeconfig.get_secret_value()
        found = kubeconfig and host.released_version(
            client({"kubeconfig": kubeconfig, "context": given.context})
        )
        if found not in versions.VCLUSTER_ADDON:
            return self
        fitted = self.model_copy(update={"harvester_version": found})
        if problems := [str(each.under(site.environment.path(self))) for each in fitted.version_problems()]:
            raise Failure("\n".join(problems))
        return fitted
