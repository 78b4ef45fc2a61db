"""The `RancherVcluster` component."""

from collections.abc import Mapping
from typing import Any

import pulumi

from metalfleet.catalog import artifacts
from metalfleet.components.rancher.content.declare import configure_rancher
from metalfleet.components.rancher.content.imports import declare_consent
from metalfleet.components.rancher.handle import Managed, RunningRancher
from metalfleet.components.rancher.imports import import_cluster
from metalfleet.components.rancher.kinds import cluster_id
from metalfleet.components.rancher.server import install_rancher
from metalfleet.components.rancher_vcluster import access, addon, host, images, keys, lifecycle, volume
from metalfleet.components.rancher_vcluster.args import RancherVclusterArgs
from metalfleet.components.rancher_vcluster.kinds import RELEASE
from metalfleet.components.rancher_vcluster.objects import OWN_VALUES, vcluster_values
from metalfleet.kube.objects import NAMESPACE, without_none
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.hook import Hook

_IF_EXISTS = "it may hold another Rancher; remove it or, if metalfleet made it, set `adopt: true`"


class RancherVcluster(ConfiguredComponent):
    """Rancher in a virtual cluster that runs on `cluster`.

    Both routes install only the virtual cluster. Rancher goes in through that cluster's own API.

    :param imports: The clusters that `args.content.imports` names.
    :param after: What must be done before anything is installed.
    """

    rancher: RunningRancher | None = None
    """None while it is disabled."""
    harvester: Managed | None = None
    """The host, if it is imported."""

    enabled = Exported[bool]("enabled")
    url = Exported[str | None]("url")
    ca = Exported[str | None]("ca")
    kubeconfig = Exported[str | None]("kubeconfig")
    harvester_id = Exported[str | None]("harvesterId")
    imports = Exported[dict[str, dict[str, str]] | None]("imports")

    def __init__(
        self,
        name: str,
        args: RancherVclusterArgs,
        *,
        cluster: Cluster,
        imports: Mapping[str, Cluster] | None = None,
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("metalfleet:index:RancherVcluster", name, args, opts)
        args = images.with_mirror(args, cluster.sources)
        self._title, self._args, self._host = name, args, cluster
        self.clusters: dict[str, Cluster] = {}
        self.outputs = {"enabled": args.enabled}
        settings = lifecycle.VclusterSettings.of(args)
        guard = Guard(name, lifecycle.VclusterLifecycle, settings, parent=self, cluster=cluster, after=after)
        before = [guard, self._volume(guard), cluster.pull_secret(args.vcluster.namespace)]
        installed = self._addon(before) if args.route == "addon" else self._chart(before)
        if installed and args.enabled:
            rancher = self._rancher(guard, *installed)
            content = configure_rancher(
                f"{name}-rancher",
                args.content,
                rancher=rancher,
                clusters=imports or {},
                managed={cluster.name: self.harvester} if self.harvester else {},
                parent=rancher.cluster,
            )
            self.outputs |= {"imports": content.manual} if content.manual else {}
        else:
            declare_consent(name, args.content, imports or {}, self)
            self._guard_removal([guard, self._keep_keys(before)])
        self.register_outputs(self.outputs)

    def _volume(self, guard: Guard) -> pulumi.Resource:
        vcluster, storage = self._args.vcluster, self._args.storage
        claim = volume.claim(vcluster.namespace, vcluster.backing_store, storage.size_gib, storage.class_name)
        return self._host.objects(
            f"{self._title}-volume",
            [NAMESPACE.new(vcluster.namespace), claim],
            parent=self,
            after=[guard],
            lifecycle=volume.VolumeLifecycle,
            settings=volume.VolumeSettings(delete_on_removal=storage.delete_on_removal),
            adopt=self._args.adopt,
            if_exists=_IF_EXISTS,
        )

    def _chart(self, after: After) -> tuple[pulumi.Resource, pulumi.Output[Any]] | None:
        """What to come after, and a value that changes with each installation."""
        args = self._args
        if not args.enabled:
            return None
        release = self._host.release(
            RELEASE,
            artifacts.VCLUSTER.at(source=args.vcluster.repository),
            vcluster_values(args),
            namespace=args.vcluster.namespace,
            version=args.vcluster_version,
            own_values=OWN_VALUES,
            parent=self,
            after=[*after, self._hand_over(after)],
            adopt=args.adopt,
            reclaim=True,
            if_exists=_IF_EXISTS,
            timeout=args.timeout,
        )
        return release, release.revision

    def _hand_over(self, after: After) -> Hook | None:
        args = self._args
        if not (args.adopt and args.vcluster.namespace == RELEASE):
            return None
        return self._host.hook(
            f"{self._title}-hand-over",
            addon.HandOverHook,
            addon.HandOver(timeout=args.timeout, delete_on_removal=args.storage.delete_on_removal),
            what="the addon to make way for the chart",
            parent=self,
            after=after,
            timeout=args.timeout,
        )

    def _addon(self, after: After) -> tuple[pulumi.Resource, pulumi.Output[Any]]:
        args = self._args
        chart = artifacts.VCLUSTER.at(args.vcluster_version.value, args.vcluster.repository)
        declared = addon.addon_object(chart, vcluster_values(args), enabled=args.enabled)
        written = self._host.objects(
            f"{self._title}-addon",
            [declared],
            parent=self,
            after=after,
            lifecycle=addon.AddonLifecycle,
            reclaim=True,
            adopt=args.adopt,
            if_exists=_IF_EXISTS,
            timeout=args.timeout,
        )
        deployed = self._host.hook(
            f"{self._title}-addon-deployed",
            addon.DeployHook,
            addon.Deployment(
                spec=declared["spec"], timeout=args.timeout, delete_on_removal=args.storage.delete_on_removal
            ),
            what="the addon",
            parent=self,
            after=[written],
            triggers=[written.applied],
            timeout=args.timeout,
        )
        return deployed, written.applied

    def _virtual_cluster(self, after: After, revision: pulumi.Output[Any]) -> tuple[Cluster, Hook]:
        name, args = self._title, self._args
        where = without_none({"namespace": args.vcluster.namespace, "address": args.vcluster.api_address})
        what = "the virtual cluster's API"
        running = self._host.hook(
            f"{name}-running",
            access.NoteRunHook,
            access.Run(
                **where, runs=lifecycle.runs(args), volume=volume.CLAIM_NAMES[args.vcluster.backing_store]
            ),
            what=what,
            parent=self,
            after=after,
            triggers=[revision],
            timeout=args.timeout,
        )
        # Known throughout an upgrade, and unknown while the API is down, so that a preview can mend that.
        login = self._host.wait(
            f"{name}-kubeconfig",
            access.credentials,
            access.Where(**where),
            what=what,
            parent=self,
            after=[running],
            recheck=access.credentials,
        )

        def kept(child: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
            """What is inside is Rancher's data. It must not be taken apart when the whole is stopped."""
            opts = pulumi.ResourceOptions.merge(child.opts, pulumi.ResourceOptions(deleted_with=login))
            return pulumi.ResourceTransformationResult(child.props, opts)

        cluster = Cluster(
            name,
            kubeconfig=login.secret("kubeconfig"),
            sources=self._host.sources,
            owner="vcluster",
            after=[login],
            opts=pulumi.ResourceOptions(parent=self, transformations=[kept]),
        )
        return cluster, running

    def _rancher(
        self, guard: Guard, installed: pulumi.Resource, revision: pulumi.Output[Any]
    ) -> RunningRancher:
        name, args = self._title, self._args
        inner, running = self._virtual_cluster([guard, installed], revision)
        address: pulumi.Input[str] | None = args.ingress_address if args.split_dns else None
        if args.split_dns and address is None:
            address = self._host.wait(
                f"{name}-vip",
                host.read_vip,
                what="the VIP",
                parent=self,
                after=[guard],
                recheck=host.read_vip,
            ).value("vip")
        withdrawal, kept = self._withdrawal(inner, [guard, running]), self._keep_keys([running])
        self.rancher = install_rancher(
            f"{name}-rancher",
            args.model_copy(update={"adopt": False}),
            cluster=inner,
            parent=inner,
            after=[guard, withdrawal, kept],
            address=address,
        )
        self.clusters[name] = inner
        self.outputs |= {"url": self.rancher.url, "ca": self.rancher.ca, "kubeconfig": inner.kubeconfig}
        if args.import_harvester:
            self._import(self.rancher, [withdrawal])
        self._guard_removal([running, withdrawal, kept])
        return self.rancher

    def _keep_keys(self, after: After) -> Hook | None:
        """It is declared for a stopped one too, since Pulumi then runs it before the uninstall."""
        if self._args.vcluster.backing_store != "etcd":
            return None
        return self._host.hook(
            f"{self._title}-keys",
            keys.KeepKeysHook,
            keys.Keys(namespace=self._args.vcluster.namespace),
            what="the virtual cluster's keys to be kept",
            parent=self,
            after=after,
        )

    def _guard_removal(self, after: After) -> None:
        """It stays through a stop, which the component's first Guard judges."""
        settings = lifecycle.RemovalSettings(
            namespace=self._args.vcluster.namespace, delete_on_removal=self._args.storage.delete_on_removal
        )
        Guard(
            f"{self._title}-removal",
            lifecycle.RemovalLifecycle,
            settings,
            parent=self,
            cluster=self._host,
            after=after,
        )

    def _withdrawal(self, inner: Cluster, after: After) -> Hook:
        """It is there whoever imports the host, so that handing the import over takes no agent away."""
        like_any_other = any(each.cluster == self._host.name for each in self._args.content.imports)
        return self._host.hook(
            f"{self._title}-withdrawal",
            host.WithdrawalHook,
            host.Withdrawal(
                url=self._args.url,
                id=cluster_id(self._host.name),
                removes_agent=not like_any_other,
                **({"home": inner.access.uid} if self._args.backup else {}),
            ),
            what="Rancher's agent to leave the host",
            parent=self,
            after=after,
        )

    def _import(self, rancher: RunningRancher, after: After) -> None:
        self.harvester = import_cluster(
            f"{self._title}-host",
            rancher=rancher,
            cluster=self._host,
            harvester=True,
            parent=rancher.cluster,
            after=after,
            adopt=self._args.adopt,
            timeout=self._args.timeout,
        )
        self.outputs["harvesterId"] = self.harvester.id
