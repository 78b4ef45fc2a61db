"""The `Rancher` component."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import pulumi

from metalfleet.components.rancher.args import RancherArgs
from metalfleet.components.rancher.content.declare import configure_rancher
from metalfleet.components.rancher.handle import RunningRancher, await_rancher
from metalfleet.components.rancher.lifecycle import RancherLifecycle, RancherSettings
from metalfleet.components.rancher.server import install_rancher
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.guard import Guard


class Rancher(ConfiguredComponent):
    """Rancher on `cluster`, installed there or running already, with its content.

    :param imports: The clusters that `args.content.imports` names.
    :param after: What must be done before anything changes.
    """

    rancher: RunningRancher
    """The manager to give to other components."""

    url = Exported[str]("url")
    ca = Exported[str]("ca")
    imports = Exported[dict[str, dict[str, str]]]("imports")

    def __init__(
        self,
        name: str,
        args: RancherArgs,
        *,
        cluster: Cluster,
        imports: Mapping[str, Cluster] = MappingProxyType({}),
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("metalfleet:index:Rancher", name, args, opts)
        settings = RancherSettings.of(args, cluster.name)
        guard = Guard(name, RancherLifecycle, settings, parent=self, cluster=cluster, after=after)
        if args.server:
            rancher = install_rancher(name, args.server, cluster=cluster, parent=self, after=[guard])
        else:
            rancher = await_rancher(
                name,
                cluster=cluster,
                parent=self,
                after=[guard],
                verify_url=args.verify_url,
                timeout=args.timeout_seconds,
            )
        content = configure_rancher(
            f"{name}-content", args.content, rancher=rancher, clusters=imports, parent=self
        )
        self.rancher = replace(rancher, ready=content.server_ready)
        self.outputs = {
            "url": rancher.url,
            "ca": rancher.ca,
            "imports": {
                each.cluster: {"id": content.ids[each.cluster], **content.manual.get(each.cluster, {})}
                for each in args.content.imports
            },
        }
        self.register_outputs(self.outputs)
