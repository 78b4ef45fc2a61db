"""The values of the vcluster chart, which both routes install.

Nothing is injected through `experimental.deploy`: vcluster deletes whatever drops out of it, and every
object on the way would show the password.
"""

from typing import Any

from metalfleet.base.versions import numbers
from metalfleet.components.rancher_vcluster.args import RancherVclusterArgs
from metalfleet.kube.objects import merge, without_none

OWN_VALUES = (
    "controlPlane.distro.* controlPlane.service.httpsNodePort controlPlane.statefulSet.resources.limits.memory "
    "controlPlane.advanced.defaultImageRegistry controlPlane.advanced.serviceAccount.imagePullSecrets.* "
    "controlPlane.advanced.workloadServiceAccount.imagePullSecrets.*"
)


def image_tag(distribution: str, version: str) -> str:
    """k3s calls a release `v1.35.4+k3s1`, and tags its image `v1.35.4-k3s1`."""
    tag = f"v{version.removeprefix('v').replace('+', '-')}"
    if distribution == "k3s":
        return tag if "k3s" in tag else f"{tag}-k3s1"
    return "v{}.{}.{}".format(*numbers(tag)) if "k3s" in tag else tag


def vcluster_values(args: RancherVclusterArgs) -> dict[str, Any]:
    vcluster, enabled = args.vcluster, {"enabled": True}
    tag = image_tag(args.distribution, args.kubernetes_version.value)
    control_plane: dict[str, Any] = {
        "distro": {args.distribution: {**enabled, "image": {"tag": tag}}},
        "service": without_none({"spec": {"type": "NodePort"}, "httpsNodePort": vcluster.node_port}),
        # Upstream's 4Gi is soon too little: https://github.com/harvester/experimental-addons/issues/19
        "statefulSet": {"resources": {"limits": {"memory": f"{vcluster.memory_gib}Gi"}}},
    }
    # Not `storage`: the claim is made beforehand, and this template can never change.
    persistence = {"persistence": {"volumeClaim": {"retentionPolicy": "Retain", "size": "20Gi"}}}
    if vcluster.backing_store == "etcd":
        control_plane["backingStore"] = {"etcd": {"deploy": {**enabled, "statefulSet": persistence}}}
    else:
        control_plane["backingStore"] = {"database": {"embedded": {**enabled}}}
        control_plane["statefulSet"] |= persistence
    values = {
        "controlPlane": control_plane,
        "sync": {"toHost": {"ingresses": {**enabled}}},
        "telemetry": {"enabled": False},
    }
    if args.route == "addon":
        # No template reads it, but Harvester's webhook demands it.
        values["global"] = {"hostname": args.hostname}
    return merge(values, vcluster.values)
