"""The `HarvesterMcm` component."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

import pulumi

from metalfleet.base.computed import derived
from metalfleet.base.errors import Failure
from metalfleet.catalog.sources import Sources
from metalfleet.components.common import address_plan
from metalfleet.components.harvester_mcm import addresses, lifecycle, shared
from metalfleet.components.harvester_mcm.args import HarvesterMcmArgs
from metalfleet.components.harvester_mcm.embedded import EMBEDDED, embedded_rancher
from metalfleet.components.harvester_mcm.guests.args import GuestArgs
from metalfleet.components.harvester_mcm.guests.declare import Guest, member_key
from metalfleet.components.harvester_mcm.installer import registration as before_installation
from metalfleet.components.harvester_mcm.installer.args import InstallerArgs
from metalfleet.components.harvester_mcm.installer.files import files
from metalfleet.components.harvester_mcm.installer.images import installer_with_mirror
from metalfleet.components.harvester_mcm.installer.lifecycle import InstallerFiles, InstallerLifecycle
from metalfleet.components.harvester_mcm.prerequisites import declare_namespaces, declare_prerequisites
from metalfleet.components.harvester_mcm.workloads import declare as workloads
from metalfleet.components.rancher.content.declare import Content, configure_rancher
from metalfleet.components.rancher.handle import Managed, RunningRancher, await_rancher
from metalfleet.components.rancher.imports import import_cluster
from metalfleet.components.rancher.kinds import LOCAL
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.computed import as_output
from metalfleet.kube.resources.guard import Guard


class HarvesterMcm(ConfiguredComponent):
    """Containers, guest clusters and tenants on a Harvester.

    :param cluster: The Harvester; with `installed=False`, the name that it will have.
    :param rancher: The manager, or the cluster that it runs on. None with `args.embedded`.
    :param imported: The Harvester as that Rancher manages it, if something else has imported it.
    :param clusters: Those that `args.content.imports` names.
    :param sites: The guests that the stack goes on without while they do not answer.
    :param sources: For the installer's files, which need no cluster; by default, upstream.
    :param after: What must be done before anything changes.
    """

    rancher: RunningRancher | None = None
    """None before installation, unless a Rancher elsewhere is to register it."""

    cluster_id = Exported[str | None]("id")
    version = Exported[str | None]("version")
    vip = Exported[str | None]("vip")
    rancher_url = Exported[str | None]("rancherUrl")
    kubernetes_api = Exported[str | None]("kubernetesApi")
    harvester_api = Exported[str | None]("harvesterApi")
    harvester_proxy_api = Exported[str | None]("harvesterProxyApi")
    direct_api = Exported[str | None]("directApi")
    guests = Exported[dict[str, dict[str, str]] | None]("guests")
    imports = Exported[dict[str, dict[str, str]] | None]("imports")
    installer = Exported[dict[str, str] | None]("installer")

    def __init__(
        self,
        name: str,
        args: HarvesterMcmArgs,
        *,
        cluster: Cluster | str,
        rancher: RunningRancher | Cluster | None = None,
        imported: Managed | None = None,
        clusters: Mapping[str, Cluster] = MappingProxyType({}),
        sites: Collection[str] = (),
        sources: Sources | None = None,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        known_as = cluster if isinstance(cluster, str) else cluster.name
        if args.installed == isinstance(cluster, str):
            raise Failure(f"{name}: `cluster` is a Cluster once it is installed, and only a name until then")
        if (args.embedded and rancher) or (args.installed and not (args.embedded or rancher)):
            raise Failure(f"{name}: a Harvester has one manager; give either `embedded` or `rancher`")
        if problems := [*args.misfits(known_as)]:
            raise Failure("\n".join(f"{name}: {problem}" for problem in problems))
        super().__init__("metalfleet:index:HarvesterMcm", name, args, opts)
        self._title, self._args, self._sites = name, args, sites
        self._guests: dict[str, Guest] = {}
        self.clusters: Mapping[str, Cluster] = _GuestClusters(self._guests)
        self.outputs = {}
        manager = rancher.cluster if isinstance(rancher, RunningRancher) else rancher
        settings = lifecycle.HarvesterSettings.of(args, known_as, manager.name if manager else EMBEDDED)
        guard = Guard(
            name,
            lifecycle.HarvesterMcmLifecycle,
            settings.refusing(
                self.objections(
                    args,
                    lambda args: [
                        *addresses.unworkable(args),
                        *address_plan.clashes([*addresses.plans(args, known_as)]),
                    ],
                )
            ),
            parent=self,
            cluster=None if isinstance(cluster, str) else cluster,
            after=after,
        )
        if isinstance(rancher, Cluster):
            rancher = await_rancher(
                f"{name}-rancher",
                cluster=rancher,
                parent=self,
                after=[guard],
                verify_url=args.verify_url,
                timeout=args.timeout,
            )
        self.rancher = rancher
        if isinstance(cluster, Cluster):
            self._manage(cluster, imported, clusters, guard)
        if args.installer:
            installer = installer_with_mirror(args.installer, sources or Sources())
            registration = None if args.installed else {"url": "known later"} if rancher else {}
            Guard(
                f"{name}-installer",
                InstallerLifecycle,
                InstallerFiles.of(installer, registration),
                parent=self,
                after=[guard],
            )
            self.outputs["installer"] = self._installer_files(installer, known_as, guard)
        self.register_outputs(self.outputs)

    def _installer_files(self, settings: InstallerArgs, known_as: str, guard: Guard) -> pulumi.Output[Any]:
        if self._args.installed:
            # A file that creates would now make a second cluster on the same VIP.
            return pulumi.Output.secret(as_output(derived(files, settings, None)))
        if self.rancher is None:
            return pulumi.Output.secret(as_output(derived(files, settings, {})))
        registration = before_installation.registration(
            f"{self._title}-import",
            known_as,
            rancher=self.rancher,
            parent=self,
            after=[guard],
            timeout=self._args.timeout,
        )
        return pulumi.Output.secret(
            as_output(settings).apply(lambda known: registration.apply(partial(files, known)))
        )

    def _manage(
        self, cluster: Cluster, imported: Managed | None, clusters: Mapping[str, Cluster], guard: Guard
    ) -> None:
        name, args = self._title, self._args
        found = cluster.wait(
            f"{name}-identity",
            lifecycle.identity,
            what="Harvester's version and VIP",
            parent=self,
            after=[guard],
            recheck=lifecycle.identity,
        )
        if args.embedded:
            self.rancher, setting = embedded_rancher(
                name,
                args.embedded,
                cluster=cluster,
                parent=self,
                after=[guard],
                verify_url=args.verify_url,
                timeout=args.timeout,
            )
            imported = Managed(LOCAL, cluster, setting)
        rancher = self.rancher
        assert rancher
        fit = rancher.cluster.wait(
            f"{name}-fit",
            shared.can_manage,
            shared.RunningHarvester(version=found.value("version")),
            what="Rancher to be fit for Harvester",
            parent=self,
            after=[guard, rancher.ready],
        )
        host = imported or import_cluster(
            f"{name}-import",
            rancher=rancher,
            cluster=cluster,
            harvester=True,
            parent=self,
            after=[guard, fit],
            cluster_id=args.imported_as,
            # The installer may have registered it.
            adopt=bool(args.imported_as or args.installer),
            timeout=args.timeout,
        )
        before: list[pulumi.Resource | None] = [guard, fit, host.ready]
        if not args.is_as_proposed:
            shared.ui_extension(rancher, args.ui_extension, [guard, fit])
            if args.shows_workloads is not None:
                shared.workload_flag(rancher, args.shows_workloads, [guard, fit])
        for workload in args.workloads:
            title = f"{name}-workload-{workload.name}"
            workloads.declare(title, workload, cluster=cluster, parent=self, after=before)
        namespaces = declare_namespaces(name, args, cluster=cluster, parent=self, after=before)
        homes = map(
            namespaces.get,
            [each.namespace for each in args.images] + [each.namespace for each in args.networks],
        )
        needed = declare_prerequisites(name, args, cluster=cluster, parent=self, after=[*before, *homes])
        self._declare_guests(rancher, host, [*before, *needed], namespaces)
        others = self._configure(rancher, host, clusters, [*before, *namespaces.values()])
        self.outputs |= {
            "version": found.value("version"),
            "vip": found.value("vip"),
            "rancherUrl": rancher.url,
            **_endpoints(rancher, host.id, harvester=True),
            "directApi": found.value("vip").apply(lambda vip: f"https://{vip}/v1/harvester"),
            "guests": {
                each.name: {**_endpoints(rancher, each.id), "kubeconfig": each.kubeconfig}
                for each in self._guests.values()
            },
            "imports": {
                each.cluster: _endpoints(rancher, others.ids[each.cluster], harvester=each.harvester)
                | {**others.manual.get(each.cluster, {})}
                for each in args.content.imports
            },
        }

    def _declare_guests(
        self, rancher: RunningRancher, host: Managed, after: After, namespaces: Mapping[str, pulumi.Resource]
    ) -> None:
        args, rollout = self._args, None
        keys = {each.name: member_key(each) for each in args.all_guests}
        if len(keys) > 1:
            policy = args.rollout.policy(keys.__getitem__)
            rollout = rancher.cluster.rollout(
                f"{self._title}-guests",
                policy,
                what=f"the guests of {self._title}",
                parent=self,
                timeout=args.timeout,
            )
        for each in args.all_guests:
            self._guests[each.name] = Guest(
                f"{self._title}-guest-{each.name}",
                each,
                rancher=rancher,
                host=host,
                images=self._args.image_addresses,
                networks=self._args.network_addresses,
                parent=self,
                after=[*after, namespaces.get(each.vm_namespace) if isinstance(each, GuestArgs) else None],
                rollout=rollout,
                is_down=each.name in args.rollout.down,
                is_site=each.name in self._sites,
                timeout=args.timeout,
            )

    def _configure(
        self, rancher: RunningRancher, host: Managed, clusters: Mapping[str, Cluster], after: After
    ) -> Content:
        content = self._args.content_for(host.cluster.name)
        named = {each.cluster for each in content.projects} | {
            each.cluster for each in content.cluster_bindings
        }
        guests = {
            name: Managed(guest.id, guest.cluster, guest.ready)
            for name, guest in self._guests.items()
            if name in named
        }
        return configure_rancher(
            f"{self._title}-content",
            content,
            rancher=rancher,
            clusters=clusters,
            managed={host.cluster.name: host, **guests},
            labels={each.name: each.labels for each in self._args.guests},
            parent=self,
            after=after,
        )


def _endpoints(rancher: RunningRancher, id_: str, *, harvester: bool = False) -> dict[str, Any]:
    found: dict[str, Any] = {
        "id": id_,
        "kubernetesApi": pulumi.Output.concat(rancher.url, f"/k8s/clusters/{id_}"),
    }
    if harvester:
        remote = "" if id_ == LOCAL else f"/v1/management.cattle.io.clusters/{id_}"
        found["harvesterApi"] = pulumi.Output.concat(rancher.url, remote, "/v1/harvester")
        # Today's Rancher forwards this form: see its pkg/api/steve/proxy/proxy.go.
        found["harvesterProxyApi"] = pulumi.Output.concat(found["kubernetesApi"], "/v1/harvester")
    return found


class _GuestClusters(Mapping[str, Cluster]):
    """Declares a guest's `Cluster` when it is first looked up."""

    def __init__(self, guests: Mapping[str, Guest]) -> None:
        self._guests = guests

    def __getitem__(self, name: str) -> Cluster:
        return self._guests[name].cluster

    def __iter__(self) -> Iterator[str]:
        return iter(self._guests)

    def __len__(self) -> int:
        return len(self._guests)
