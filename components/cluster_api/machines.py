"""What an edit does to a cluster's machines."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.cluster_api import fixes, kinds, nodes
from metalfleet.components.cluster_api.health_checks import end_reboots, health_check_effects
from metalfleet.components.cluster_api.ip_pools import pool_refusals
from metalfleet.components.cluster_api.load_balancer import INGRESS, load_balancer_effects
from metalfleet.components.cluster_api.settling import is_paused
from metalfleet.components.common.lifecycle import pool_effects
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.edits import ASSESSED, DELETED, DROPPED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Versions
from metalfleet.kube.objects import SECRET, Object, Ref, dig

if TYPE_CHECKING:
    pass

GROUPS = (kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)
_NOT_COMPARED = ("remediationStrategy", "manifestsConfigMapReference", "registrationAddress")
"""Fields of a control plane that the RKE2 provider does not hold against its machines."""
_IN_PLACE = ("replicas", "rolloutStrategy", "rollout", "machineTemplate", *_NOT_COMPARED)
_REBUILT_BY = re.compile(rf"spec\.(machineTemplate\.spec\.infrastructureRef|(?!({'|'.join(_IN_PLACE)})\b))")
_DELETED_AT_ONCE = (kinds.MACHINE_DEPLOYMENT.kind, kinds.HEALTH_CHECK.kind, kinds.REMEDIATION_TEMPLATE.kind)


def _shape(group: Object) -> Object:
    """All that a machine is built from."""
    spec = group["spec"]
    template = dig(spec, "machineTemplate", "spec", "infrastructureRef")
    return {key: value for key, value in spec.items() if key not in _IN_PLACE} | {
        "infrastructureRef": template
    }


def _asks_for_rollout(old: Object | None, new: Object) -> bool:
    """Whether the settings changed the machines, as against a newer metalfleet."""
    return old is not None and "spec" in old and _shape(old) not in map(_shape, fixes.forms(new))


def rolls(member: MemberChange) -> bool:
    """Whether writing it replaces machines. Undoing a hand edit, or a run that stopped, may do so too."""
    for old, new, live in map(member.of, GROUPS):
        repairs = member.repairs.get(Ref.of(new), ()) if new and live else ()
        if new and (_asks_for_rollout(old, new) or any(map(_REBUILT_BY.match, repairs))):
            return True
    return False


class MachineLifecycle(SetLifecycle):
    rules = {
        "*": {DELETED: HARMLESS},
        "RKE2ControlPlane MachineDeployment": {
            f"spec.* metadata.annotations.metalfleet.io/* {DELETED} {DROPPED}": ASSESSED
        },
        "MachineHealthCheck Metal3RemediationTemplate": {
            "spec.* metadata.annotations.metalfleet.io/*": ASSESSED
        },
        "Metal3Cluster": {
            "spec.failureDomains.*": Rule(
                Level.NOTICE, "changes the racks that new control-plane machines go to"
            )
        },
        "RKE2ControlPlane": {
            "spec.machineTemplate.metadata.* spec.machineTemplate.spec.deletion.* spec.remediationStrategy.*": Rule(
                Level.NOTICE, "changes in place, and replaces no machine"
            ),
            "spec.manifestsConfigMapReference.* spec.registrationAddress": Rule(
                Level.NOTICE, "replaces no machine, so only later ones get the change"
            ),
        },
        SECRET.kind: {
            "data.*": Rule(
                Level.NOTICE,
                "Cluster API takes the new value at once and untried; "
                "running machines keep the old one until they are replaced",
            )
        },
        "IPPool": {
            "spec.pools.* spec.prefix spec.gateway": Rule(
                Level.NOTICE, "changes the addresses that new machines get"
            )
        },
        "AWSCluster": {
            "spec.sshKeyName": Rule(Level.NOTICE, "changes the SSH key that new machines get"),
            f"{INGRESS} {INGRESS}[].cidrBlocks.*": ASSESSED,
        },
        "HarvesterCluster": {"spec.server": HARMLESS},
        "DevCluster": {"spec.backend.docker.loadBalancer.imageRepository": HARMLESS},
        "VSphereCluster": {"spec.thumbprint": Rule(Level.NOTICE, "trusts another certificate of vCenter's")},
    }
    awaited: ClassVar[tuple[str, ...]] = ()
    created_only = {"HarvesterCluster": [("spec", "server")]}

    def keeps(self, live: Object) -> bool:
        """Machines that are still to be replaced need their old templates, Secrets and addresses."""
        return live["kind"] not in _DELETED_AT_ONCE

    def desired(self, obj: Object, live: Object | None) -> Object:
        return fixes.as_on(obj, live or obj)

    def write(self, change: MemberChange, apply: Apply) -> None:
        is_asked = any(new and _asks_for_rollout(old, new) for old, new, _ in map(change.of, GROUPS))
        for obj in change.new:
            live = change.live.get(ref := Ref.of(obj))
            if live and ref.type in GROUPS:
                nodes.mark_leaving(self.api, live, obj)
            # `desired` follows the live object, so this lets every fix into the one write that rolls.
            apply(obj, fixes.as_if_fixed(live, obj) if live and is_asked else live)
        end_reboots(self.api, change)

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        for change in changes:
            end_reboots(self.api, change)
            if pool := change.of(kinds.MACHINE_DEPLOYMENT).live:
                self.api.patch(Ref.of(pool), {"metadata": {"annotations": {kinds.REMOVABLE: "true"}}})

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if not change.new:
            return
        yield from _spare_templates(change.members) if change.old else ()
        yield from pool_refusals(self.cluster, change.members)
        for member in change.members:
            yield from load_balancer_effects(member)
            yield from health_check_effects(member)
            for versions in map(member.of, GROUPS):
                old, new, live = versions
                running = dig(live or old, "spec", "replicas", default=0)
                if new and running:
                    yield from _held_back(member.key, versions)
                if old and new:
                    yield from self._edit(member, old, new, live)
                elif old and running:
                    yield refusal(
                        member.key,
                        "still has machines; set its `replicas` to 0 with one `up`, and remove it with the next",
                    )

    def _edit(
        self, member: MemberChange, old: Object, new: Object, live: Object | None
    ) -> Iterator[Consequence]:
        subject, was, now, rebuilt = member.key, (live or old).get("spec", {}), new["spec"], rolls(member)
        if not (running := was.get("replicas", 0)):
            return
        yield from pool_effects(subject, running, now["replicas"], rebuilt=rebuilt)
        members = nodes.nodes_of(self.api, new) if live else None
        if (
            live
            and (rebuilt or running != now["replicas"])
            and is_paused(self.api.get(nodes.cluster_of(new)))
        ):
            yield refusal(subject, "would change whenever somebody unpauses its Cluster; unpause that first")
        if new["kind"] == kinds.CONTROL_PLANE.kind and running != now["replicas"]:
            yield from nodes.resizing_refusals(subject, members or ())
        yield from nodes.shrinking(subject, live or old, new, members)
        if not rebuilt:
            return
        yield from nodes.maintenance_refusals(subject, members or ())
        yield from nodes.deprovisioning(members or ())
        if new["kind"] == kinds.CONTROL_PLANE.kind and not dig(
            was, "serverConfig", "etcd", "backupConfig", "s3"
        ):
            effect = "loses every etcd snapshot so far; `snapshots.s3` keeps later ones"
            yield Consequence(Level.DESTRUCTIVE, effect, subject)
        if (before := dig(old, "spec", "version")) not in (None, now.get("version")):
            yield Consequence(
                Level.IRREVERSIBLE, f"Kubernetes goes from {before} to {now['version']}", subject
            )


def _lacking(versions: Versions) -> list[fixes.Fix]:
    old, new, live = versions
    return [fix for fix in fixes.missing(new, live or old or new) if fixes.matters(fix, new)] if new else []


def _spare_templates(members: Sequence[MemberChange]) -> Iterator[Consequence]:
    """Those that come or go although no machine does, because a fix is held back."""
    groups = [(member, each) for member in members for each in map(member.of, GROUPS) if each.new]
    held = [member for member, each in groups if _lacking(each)]
    if not held or any(each.new and _asks_for_rollout(each.old, each.new) for _, each in groups):
        return
    alone = [member for member in members if len(member.new or member.old) == 1]
    for member in held + alone:
        was, now = ({Ref.of(obj) for obj in objects} for objects in (member.old, member.new))
        for ref in sorted(each for each in was ^ now if each.kind.endswith("Template")):
            effect = "stays for the machines that use it" if ref in was else "waits for the next rollout"
            yield Consequence(Level.NOTICE, effect, str(ref))


def _held_back(subject: str, versions: Versions) -> Iterator[Consequence]:
    old, new, _ = versions
    assert new is not None
    for fix in _lacking(versions):
        if _asks_for_rollout(old, new):
            effect = f"this rollout also brings the fix {fix.name}; until it ends, {fix.until_then}"
        else:
            effect = f"takes the fix {fix.name} with the next rollout that you ask for; until then, {fix.until_then}"
        yield Consequence(Level.NOTICE, effect, subject)
