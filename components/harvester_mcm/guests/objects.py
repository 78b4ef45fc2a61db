"""What Rancher needs to make a guest, in the order in which it needs it."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

from metalfleet.components.harvester_mcm.guests.args import ROLES, GuestArgs, PoolArgs
from metalfleet.components.harvester_mcm.kinds import MACHINE_CONFIG
from metalfleet.components.rancher import kinds
from metalfleet.kube.objects import SECRET, Object, merge, without_none

PROTECTED = "metalfleet.io/protected"
"""Annotation on the provisioning Cluster."""
_AGENT = "qemu-guest-agent"
_CLOUD_CONFIG = "/var/lib/rancher/rke2/etc/config-files/cloud-provider-config"

Addresses = Mapping[str, str]
"""By declared name, `namespace/name` on Harvester."""


def guest_objects(
    guest: GuestArgs,
    *,
    harvester_id: str,
    images: Addresses,
    networks: Addresses,
    node_driver: Any,
    cloud_provider: Any,
) -> list[Object]:
    """Deleted in reverse, so the credential outlives the VMs that Rancher deletes with it."""
    credential = SECRET.new(
        kinds.derived_name("cc", guest.name),
        kinds.GLOBAL_DATA,
        annotations={"field.cattle.io/name": guest.name, "provisioning.cattle.io/driver": "harvester"},
        type="provisioning.cattle.io/cloud-credential",
        stringData={
            "harvestercredentialConfig-clusterType": "imported",
            "harvestercredentialConfig-clusterId": harvester_id,
            "harvestercredentialConfig-kubeconfigContent": node_driver,
        },
    )
    provider = SECRET.new(
        f"{guest.name}-cloud-provider",
        kinds.FLEET_DEFAULT,
        annotations={"v2prov-secret-authorized-for-cluster": guest.name},
        stringData={"credential": cloud_provider},
    )
    configs = [machine_config(guest, pool, images, networks) for pool in guest.pools]
    return [credential, provider, *configs, _cluster(guest, credential, provider, configs)]


def user_data(pool: PoolArgs) -> str:
    config = dict(pool.user_data)
    if pool.install_guest_agent:
        # Without an address from the agent, Rancher deletes the VM and makes it again, for ever:
        # https://github.com/harvester/harvester/issues/7018
        packages = [each for each in config.get("packages", []) if each != _AGENT]
        start = ["systemctl", "enable", "--now", f"{_AGENT}.service"]
        config = {"package_update": True, **config}
        config |= {"packages": [_AGENT, *packages], "runcmd": [start, *config.get("runcmd", [])]}
    return f"#cloud-config\n{yaml.safe_dump(config)}"


def machine_config(guest: GuestArgs, pool: PoolArgs, images: Addresses, networks: Addresses) -> Object:
    """Named after its content, so that an edit shows in the Cluster and starts exactly one roll-out."""
    disk = {"imageName": images.get(pool.image, pool.image), "size": pool.disk_gib, "bootOrder": 1}
    extra = [{"storageClassName": each.storage_class, "size": each.size_gib} for each in pool.extra_disks]
    interfaces = [{"networkName": networks.get(name, name)} for name in (pool.network, *pool.extra_networks)]
    fields = {
        "vmNamespace": guest.vm_namespace,
        "cpuCount": str(pool.cpu_count),
        "memorySize": str(pool.memory_gib),
        "sshUser": pool.ssh_user,
        "diskInfo": json.dumps({"disks": [disk, *extra]}),
        "networkInfo": json.dumps({"interfaces": interfaces}),
        "userData": user_data(pool),
        **pool.machine_config,
    }
    name = kinds.derived_name(f"{guest.name}-{pool.name}", json.dumps(fields, sort_keys=True), length=8)
    return MACHINE_CONFIG.new(name, kinds.FLEET_DEFAULT, annotations={kinds.NO_CREATOR: "true"}) | fields


def _machine_pool(pool: PoolArgs, config: Object) -> dict[str, Any]:
    # `dynamicSchemaSpec` is Rancher's. Writing or clearing it rebuilds every node:
    # https://github.com/rancher/rancher/issues/44618
    fields = {
        "name": pool.name,
        "quantity": pool.quantity,
        **{f"{role}Role": role in pool.roles for role in ROLES},
        "machineConfigRef": {"kind": MACHINE_CONFIG.kind, "name": config["metadata"]["name"]},
        "drainBeforeDelete": True,
        "rollingUpdate": pool.rolling_update and pool.rolling_update.to_dict(),
        "labels": pool.labels or None,
        "taints": [taint.to_dict() for taint in pool.taints] or None,
    }
    return without_none(fields)


def _cluster(guest: GuestArgs, credential: Object, provider: Object, configs: list[Object]) -> Object:
    cloud = {
        "cloud-provider-name": "harvester",
        "cloud-provider-config": f"secret://{kinds.FLEET_DEFAULT}:{provider['metadata']['name']}",
    }
    chart = {"cloudConfigPath": _CLOUD_CONFIG, "global": {"cattle": {"clusterName": guest.name}}}
    spec = {
        "kubernetesVersion": guest.kubernetes_version,
        "cloudCredentialSecretName": f"{kinds.GLOBAL_DATA}:{credential['metadata']['name']}",
        "rkeConfig": {
            "machinePools": list(map(_machine_pool, guest.pools, configs)),
            "machineGlobalConfig": {"cni": guest.cni},
            "machineSelectorConfig": [{"config": cloud}],
            "chartValues": {"harvester-cloud-provider": chart},
            "upgradeStrategy": {"controlPlaneConcurrency": "1", "workerConcurrency": "1"},
        },
    }
    annotations = {
        kinds.CHOSEN_ID: kinds.cluster_id(guest.name),
        kinds.NO_CREATOR: "true",
        PROTECTED: str(guest.protect).lower(),
    }
    return kinds.PROVISIONING_CLUSTER.new(
        guest.name,
        kinds.FLEET_DEFAULT,
        labels=guest.labels,
        annotations=annotations,
        spec=merge(spec, guest.spec),
    )
