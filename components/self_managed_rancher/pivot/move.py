"""Moves the cluster's objects between the two clusters, from wherever an earlier run stopped.

clusterctl pauses the source, copies, deletes the originals and unpauses the target, with no rollback. Two
unpaused copies would fight over the machines, and an unpaused source that has lost Machines rebuilds them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from metalfleet.base.consequence import abbreviate
from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.components.cluster_api import kinds
from metalfleet.components.cluster_api.providers import Provider
from metalfleet.components.cluster_api.settling import is_paused, machines, require_settled, unplaced
from metalfleet.components.self_managed_rancher.pivot import backup, hosts, move_set, preflight
from metalfleet.components.self_managed_rancher.pivot.journal import JOURNAL, Journal
from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster
from metalfleet.kube.apply.ownership import OWNER, RELEASED, release_patch
from metalfleet.kube.client.polling import Pending, concurrently, fetch, until
from metalfleet.kube.objects import Object, Ref, annotation, dig, label
from metalfleet.kube.resources.step_workspace import StepWorkspace


@dataclass(frozen=True)
class Mover:
    cluster: Ref
    temporary: PivotCluster
    final: PivotCluster
    providers: Sequence[Provider]
    backup_key: str
    workspace: StepWorkspace

    def _other(self, side: PivotCluster) -> PivotCluster:
        return self.final if side is self.temporary else self.temporary

    def resume(self) -> None:
        """Take back or finish a move that was cut short, in either direction. One whole copy is left, unpaused."""
        journal = Journal.read(self.final.api)
        if journal is None:
            return
        source = self.final if journal.source == self.final.title else self.temporary
        if self._conclude(journal, source):
            self._prove(journal, self._other(source))

    def _conclude(self, journal: Journal, source: PivotCluster) -> bool:
        """Whether the objects ended up on the target."""
        target = self._other(source)
        originals, copies = (fetch(side.api, journal.objects) for side in (source, target))
        source_runs, target_runs = (
            self.cluster in found and not is_paused(found[self.cluster]) for found in (originals, copies)
        )
        if source_runs and target_runs:
            raise Failure(
                f"{self.cluster} is unpaused on both clusters; set `spec.paused` on {target} now, and run again"
            )
        untouched = len(originals) == len(journal.objects) and not any(
            annotation(obj, kinds.DELETE_FOR_MOVE) is not None for obj in originals.values()
        )
        if source_runs or (untouched and not target_runs):
            # A copy could outlive its original once the source runs again, so none is kept.
            _discard(target, copies.values())
            self._unpause(source)
            self.final.api.delete(JOURNAL)
            return False
        missing = [str(ref) for ref in journal.objects if ref not in copies]
        if missing and not (target_runs and not originals):
            raise Failure(
                f"the move has begun deleting from {source}, yet {target} lacks {abbreviate(missing)}. Both stay "
                f"paused, and the machines keep running; restore from {journal.backup} as the manual says"
            )
        _discard(source, originals.values())
        self._unpause(target)
        return True

    def _unpause(self, side: PivotCluster) -> None:
        if is_paused(side.api.get(self.cluster)):
            say(f"unpausing {self.cluster} on {side}")
            side.api.patch(self.cluster, {"spec": {"paused": None}})

    def move_to(self, target: PivotCluster) -> None:
        """Call `resume` first. For Metal3, the target's Ironic must be the one that runs."""
        source = self._other(target)
        here, there = source.api.get(self.cluster), target.api.get(self.cluster)
        if here and there:
            raise Failure(
                f"both clusters hold a {self.cluster}, and no move of ours put it there; look into it by hand"
            )
        if not (here or there):
            raise Failure(
                f"neither cluster holds {self.cluster}; restore it from a backup as the manual says"
            )
        if here:
            self._move(source, target)
        hosts.release(target, self.cluster.namespace)
        self.await_rest(target, strictly=target is self.final)

    def await_rest(self, side: PivotCluster, *, strictly: bool) -> None:
        """A cluster that is on its way to be deleted need not be healthy."""

        def movable() -> None:
            cluster = side.api.get(self.cluster)
            if is_paused(cluster):
                raise Failure(f"somebody else paused {self.cluster} on {side}; unpause it, and run again")
            if strictly:
                require_settled(side.api, self.cluster)
            elif side is self.final and (reasons := unplaced(machines(side.api, self.cluster))):
                raise Pending(
                    "\n".join([*reasons, "clusterctl moves no Machine without a node; delete those"])
                )

        until(f"{self.cluster} to settle on {side}", side.timeout, movable)

    def _move(self, source: PivotCluster, target: PivotCluster) -> None:
        self.await_rest(source, strictly=target is self.final)
        hosts.hold(source, self.cluster.namespace)
        objects = move_set.objects_to_move(source.api, self.cluster)
        preflight.check(source, target, self.providers, objects)
        # From here on they are no longer the bootstrap's, and the sets on the final cluster may take them.
        owned = [obj for obj in objects if label(obj, OWNER) not in (None, RELEASED)]
        concurrently(lambda obj: source.api.patch(Ref.of(obj), release_patch(obj)), owned)
        objects = move_set.objects_to_move(source.api, self.cluster)
        file = backup.write(self.workspace.folder, self.backup_key, objects)
        say(f"moving {len(objects)} objects to {target}; an encrypted backup is in {file}")
        journal = Journal(
            source.title,
            [Ref.of(obj) for obj in objects],
            self._machines(source),
            hosts.states(source.api, self.cluster.namespace),
            str(file),
        )
        journal.write(self.final.api)
        try:
            self._clusterctl(source, target)
        except Failure as failure:
            # Leave no cluster paused, and so unrepaired, until somebody runs again.
            if not self._conclude(journal, source):
                raise Failure(
                    f"{failure}\nThe move was taken back, and {source} still manages the machines"
                ) from None
        else:
            if not self._conclude(journal, source):
                # https://github.com/kubernetes-sigs/cluster-api/issues/3903
                raise Failure(
                    f"clusterctl reported success but moved nothing; {source} still manages the machines"
                )
        self._prove(journal, target)

    def _clusterctl(self, source: PivotCluster, target: PivotCluster) -> None:
        flags = {
            "namespace": self.cluster.namespace,
            "kubeconfig": self.workspace.file(source.kubeconfig),
            "kubeconfig-context": source.context,
            "to-kubeconfig": self.workspace.file(target.kubeconfig),
            "to-kubeconfig-context": target.context,
        }
        arguments = [f"--{key}={value}" for key, value in flags.items() if value]
        self.workspace.run("clusterctl", "move", *arguments, env={"CLUSTERCTL_DISABLE_VERSIONCHECK": "true"})

    def _machines(self, side: PivotCluster) -> dict[str, str]:
        return {
            each["metadata"]["name"]: each["spec"].get("providerID", "")
            for each in machines(side.api, self.cluster)
        }

    def _prove(self, journal: Journal, target: PivotCluster) -> None:
        way_out = (
            f"Compare with {journal.backup}; if all is well, delete {JOURNAL} on {self.final} and run again"
        )
        arrived = fetch(target.api, journal.objects)
        if lost := [str(ref) for ref in journal.objects if ref not in arrived]:
            raise Failure(f"{abbreviate(lost)} did not arrive on {target}. {way_out}")
        hosts.release(target, self.cluster.namespace)
        until(
            "the hosts' states",
            target.timeout,
            lambda: hosts.require_states(target.api, self.cluster.namespace, journal.hosts),
        )
        self.await_rest(target, strictly=target is self.final)
        if changed := sorted({name for name, _ in self._machines(target).items() ^ journal.machines.items()}):
            raise Failure(
                f"the Machines on {target} are not those that left: {abbreviate(changed)}. {way_out}"
            )
        self.final.api.delete(JOURNAL)


def _discard(side: PivotCluster, objects: Iterable[Object]) -> None:
    """Delete paused objects as clusterctl does. An ordinary delete would take the real machines with them."""
    for obj in move_set.dependants_first(objects):
        ref = Ref.of(obj)
        side.api.patch(ref, {"metadata": {"annotations": {kinds.DELETE_FOR_MOVE: ""}}})
        if side.api.delete(ref) or dig(obj, "metadata", "finalizers"):
            side.api.patch(ref, {"metadata": {"finalizers": None}})
