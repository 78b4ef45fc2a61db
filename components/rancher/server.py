"""Installs a Rancher server."""

from dataclasses import replace

import pulumi

from metalfleet.catalog import artifacts
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.components.rancher.backup.declare import Backups, versioned_restore
from metalfleet.components.rancher.handle import RunningRancher, await_rancher
from metalfleet.components.rancher.images import with_mirror
from metalfleet.components.rancher.kinds import SYSTEM_NAMESPACE
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.components.rancher.server_lifecycle import (
    RestoredLifecycle,
    ServerLifecycle,
    ServerSecretLifecycle,
    ServerSecretSettings,
    server_settings,
)
from metalfleet.components.rancher.server_values import OWN_VALUES, chart_values, server_secrets
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard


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

    With `backup`, the backup before an upgrade and any restore come first, and the schedule comes last.

    :param address: Where to connect in place of what the hostname resolves to.
    :param opts: For the release and the Secrets that it mounts.
    """
    own_registry, args = args.registry is not None, with_mirror(args, cluster.sources)
    settings = server_settings(args, own_registry=own_registry)
    guard = Guard(f"{name}-server", ServerLifecycle, settings, parent=parent, cluster=cluster, after=after)
    before: list[pulumi.Resource] = [guard]
    backups, restores = None, bool(args.backup and args.backup.restore)
    if args.backup:
        backups = Backups(f"{name}-backup", args, args.backup, cluster=cluster, parent=parent, after=[guard])
        before.append(backups.restored)
    if restores:
        before.append(
            Guard(
                f"{name}-restored",
                RestoredLifecycle,
                settings,
                parent=parent,
                cluster=cluster,
                after=[*before],
            )
        )
    secrets = cluster.objects(
        f"{name}-secrets",
        server_secrets(args),
        parent=parent,
        after=before,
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
        # The first Guard judges a version that comes with its own data.
        version=args.versioned()._replace(one_minor=not versioned_restore(args)),
        own_values=OWN_VALUES,
        parent=parent,
        after=[
            *before,
            secrets,
            cert_manager(cluster, args.cert_manager) if args.tls.needs_cert_manager else None,
        ],
        adopt=args.adopt,
        timeout=args.timeout,
        opts=opts,
    )
    triggers = [release.revision, secrets.applied, *([backups.restored.applied] if backups else ())]
    rancher = await_rancher(
        name, cluster=cluster, parent=parent, after=[release], server=args, triggers=triggers, address=address
    )
    if backups:
        backups.schedule(rancher.ready)
    return replace(rancher, is_restored=restores)
