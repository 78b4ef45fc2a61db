"""What Cluster API does by itself about a dead node."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence, Level
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.args import Rke2ClusterArgs
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Members, Object, Ref, annotation, without_none

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_ACTION = "metalfleet.io/remediation"
_FOR_EVER = 2**31 - 1
"""The Metal3 provider asks for the Machine's deletion once it has used up its retries, and cannot be told not to."""


def health_checks(args: Rke2ClusterArgs) -> Members:
    if not (given := args.health_checks):
        return {}
    name, template, objects = args.cluster_name, None, []
    if given.reboot:
        strategy = {"type": "Reboot", "retryLimit": _FOR_EVER, "timeoutSeconds": given.reboot_seconds}
        kind = kinds.REMEDIATION_TEMPLATE
        objects.append(
            kind.new(f"{name}-reboot", args.namespace, spec={"template": {"spec": {"strategy": strategy}}})
        )
        template = {"apiVersion": kind.api_version, "kind": kind.kind, "name": f"{name}-reboot"}
    not_ready = [
        {"type": "Ready", "status": status, "timeoutSeconds": given.unhealthy_seconds}
        for status in ("False", "Unknown")
    ]
    action = f"reboot {given.reboot_seconds}s" if given.reboot else "replace"
    labels = {kinds.CLUSTER_NAME: name}
    for role, label, most in (
        ("control-plane", kinds.IS_CONTROL_PLANE, args.control_plane.replicas // 2),
        ("workers", kinds.POOL_NAME, given.max_unhealthy),
    ):
        remediation = {"triggerIf": {"unhealthyLessThanOrEqualTo": most}, "templateRef": template}
        spec = {
            "clusterName": name,
            "selector": {"matchLabels": labels, "matchExpressions": [{"key": label, "operator": "Exists"}]},
            # A server can take far longer to start than upstream's ten minutes.
            "checks": {"nodeStartupTimeoutSeconds": 0, "unhealthyNodeConditions": not_ready},
            "remediation": without_none(remediation),
        }
        objects.append(
            kinds.HEALTH_CHECK.new(
                f"{name}-{role}", args.namespace, labels=labels, annotations={_ACTION: action}, spec=spec
            )
        )
    return {"health checks": objects}


def _actions(check: Object | None) -> list[str]:
    return str(annotation(check, _ACTION) or "").split()


def health_check_effects(member: MemberChange) -> Iterator[Consequence]:
    """An edit may act at once on a node that is dead already, so each says what the checks do."""
    old, new, _ = member.of(kinds.HEALTH_CHECK)
    if member.old == member.new and not any(member.repairs.values()):
        return
    if old and not new:
        yield Consequence(
            Level.NOTICE, "no longer act on a dead node, once a reboot under way has ended", member.key
        )
    if "reboot" in _actions(new):
        yield Consequence(
            Level.DISRUPTIVE, "switch a dead node's host off and on, with no further `up`", member.key
        )
    if "replace" in _actions(new):
        effect = "delete a dead node's machine, with the data on its disks, with no further `up`"
        yield Consequence(Level.DESTRUCTIVE, effect, member.key)


def end_reboots(api: "Api", member: MemberChange) -> None:
    """Once the checks no longer reboot. Only they withdraw a request, and the provider would repeat it for ever."""
    _, new, live = member.of(kinds.REMEDIATION_TEMPLATE)
    if new or not live:
        return
    for ref in member.live.keys() - map(Ref.of, member.new):
        if ref.type == kinds.HEALTH_CHECK:
            api.delete(ref)
    template = Ref.of(live)
    own = f"{kinds.CLUSTER_NAME}={template.name.removesuffix('-reboot')}"
    for each in api.list(kinds.REMEDIATION, template.namespace, labels=own, metadata_only=True):
        api.delete(Ref.of(each))
