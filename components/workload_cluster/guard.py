"""Judges a workload cluster's settings, before any of its objects is written."""

from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.cluster_api import compatibility, kinds
from metalfleet.components.cluster_api.lifecycle import (
    ClusterVersions,
    HostsAtStake,
    VersionLifecycle,
    unprotecting,
)
from metalfleet.components.rancher.kinds import setting
from metalfleet.kube.lifecycle import Change


class Workload(ClusterVersions, HostsAtStake):
    protected: bool
    is_rancher_declared: bool
    """The stack may be about to install or upgrade the manager's Rancher, so what runs there now does not count."""

    def shown(self) -> dict[str, Any]:
        return {key: value for key, value in super().shown().items() if key != "isRancherDeclared"}


class WorkloadGuardLifecycle(VersionLifecycle):
    settings: Workload

    def assess(self, change: Change[Workload]) -> Iterator[Consequence]:
        old, new = change.old, change.new
        for each in super().assess(change):
            yield each._replace(subject=f"cluster {self.settings.name}: {each.subject}")
        if new is None:
            effect = f"is deprovisioned if it is a node of {self.settings.name}, and returns to the pool"
            cleaned = {*self.settings.cleaned}
            for host in () if self.online else self.settings.hosts:
                wipe = "; the partition table of every disk is wiped" * (host in cleaned)
                yield Consequence(Level.DESTRUCTIVE, effect + wipe, host)
            return
        yield from new.newly_taken(old)
        if old and old.protected and not new.protected:
            yield unprotecting(new.name)
        if self.online and not new.is_rancher_declared and (old and old.kubernetes) != new.kubernetes:
            yield from self._unfit_manager(new)

    def _unfit_manager(self, new: Workload) -> Iterator[Consequence]:
        subject = f"cluster {new.name}"
        if not self.api.serves(kinds.CAPI_PROVIDER):
            yield refusal(subject, "its manager has no Turtles; use the cluster of a Rancher 2.14 or later")
        for problem in compatibility.workload_problems(setting(self.api, "server-version"), new.kubernetes):
            yield refusal(f"{subject}: {problem.path}", problem.message)
