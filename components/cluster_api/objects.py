"""The cluster as Cluster API objects."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml
from pydantic import SecretStr

from metalfleet.base.computed import derived, derived_secret
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import images, kinds
from metalfleet.components.cluster_api.args import (
    CONTROL_PLANE,
    ControlPlaneArgs,
    GroupArgs,
    PoolArgs,
    Rke2ClusterArgs,
)
from metalfleet.components.cluster_api.fixes import (
    OLDER_THAN_WORKLOAD_CLUSTERS,
    Fix,
    fixes_for,
    marked,
    with_earlier,
)
from metalfleet.components.cluster_api.health_checks import health_checks
from metalfleet.components.cluster_api.infrastructure.base import Parts, Place
from metalfleet.components.common.fields import leaves
from metalfleet.components.common.metal3 import MOVE
from metalfleet.kube.objects import SECRET, Members, Object, Ref, encode, merge, without_none

_MANIFESTS = "/var/lib/rancher/rke2/server/manifests"
# Turtles would register the cluster a second time, and add a finalizer that outlives Rancher.
_NOT_IMPORTED = {"cluster-api.cattle.io/rancher-auto-import": "false"}


class ClusterObjects(NamedTuple):
    control_plane: Members
    """With the Cluster and all that it refers to."""
    workers: Members


def cluster_objects(
    args: Rke2ClusterArgs, sources: Sources | None = None, racks: Sequence[str] = ()
) -> ClusterObjects:
    """For a cluster that is being bootstrapped.

    :param racks: Those that the control plane is spread over.
    """
    return _built_with(fixes_for(args.infrastructure.provider), args, sources or Sources(), racks)


def day_two_objects(args: Rke2ClusterArgs, sources: Sources, racks: Sequence[str] = ()) -> ClusterObjects:
    """For `MachineLifecycle`, which holds a fix back from a cluster that was built without it."""
    fixes = fixes_for(args.infrastructure.provider)
    fewest = 0 if args.manages_itself else sum(each in OLDER_THAN_WORKLOAD_CLUSTERS for each in fixes)
    forms = [_built_with(fixes[:count], args, sources, racks) for count in range(fewest, len(fixes) + 1)]
    return ClusterObjects(
        with_earlier([each.control_plane for each in forms]),
        with_earlier([each.workers for each in forms]) | _movable(args, health_checks(args)),
    )


def _built_with(
    fixes: Sequence[Fix], args: Rke2ClusterArgs, sources: Sources, racks: Sequence[str]
) -> ClusterObjects:
    place = Place(
        args.cluster_name,
        args.namespace,
        args.kubernetes,
        args.cni,
        sources,
        fixes,
        args.manages_itself,
        racks,
    )
    parts = images.with_mirror(args.infrastructure.parts(place), place)
    files = _Files(place)
    shared = [files.secret(path, text) for path, text in parts.secret_files.items()]
    nodes = _added({"gzipUserData": False, **({"files": shared} if shared else {})}, parts.nodes)
    manifests = [files.manifest(name, objects) for name, objects in parts.manifests.items()]
    servers = _added(_added(nodes, parts.servers), {"files": manifests} if manifests else {})
    backup, backup_secret = _backup(args)
    secrets = {**args.secrets, f"{place.name}-files": files.data, f"{place.name}-snapshots": backup_secret}
    machines = map(args.machine_of, args.groups.values())
    referred = [
        *(obj for machine in machines for obj in args.infrastructure.machine_objects(place, machine)),
        *parts.objects,
        *(SECRET.new(name, place.namespace, stringData=data) for name, data in secrets.items() if data),
    ]
    control_plane = _control_plane(
        args, place, merge(servers, {"serverConfig": {"etcd": {"backupConfig": backup}}})
    )
    members = {str(Ref.of(obj)): [obj] for obj in referred}
    members |= {"cluster": _cluster(args, place, parts, control_plane[-1]), "control plane": control_plane}
    workers = {f"worker pool {pool.name}": _pool(args, place, pool, nodes) for pool in args.workers}
    return ClusterObjects(_movable(args, members), _movable(args, workers))


def _movable(args: Rke2ClusterArgs, members: Members) -> Members:
    """clusterctl leaves behind whatever no Cluster owns, credentials included, unless it has this label."""
    mark = {"metadata": {"labels": {MOVE: ""}}} if args.manages_itself else {}
    return {key: [merge(obj, mark) for obj in objects] for key, objects in members.items()}


def _added(base: Mapping[str, Any], extra: Mapping[str, Any]) -> Object:
    """As `merge`, but lists are joined: an extra file or flag must not displace kube-vip or the provider ID."""
    result = dict(base)
    for key, value in extra.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            value = _added(base[key], value)
        elif isinstance(value, list) and isinstance(base.get(key), list):
            value = [*base[key], *(item for item in value if item not in base[key])]
        result[key] = value
    return result


def _reference(obj: Object) -> Object:
    return {"apiGroup": kinds.group(Ref.of(obj).type), "kind": obj["kind"], "name": obj["metadata"]["name"]}


def _cluster(args: Rke2ClusterArgs, place: Place, parts: Parts, control_plane: Object) -> list[Object]:
    provider = args.infrastructure
    infrastructure = provider.kind("Cluster").new(
        place.name, place.namespace, spec=_added(parts.cluster, provider.spec)
    )
    # `paused` is never declared: it belongs to whoever is moving the cluster.
    spec = {
        "clusterNetwork": {
            "pods": {"cidrBlocks": [args.pod_cidr]},
            "services": {"cidrBlocks": [args.service_cidr]},
        },
        "controlPlaneRef": _reference(control_plane),
        "infrastructureRef": _reference(infrastructure),
    }
    return [infrastructure, kinds.CLUSTER.new(place.name, place.namespace, labels=_NOT_IMPORTED, spec=spec)]


def _machine_template(args: Rke2ClusterArgs, place: Place, role: str, group: GroupArgs) -> Object:
    provider, machine = args.infrastructure, args.machine_of(group)
    spec = merge(provider.machine_spec(place, machine, control_plane=role == CONTROL_PLANE), machine.spec)
    spec = images.machine_spec(spec, place)
    # A template of another name replaces the machines, whatever is in it.
    rounds = args.replace_machines, group.replace_machines
    return place.hashed(
        provider.kind("MachineTemplate"), role, {"template": {"spec": spec}}, str(rounds) * any(rounds)
    )


def _config(args: Rke2ClusterArgs, common: Object, group: ControlPlaneArgs | PoolArgs) -> Object:
    return _added(_added(common, args.infrastructure.machine_config(args.machine_of(group))), group.spec)


def _leaving(group: GroupArgs) -> dict[str, str]:
    return {kinds.LEAVING: ",".join(group.leaving)} if group.leaving else {}


def _control_plane(args: Rke2ClusterArgs, place: Place, servers: Object) -> list[Object]:
    settings = args.control_plane
    template = _machine_template(args, place, CONTROL_PLANE, settings)
    spec = {
        "version": args.kubernetes,
        "replicas": settings.replicas,
        "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": settings.max_surge}},
        "registrationMethod": "control-plane-endpoint",
        "machineTemplate": {"spec": {"infrastructureRef": _reference(template)}},
        "serverConfig": {"cni": args.cni},
    }
    spec = _config(args, merge(spec, servers), settings)
    group = kinds.CONTROL_PLANE.new(
        f"{place.name}-{CONTROL_PLANE}", place.namespace, annotations=_leaving(settings), spec=spec
    )
    return [template, marked(group, place.fixes)]


def _pool(args: Rke2ClusterArgs, place: Place, pool: PoolArgs, nodes: Object) -> list[Object]:
    name = f"{place.name}-{pool.name}"
    template = _machine_template(args, place, pool.name, pool)
    config = place.hashed(
        kinds.CONFIG_TEMPLATE, pool.name, {"template": {"spec": _config(args, nodes, pool)}}
    )
    labels = {kinds.CLUSTER_NAME: place.name, kinds.POOL_NAME: name}
    machine = {
        "clusterName": place.name,
        "version": args.kubernetes,
        "bootstrap": {"configRef": _reference(config)},
        "infrastructureRef": _reference(template),
    }
    pace = {"maxSurge": pool.max_surge, "maxUnavailable": 1 - pool.max_surge}
    spec = {
        "clusterName": place.name,
        "replicas": pool.replicas,
        "selector": {"matchLabels": labels},
        "rollout": {"strategy": {"type": "RollingUpdate", "rollingUpdate": pace}},
        "template": {"metadata": {"labels": labels}, "spec": machine},
    }
    cluster = {kinds.CLUSTER_NAME: place.name}
    group = kinds.MACHINE_DEPLOYMENT.new(
        name, place.namespace, labels=cluster, annotations=_leaving(pool), spec=spec
    )
    return [template, config, marked(group, [fix for fix in place.fixes if fix.workers])]


def _backup(args: Rke2ClusterArgs) -> tuple[Object, Object]:
    """The snapshot settings, and the content of the Secret that they name."""
    snapshots, s3 = args.snapshots, args.snapshots.s3
    config: Object = {"scheduleCron": snapshots.schedule, "retention": str(snapshots.retention)}
    if s3 is None:
        return config, {}
    secret = {"name": f"{args.cluster_name}-snapshots", "namespace": args.namespace}
    references = {
        "s3CredentialSecret": secret if s3.access_key else None,
        "endpointCAsecret": secret if s3.ca else None,
    }
    # Upstream's default is to skip verification.
    config["s3"] = (
        s3.to_dict("endpoint", "bucket", "region", "folder")
        | without_none(references)
        | {"enforceSslVerify": True}
    )
    return config, without_none(
        {"aws_access_key_id": s3.access_key, "aws_secret_access_key": s3.secret_key, "ca.pem": s3.ca}
    )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_multi_representer(
    SecretStr, lambda dumper, secret: dumper.represent_str(secret.get_secret_value())
)


def _encoded(text: SecretStr) -> str:
    return encode(text.get_secret_value())


def _as_yaml(objects: list[Object]) -> str:
    documents = []
    for obj in objects:
        if values := obj.get("spec", {}).get("valuesContent"):
            obj = merge(obj, {"spec": {"valuesContent": yaml.dump(values, Dumper=_Dumper)}})
        documents.append(obj)
    return yaml.dump_all(documents, Dumper=_Dumper)


class _Files:
    """Entries for RKE2's `files`. Those that hold a secret are read from one Secret."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.data: dict[str, SecretStr] = {}

    def secret(self, path: str, text: SecretStr) -> Object:
        key = PurePosixPath(path).name
        # Encoded, since cloud-init would expand a `{{` in a password.
        self.data[key] = derived_secret(_encoded, text)
        source = {"secret": {"name": f"{self.place.name}-files", "key": key}}
        return {
            "path": path,
            "owner": "root:root",
            "permissions": "0600",
            "encoding": "base64",
            "contentFrom": source,
        }

    def manifest(self, name: str, objects: list[Object]) -> Object:
        path = f"{_MANIFESTS}/metalfleet-{name}.yaml"
        if any(isinstance(value, SecretStr) for _, value in leaves(objects)):
            return self.secret(path, derived_secret(_as_yaml, objects))
        return {
            "path": path,
            "owner": "root:root",
            "permissions": "0600",
            "content": derived(_as_yaml, objects),
        }
