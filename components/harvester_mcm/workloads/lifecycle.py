"""What a change does to a workload. A chart is rendered and inspected before it is installed."""

from collections.abc import Iterator
from typing import Any

from metalfleet.base.consequence import Consequence, Level, refusal
from metalfleet.components.apps import images
from metalfleet.components.apps.charts import rendered
from metalfleet.components.apps.lifecycle import ManifestLifecycle
from metalfleet.components.harvester_mcm.set_lifecycle import HarvesterLifecycle
from metalfleet.components.harvester_mcm.workloads.system_services import stalling_budgets, trespass
from metalfleet.kube.apply.kept_objects import keep_on_uninstall, keep_on_upgrade
from metalfleet.kube.client.helm_records import HelmRecord, history
from metalfleet.kube.edits import DELETED, HARMLESS, Rule
from metalfleet.kube.lifecycle import Change, Settings
from metalfleet.kube.objects import Ref
from metalfleet.kube.resources.guard import GuardLifecycle
from metalfleet.kube.resources.hook import HOOK_KIND, HookLifecycle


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

    def _last(self) -> list[HelmRecord]:
        return history(self.api, self.settings.namespace, self.settings.release)[-1:]

    def apply(self) -> None:
        keep_on_upgrade(self.api, self._last())

    def delete(self) -> None:
        for record in self._last():
            keep_on_uninstall(self.api, record)


class WorkloadLifecycle(HarvesterLifecycle, ManifestLifecycle):
    rules = {"*": {DELETED: Rule(Level.DISRUPTIVE, "is deleted from the hosts")}}

    def assess(self, change: Change[Any]) -> Iterator[Consequence]:
        yield from super().assess(change)
        yield from stalling_budgets([obj for member in change.members for obj in member.new])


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
            objects = rendered(
                self.api, new.release, new.namespace, (new.chart, new.repository), new.version, new.values
            )
            for obj in objects:
                if reason := trespass(obj):
                    yield refusal(subject, f"{Ref.of(obj)} {reason}")
            yield from stalling_budgets(objects)
            yield from (
                images.outside_images(subject, objects, new.registry, new.inside) if new.registry else ()
            )
