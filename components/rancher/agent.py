"""Rancher's agent on a cluster that it manages."""

from typing import TYPE_CHECKING

from metalfleet.components.rancher.kinds import SYSTEM_NAMESPACE
from metalfleet.kube.objects import DEPLOYMENT, Object, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

AGENT = DEPLOYMENT.ref("cattle-cluster-agent", SYSTEM_NAMESPACE)
CREDENTIALS_PREFIX = "cattle-credentials-"


def environment(deployment: Object) -> dict[str, str]:
    """The variables that a Deployment's first container is given by value."""
    container = dig(deployment, "spec", "template", "spec", "containers")[0]
    return {each["name"]: each["value"] for each in container.get("env", []) if "value" in each}


def server(api: "Api") -> str | None:
    """The Rancher that the cluster's agent reports to, if it has one."""
    deployment = api.get(AGENT)
    return environment(deployment).get("CATTLE_SERVER", "another Rancher") if deployment else None
