"""When the cluster has settled, and what an edit does to its machines."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence, Level, abbreviate, refusal
from metalfleet.base.errors import Failure
from metalfleet.components.common.lifecycle import pool_effects
from metalfleet.components.self_managed_rancher import fixes, kinds
from metalfleet.components.self_managed_rancher.addons import API_PORT
from metalfleet.components.self_managed_rancher.protection import REMOVABLE
from metalfleet.kube.apply.lifecycle import Apply, SetLifecycle
from metalfleet.kube.apply.ownership import OWNER, RELEASED
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Versions
from metalfleet.kube.objects import SECRET, Object, Ref, annotation, condition, dig, label

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_GROUPS = (kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)
_NOT_COMPARED = ("remediationStrategy", "manifestsConfigMapReference", "registrationAddress")
"""Fields of a control plane that the RKE2 provider does not hold against its machines."""
_BUSY = ("RollingOut", "ScalingUp", "ScalingDown", "Remediating")
_INGRESS = "spec.controlPlaneLoadBalancer.ingressRules"
# https://github.com/rancher/cluster-api-provider-rke2/issues/919
_STALL_ADVICE = (
    "If the control plane makes no progress although its machines are healthy, restart Deployment "
    "rke2-control-plane-system/rke2-control-plane-controller-manager and run again"
)


def is_paused(cluster: Object | None) -> bool:
    return bool(dig(cluster, "spec", "paused")) or annotation(cluster, kinds.PAUSED) is not None


def machines(api: "Api", cluster: Ref) -> list[Object]:
    return api.list(kinds.MACHINE, cluster.namespace, labels=f"{kinds.CLUSTER_NAME}={cluster.name}")


def pools(api: "Api", cluster: Ref) -> list[Object]:
    return api.list(
        kinds.MACHINE_DEPLOYMENT, cluster.namespace, labels=f"{kinds.CLUSTER_NAME}={cluster.name}"
    )


def complaints(obj: Object) -> str:
    """Upstream's own words on what is wrong with an object."""
    messages = (each.get("message") for each in dig(obj, "status", "conditions", default=[]))
    return "; ".join(dict.fromkeys(" ".join(message.split()) for message in messages if message))


def unplaced(members: Sequence[Object]) -> list[str]:
    """A line for each Machine that is still coming or going."""
    return [
        f"{Ref.of(each)} is {dig(each, 'status', 'phase', default='new')}: {complaints(each)}".removesuffix(
            ": "
        )
        for each in members
        if not dig(each, "status", "nodeRef") or dig(each, "metadata", "deletionTimestamp")
    ]


def _built_from(group: Object) -> list[Object]:
    """The templates of a pool or a MachineSet."""
    machine = group["spec"]["template"]["spec"]
    return [machine["infrastructureRef"], machine["bootstrap"].get("configRef")]


def _up_to_date(api: "Api", group: Object, members: Sequence[Object]) -> int:
    """At most how many. The group's own counter follows the Machines' conditions, which lag behind an edit."""
    spec, metadata = group["spec"], group["metadata"]
    if group["kind"] == kinds.CONTROL_PLANE.kind:
        # The provider moves `observedGeneration` even if it fails first. It sets this right after the Machines'.
        inspected = condition(group, "ControlPlaneComponentsHealthy").get("observedGeneration")
        if inspected not in (None, metadata["generation"]):
            return 0
        return sum(each["spec"].get("version") == spec["version"] for each in members)
    sets = api.list(kinds.MACHINE_SET, metadata["namespace"], labels=f"{kinds.POOL_NAME}={metadata['name']}")
    current = {each["metadata"]["uid"] for each in sets if _built_from(each) == _built_from(group)}
    return sum(
        each["spec"].get("version") == spec["template"]["spec"].get("version")
        and any(owner["uid"] in current for owner in dig(each, "metadata", "ownerReferences", default=[]))
        for each in members
    )


def _unfinished(api: "Api", group: Object, members: Sequence[Object]) -> str | None:
    wanted, status = group["spec"].get("replicas", 1), group.get("status", {})
    total, ready, fresh = (status.get(key, 0) for key in ("replicas", "readyReplicas", "upToDateReplicas"))
    fresh = min(fresh, _up_to_date(api, group, members))
    seen = status.get("observedGeneration") == group["metadata"]["generation"]
    busy = any(condition(group, each).get("status") == "True" for each in _BUSY)
    if seen and not busy and total == ready == fresh == wanted:
        return None
    counts = f"{Ref.of(group)} has {total} of {wanted} machines, {ready} ready and {fresh} up to date"
    counts += "" if seen else ", and its controller has not seen the last edit"
    return f"{counts}: {complaints(group)}".removesuffix(": ")


def require_settled(api: "Api", ref: Ref, *, workers: bool = True) -> None:
    """Raise `Pending`, naming what is stuck, unless the cluster is available, whole, unpaused and at rest.

    :param workers: False to judge the control plane alone, so that a sick pool cannot block the edit that mends it.
    """
    cluster = api.get(ref)
    if cluster is None or is_paused(cluster):
        raise Pending(f"{ref} is {'paused' if cluster else 'missing'}")
    everything = machines(api, ref)
    control_plane = api.get(
        kinds.CONTROL_PLANE.ref(cluster["spec"]["controlPlaneRef"]["name"], ref.namespace)
    )
    if control_plane is None:
        raise Pending(f"{ref} has no control plane")
    servers = [each for each in everything if not label(each, kinds.POOL_NAME)]
    reasons = [stalled := _unfinished(api, control_plane, servers)]
    for pool in pools(api, ref) if workers else ():
        name = pool["metadata"]["name"]
        reasons.append(
            _unfinished(api, pool, [each for each in everything if label(each, kinds.POOL_NAME) == name])
        )
    reasons += unplaced(everything if workers else servers)
    if workers and condition(cluster, "Available").get("status") != "True":
        reasons.append(f"{ref} is not available: {complaints(cluster)}".removesuffix(": "))
    if any(reasons):
        raise Pending("\n".join(filter(None, [*reasons, stalled and _STALL_ADVICE])))


class Pools(kinds.NamedCluster):
    pools: list[str] | None
    """The worker pools. None to wait for the control plane alone."""


def has_settled(api: "Api", params: Pools) -> None:
    from metalfleet.kube.client.api import UnreachableError

    ref, workers = kinds.CLUSTER.ref(params.name, params.namespace), params.pools is not None
    try:
        for pool in pools(api, ref) if workers else ():
            if label(pool, OWNER) == RELEASED and (name := pool["metadata"]["name"]) not in (
                params.pools or ()
            ):
                raise Failure(
                    f"workers: the bootstrap made a pool {name.removeprefix(f'{ref.name}-')}, which is no longer "
                    "listed; put it back with `replicas: 0` for one `up`, then remove it"
                )
        require_settled(api, ref, workers=workers)
    except UnreachableError as error:
        # The cluster is replacing the very nodes that answer us.
        raise Pending(str(error)) from None


def _shape(group: Object) -> Object:
    """All that a machine is built from."""
    spec = group["spec"]
    others = ("replicas", "rolloutStrategy", "rollout", "machineTemplate", *_NOT_COMPARED)
    template = dig(spec, "machineTemplate", "spec", "infrastructureRef")
    return {key: value for key, value in spec.items() if key not in others} | {"infrastructureRef": template}


def _asks_for_rollout(old: Object | None, new: Object) -> bool:
    """Whether the settings changed the machines, as against a newer metalfleet."""
    return old is not None and "spec" in old and _shape(old) not in map(_shape, fixes.forms(new))


class MachineLifecycle(SetLifecycle):
    rules = {
        "*": {DELETED: HARMLESS},
        "RKE2ControlPlane MachineDeployment": {
            f"spec.* metadata.annotations.metalfleet.io/* {DELETED}": ASSESSED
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
            f"{_INGRESS} {_INGRESS}[].cidrBlocks.*": ASSESSED,
        },
        "HarvesterCluster": {"spec.server": HARMLESS},
        "DevCluster": {"spec.backend.docker.loadBalancer.imageRepository": HARMLESS},
        "VSphereCluster": {"spec.thumbprint": Rule(Level.NOTICE, "trusts another certificate of vCenter's")},
    }
    awaited = ()
    created_only = {"HarvesterCluster": [("spec", "server")]}

    def keeps(self, live: Object) -> bool:
        """Machines that are still to be replaced need their old templates, Secrets and addresses."""
        return bool(live["kind"] != kinds.MACHINE_DEPLOYMENT.kind)

    def desired(self, obj: Object, live: Object | None) -> Object:
        return fixes.as_on(obj, live or obj)

    def write(self, change: MemberChange, apply: Apply) -> None:
        rolls = any(new and _asks_for_rollout(old, new) for old, new, _ in map(change.of, _GROUPS))
        for obj in change.new:
            live = change.live.get(Ref.of(obj))
            # `desired` follows the live object, so this lets every fix into the one write that rolls.
            apply(obj, fixes.as_if_fixed(live, obj) if live and rolls else live)

    def before_delete(self, changes: Sequence[MemberChange]) -> None:
        for change in changes:
            if pool := change.of(kinds.MACHINE_DEPLOYMENT).live:
                self.api.patch(Ref.of(pool), {"metadata": {"annotations": {REMOVABLE: "true"}}})

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from _spare_templates(change.members) if change.old and change.new else ()
        for member in change.members if change.new else ():
            yield from _lent_addresses(member)
            yield from _allowed_ranges(member)
            yield from _ingress_rules(member)
            for versions in map(member.of, _GROUPS):
                old, new, live = versions
                running = dig(live or old, "spec", "replicas", default=0)
                if new and running:
                    yield from _held_back(member.key, versions)
                if old and new:
                    yield from self._edit(member.key, old, new, running)
                elif old and running:
                    yield refusal(
                        member.key,
                        "still has machines; set its `replicas` to 0 with one `up`, and remove it with the next",
                    )

    def _edit(self, subject: str, old: Object, new: Object, running: int) -> Iterator[Consequence]:
        was, now, rolls = old["spec"], new["spec"], _asks_for_rollout(old, new)
        yield from pool_effects(subject, running, now["replicas"], rebuilt=rolls)
        if not (running and rolls):
            return
        if new["kind"] == kinds.CONTROL_PLANE.kind and not dig(
            was, "serverConfig", "etcd", "backupConfig", "s3"
        ):
            effect = "loses every etcd snapshot so far; `snapshots.s3` keeps later ones"
            yield Consequence(Level.DESTRUCTIVE, effect, subject)
        if was.get("version") != now.get("version"):
            yield Consequence(
                Level.IRREVERSIBLE, f"Kubernetes goes from {was['version']} to {now['version']}", subject
            )


def _lent_addresses(member: MemberChange) -> Iterator[Consequence]:
    """`ValidateUpdate` in ip-address-manager's IPPool webhook refuses a range that leaves one out."""
    for pool in (obj for obj in member.new if obj["kind"] == "IPPool"):
        lent = dig(member.live.get(Ref.of(pool)), "status", "allocations", default={}).values()
        start, end = (int(ip_address(pool["spec"]["pools"][0][key])) for key in ("start", "end"))
        if outside := [each for each in lent if not start <= int(ip_address(each)) <= end]:
            yield refusal(member.key, f"still lends {abbreviate(sorted(outside))}; keep those in the range")


def _ingress(objects: Sequence[Object]) -> list[Object]:
    return [rule for obj in objects for rule in dig(obj, *_INGRESS.split("."), default=[])]


def _ingress_rules(member: MemberChange) -> Iterator[Consequence]:
    """Rules that come or go on AWS's load balancer."""
    was, now = ([rule | {"cidrBlocks": None} for rule in _ingress(each)] for each in (member.old, member.new))
    if not (was and member.new) or len(was) == len(now):
        return
    subject, differing = (
        str(Ref.of(member.new[0])),
        [rule for rule in was + now if (rule in was) != (rule in now)],
    )
    if all(
        rule in was and rule.get("natGatewaysIPsSource") and rule["toPort"] == API_PORT for rule in differing
    ):
        yield Consequence(Level.NOTICE, "loses an ingress rule that the provider makes by itself", subject)
    else:
        yield Consequence(
            Level.DISRUPTIVE, "changes who can reach the load balancer, or on which ports", subject
        )


def _allowed_ranges(member: MemberChange) -> Iterator[Consequence]:
    """Those of the load balancer on AWS."""
    was, now = (
        {
            ip_network(block, strict=False)
            for rule in _ingress(objects)
            for block in rule.get("cidrBlocks", ())
        }
        for objects in (member.old, member.new)
    )
    if not (was and member.new) or was == now:
        return
    if all(any(old[0] in new and old[-1] in new for new in now) for old in was):
        yield Consequence(Level.NOTICE, "lets more addresses reach Kubernetes and Rancher", member.key)
    else:
        effect = "whoever is outside the new ranges can no longer reach Kubernetes or Rancher"
        yield Consequence(Level.DISRUPTIVE, effect, member.key)


def _lacking(versions: Versions) -> list[fixes.Fix]:
    old, new, live = versions
    return [fix for fix in fixes.missing(new, live or old or new) if fixes.matters(fix, new)] if new else []


def _spare_templates(members: Sequence[MemberChange]) -> Iterator[Consequence]:
    """Those that come or go although no machine does, because a fix is held back."""
    groups = [(member, each) for member in members for each in map(member.of, _GROUPS) if each.new]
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
