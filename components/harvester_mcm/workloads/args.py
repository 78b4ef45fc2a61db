"""Settings for containers on the Harvester hosts."""

from collections.abc import Iterator

from metalfleet.base.model import Model, Problem
from metalfleet.components.apps import workload_args
from metalfleet.components.apps.workload_args import Manifest, WorkloadName, repeated_objects
from metalfleet.components.common.fields import Values
from metalfleet.components.harvester_mcm.fields import OwnNamespace
from metalfleet.components.harvester_mcm.workloads.system_services import service_of_chart, trespass
from metalfleet.kube.manifests import placed
from metalfleet.kube.objects import Object, Ref


class HostChartArgs(workload_args.ChartArgs):
    def problems(self) -> Iterator[Problem]:
        if service := service_of_chart(self.name):
            yield Problem(
                "name",
                f"{self.name} would clash with the hosts' own {service} and block Harvester's upgrades; "
                "use Harvester's add-on, or run it in a guest",
            )


class WorkloadArgs(Model):
    """A Helm release or a manifest."""

    name: WorkloadName
    namespace: OwnNamespace
    chart: HostChartArgs | None = None
    values: Values = {}
    manifest: Manifest | None = None
    """A list of objects, or the path of a YAML file."""
    adopt: bool = False

    @property
    def objects(self) -> list[Object]:
        return placed(self.manifest or (), self.namespace)

    def problems(self) -> Iterator[Problem]:
        if bool(self.chart) == bool(self.manifest):
            yield Problem("", "give either `chart`, or a `manifest` with at least one object")
        if self.values and not self.chart:
            yield Problem("values", "are for a `chart`; write them into the manifest")
        objects = self.objects
        for index, obj in enumerate(objects):
            if reason := trespass(obj):
                yield Problem(f"manifest[{index}]", f"{Ref.of(obj)} {reason}")
        yield from repeated_objects("manifest", objects)
