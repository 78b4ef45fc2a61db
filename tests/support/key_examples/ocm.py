"""Open Cluster Management."""

from metalfleet.catalog import versions
from metalfleet.kube.objects import merge
from support.harvester_mcm import deployment
from support.key_examples.base import CLUSTERS, ROOT_PEM, Example, paired
from support.ocm_fleet import HUB_ARN

OCM = "ocmFleet"
HUB = {"apiServer": "https://hub.example.com:6443", "ca": ROOT_PEM, "protect": False}
SPOKE_SETTINGS = {
    "labels": {"region": "north"}, "clusterSet": "edge", "addOns": [{"configName": "probe"}], "cleanupConfig": {"forceClusterDrain": True},
    "klusterlet": {"featureGates": {"ClusterClaim": True}, "resources": {"limits": {"cpu": "1"}}, "annotations": {"a": "b"}},
}  # fmt: skip
NORTH = [
    {"name": "north", "namespace": "apps", "clusterSets": ["global"], "matchLabels": {"region": "north"}}
]
PROBE = {"name": "probe", "version": "v1", "manifests": "kind: ConfigMap\n"}


def fleet(**settings):
    return {"clusters": CLUSTERS, OCM: merge({"cluster": "mgmt", "hub": HUB}, settings)}


def spoke(name, **settings):
    return {"name": name, "kubeconfig": f"{name}.kubeconfig", **settings}


FLEETS = {
    "a hub": Example(
        fleet(
            bundleVersion="v1.2.1", controller={"version": versions.FLEETCONFIG_CONTROLLER}, certManager={"version": versions.CERT_MANAGER},
            hub={
                "featureGates": {"ClusterProfile": True}, "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "4"}}, "movedFrom": HUB["apiServer"],
                "hubAddOns": [{"name": "governance-policy-framework"}], "removeAddOns": ["governance-policy-framework"],
                "addOnConfigs": [{"name": "remote", "version": "v1", "manifestsURL": "https://git.example.com/a.yaml"}],
            },
            clusterSets=[{"name": "edge", "namespaces": ["a"]}, {"name": "north", "matchLabels": {"region": "north"}}],
            placements=[{"name": "north", "namespace": "apps", "clusterSets": ["global"], "matchLabels": {"a": "b"}}],
        ),
        OCM,
        (
            {f"{OCM}/controller/existing": True, f"{OCM}/controller": {"existing": True}},
            {f"{OCM}/cluster": "spare"}, {f"{OCM}/kubernetesProvider": "GKE"}, {f"{OCM}/hub": HUB}, {f"{OCM}/placements/0/clusterSets": ["edge"]},
            {f"{OCM}/hub/resources/bestEffort": True, f"{OCM}/hub/resources": {"bestEffort": True}},
        ),
    ),
    "spokes": Example(
        fleet(hub={"addOnConfigs": [PROBE], "otherAddOns": ["theirs"]}, clusterSets=[{"name": "edge"}], placements=NORTH, forceRemove=["a"], spokes=[
            spoke("a", **SPOKE_SETTINGS), {"name": "h", "kubeconfig": "two.kubeconfig", "context": "h", "adopt": True, "namespace": "theirs"}, {"name": "edge", "cluster": "edge"},
        ]),
        (f"{OCM}.spokes", f"{OCM}.hub.addOnConfigs", f"{OCM}.forceRemove"),
        (
            {f"{OCM}/spokes/0/kubeconfig": "b.kubeconfig"}, {f"{OCM}/spokes/2/cluster": "spare"}, {f"{OCM}/spokes/0/clusterSet": "default"},
            {f"{OCM}/spokes/0/addOns/0/configName": "theirs"}, {f"{OCM}/spokes/0/adopt": True},
            {f"{OCM}/spokes/1/kubeconfigSecret": "theirs", f"{OCM}/spokes/1": {"name": "h", "adopt": True, "namespace": "theirs", "kubeconfigSecret": "theirs"}},
            {f"{OCM}/spokes": [], f"{OCM}/removingSpokes": 3},
            {f"{OCM}/hub/addOnConfigs/0/manifests": "kind: Secret\n"},
        ),
    ),
    "a folder of spokes": Example(
        fleet(hub={"addOnConfigs": [PROBE]}, clusterSets=[{"name": "edge"}], placements=NORTH, spokesFrom="spokes1", spokeDefaults=SPOKE_SETTINGS),
        (f"{OCM}.spokesFrom", f"{OCM}.spokeDefaults"),
        ({f"{OCM}/spokeDefaults/namespace": "theirs", f"{OCM}/spokeDefaults/adopt": True},),
    ),
    "placed workloads": Example(
        fleet(
            hub={"featureGates": {"ManifestWorkReplicaSet": True}, "chartAddOns": [{"name": "cluster-proxy", "version": versions.CLUSTER_PROXY}]},
            placements=[*NORTH, NORTH[0] | {"name": "other"}], spokes=[spoke("a", labels={"region": "north"})],
            workloads=[{"name": "shop", "placement": "north", "namespace": "shop", "manifest": [deployment()], "rollout": {"maxUnavailable": 2}}],
        ),
        (f"{OCM}.workloads", f"{OCM}.hub.chartAddOns"),
        ({f"{OCM}/workloads/0/manifest": [deployment(replicas=0)]},),
    ),
    "EKS": Example(
        fleet(kubernetesProvider="EKS", spokes=[spoke("a", clusterARN=HUB_ARN.replace("/hub", "/a"))], hub={
            "featureGates": {"ManagedClusterAutoApproval": True}, "registrationAuth": {"driver": "awsirsa", "hubClusterARN": HUB_ARN, "autoApprovedARNPatterns": ["arn:.*"]},
        }),
        (f"{OCM}.hub.registrationAuth", f"{OCM}.spokes[0].clusterARN"),
    ),
    "gRPC": Example(
        fleet(hub={"featureGates": {"ManagedClusterAutoApproval": True}, "registrationAuth": {"driver": "grpc", "grpc": {"server": "hub.example.com:8090"}}}),
        f"{OCM}.hub.registrationAuth",
        tuple(paired(f"{OCM}/hub/registrationAuth", {"driver": "csr", "grpc": None})),
    ),
}  # fmt: skip
