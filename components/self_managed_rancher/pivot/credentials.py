"""A kubeconfig for the final cluster that does not expire."""

from typing import TYPE_CHECKING

import yaml

from metalfleet.kube.accounts import binding, token_secret
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import SERVICE_ACCOUNT, Object, Ref, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_NAMESPACE = "kube-system"


def token_kubeconfig(api: "Api", cluster: Object, account: str) -> str:
    """For an administrator's service account. Raises `Pending` until the cluster has issued its token."""
    api.apply(SERVICE_ACCOUNT.new(account, _NAMESPACE))
    ref = SERVICE_ACCOUNT.ref(account, _NAMESPACE)
    api.apply(binding(account, ref, "cluster-admin"))
    secret = token_secret(ref)
    token = secret_text(api.apply(secret), "token")
    if not token:
        raise Pending(f"{Ref.of(secret)} has no token yet")
    return yaml.safe_dump(kubeconfig.single(cluster, {"token": token}))
