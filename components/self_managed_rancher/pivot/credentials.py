"""A kubeconfig for the final cluster that does not expire."""

from typing import TYPE_CHECKING

import yaml

from metalfleet.kube import kubeconfig
from metalfleet.kube.objects import (
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    SECRET,
    SERVICE_ACCOUNT,
    Object,
    Ref,
    secret_text,
)
from metalfleet.kube.polling import Pending

if TYPE_CHECKING:
    from metalfleet.kube.api import Api

_NAMESPACE = "kube-system"


def token_kubeconfig(api: "Api", cluster: Object, account: str) -> str:
    """For an administrator's service account. Raises `Pending` until the cluster has issued its token."""
    api.apply(SERVICE_ACCOUNT.new(account, _NAMESPACE))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": CLUSTER_ROLE.kind, "name": "cluster-admin"}
    subject = {"kind": SERVICE_ACCOUNT.kind, "name": account, "namespace": _NAMESPACE}
    api.apply(CLUSTER_ROLE_BINDING.new(account, roleRef=role, subjects=[subject]))
    secret = SECRET.new(
        f"{account}-token",
        _NAMESPACE,
        annotations={"kubernetes.io/service-account.name": account},
        type="kubernetes.io/service-account-token",
    )
    token = secret_text(api.apply(secret), "token")
    if not token:
        raise Pending(f"{Ref.of(secret)} has no token yet")
    return yaml.safe_dump(kubeconfig.single(cluster, {"token": token}))
