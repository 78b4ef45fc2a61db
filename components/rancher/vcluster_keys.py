"""The CA and service-account key of a vcluster that holds a Rancher. Every token that it gave out needs them.

With its data in etcd, the control plane has no volume, and they are only in a Secret. vcluster gives that to
its Service, so an uninstall would delete it (EnsureCerts in its pkg/certs/ensure.go). Given to the claim
instead, it lasts exactly as long as the data.
"""

from typing import TYPE_CHECKING

from metalfleet.kube.apply.ownership import OWNER
from metalfleet.kube.objects import SECRET, SERVICE, VOLUME_CLAIM, Object, Ref, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

TIES = "makes the volume claim the owner of the Secret with the virtual cluster's keys"
ETCD_CLAIM = "data-rancher-vcluster-etcd-0"


def secret_in(namespace: str) -> Ref:
    return SECRET.ref("rancher-vcluster-certs", namespace)


def at_risk(api: "Api", namespace: str | None) -> list[Object]:
    """The claims that metalfleet made, and whose keys an uninstall would delete."""

    def is_the_services(secret: Object | None) -> bool:
        owners = dig(secret, "metadata", "ownerReferences", default=[])
        return any(each["kind"] == SERVICE.kind for each in owners)

    return [
        claim
        for claim in api.list(VOLUME_CLAIM, namespace, metadata_only=True)
        if claim["metadata"]["name"] == ETCD_CLAIM and label(claim, OWNER)
        if is_the_services(api.get(secret_in(claim["metadata"]["namespace"])))
    ]


def tie_to_claim(api: "Api", namespace: str | None) -> None:
    """:param namespace: None for every one."""
    for claim in at_risk(api, namespace):
        owner = {key: claim[key] for key in ("apiVersion", "kind")}
        owner |= {key: claim["metadata"][key] for key in ("name", "uid")}
        api.patch(secret_in(claim["metadata"]["namespace"]), {"metadata": {"ownerReferences": [owner]}})
