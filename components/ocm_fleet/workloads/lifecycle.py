"""What a change does to a workload's objects. `selection` says which spokes it reaches."""

from collections.abc import Iterable, Iterator

from metalfleet.base.consequence import Consequence, Level, abbreviate
from metalfleet.components.apps.lifecycle import ManifestLifecycle
from metalfleet.components.ocm_fleet.kinds import MANIFEST_WORK, PLACED_BY, WORK_REPLICA_SET
from metalfleet.components.ocm_fleet.workloads.progress import WorkProgress, is_offline, placed_by
from metalfleet.components.ocm_fleet.workloads.selection import managed_clusters
from metalfleet.kube.apply.lifecycle import READY, SetLifecycle, SetSettings, State
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.kube.objects import Object, Ref, dig


def _manifests(replica_set: Object | None) -> dict[str, Object]:
    found = dig(replica_set, "spec", "manifestWorkTemplate", "workload", "manifests", default=[])
    return {Ref.of(obj).identity: obj for obj in found}


class WorkLifecycle(SetLifecycle):
    awaited = (WORK_REPLICA_SET.kind,)
    is_detailed = True
    rules = {
        WORK_REPLICA_SET.kind: {
            "spec.manifestWorkTemplate.* spec.placementRefs[]": ASSESSED,
            "spec.placementRefs[].rolloutStrategy.*": HARMLESS,
            DELETED: Rule(Level.DISRUPTIVE, "is deleted from all its spokes at once"),
        }
    }

    @classmethod
    def reviewed(cls, obj: Object) -> Object:
        """Its objects by name, without the rules that follow from them."""
        objects = {str(Ref.of(each)): each for each in _manifests(obj).values()}
        return obj | {"spec": {"placementRefs": dig(obj, "spec", "placementRefs"), "manifests": objects}}

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        old, new, live = change.of(WORK_REPLICA_SET)
        if new is None:
            return
        was, now = _manifests(live or old), _manifests(new)
        members = [
            MemberChange(
                f"{Ref.of(obj)} of workload {change.key}",
                [was[key]] if key in was else [],
                [now[key]] if key in now else [],
            )
            for key, obj in (was | now).items()
            if was.get(key) != now.get(key)
        ]
        yield from ManifestLifecycle(SetSettings(), None, self.owner).judge(Change(None, None, members))

    def state(self, live: Object) -> State:
        states = WorkProgress(self.api, live, managed_clusters(self.api)).states()
        left = [f"{spoke} is {state}" for spoke, state in states.items() if not state.done]
        return State("not on every spoke", message=abbreviate(left)) if left else READY

    def takes_along(self, change: MemberChange) -> Iterable[tuple[str, str, str]]:
        return [(MANIFEST_WORK.kind, PLACED_BY, placed_by(Ref.of(obj))) for obj in change.old]

    def _spokes_left(self, live: Object) -> list[str]:
        progress = WorkProgress(self.api, live, managed_clusters(self.api))
        return sorted(spoke for spoke in progress.works if not is_offline(progress.clusters[spoke]))

    def deleting(self, live: Object) -> str:
        return f"still on {abbreviate(self._spokes_left(live))}"

    def is_as_good_as_gone(self, live: Object) -> bool:
        """An offline spoke deletes its copy when it is back, and only then does OCM let go of this."""
        progress = WorkProgress(self.api, live, managed_clusters(self.api))
        return bool(progress.works) and all(
            is_offline(progress.clusters[spoke]) and dig(work, "metadata", "deletionTimestamp")
            for spoke, work in progress.works.items()
        )
