"""Lets the clusters have their workloads a few at a time.

The program holds a cluster's resources back until its wave. That adds no dependency to the state, where each
cluster would depend on all before it.
"""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pulumi

from metalfleet.base import activity
from metalfleet.base.consequence import Consequence, Level, abbreviate
from metalfleet.components.apps.leftovers import sweep
from metalfleet.kube.apply.rollout_report import listed_waves, stopped_rollout, wave_title
from metalfleet.kube.apply.waves import RolloutPolicy, Waves
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.guard import GuardLifecycle


class Turns:
    """:param groups: By cluster, its value of the label `by`."""

    def __init__(
        self, name: str, policy: RolloutPolicy, clusters: Mapping[str, Cluster], groups: Mapping[str, str]
    ) -> None:
        self._name, self._policy, self._clusters, self._groups = name, policy, clusters, groups
        self.failures: dict[str, pulumi.Input[str]] = {}
        """By cluster: empty once all its workloads work, and else what went wrong. The caller fills it in."""
        self._turns = {each: asyncio.Event() for each in clusters}
        self._stopped: BaseException | None = None
        self._done: list[str] = []
        self._failed: dict[str, str] = {}

    def of(self, cluster: str) -> pulumi.ResourceOptions:
        """For each resource on the cluster."""

        async def turn() -> pulumi.Resource:
            if not pulumi.runtime.is_dry_run():
                await self._turns[cluster].wait()
            if self._stopped:
                raise self._stopped
            return self._clusters[cluster].access

        return pulumi.ResourceOptions(
            depends_on=[pulumi.Output.from_input(turn()), sweep(self._clusters[cluster])]
        )

    async def finished(self) -> list[pulumi.Resource]:
        """For `depends_on`. It runs once all is declared, and fails the program if a cluster has failed."""
        try:
            if not pulumi.runtime.is_dry_run():
                await self._roll()
        except BaseException as error:
            self._stopped = error
            raise
        finally:
            for each in self._turns.values():
                each.set()
        return []

    async def _roll(self) -> None:
        policy = self._policy
        waves, number = _waves(policy, self._groups), 0
        planned = len([*_waves(policy, self._groups).if_all_goes_well(())])
        while waves.left:
            if not (wave := waves.take(self._failed)):
                raise self._stop(f"at most {waves.limit} may be out of service, and so many have failed")
            number += 1
            with activity.within(subject=self._name):
                activity.report(wave=wave_title(number, planned, has_more=bool(waves.left)))
            # A site that does not answer tries nothing out, so the first that does goes alone.
            while wave and not (self._done or self._failed or policy.max_unavailable):
                await self._apply([wave.pop(0)])
                self._require_few_failures()
            await self._apply(wave)
            self._require_few_failures()
        if self._failed:
            raise self._stop(f"{len(self._failed)} failed")
        await self._apply([name for name in policy.down if name in self._clusters])
        for name, why in self._failed.items():
            pulumi.log.warn(f"cluster {name} is in `rollout.down`, so its failure stops nothing: {why}")

    async def _apply(self, wave: Sequence[str]) -> None:
        for name in wave:
            self._turns[name].set()
        for name in wave:
            silence, failure = [
                await pulumi.Output.from_input(each).future()
                for each in (self._clusters[name].silence, self.failures[name])
            ]
            if failure and not silence:
                self._failed[name] = failure
            elif not silence:
                self._done.append(name)

    def _require_few_failures(self) -> None:
        if len(self._failed) >= self._policy.stop_after_failures:
            raise self._stop(f"{len(self._failed)} failed, which is `rollout.stopAfterFailures` or more")

    def _stop(self, reason: str) -> pulumi.RunError:
        untouched = sorted(name for name, turn in self._turns.items() if not turn.is_set())
        sorts = {"done": self._done, "failed": [*self._failed], "untouched": untouched}
        return pulumi.RunError(stopped_rollout(self._name, reason, self._failed, sorts))


def _waves(policy: RolloutPolicy, groups: Mapping[str, str]) -> Waves:
    return Waves(policy, groups, groups.keys() - policy.down)


class Plan(Settings):
    rollout: RolloutPolicy
    groups: dict[str, str]
    digests: dict[str, str]
    """By cluster, of its workloads without their secrets."""
    secrets: list[Any] = []
    order: list[str] = []
    force_remove: list[str] = []

    def shown(self) -> dict[str, Any]:
        clusters = {name: {"rollout group": group} if group else {} for name, group in self.groups.items()}
        return {
            "rollout": self.rollout.saved(),
            "clusters": {name: each or "selected" for name, each in clusters.items()},
            "order": ", ".join(self.order),
            "forceRemove": self.force_remove,
        }


class PlanLifecycle(GuardLifecycle):
    """It comes last, so that after a rollout that stopped the waves are listed again."""

    settings: Plan

    def assess(self, change: Change[Plan]) -> Iterator[Consequence]:
        old, new = change.old, change.new
        before, now = (each.digests if each else {} for each in (old, new))
        if old and old.order:
            effect = f"loses the workloads {abbreviate(old.order)}"
            yield from (
                Consequence(Level.NOTICE, effect, f"cluster {name}") for name in before if name not in now
            )
        if new and new.order:
            is_rotated = old and old.secrets != new.secrets and old.digests == new.digests
            changed = {name for name in now if is_rotated or now[name] != before.get(name)}
            waves = [*_waves(new.rollout, new.groups).if_all_goes_well(()), new.rollout.down]
            named = ([f"cluster {name}" for name in wave if name in changed] for wave in waves)
            yield from listed_waves([wave for wave in named if wave])
