"""Installs a Rancher server."""

import pulumi

from metalfleet.catalog import artifacts
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.components.rancher.handle import RunningRancher, await_rancher
from metalfleet.components.rancher.images import with_mirror
from metalfleet.components.rancher.kinds import SYSTEM_NAMESPACE
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher.server_lifecycle import (
    ServerSecretLifecycle,
    ServerSecretSettings,
    guard_server,
)
from metalfleet.components.rancher.server_values import OWN_VALUES, chart_values, server_secrets
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After


def install_rancher(
    name: str,
    args: RancherServerArgs,
    *,
    cluster: Cluster,
    parent: pulumi.Resource,
    after: After = (),
    address: pulumi.Input[str] | None = None,
    opts: pulumi.ResourceOptions | None = None,
) -> RunningRancher:
    """Install cert-manager if the TLS mode needs it, then Rancher, and wait until Rancher works.

    :param address: Where to connect in place of what the hostname resolves to.
    :param opts: For the release and the Secrets that it mounts.
    """
    own_registry, args = args.registry is not None, with_mirror(args, cluster.sources)
    guard = guard_server(
        f"{name}-server", args, own_registry=own_registry, cluster=cluster, parent=parent, after=after
    )
    secrets = cluster.objects(
        f"{name}-secrets",
        server_secrets(args),
        parent=parent,
        after=[guard],
        lifecycle=ServerSecretLifecycle,
        settings=ServerSecretSettings(retained=args.adopt),
        adopt=args.adopt,
        opts=opts,
    )
    release = cluster.release(
        "rancher",
        artifacts.RANCHER.at(source=args.repository),
        chart_values(args),
        namespace=SYSTEM_NAMESPACE,
        version=args.versioned(),
        own_values=OWN_VALUES,
        parent=parent,
        after=[
            guard,
            secrets,
            cert_manager(cluster, args.cert_manager) if args.tls.needs_cert_manager else None,
        ],
        adopt=args.adopt,
        timeout=args.timeout,
        opts=opts,
    )
    triggers = [release.revision, secrets.applied]
    return await_rancher(
        name, cluster=cluster, parent=parent, after=[release], server=args, triggers=triggers, address=address
    )
