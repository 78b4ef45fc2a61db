"""What a change does to the objects of a manifest or a patch, and when they work."""

from collections.abc import Iterator
from typing import Any, ClassVar

from metalfleet.base.consequence import Consequence, Level, refusal, unjudged
from metalfleet.components.apps import harvester_settings
from metalfleet.components.rancher import harvester
from metalfleet.kube.apply.lifecycle import READY, Apply, SetLifecycle, State
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.manifests import KEPT, claims_lost_with
from metalfleet.kube.objects import (
    CRD,
    DAEMON_SET,
    DEPLOYMENT,
    STATEFUL_SET,
    Object,
    Ref,
    condition,
    dig,
    is_true,
)

_JOB = "Job"
_SELF_CONTAINED = frozenset(
    [
        "Namespace",
        "Deployment",
        "StatefulSet",
        "DaemonSet",
        "Job",
        "CronJob",
        "Pod",
        "Service",
        "Ingress",
        "ConfigMap",
        "Secret",
        "ServiceAccount",
        "Role",
        "PersistentVolumeClaim",
    ]
)
"""Creating one changes nothing for what runs already, which a NetworkPolicy, a binding or a webhook may."""


class ManifestLifecycle(SetLifecycle):
    """For objects that a user wrote, wherever they go."""

    awaited: ClassVar[tuple[str, ...]] = (CRD.kind, DEPLOYMENT.kind, STATEFUL_SET.kind)
    kept = KEPT
    is_detailed = True
    rules = {
        "*": {DELETED: Rule(Level.DISRUPTIVE, "is deleted")},
        "Deployment StatefulSet DaemonSet": {
            "spec.template.*": Rule(Level.DISRUPTIVE, "restarts its pods"),
            "spec.replicas": ASSESSED,
        },
        "Deployment StatefulSet DaemonSet ConfigMap Secret": {"metadata.annotations.*": HARMLESS},
        "ConfigMap Secret": {
            "data.*": Rule(
                Level.NOTICE, "changes for the pods that mount it, and for others when they next start"
            )
        },
    }

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        for old in () if change.new or self.settings.patch else change.old:
            yield from claims_lost_with(change.live.get(Ref.of(old), old), change.key)
        for new in change.new:
            current = change.live.get(Ref.of(new)) or next(iter(change.old), None)
            if not (current or self.settings.patch or new["kind"] in _SELF_CONTAINED):
                yield unjudged(change.key, ["creating it"])
            yield from claims_lost_with(current, change.key, new) if current else ()
            was, now = (dig(each, "spec", "replicas", default=1) for each in (current, new))
            is_set = not self.settings.patch or dig(new, "spec", "replicas") is not None
            if current and is_set and isinstance(was, int) and isinstance(now, int) and now < was:
                yield Consequence(Level.DISRUPTIVE, f"stops {was - now} of its pods", change.key)


class AppLifecycle(ManifestLifecycle):
    awaited = (*ManifestLifecycle.awaited, DAEMON_SET.kind, _JOB, harvester.SETTING.kind)

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        if change.members and self.online:
            yield from harvester.upgrade_refusals(self.api)
            yield from self._misplaced([Ref.of(obj) for member in change.members for obj in member.new])
        yield from super().assess(change)

    def _misplaced(self, refs: list[Ref]) -> Iterator[Consequence]:
        scopes = {kind: self.api.is_namespaced(kind) for kind in {ref.type for ref in refs}}
        for ref in refs:
            if scopes[ref.type] and not ref.namespace:
                yield refusal(str(ref), "needs a namespace; set the workload's `namespace`, or its own")
            elif scopes[ref.type] is False and ref.namespace:
                way_out = "take `namespace` off the workload, and put it on the objects that need one"
                yield refusal(str(ref), f"belongs to no namespace; {way_out}")

    def may_lack(self, ref: Ref) -> bool:
        """A Job may be deleted once it has finished."""
        return ref.kind == _JOB

    def state(self, live: Object) -> State:
        if Ref.of(live).type == harvester.SETTING:
            return harvester_settings.state(live)
        judge = {_JOB: _job, DAEMON_SET.kind: _daemon_set}.get(live["kind"], super().state)
        # Another group's kind may have the same name.
        return judge(live) if live["apiVersion"] in ("apps/v1", "batch/v1", CRD.api_version) else READY


def _job(job: Object) -> State:
    if is_true(job, "Failed"):
        return State("failed", failed=True, message=condition(job, "Failed").get("message", ""))
    return READY if is_true(job, "Complete") or dig(job, "spec", "suspend") else State("running")


def _daemon_set(live: Object) -> State:
    status = live.get("status", {})
    is_rolled = dig(live, "spec", "updateStrategy", "type") != "OnDelete"
    counts = ("numberAvailable", *["updatedNumberScheduled"] * is_rolled)
    is_done = status.get("observedGeneration") == live["metadata"]["generation"] and all(
        status.get(each, 0) >= status["desiredNumberScheduled"] for each in counts
    )
    return READY if is_done else State("rolling out")


class PatchLifecycle(AppLifecycle):
    kept = ()
    rules = {
        "*": {
            DELETED: Rule(
                Level.DISRUPTIVE, "loses the patched fields, which do not get their former values back"
            )
        }
    }

    def desired(self, obj: Object, live: Object | None) -> Object:
        """What the controller has made of a value is no hand edit. A write sends the value as it was declared."""
        return obj if isinstance(obj, _AsDeclared) else harvester_settings.as_stored(obj, live)

    def write(self, change: MemberChange, apply: Apply) -> None:
        for obj in change.new:
            apply(_AsDeclared(obj), change.live.get(Ref.of(obj)))

    def may_lack(self, ref: Ref) -> bool:
        return False


class _AsDeclared(dict[str, Any]):
    """An object on its way to the cluster."""
