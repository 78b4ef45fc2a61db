"""The kinds of fleetconfig-controller and of OCM, and the names that they fix."""

from metalfleet.kube.objects import Kind

FLEETCONFIG = "fleetconfig.open-cluster-management.io"
_CLUSTER = "cluster.open-cluster-management.io"
_ADDON = "addon.open-cluster-management.io/v1alpha1"

HUB = Kind(f"{FLEETCONFIG}/v1beta1", "Hub")
SPOKE = Kind(f"{FLEETCONFIG}/v1beta1", "Spoke")
MANAGED_CLUSTER = Kind(f"{_CLUSTER}/v1", "ManagedCluster")
CLUSTER_SET = Kind(f"{_CLUSTER}/v1beta2", "ManagedClusterSet")
BINDING = Kind(f"{_CLUSTER}/v1beta2", "ManagedClusterSetBinding")
PLACEMENT = Kind(f"{_CLUSTER}/v1beta1", "Placement")
DECISION = Kind(PLACEMENT.api_version, "PlacementDecision")
MANIFEST_WORK = Kind("work.open-cluster-management.io/v1", "ManifestWork")
WORK_REPLICA_SET = Kind("work.open-cluster-management.io/v1alpha1", "ManifestWorkReplicaSet")
ADD_ON = Kind(_ADDON, "ClusterManagementAddOn")
CLUSTER_ADD_ON = Kind(_ADDON, "ManagedClusterAddOn")
ADD_ON_TEMPLATE = Kind(_ADDON, "AddOnTemplate")
ADD_ON_CONFIG = Kind(_ADDON, "AddOnDeploymentConfig")
CLUSTER_MANAGER = Kind("operator.open-cluster-management.io/v1", "ClusterManager").ref("cluster-manager")

RELEASE = "fleetconfig-controller"
AGENT = "fleetconfig-controller-agent"
HUB_AS_SPOKE = "hub-as-spoke"
BUILT_IN_SETS = ("default", "global", "spokes")
LARGEST_WORK = 500 << 10
"""OCM's limit for one ManifestWork, in bytes."""

AVAILABLE = "ManagedClusterConditionAvailable"
SET_LABEL = f"{_CLUSTER}/clusterset"
OFFLINE_TAINTS = (f"{_CLUSTER}/unreachable", f"{_CLUSTER}/unavailable")
ANNOTATION_PREFIX = "agent.open-cluster-management.io"
MANAGED_BY = "addon.open-cluster-management.io/managedBy"
"""Label on the add-on objects that the controller makes."""
PLACED_BY = "work.open-cluster-management.io/manifestworkreplicaset"
"""Label on a ManifestWork: the namespace, a dot and the name of the ManifestWorkReplicaSet that made it."""
DRAIN_TAINT = f"{FLEETCONFIG}/workload-cleanup"
FORCE_DELETE = f"{FLEETCONFIG}/force-delete"
SERVER = "metalfleet.io/server"
"""Annotation on a Spoke: a digest of its API server's address."""
