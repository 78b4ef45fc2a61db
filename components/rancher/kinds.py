"""Rancher's kinds and well-known objects."""

import hashlib
from typing import TYPE_CHECKING

from metalfleet.kube.apply.ownership import ADOPTED
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, Kind, Object, dig, is_true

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
GIT_REPO = Kind("fleet.cattle.io/v1alpha1", "GitRepo")
JOB = Kind("batch/v1", "Job")
PROVISIONING_CLUSTER = Kind("provisioning.cattle.io/v1", "Cluster")

SYSTEM_NAMESPACE = "cattle-system"
GLOBAL_DATA = "cattle-global-data"
PASSWORDS = "cattle-local-user-passwords"
FLEET_DEFAULT = "fleet-default"
FLEET_LOCAL = "fleet-local"
LOCAL = "local"
"""The id and the name of the cluster that Rancher runs on."""
MULTI_CLUSTER = "multi-cluster-management"

SERVER = DEPLOYMENT.ref("rancher", SYSTEM_NAMESPACE)
WEBHOOK = DEPLOYMENT.ref("rancher-webhook", SYSTEM_NAMESPACE)
ADMIN_CREATED = CONFIG_MAP.ref("admincreated", SYSTEM_NAMESPACE)

CHOSEN_ID = "provisioning.cattle.io/management-cluster-name"
NO_CREATOR = "field.cattle.io/no-creator-rbac"
"""Without it the webhook refuses a dry run: https://github.com/rancher/webhook/pull/1729"""
PROJECT_ID = "field.cattle.io/projectId"
PROVIDER = "provider.cattle.io"
CLEANUP = "management.cattle.io/auth-provider-cleanup"


def adoption(id_: str | None) -> dict[str, str]:
    """The annotations of an object that the user named by its id, which therefore stays on removal."""
    return {ADOPTED: "true"} if id_ else {}


def derived_name(prefix: str, *parts: str, length: int = 12) -> str:
    """A name in Rancher's style that is the same on every run."""
    return f"{prefix}-{hashlib.sha256(chr(0).join(parts).encode()).hexdigest()[:length]}"


def cluster_id(name: str) -> str:
    """The id to ask for with `CHOSEN_ID`, so that a preview can name what goes in the cluster."""
    return derived_name("c-m", name, length=8)


def setting(api: "Api", name: str) -> str:
    """The value in force; empty if there is none."""
    found = api.get(SETTING.ref(name)) or {}
    return str(found.get("value") or found.get("default") or "")


def is_on(feature: Object | None) -> bool:
    stored = dig(feature, "spec", "value", default=dig(feature, "status", "default"))
    return bool(dig(feature, "status", "lockedValue", default=stored))


def registered_clusters(api: "Api", *, lacking: str | None = None) -> list[str]:
    """The names of the clusters whose agents depend on this Rancher; all, or those that lack a condition."""
    return sorted(
        dig(cluster, "spec", "displayName", default=cluster["metadata"]["name"])
        for cluster in api.list(MANAGEMENT_CLUSTER)
        if cluster["metadata"]["name"] != LOCAL and not (lacking and is_true(cluster, lacking))
    )
