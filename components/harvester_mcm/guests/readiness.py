"""When a guest works as it is declared.

Rancher marks an edit as seen before it acts, and the conditions stay true meanwhile. So the objects that it makes
from the Cluster must bear them out. See its pkg/controllers/provisioningv2/provisioningcluster/template.go.
"""

import base64
import gzip
import json
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from metalfleet.base.consequence import abbreviate
from metalfleet.base.errors import Failure
from metalfleet.base.versions import order
from metalfleet.components.harvester_mcm.guests.pools import pools_of, size
from metalfleet.components.harvester_mcm.kinds import MACHINE_CONFIG
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.kinds import FLEET_DEFAULT, MANAGEMENT_CLUSTER, PROVISIONING_CLUSTER
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import (
    SECRET,
    Kind,
    Object,
    annotation,
    condition,
    dig,
    is_true,
    label,
    merge,
    secret_text,
    without_zeros,
)

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_CONDITIONS = ("Provisioned", "Updated", "Ready")
_CONTROL_PLANE = Kind("rke.cattle.io/v1", "RKEControlPlane")
_OPERATIONS = ("etcdSnapshotCreate", "etcdSnapshotRestore", "rotateCertificates", "rotateEncryptionKeys")
"""Rancher leaves these out of the copy of the spec that it puts on the control plane."""
_PLANNED = ("kubernetesVersion", "agentEnvVars", "localClusterAuthEndpoint", "rkeConfig")
_OF_A_POOL = ("name", "quantity", "machineConfigRef", "labels", "taints")
"""What reaches the nodes. The rest has durations and quantities, which that copy spells in Go's way."""
_USUAL_CAUSES = (
    "If this does not move: each VM needs an address from DHCP on its first network, a running "
    "qemu-guest-agent to report it, and a route to Rancher and to port 6443 of Harvester's VIP"
)


class NamedGuest(Settings):
    guest: str
    is_down: bool = False
    """The settings say so, and it is not waited for."""


def is_ready(api: "Api", params: NamedGuest) -> None:
    if params.is_down:
        return
    cluster = api.get(PROVISIONING_CLUSTER.ref(params.guest, FLEET_DEFAULT))
    if cluster is None:
        raise Failure(f"guest {params.guest} was deleted in Rancher; run `pulumi refresh`, then `up`")
    id_ = dig(cluster, "status", "clusterName") or kinds.cluster_id(params.guest)
    record, plane = (
        api.get(MANAGEMENT_CLUSTER.ref(id_)),
        api.get(_CONTROL_PLANE.ref(params.guest, FLEET_DEFAULT)),
    )
    wanted, nodes = cluster["spec"]["kubernetesVersion"], sum(map(size, pools_of(cluster).values()))
    version = dig(record, "status", "version", "gitVersion", default="")
    count = dig(record, "status", "nodeCount", default=0)
    if unmet := [name for name in _CONDITIONS if not is_true(cluster, name)]:
        said = dict.fromkeys(filter(None, (condition(cluster, name).get("message") for name in unmet)))
        reason = "; ".join(said) or f"it is not {unmet[0]}"
    elif not (plane and _is_made_from(plane, cluster["spec"])):
        reason = "Rancher has not taken up the edit yet"
    elif _as_planned(dig(plane, "status", "appliedSpec", default={})) != _as_planned(plane["spec"]):
        reason = "Rancher has not brought the edit to every node yet"
    elif condition(record, "Connected").get("status") != "True":
        reason = "its agent is not connected"
    elif not version or order(version) != order(wanted) or count != nodes:
        reason = f"it has {count} of {nodes} nodes and runs {version or 'no version'}"
    elif rolling := _rolling(api, cluster):
        reason = f"it is replacing the VMs of {abbreviate(rolling)}"
    else:
        return
    raise Pending(f"{reason}\n{_USUAL_CAUSES}")


def _is_made_from(plane: Object, spec: Object) -> bool:
    if not (packed := annotation(plane, "rke.cattle.io/cluster-spec")):
        return False
    source = json.loads(gzip.decompress(base64.b64decode(packed)))
    source["rkeConfig"] |= {key: plane["spec"].get(key) for key in _OPERATIONS}
    return bool(_for_nodes(source) == _for_nodes(spec))


def _for_nodes(spec: Object) -> Any:
    pools = [{key: pool.get(key) for key in _OF_A_POOL} for pool in pools_of({"spec": spec}).values()]
    return without_zeros(
        merge({key: spec.get(key) for key in _PLANNED}, {"rkeConfig": {"machinePools": pools}})
    )


def _as_planned(spec: Object) -> Any:
    """The planner writes the cluster's id into each chart's values before it saves the spec that it applied."""
    charts = {name: {"global": {"cattle": {"clusterId": None}}} for name in spec.get("chartValues") or ()}
    return without_zeros(merge(spec, {"chartValues": charts}))


def deployments(api: "Api", guest: str) -> list[Object]:
    """One for each pool."""
    for version in ("v1beta2", "v1beta1"):
        kind = Kind(f"cluster.x-k8s.io/{version}", "MachineDeployment")
        if pools := api.list(kind, FLEET_DEFAULT, labels=f"cluster.x-k8s.io/cluster-name={guest}"):
            return pools
    return []


def _rolling(api: "Api", cluster: Object) -> list[str]:
    rolling = []
    for each in deployments(api, cluster["metadata"]["name"]):
        status, machine = each.get("status", {}), each["spec"]["template"]
        pool = pools_of(cluster).get(label(machine, "rke.cattle.io/rke-machine-pool-name"))
        # Cluster API renamed the counter between its two versions.
        fresh = status.get("upToDateReplicas", status.get("updatedReplicas", 0))
        seen = status.get("observedGeneration") == each["metadata"]["generation"]
        is_whole = status.get("replicas", 0) == fresh == each["spec"]["replicas"] == size(pool)
        if not (seen and is_whole and pool and _has_config(api, machine, pool["machineConfigRef"])):
            rolling.append(each["metadata"]["name"])
    return rolling


def _has_config(api: "Api", machine: Object, config: Object) -> bool:
    """Whether a pool's machines are made from its machine config as that is now."""
    source = machine["spec"]["infrastructureRef"]
    if source["kind"] == config["kind"]:
        return bool(source["name"] == config["name"])  # An adopted guest may name a template itself.
    template = api.get(Kind("rke-machine.cattle.io/v1", source["kind"]).ref(source["name"], FLEET_DEFAULT))
    fields = (
        api.get(Kind(MACHINE_CONFIG.api_version, config["kind"]).ref(config["name"], FLEET_DEFAULT)) or {}
    )
    copied = dig(template, "spec", "template", "spec", default={})
    return annotation(template, "rke.cattle.io/cloned-from-name") == config["name"] and all(
        (copied[key] or None) == (fields[key] or None) for key in copied.keys() & fields.keys()
    )


def token(api: "Api", params: NamedGuest) -> dict[str, SecretStr]:
    """From the kubeconfig that Rancher writes, whose own address works only inside Rancher's cluster."""
    found = secret_text(api.get(SECRET.ref(f"{params.guest}-kubeconfig", FLEET_DEFAULT)), "token")
    if found or params.is_down:
        return {"token": SecretStr(found or "")}
    raise Pending("Rancher has not written its kubeconfig yet")
