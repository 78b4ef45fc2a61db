"""`metalfleet:rancher`"""

from collections.abc import Iterable, Iterator, Mapping

import pulumi

from metalfleet.base.model import Problem
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.components.rancher.args import RancherArgs
from metalfleet.components.rancher.component import Rancher
from metalfleet.components.rancher.server_values import proxies
from metalfleet.stacks.claims import Claim, ManagedCluster, RancherUrl
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, RancherUse, Topology


class RancherConfig(RancherArgs, ComponentConfig):
    """Rancher on any cluster of the stack. A `manager` can name this component, or its cluster."""

    key = "rancher"

    name: Name = "rancher"
    cluster: Name | None = None
    """Where Rancher runs. It may be left out when the stack has one cluster."""

    def uses(self) -> Mapping[str, str | None]:
        imports = {f"content.{key}": name for key, name in self.content.uses().items()}
        return {"cluster": self.cluster, **imports}

    def sites(self) -> Iterable[str]:
        return self.content.uses().values()

    def links(self, environment: Topology) -> Iterator[Link]:
        yield from (Link("imports", each.cluster) for each in self.content.imports)

    def claims(self, environment: Topology) -> Iterator[Claim]:
        if self.server:
            yield RancherUrl(self.server.url, "server.hostname")
        yield from (ManagedCluster(each.cluster, "imports") for each in self.content.imports)

    def address_plans(self, environment: Topology) -> Iterator[Plan]:
        if self.server:
            yield Plan(self.runs_on(environment), proxies=proxies(self.server)).under("server")

    def rancher_use(self) -> RancherUse:
        features = (self.server.features if self.server else {}) | self.content.features
        return RancherUse(self.content, features, version=self.server.chart_version if self.server else None)

    def rancher_cluster(self, environment: Topology) -> str:
        return self.runs_on(environment)

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        cluster = self.runs_on(environment)
        yield from environment.unmanaged(self)
        for index, each in enumerate(self.content.imports):
            if each.cluster == cluster:
                yield Problem(f"content.imports[{index}]", "Rancher runs there, and knows it as `local`")
        for other in (each for each in environment.components if each is not self):
            if other.rancher_cluster(environment) == cluster:
                yield Problem("cluster", f"{other.name} has the Rancher on {cluster}; put the content there")
            for claim in other.claims(environment) if self.server else ():
                if isinstance(claim, ManagedCluster) and claim.name == cluster:
                    yield Problem(
                        "cluster",
                        f"{other.name} {claim.how} {cluster}, whose agent would fight a Rancher; choose another",
                    )

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        imports = {name: site.cluster(name) for name in self.content.uses().values()}
        made = Rancher(self.name, self, cluster=site.cluster(self.cluster), imports=imports, opts=opts)
        return Built(made.outputs, rancher=made.rancher)
