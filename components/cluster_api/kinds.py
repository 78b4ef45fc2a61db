"""Cluster API's kinds and marks."""

from metalfleet.components.common.metal3 import CLUSTERCTL
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import Kind

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
CLUSTER = Kind("cluster.x-k8s.io/v1beta2", "Cluster")
MACHINE = Kind("cluster.x-k8s.io/v1beta2", "Machine")
MACHINE_SET = Kind("cluster.x-k8s.io/v1beta2", "MachineSet")
MACHINE_DEPLOYMENT = Kind("cluster.x-k8s.io/v1beta2", "MachineDeployment")
HEALTH_CHECK = Kind("cluster.x-k8s.io/v1beta2", "MachineHealthCheck")
REMEDIATION_TEMPLATE = Kind(f"{INFRASTRUCTURE}/v1beta2", "Metal3RemediationTemplate")
REMEDIATION = Kind(f"{INFRASTRUCTURE}/v1beta2", "Metal3Remediation")
IP_POOL = Kind("ipam.metal3.io/v1alpha1", "IPPool")
CONTROL_PLANE = Kind("controlplane.cluster.x-k8s.io/v1beta2", "RKE2ControlPlane")
CONFIG_TEMPLATE = Kind("bootstrap.cluster.x-k8s.io/v1beta2", "RKE2ConfigTemplate")
CAPI_PROVIDER = Kind("turtles-capi.cattle.io/v1alpha1", "CAPIProvider")
INVENTORY = Kind("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider")

CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
POOL_NAME = "cluster.x-k8s.io/deployment-name"
IS_CONTROL_PLANE = "cluster.x-k8s.io/control-plane"
LEAVING = "metalfleet.io/leaving"
"""Annotation on a control plane or pool: the hosts or Machines that go first when it shrinks."""
REMOVABLE = "metalfleet.io/removable"
"""Annotation: a worker pool that the stack no longer declares."""
PAUSED = "cluster.x-k8s.io/paused"
DELETE_FOR_MOVE = f"{CLUSTERCTL}/delete-for-move"


def group(kind: Kind) -> str:
    return kind.api_version.partition("/")[0]


def crd_name(kind: Kind) -> str:
    return f"{kind.kind.lower()}s.{group(kind)}"


class NamedCluster(Settings):
    name: str
    namespace: str
