"""The CEL that tells OCM when a workload has rolled out, as the API server's own CEL reads it."""

import pytest

from metalfleet.kube.client.api import ApiError
from metalfleet.kube.objects import Kind, without_none
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from support.harvester_mcm import deployment
from support.ocm_fleet import fleet, rendered
from support.rancher import eventually

POLICY = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
BINDING = Kind(POLICY.api_version, "ValidatingAdmissionPolicyBinding")
PROBES = Kind("example.com/v1", "Probe")
SEEN = {"observedGeneration": 2}
PROGRESSING = {
    "Deployment": [
        (None, True),
        (SEEN | {"replicas": 1, "updatedReplicas": 1}, True),
        (SEEN | {"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}, True),
        ({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}, True),
        (SEEN | {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}, False),
    ],
    "DaemonSet": [
        (SEEN | {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2}, True),
        (SEEN | {"desiredNumberScheduled": 0}, False),
    ],
    "Job": [(None, True), ({"failed": 1}, True), ({"completionTime": "2026-01-01T00:00:00Z"}, False)],
}


def rule(kind):
    obj = deployment() | {"kind": kind, "apiVersion": "batch/v1" if kind == "Job" else "apps/v1"}
    config = fleet(
        hub={"featureGates": {"ManifestWorkReplicaSet": True}},
        placements=[{"name": "all", "namespace": "apps", "clusterSets": ["global"]}],
        workloads=[{"name": "shop", "placement": "all", "namespace": "shop", "manifest": [obj]}],
    )
    configs = rendered(config, "ManifestWorkReplicaSet")["shop"]["spec"]["manifestWorkTemplate"][
        "manifestConfigs"
    ]
    [expression] = configs[-1]["conditionRules"][0]["celExpressions"]
    return expression


@pytest.mark.long
def test_a_workload_is_progressing_until_it_works_and_a_missing_count_is_no_error(cluster):
    """An admission policy evaluates each rule on a sample, and refuses the sample with the result."""
    api = cluster.api
    Simulator(cluster).serve([Served(PROBES, "probes")])
    probes = {
        "apiGroups": ["example.com"],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["probes"],
    }
    validations = [
        {"expression": f"object.sample.kind != '{kind}' || {check}", "message": f"progressing: {result}"}
        for kind in PROGRESSING
        for expression in [rule(kind).replace("object.", "object.sample.")]
        for result, check in ((True, f"!({expression})"), (False, f"({expression})"))
    ]
    api.apply(
        POLICY.new(
            "probe", spec={"matchConstraints": {"resourceRules": [probes]}, "validations": validations}
        )
    )
    api.apply(BINDING.new("probe", spec={"policyName": "probe", "validationActions": ["Deny"]}))

    def verdict(kind, status):
        sample = {"kind": kind, "metadata": {"generation": 2}, "spec": {"replicas": 1}}
        try:
            api.apply(
                PROBES.new("a", "default", sample=sample | without_none({"status": status})), dry_run=True
            )
        except ApiError as error:
            return str(error).rpartition("denied request: ")[2]
        return None

    eventually(lambda: verdict("Job", None))
    for kind, samples in PROGRESSING.items():
        assert [verdict(kind, status) for status, _ in samples] == [
            f"progressing: {each}" for _, each in samples
        ]
