"""rancher-backup with a mirror."""

import json
from typing import Any

from metalfleet.catalog.artifacts import Chart, Rendering
from metalfleet.catalog.sources import Sources
from metalfleet.components.rancher.backup_args import BackupArgs
from metalfleet.components.rancher.server_args import RancherServerArgs
from metalfleet.kube.apply.registry import pull_secrets
from metalfleet.kube.objects import merge

OWN_VALUES = "global.cattle.systemDefaultRegistry imagePullSecrets.*"


def chart_values(
    server: RancherServerArgs, args: BackupArgs, chart: Chart, sources: Sources
) -> dict[str, Any]:
    """Its images come from where Rancher's own do."""
    if sources.registry:
        sources.need(Rendering(chart, json.dumps(args.values, default=lambda _: "secret")))
        if not sources.is_inside(args.s3.endpoint):
            sources.unmirrored.append(
                f"{server.hostname}: backup.s3.endpoint: {args.s3.endpoint} is outside the air gap; use a store "
                "on the site, or add its domain to metalfleet:inside"
            )
    if server.registry is None:
        return dict(args.values)
    values = {"global": {"cattle": {"systemDefaultRegistry": server.registry.host}}}
    return merge(values | pull_secrets(registry_of(server)), args.values)


def registry_of(server: RancherServerArgs) -> Sources:
    """For the pull secret: Rancher's own `registry`, which the stack's mirror has been put into."""
    return Sources(registry=server.registry.login() if server.registry else None)
