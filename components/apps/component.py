"""The `Apps` component."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pulumi
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.apps import declare, leftovers
from metalfleet.components.apps.args import AppArgs, AppsArgs
from metalfleet.components.apps.lifecycle import AppLifecycle, PatchLifecycle
from metalfleet.components.apps.rolling import Plan, PlanLifecycle, Turns
from metalfleet.kube.resources.cluster import Cluster
from metalfleet.kube.resources.component import After, ConfiguredComponent, Exported
from metalfleet.kube.resources.guard import Guard
from metalfleet.kube.resources.helm_release import HelmRelease
from metalfleet.kube.resources.object_set import ObjectSet
from metalfleet.kube.resources.packing import pack

_EARLIER_FAILED = "has a workload that failed"


class Apps(ConfiguredComponent):
    """Charts and manifests on each of `clusters`, in order, and on a few clusters at a time.

    :param labels: By cluster, its labels, for `rollout.by`.
    :param former: Sites that had the workloads, so that their removal can wait while one is down.
    :param after: What must be done before anything is installed.
    """

    cluster_names = Exported[list[str]]("clusters")

    def __init__(
        self,
        name: str,
        args: AppsArgs,
        *,
        clusters: Sequence[Cluster],
        labels: Mapping[str, Mapping[str, str]] | None = None,
        former: Sequence[Cluster] = (),
        after: After = (),
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(leftovers.TYPE, name, args, opts)
        self._args, self._after = args, after
        labelled = {each.name: (labels or {}).get(each.name, {}) for each in clusters}
        if problems := [*args.misfits(labelled)]:
            raise Failure("\n".join(f"{name}: {each}" for each in problems))
        if not clusters:
            pulumi.log.warn("no cluster gets these workloads", self)
        policy = args.rollout.policy()
        groups = {key: each.get(policy.by or "", "") for key, each in labelled.items()}
        turns = Turns(name, policy, {each.name: each for each in clusters}, groups)
        for cluster in clusters:
            turns.failures[cluster.name] = self._on(cluster, turns.of(cluster.name))
            cluster.may_be_dropped |= cluster.name in args.force_remove
        aliases = (opts and opts.aliases) or ()
        names = [name, *(str(each.name) for each in aliases if isinstance(each, pulumi.Alias))]
        sites = [each for each in (*clusters, *former) if each.is_site]
        self._held: pulumi.Output[None] = pulumi.Output.from_input(leftovers.hold(names, sites, self))
        last = pulumi.ResourceOptions(depends_on=pulumi.Output.from_input(turns.finished()))
        plan = self._plan(groups)
        Guard(f"{name}-rollout", PlanLifecycle, plan, parent=self, force_remove=args.force_remove, opts=last)
        self.outputs = {"clusters": sorted(labelled)}
        self.register_outputs(self.outputs)

    def _on(self, cluster: Cluster, turn: pulumi.ResourceOptions) -> pulumi.Input[str]:
        """Returns what the first workload that failed has to say, or an empty text."""
        failure: str | pulumi.Output[str] = ""
        for workload in self._args.workloads:
            held_if = (
                failure if isinstance(failure, str) else failure.apply(lambda why: why and _EARLIER_FAILED)
            )
            made = self._workload(workload, cluster, held_if, turn)
            leftovers.declared_on(cluster).add((made.type, _title(workload, cluster)))
            failure = pulumi.Output.all(failure, made.failure).apply(partial(_first_failure, workload.name))
        return failure

    def _workload(
        self, workload: AppArgs, cluster: Cluster, held_if: pulumi.Input[str], turn: pulumi.ResourceOptions
    ) -> HelmRelease | ObjectSet:
        common: dict[str, Any] = {
            "parent": self,
            "adopt": workload.adopt,
            "timeout": self._args.timeout_seconds,
            "wait": cluster.name not in self._args.rollout.down,
            "held_if": held_if,
            "opts": turn,
        }
        if workload.chart and workload.namespace:
            chart, values = workload.chart.artifact, workload.values_on(cluster.name)
            return declare.release(
                workload.name, workload.namespace, chart, values, cluster=cluster, after=self._after, **common
            )
        name = _title(workload, cluster)
        if workload.patch:
            return cluster.objects(
                name, workload.objects, after=self._after, lifecycle=PatchLifecycle, patch=True, **common
            )
        objects, logins = declare.manifest(workload.objects, workload.namespace, cluster)
        return cluster.objects(name, objects, after=[*self._after, *logins], lifecycle=AppLifecycle, **common)

    def _plan(self, groups: Mapping[str, str]) -> Plan:
        args = self._args
        given = [each.model_dump(by_alias=True, exclude={"cluster_values"}) for each in args.workloads]
        shared, secrets = pack(given)
        common, digests = hashlib.sha256(shared.encode()), {}
        for name in groups:
            own, hidden = pack([each.cluster_values.get(name) for each in args.workloads])
            secrets += hidden
            (digest := common.copy()).update(own.encode())
            digests[name] = digest.hexdigest()[:12]
        return Plan(
            rollout=args.rollout.policy(),
            groups=dict(groups),
            digests=digests,
            secrets=[SecretStr(each) if isinstance(each, str) else each for each in secrets],
            order=[each.name for each in args.workloads],
            force_remove=[*args.force_remove],
        )


def _title(workload: AppArgs, cluster: Cluster) -> str:
    """Without the component's name, so that renaming it, or moving a workload to another, reinstalls nothing."""
    if workload.chart:
        return f"{cluster.name}/{workload.namespace}/{workload.name}"
    return f"{cluster.name}/{'patch' if workload.patch else 'manifest'}-{workload.name}"


def _first_failure(workload: str, found: Sequence[str | None]) -> str:
    earlier, own = found
    return earlier or (f"workload {workload}: {own}" if own else "")
