"""Sees the workloads to their spokes, past two things that would stop OCM's own rollout from ending."""

import math
import time
from collections import Counter
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING

from metalfleet.base.errors import Failure
from metalfleet.components.ocm_fleet.kinds import WORK_REPLICA_SET
from metalfleet.components.ocm_fleet.workloads.progress import NOT_APPLIED, OFFLINE, WorkProgress
from metalfleet.components.ocm_fleet.workloads.selection import managed_clusters
from metalfleet.kube.apply.lifecycle import State
from metalfleet.kube.apply.readiness import details
from metalfleet.kube.apply.rollout_report import stopped_rollout
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.edits import DELETED, HARMLESS
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import Object, Ref
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle
from metalfleet.kube.resources.sites import DEFERRED

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_TO_DECIDE = 30
"""Seconds after which a Placement's decisions are believed, although its labels suggest others."""
_TO_APPLY = 60
"""Seconds for which an agent may fail to apply an object, as it does until a CRD before it is established."""


class Rolled(Settings):
    name: str
    namespace: str
    max_unavailable: int | str
    stop_after_failures: int
    timeout: int

    @property
    def ref(self) -> Ref:
        return WORK_REPLICA_SET.ref(self.name, self.namespace)

    def limit(self, spokes: int) -> int:
        given = self.max_unavailable
        return (
            given
            if isinstance(given, int)
            else max(1, math.ceil(spokes * int(given.removesuffix("%")) / 100))
        )


class Workloads(Settings):
    workloads: list[Rolled]


class DeliveryHook(HookLifecycle):
    settings: Workloads
    rules = {HOOK_KIND.kind: {DELETED: HARMLESS}}

    def on_apply(self) -> list[str]:
        return [
            "raises a rollout's `maxConcurrency` by one for each offline spoke in it, until the others are done",
            "deletes an outdated ManifestWork from a spoke that is no longer chosen, which OCM overlooks",
        ]

    @cached_property
    def _since(self) -> dict[tuple[str, str], float]:
        """By workload and spoke, when this run first saw it under way."""
        return {}

    def _waited(self, workload: Rolled, spoke: str = "") -> float:
        return time.monotonic() - self._since.setdefault((workload.name, spoke), time.monotonic())

    def apply(self) -> None:
        clusters, left, failures = managed_clusters(self.api), [], []
        for workload in self.settings.workloads:
            try:
                self._follow(workload, clusters)
            except Pending as pending:
                left.append(f"workload {workload.name}: {pending}")
            except Failure as failure:
                failures.append(failure)
        if left:
            raise Pending("\n".join([*left, *map(str, failures)]))
        if failures:
            raise failures[0] if len(failures) == 1 else Failure("\n".join(map(str, failures)))

    def _follow(self, workload: Rolled, clusters: dict[str, Object]) -> None:
        if (live := self.api.get(workload.ref)) is None:
            raise Failure(f"{workload.ref} is missing; run `pulumi up --refresh`")
        progress = WorkProgress(self.api, live, clusters)
        if not progress.is_decided() and self._waited(workload) < _TO_DECIDE:
            raise Pending("its Placement has yet to decide")
        for spoke in progress.works.keys() - progress.chosen:
            if not progress.has_the_edit(spoke):
                self.api.delete(Ref.of(progress.works[spoke]))
        states = progress.states()
        left = {spoke: state for spoke, state in states.items() if not (state.done or state.is_away)}
        failed = {spoke: state for spoke, state in left.items() if self._has_failed(workload, spoke, state)}
        limit = workload.limit(len(progress.chosen))
        if len(failed) < min(len(left), limit, workload.stop_after_failures):
            # OCM keeps a spoke's place in the rollout until it answers, with no time limit.
            absent = sum(
                states[spoke] == OFFLINE and progress.has_the_edit(spoke) for spoke in progress.chosen
            )
            self._set_concurrency(live, limit + absent if absent else workload.max_unavailable)
            counts = Counter(state.phase for state in states.values())
            summary = ", ".join(f"{count} {phase}" for phase, count in counts.most_common())
            raise Pending(
                "\n".join([summary, *details({key: each for key, each in left.items() if not each.queued})])
            )
        self._set_concurrency(live, workload.max_unavailable)
        if failed:
            sorts = {
                "done": [spoke for spoke, state in states.items() if state.done],
                "failed": [*failed],
                "under way": [
                    spoke for spoke, state in left.items() if not state.queued and spoke not in failed
                ],
                "untouched": [spoke for spoke, state in left.items() if state.queued],
            }
            way_on = "OCM goes on by itself once those work. Mend them or the workload, and run `up`."
            raise Failure(
                stopped_rollout(f"workload {workload.name}", f"{len(failed)} failed", failed, sorts, way_on)
            )

    def _has_failed(self, workload: Rolled, spoke: str, state: State) -> bool:
        limit = min(workload.timeout, _TO_APPLY) if state.phase == NOT_APPLIED else workload.timeout
        return not state.queued and self._waited(workload, spoke) > limit

    def _set_concurrency(self, live: Object, concurrency: int | str) -> None:
        references = deepcopy(live["spec"]["placementRefs"])
        references[0]["rolloutStrategy"]["progressive"]["maxConcurrency"] = concurrency
        if references != live["spec"]["placementRefs"]:
            self.api.patch(Ref.of(live), {"spec": {"placementRefs": references}})


def undelivered(api: "Api", params: Workloads) -> dict[str, dict[str, str]]:
    """The offline spokes that have yet to gain, change or lose a workload."""
    clusters = managed_clusters(api)
    found = (WorkProgress(api, live, clusters) for each in params.workloads if (live := api.get(each.ref)))
    away = (spoke for progress in found for spoke, state in progress.states().items() if state.is_away)
    return {DEFERRED: dict.fromkeys(away, "is offline, so the hub holds its workloads' changes")}
