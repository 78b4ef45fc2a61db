"""`metalfleet:harvesterMcm`"""

from collections.abc import Iterable, Iterator, Mapping

import pulumi

from metalfleet.base.model import Problem
from metalfleet.components.common.address_plan import Plan
from metalfleet.components.common.fields import Name
from metalfleet.components.harvester_mcm import addresses
from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs, fleet_refusal
from metalfleet.components.harvester_mcm.component import HarvesterMcm
from metalfleet.components.harvester_mcm.embedded import EMBEDDED
from metalfleet.components.harvester_mcm.shared import LOCKED_FLAGS, WORKLOAD_FLAG
from metalfleet.stacks.claims import Claim, ManagedCluster, RancherUrl
from metalfleet.stacks.component_config import Builder, Built, ComponentConfig, Link, RancherUse, Topology

_ROUTES = "`embedded`, a metalfleet:rancher or rancherVcluster, or the cluster that a Rancher runs on"


class HarvesterMcmConfig(HarvesterMcmArgs, ComponentConfig):
    """Containers, guest clusters and tenants on a Harvester. Other components can name each guest."""

    key = "harvesterMcm"

    name: Name = "harvester-mcm"
    cluster: Name | None = None
    """The Harvester. It may be left out when the stack has one cluster."""
    manager: Name | None = None
    """`embedded`, a metalfleet:rancher, or the cluster that Rancher runs on. Not needed before installation."""

    @property
    def _elsewhere(self) -> str | None:
        return None if self.manager == EMBEDDED else self.manager

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.manager is None and self.installed:
            yield Problem("manager", f"is required: {_ROUTES}")
        elif self.manager == EMBEDDED and not self.embedded:
            yield Problem(
                "embedded.serverUrl", "is required: the https:// URL at which guests reach Harvester"
            )
        elif self.manager != EMBEDDED and self.embedded:
            yield Problem(
                "embedded", "is for `manager: embedded`, and never touches another Rancher; take it out"
            )
        if not (self.installed or self.cluster):
            yield Problem("cluster", "is required with `installed: false`: the name that it will have")

    def uses(self) -> Mapping[str, str | None]:
        manager = {"manager": self._elsewhere} if self._elsewhere else {}
        imports = {f"content.{key}": name for key, name in self.content.uses().items()}
        return {"cluster": self.cluster, **manager, **imports} if self.installed else manager

    def sites(self) -> Iterable[str]:
        return self.content.uses().values()

    def provides(self) -> list[str]:
        return [guest.name for guest in self.all_guests if self.installed]

    def cluster_labels(self) -> Mapping[str, Mapping[str, str]]:
        return {**super().cluster_labels(), **{guest.name: guest.labels for guest in self.guests}}

    def runs_on(self, environment: Topology) -> str:
        return environment.cluster_name(self.cluster)

    def links(self, environment: Topology) -> Iterator[Link]:
        if self._elsewhere:
            yield Link("is managed from", self._elsewhere)
        yield from (Link("provisions", name) for name in self.provides())
        yield from (Link("imports", each.cluster) for each in self.content.imports if self.installed)

    def claims(self, environment: Topology) -> Iterator[Claim]:
        yield from (ManagedCluster(name, "provisions") for name in self.provides())
        yield from (
            ManagedCluster(each.cluster, "imports") for each in self.content.imports if self.installed
        )

    def address_plans(self, environment: Topology) -> Iterator[Plan]:
        return addresses.plans(self, self.runs_on(environment), [self._managed_from(environment)])

    def unworkable(self) -> Iterator[Problem]:
        return addresses.unworkable(self)

    def warnings(self) -> Iterator[Problem]:
        return addresses.warnings(self)

    def rancher_use(self) -> RancherUse:
        return RancherUse(self.content, self.content.features)

    def rancher_cluster(self, environment: Topology) -> str | None:
        return self.runs_on(environment) if self.embedded and self.installed else None

    def proxy_url(self, environment: Topology) -> str | None:
        rancher = environment.rancher_on(self._managed_from(environment))
        claims = rancher.claims(environment) if rancher else ()
        return next((each.url for each in claims if isinstance(each, RancherUrl)), None)

    def _managed_from(self, environment: Topology) -> str:
        return self._elsewhere or self.runs_on(environment)

    def conflicts(self, environment: Topology) -> Iterator[Problem]:
        harvester, rancher = self.runs_on(environment), self._managed_from(environment)
        yield from self.misfits(harvester)
        if self._elsewhere == harvester:
            yield Problem("manager", f"{harvester} is the Harvester itself; write `embedded`")
        for index, each in enumerate(self.content.imports):
            if each.cluster == self._elsewhere:
                yield Problem(
                    f"content.imports[{index}]", "Rancher knows its own cluster as `local`; take it out"
                )
        earlier = True
        for other in environment.components:
            if other is self:
                earlier = False
                continue
            if (theirs := other.rancher_use()) is None:
                continue
            yield from self._second_rancher(other, theirs, environment)
            peer = isinstance(other, HarvesterMcmConfig) and other._managed_from(environment) == rancher
            if (peer and earlier) or (
                other is environment.rancher_on(rancher) and not isinstance(other, HarvesterMcmConfig)
            ):
                yield from self._shared_rancher(other, theirs, harvester)

    def _second_rancher(
        self, other: ComponentConfig, theirs: RancherUse, environment: Topology
    ) -> Iterator[Problem]:
        harvester = self.runs_on(environment)
        if isinstance(other, HarvesterMcmConfig) and other.runs_on(environment) == harvester:
            yield Problem("cluster", f"{other.name} has {harvester} too; a Harvester takes one Rancher")
        if any(each.cluster == harvester for each in theirs.content.imports):
            yield Problem(
                "manager",
                f"{other.name} imports {harvester}, which takes one Rancher; take it out of those `imports`",
            )
        imports_host = theirs.imports_host and other.runs_on(environment) == harvester
        if imports_host and self.manager not in [*other.provides()]:
            yield Problem(
                "manager",
                f"{other.name} imports {harvester}, which takes one Rancher; set `manager: {other.name}`",
            )
        for repo in theirs.content.git_repos:
            if harvester in repo.clusters:
                yield Problem(
                    "", f"{other.name} has a repository {repo.name}, but {fleet_refusal(harvester)}"
                )

    def _shared_rancher(self, other: ComponentConfig, use: RancherUse, harvester: str) -> Iterator[Problem]:
        ours, theirs, flags = self.content, use.content, use.features
        for flag in (flag for flag in LOCKED_FLAGS if flags.get(flag) is False):
            yield Problem("manager", f"{other.name} turns {flag} off, which {harvester} needs; leave it on")
        shown = other.shows_workloads if isinstance(other, HarvesterMcmConfig) else flags.get(WORKLOAD_FLAG)
        if {shown, self.shows_workloads} == {True, False}:
            yield Problem(
                "containerWorkloads", f"{other.name} says otherwise for the same Rancher; make them agree"
            )
        twice = [f"settings.{name}" for name in ours.settings if name in theirs.settings]
        twice += [f"features.{name}" for name in ours.features if name in theirs.features]
        twice += sorted({"login", "adminPassword"} & {*ours.changed_keys()} & {*theirs.changed_keys()})
        for path in twice:
            yield Problem(f"content.{path}", f"{other.name} sets it in the same Rancher; keep one")

    def build(self, site: Builder, opts: pulumi.ResourceOptions) -> Built:
        harvester = self.runs_on(site.environment)
        entry = site.environment.rancher_on(self._elsewhere) if self._elsewhere else None
        owner = site.component(entry) if entry else None
        imported = owner.harvester if owner else None
        made = HarvesterMcm(
            self.name,
            self,
            cluster=site.cluster(harvester) if self.installed else harvester,
            rancher=owner.rancher if owner else site.cluster(self._elsewhere) if self._elsewhere else None,
            imported=imported if imported and imported.cluster.name == harvester else None,
            clusters={name: site.cluster(name) for name in self.content.uses().values() if self.installed},
            sites={*self.provides()} - site.environment.needed(),
            sources=site.sources,
            opts=opts,
        )
        return Built(made.outputs, made.clusters, made.rancher)
