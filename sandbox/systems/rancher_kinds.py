"""Rancher's and Fleet's kinds, their well-known objects, and the Go types that controllers write them back by."""

from typing import TYPE_CHECKING

from metalfleet.kube.objects import DEPLOYMENT, Kind, Object, dig
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.system import System

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_MANAGEMENT = "management.cattle.io/v3"
AUTH_CONFIG = Kind(_MANAGEMENT, "AuthConfig")
CLUSTER_BINDING = Kind(_MANAGEMENT, "ClusterRoleTemplateBinding")
FEATURE = Kind(_MANAGEMENT, "Feature")
GLOBAL_BINDING = Kind(_MANAGEMENT, "GlobalRoleBinding")
GLOBAL_ROLE = Kind(_MANAGEMENT, "GlobalRole")
MANAGEMENT_CLUSTER = Kind(_MANAGEMENT, "Cluster")
PROJECT = Kind(_MANAGEMENT, "Project")
PROJECT_BINDING = Kind(_MANAGEMENT, "ProjectRoleTemplateBinding")
REGISTRATION_TOKEN = Kind(_MANAGEMENT, "ClusterRegistrationToken")
ROLE_TEMPLATE = Kind(_MANAGEMENT, "RoleTemplate")
SETTING = Kind(_MANAGEMENT, "Setting")
USER = Kind(_MANAGEMENT, "User")
BUNDLE = Kind("fleet.cattle.io/v1alpha1", "Bundle")
GIT_REPO = Kind("fleet.cattle.io/v1alpha1", "GitRepo")
PROVISIONING_CLUSTER = Kind("provisioning.cattle.io/v1", "Cluster")
CONTROL_PLANE = Kind("rke.cattle.io/v1", "RKEControlPlane")
JOB = Kind("batch/v1", "Job")

SYSTEM_NAMESPACE, FLEET_DEFAULT, LOCAL = "cattle-system", "fleet-default", "local"
SERVER = DEPLOYMENT.ref("rancher", SYSTEM_NAMESPACE)
WEBHOOK = DEPLOYMENT.ref("rancher-webhook", SYSTEM_NAMESPACE)
AGENT = DEPLOYMENT.ref("cattle-cluster-agent", SYSTEM_NAMESPACE)
MULTI_CLUSTER = "multi-cluster-management"
CHOSEN_ID = "provisioning.cattle.io/management-cluster-name"
PROJECT_ID = "field.cattle.io/projectId"


def setting(api: "Api", name: str) -> str:
    found = api.get(SETTING.ref(name)) or {}
    return str(found.get("value") or found.get("default") or "")


def is_enabled(api: "Api", name: str) -> bool:
    feature = api.get(FEATURE.ref(name))
    paths = (("status", "lockedValue"), ("spec", "value"), ("status", "default"))
    return next((value for path in paths if (value := dig(feature, *path)) is not None), False)


def environment(deployment: Object) -> dict[str, str]:
    variables = deployment["spec"]["template"]["spec"]["containers"][0].get("env", ())
    return {each["name"]: each.get("value", "") for each in variables}


def job(name: str, namespace: str, container: str, labels: Object | None = None) -> Object:
    """One that Kubernetes' own controller leaves to a simulator."""
    pod = {"containers": [{"name": container, "image": container}], "restartPolicy": "OnFailure"}
    return JOB.new(
        name, namespace, labels=labels, spec={"template": {"spec": pod}, "managedBy": "example.com/simulator"}
    )


_RKE = "spec.rkeConfig"
_DRAIN = dict.fromkeys(("enabled", "force", "deleteEmptyDirData", "disableEviction"), False)
_DRAINS = {
    f"{_RKE}.upgradeStrategy.{role}DrainOptions{field}": zero
    for role in ("controlPlane", "worker")
    for field, zero in {
        "": {},
        **{f".{name}": zero for name, zero in _DRAIN.items()},
        **dict.fromkeys((".gracePeriod", ".timeout", ".skipWaitForDeleteTimeoutSeconds"), 0),
    }.items()
}
_CLUSTER = GoType(
    keeps=[
        "spec.enableNetworkPolicy",
        *(
            f"{_RKE}.{each}"
            for each in ("chartValues", "machineGlobalConfig", "machineSelectorConfig.config")
        ),
        *(f"{_RKE}.machinePools.{each}" for each in ("quantity", "labels")),
        *(
            f"{_RKE}.upgradeStrategy.{role}DrainOptions.ignoreDaemonSets"
            for role in ("controlPlane", "worker")
        ),
    ],
    adds={
        "spec.localClusterAuthEndpoint": {},
        **{f"{_RKE}.{each}": {} for each in ("upgradeStrategy", "dataDirectories", "machinePoolDefaults")},
        **_DRAINS,
    },
)

SYSTEM = System(
    written_back={
        PROVISIONING_CLUSTER: _CLUSTER,
        PROJECT: GoType(adds={"spec.resourceQuota.usedLimit": {}}),
        GIT_REPO: GoType(keeps=["spec.targets.clusterSelector.matchLabels"]),
        USER: GoType(keeps=["enabled"], adds={"description": ""}),
        ROLE_TEMPLATE: GoType(
            adds={"description": "", **dict.fromkeys(("builtin", "external", "hidden"), False)}
        ),
        **dict.fromkeys((GLOBAL_ROLE, GLOBAL_BINDING, CLUSTER_BINDING, PROJECT_BINDING), GoType()),
    }
)
