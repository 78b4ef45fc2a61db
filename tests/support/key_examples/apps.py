"""Charts and manifests on any cluster."""

from metalfleet.kube.objects import CONFIG_MAP
from support.apps import web
from support.harvester_mcm import deployment
from support.key_examples.base import SECRET, Example

_CLUSTERS = {
    name: {"kubeconfig": name, "labels": {"tier": "edge", "region": name}} for name in ("edge", "spare")
}
_WORKLOADS = [
    web("shop", values={"token": SECRET}, clusterValues={"mgmt": {"replicas": 2}}),
    {"name": "page", "namespace": "page", "manifest": [deployment()]},
    {"name": "dns", "patch": [CONFIG_MAP.new("coredns", "kube-system", data={"a": "b"})]},
]
APPS = {
    "apps": Example(
        {
            "clusters": {**_CLUSTERS, "mgmt": {"kubeconfig": "mgmt"}},
            "apps": {"clusters": ["mgmt"], "selector": {"tier": "edge"}, "workloads": _WORKLOADS, "rollout": {"by": "region", "down": ["mgmt"]}},
        },
        ("apps", "clusters.edge.labels"),
        (
            {"apps/clusters": ["mgmt", "edge"], "apps/selector": None},
            {"apps/selector": {"region": "edge"}},
            {"apps/workloads/0/clusterValues": {"mgmt": {"replicas": 3}}},
            {"apps/workloads/1/manifest": [deployment(replicas=0)]},
            {"apps/workloads/2/patch": [CONFIG_MAP.new("other", "kube-system", data={"a": "b"})]},
        ),
    ),
}  # fmt: skip
