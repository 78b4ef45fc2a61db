"""A host whose cluster is deleted earlier in the same run, as its own removal will find it."""

from dataclasses import replace
from typing import TYPE_CHECKING

from metalfleet.components.bare_metal.hosts.marks import consumer
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Kind, Ref, label, merge

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_CLUSTER = Kind("cluster.x-k8s.io/v1beta2", "Cluster")


def as_returned(api: "Api", member: MemberChange) -> MemberChange:
    from metalfleet.kube.apply.deletion_view import goes_first

    host = member.of(HOST).live
    cluster = consumer(host) and label(host, "cluster.x-k8s.io/cluster-name")
    if not (host and cluster and goes_first(api, _CLUSTER.ref(cluster, Ref.of(host).namespace))):
        return member
    idle = {"spec": {"consumerRef": None, "image": None}, "status": {"provisioning": {"state": "available"}}}
    return replace(member, live=member.live | {Ref.of(host): merge(host, idle)})
