"""What a change does to a workload. A chart is rendered and inspected before it is installed."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml

from metalfleet.base.consequence import Consequence, Level, refusal, unjudged
from metalfleet.base.errors import Failure
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.components.harvester_mcm.workloads import images
from metalfleet.components.harvester_mcm.workloads.args import documents, placed
from metalfleet.components.harvester_mcm.workloads.system_services import stalling_budgets, trespass
from metalfleet.kube.client.helm_records import HelmRecord, history
from metalfleet.kube.edits import ASSESSED, DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import CRD, DEPLOYMENT, STATEFUL_SET, Object, Ref, dig, without_none
from metalfleet.kube.resources.guard import GuardLifecycle
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_RENDER_TIMEOUT = 180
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


def _is_kept(obj: Object) -> bool:
    return obj["kind"] in WorkloadLifecycle.kept


class Release(Settings):
    release: str
    namespace: str


class KeepVolumesHook(HookLifecycle):
    settings: Release
    rules = {HOOK_KIND.kind: {DELETED: HARMLESS}}

    def on_apply(self) -> list[str]:
        return ["annotates the release's volumes, claims, namespaces and CRDs, so that Helm keeps them"]

    def on_delete(self) -> list[str]:
        return ["takes the same out of Helm's record of the release"]

    def _last(self) -> Iterator[tuple[HelmRecord, list[Object]]]:
        for record in history(self.api, self.settings.namespace, self.settings.release)[-1:]:
            yield record, _objects(record.content()["manifest"], self.settings.namespace)

    def apply(self) -> None:
        """Helm's upgrade spares an object that has left the chart if the live one says so."""
        for obj in (obj for _, objects in self._last() for obj in filter(_is_kept, objects)):
            self.api.patch(Ref.of(obj), {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})

    def delete(self) -> None:
        """Helm's uninstall asks only its own record, and removes only what that lists."""
        for record, objects in self._last():
            if any(map(_is_kept, objects)):
                record.rewrite(
                    self.api, {"manifest": yaml.safe_dump_all(obj for obj in objects if not _is_kept(obj))}
                )


class WorkloadLifecycle(HarvesterLifecycle):
    awaited = (CRD.kind, DEPLOYMENT.kind, STATEFUL_SET.kind)
    kept = (*HarvesterLifecycle.kept, "PersistentVolume")
    is_detailed = True
    rules = {
        "*": {DELETED: Rule(Level.DISRUPTIVE, "is deleted from the hosts")},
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

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        yield from stalling_budgets([obj for member in change.members for obj in member.new])

    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        for new in change.new:
            current = change.live.get(Ref.of(new)) or next(iter(change.old), None)
            if not current and new["kind"] not in _SELF_CONTAINED:
                yield unjudged(change.key, ["creating it"])
            was, now = (dig(each, "spec", "replicas", default=1) for each in (current, new))
            if current and isinstance(was, int) and isinstance(now, int) and now < was:
                yield Consequence(Level.DISRUPTIVE, f"stops {was - now} of its pods", change.key)


class ChartSettings(Release):
    chart: str
    repository: str | None
    version: str
    values: dict[str, Any]
    adopt: bool
    registry: str | None = None
    """Behind an air gap, where every image must come from."""
    inside: list[str] = []

    def shown(self) -> dict[str, Any]:
        """The release shows the rest."""
        return {"adopt": self.adopt}


class ChartLifecycle(GuardLifecycle):
    settings: ChartSettings

    def assess(self, change: Change[ChartSettings]) -> Iterator[Consequence]:
        old, new, subject = change.old, change.new, f"workload {self.settings.release}"
        if old and not old.adopt and (new is None or new.namespace != old.namespace):
            yield Consequence(Level.DISRUPTIVE, "is uninstalled; its volumes stay", subject)
        if self.online and new and new != old:
            objects = _rendered(new, self.api)
            for obj in objects:
                if reason := trespass(obj):
                    yield refusal(subject, f"{Ref.of(obj)} {reason}")
            yield from stalling_budgets(objects)
            yield from (
                images.outside_images(subject, objects, new.registry, new.inside) if new.registry else ()
            )


def _rendered(release: ChartSettings, api: "Api") -> list[Object]:
    from metalfleet.catalog.charts import helm

    flags = {
        "namespace": release.namespace,
        "repo": release.repository,
        "version": release.version,
        "kube-version": api.request("GET", "/version")["gitVersion"],
        "api-versions": ",".join(_api_versions(api)) or None,
        "values": "-",
    }
    command = ["template", "--include-crds", "--skip-tests", "--skip-schema-validation"]
    command += [f"--{key}={value}" for key, value in without_none(flags).items()]
    command += ["--", release.release, release.chart]
    manifest, error = helm(*command, stdin=json.dumps(release.values), timeout=_RENDER_TIMEOUT)
    if error:
        raise Failure(f"workload {release.release}: Helm cannot render its chart: {error}")
    return _objects(manifest, release.namespace)


def _objects(manifest: str, namespace: str) -> list[Object]:
    """Less the hooks that have only a `generateName`."""
    return placed([each for each in documents(manifest) if dig(each, "metadata", "name")], namespace)


def _api_versions(api: "Api") -> Iterator[str]:
    """What a chart may ask of `.Capabilities` beyond the built-in kinds."""
    for group in api.request("GET", "/apis")["groups"]:
        for version in group["versions"]:
            yield version["groupVersion"]
    for crd in api.list(CRD):
        for version in crd["spec"]["versions"]:
            yield f"{crd['spec']['group']}/{version['name']}/{crd['spec']['names']['kind']}"
