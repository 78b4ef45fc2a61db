"""Cluster API's kinds and marks."""

from metalfleet.components.common.metal3 import CLUSTERCTL
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import Kind

INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"
CLUSTER = Kind("cluster.x-k8s.io/v1beta2", "Cluster")
MACHINE = Kind("cluster.x-k8s.io/v1beta2", "Machine")
MACHINE_SET = Kind("cluster.x-k8s.io/v1beta2", "MachineSet")
MACHINE_DEPLOYMENT = Kind("cluster.x-k8s.io/v1beta2", "MachineDeployment")
CONTROL_PLANE = Kind("controlplane.cluster.x-k8s.io/v1beta2", "RKE2ControlPlane")
CONFIG_TEMPLATE = Kind("bootstrap.cluster.x-k8s.io/v1beta2", "RKE2ConfigTemplate")
CAPI_PROVIDER = Kind("turtles-capi.cattle.io/v1alpha1", "CAPIProvider")
INVENTORY = Kind("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider")

CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
POOL_NAME = "cluster.x-k8s.io/deployment-name"
PAUSED = "cluster.x-k8s.io/paused"
DELETE_FOR_MOVE = f"{CLUSTERCTL}/delete-for-move"


def group(kind: Kind) -> str:
    return kind.api_version.partition("/")[0]


def crd_name(kind: Kind) -> str:
    return f"{kind.kind.lower()}s.{group(kind)}"


class NamedCluster(Settings):
    name: str
    namespace: str
