"""The client for a resource's saved inputs, and the check that it leads to the same cluster as before."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import RefusalError, refusal
from metalfleet.kube.objects import NAMESPACE, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


class WrongClusterError(RefusalError):
    """The kubeconfig leads to another cluster than the one that the stack's resources are on."""


def client(inputs: Mapping[str, Any]) -> "Api":
    from metalfleet.kube.client.api import connect

    return connect(inputs["kubeconfig"], inputs.get("context"))


def uid_of(api: "Api") -> Any:
    """What tells one cluster from another."""
    return dig(api.get(NAMESPACE.ref("kube-system")), "metadata", "uid")


def same_cluster(api: "Api", inputs: Mapping[str, Any]) -> "Api":
    """The client, if it leads to the cluster with the `uid` of the inputs."""
    if isinstance(expected := inputs.get("uid"), str) and (found := uid_of(api)) != expected:
        reason = (
            "the kubeconfig now leads to a different cluster than before. Point it back or, "
            f'if the cluster was rebuilt, set `uid: "{found}"` on it and run `pulumi up --refresh`'
        )
        raise WrongClusterError(refusal(f"cluster {inputs['cluster']}", reason))
    return api


def writing_client(inputs: Mapping[str, Any]) -> "Api":
    """A path is read afresh at every use, so the cluster is verified again before anything is written."""
    return same_cluster(client(inputs), inputs)
