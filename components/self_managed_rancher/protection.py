"""Admission policies that stop anyone deleting the cluster from inside. It could never finish doing so."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.cluster_api import kinds
from metalfleet.kube.apply.lifecycle import SetLifecycle
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.objects import CRD, NAMESPACE, Kind, Members, Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

POLICY = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy")
BINDING = Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding")
_MESSAGE = (
    "this cluster manages itself and cannot finish deleting itself; "
    "set deletionProtection: false in its Pulumi stack and use `pulumi destroy`"
)


def policies(cluster: Ref, infrastructure: Sequence[Kind]) -> Members:
    """`infrastructure` is the provider's cluster kind, then its other kinds whose CRDs must stay."""
    # Machines are left out, as rollouts delete them.
    guarded = [kinds.CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT, infrastructure[0]]
    marked = (
        f"has(oldObject.metadata.annotations) && ('{kinds.DELETE_FOR_MOVE}' in oldObject.metadata.annotations"
        " || (request.resource.resource == 'machinedeployments'"
        f" && '{kinds.REMOVABLE}' in oldObject.metadata.annotations))"
    )
    # The namespace may hold workload clusters too.
    own = (
        f"oldObject.metadata.?labels[?'{kinds.CLUSTER_NAME}'].orValue(oldObject.metadata.name) in "
        + json.dumps([cluster.name, f"{cluster.name}-control-plane"])
    )
    # Deleting a namespace or a CRD removes what is in it without asking the first policy.
    holders = [
        cluster.namespace,
        *dict.fromkeys(map(kinds.crd_name, [*guarded, kinds.MACHINE, *infrastructure])),
    ]
    return {
        "objects": _policy(
            f"metalfleet-{cluster.name}-objects",
            [kinds.crd_name(kind) for kind in guarded],
            f"oldObject.metadata.namespace != '{cluster.namespace}' || !({own}) || ({marked})",
        ),
        "holders": _policy(
            f"metalfleet-{cluster.name}-holders",
            ["namespaces", kinds.crd_name(CRD)],
            f"!(oldObject.metadata.name in {json.dumps(holders)})",
        ),
    }


def _policy(name: str, resources: Sequence[str], allowed: str) -> list[Object]:
    rules = [
        {"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural]}
        for plural, _, group in (resource.partition(".") for resource in resources)
    ]
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "validations": [{"expression": allowed, "message": _MESSAGE}],
    }
    return [
        POLICY.new(name, spec=spec),
        BINDING.new(name, spec={"policyName": name, "validationActions": ["Deny"]}),
    ]


def is_enforced(api: "Api", params: kinds.NamedCluster) -> None:
    """A new policy takes a few seconds to bite."""
    from metalfleet.kube.client.api import ApiError

    cluster = kinds.CLUSTER.ref(params.name, params.namespace)
    for ref in (cluster, NAMESPACE.ref(params.namespace), CRD.ref(kinds.crd_name(kinds.CLUSTER))):
        try:
            api.delete(ref, dry_run=True)
        except ApiError as error:
            if _MESSAGE in str(error):
                continue
        raise Pending(f"{ref} could still be deleted")


class ProtectionLifecycle(SetLifecycle):
    rules = {
        POLICY.kind: {
            "spec.validations[].expression": Rule(
                Level.NOTICE, "guards this cluster alone, and no other in its namespace"
            )
        },
        "*": {DELETED: HARMLESS},
    }
    """The component's last Guard says that the protection is lifted."""

    def judge(self, change: Change[Any]) -> list[Consequence]:
        """A member's key would tell a reader nothing, so each consequence names the policy."""
        names = {each.key: str(Ref.of((each.new or each.old)[0])) for each in change.members}
        return [
            each._replace(subject=names.get(each.subject, each.subject)) for each in super().judge(change)
        ]
