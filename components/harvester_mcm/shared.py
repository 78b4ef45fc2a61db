"""What every Harvester under one Rancher shares: the container-workload flag and the UI extension."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pulumi

from metalfleet.base.consequence import Consequence, Level, RefusalError, refusal
from metalfleet.base.model import Model, Problem
from metalfleet.base.versions import Versioned, numbers
from metalfleet.catalog import artifacts
from metalfleet.components.common.fields import ChartRepository, Values, Version
from metalfleet.components.harvester_mcm.images import extension_values
from metalfleet.components.harvester_mcm.kinds import MACHINE_CONFIG
from metalfleet.components.rancher import harvester, kinds
from metalfleet.components.rancher.handle import RunningRancher
from metalfleet.components.rancher.settings import FeatureLifecycle, feature_members
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Change, MemberChange, Settings
from metalfleet.kube.objects import dig
from metalfleet.kube.resources.component import After
from metalfleet.kube.resources.guard import Guard, GuardLifecycle

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

WORKLOAD_FLAG = "harvester-baremetal-container-workload"
LOCKED_FLAGS = ("harvester", "rke2", kinds.MULTI_CLUSTER)


class UiExtensionArgs(Model):
    """Rancher's Virtualization Management pages. Instances under one Rancher must say the same here."""

    existing: bool = False
    """Use the one that the Rancher has, and leave it alone."""
    adopt: bool = False
    version: Version | None = None
    """At least the minor version of the newest Harvester under this Rancher."""
    repository: ChartRepository | None = None
    values: Values = {}

    @property
    def versioned(self) -> Versioned:
        named = self.version and self.version.removeprefix("v")
        return Versioned("uiExtension.version", named, artifacts.HARVESTER_UI_EXTENSION.version)

    def problems(self) -> Iterator[Problem]:
        if self.existing and self.changed_keys() != ["existing"]:
            yield Problem("existing", "leaves the extension alone, so its other settings would do nothing")


def workload_flag(rancher: RunningRancher, on: bool, after: After) -> pulumi.Resource:
    cluster = rancher.cluster
    return cluster.once(
        "containerWorkloads",
        on,
        lambda: cluster.objects(
            f"{cluster.name}-container-workloads",
            feature_members({WORKLOAD_FLAG: on}),
            parent=cluster,
            after=[*after, rancher.ready],
            lifecycle=WorkloadFlagLifecycle,
            patch=True,
        ),
    )


class WorkloadFlagLifecycle(FeatureLifecycle):
    def effects(self, change: MemberChange) -> Iterator[Consequence]:
        yield from super().effects(change)
        old, new, _ = change.of(kinds.FEATURE)
        if dig(old, "spec", "value") and not dig(new, "spec", "value"):
            effect = "hides the containers on every Harvester of this Rancher; they keep running"
            yield Consequence(Level.DISRUPTIVE, effect, change.key)


def ui_extension(rancher: RunningRancher, args: UiExtensionArgs, after: After) -> pulumi.Resource | None:
    return rancher.cluster.once("uiExtension", args, lambda: _install(rancher, args, [*after, rancher.ready]))


def _install(rancher: RunningRancher, args: UiExtensionArgs, after: After) -> pulumi.Resource | None:
    if args.existing:
        return None
    cluster, chart = (
        rancher.cluster,
        artifacts.HARVESTER_UI_EXTENSION.at(args.versioned.value, args.repository),
    )
    settings = Extension(version=args.versioned.value)
    guard = Guard(
        f"{cluster.name}-harvester-ui",
        ExtensionLifecycle,
        settings,
        parent=cluster,
        cluster=cluster,
        after=after,
    )
    return cluster.release(
        artifacts.HARVESTER_UI_EXTENSION.name,
        chart,
        extension_values(chart, args.values, cluster.sources),
        namespace="cattle-ui-plugin-system",
        version=args.versioned,
        own_values="plugin.compressedEndpoint plugin.endpoint",
        parent=cluster,
        after=[guard],
        adopt=args.adopt,
        if_exists="set `uiExtension.existing: true` to use it as it is, or `uiExtension.adopt: true` to manage it",
    )


def _too_old(api: "Api", harvester_version: str) -> str | None:
    """What the Rancher lacks for that Harvester or extension. A development build passes."""
    running, least = kinds.setting(api, "server-version"), harvester.oldest_rancher(harvester_version)
    major, minor, _ = numbers(running)
    return f"needs Rancher 2.{least}, and this is {running}" if major == 2 and minor < least else None


class Extension(Settings):
    version: str


class ExtensionLifecycle(GuardLifecycle):
    settings: Extension

    def assess(self, change: Change[Extension]) -> Iterator[Consequence]:
        if change.new is None:
            yield Consequence(
                Level.DISRUPTIVE, "Rancher loses its Virtualization Management pages", "uiExtension"
            )
        elif self.online and (lack := _too_old(self.api, change.new.version)):
            way_out = "upgrade Rancher first, or name the version that matches your Harvester"
            yield refusal("uiExtension.version", f"{change.new.version} {lack}; {way_out}")


class RunningHarvester(Settings):
    version: Any


def can_manage(api: "Api", params: RunningHarvester) -> None:
    """Whether the Rancher is new enough for the Harvester, and can run the node driver."""
    if lack := _too_old(api, params.version):
        raise RefusalError(refusal("manager", f"Harvester {params.version} {lack}; upgrade Rancher first"))
    for flag in LOCKED_FLAGS:
        if (feature := api.get(kinds.FEATURE.ref(flag))) and not kinds.is_on(feature):
            raise RefusalError(
                refusal("manager", f"Rancher's feature {flag} is off, and Harvester needs it; turn it on")
            )
    if not api.serves(MACHINE_CONFIG):
        raise Pending("it has not activated the Harvester node driver yet")
