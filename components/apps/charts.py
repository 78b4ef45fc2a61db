"""Renders a chart as its cluster would get it, so that a preview can inspect the objects."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from metalfleet.base.consequence import Consequence
from metalfleet.base.errors import Failure
from metalfleet.base.masking import MASK
from metalfleet.components.apps import images
from metalfleet.components.rancher import harvester
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.lifecycle import Change
from metalfleet.kube.manifests import claims_lost_with, helm_objects
from metalfleet.kube.objects import CRD, STATEFUL_SET, Object, Ref, without_none
from metalfleet.kube.resources.helm_release import HelmLifecycle, HelmSettings

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_RENDER_TIMEOUT = 180


def rendered(
    api: "Api",
    release: str,
    namespace: str,
    location: tuple[str, str | None],
    version: str,
    values: Mapping[str, Any],
) -> list[Object]:
    """:param location: The chart and its repository, as Helm takes them."""
    from metalfleet.catalog.charts import helm

    flags = {
        "namespace": namespace,
        "repo": location[1],
        "version": version,
        "kube-version": api.request("GET", "/version")["gitVersion"],
        "api-versions": ",".join(_api_versions(api)) or None,
        "values": "-",
    }
    command = ["template", "--include-crds", "--skip-tests", "--skip-schema-validation"]
    command += [f"--{key}={value}" for key, value in without_none(flags).items()]
    manifest, error = helm(
        *command, "--", release, location[0], stdin=json.dumps(values), timeout=_RENDER_TIMEOUT
    )
    if error:
        raise Failure(f"workload {release}: Helm cannot render its chart: {error}")
    return helm_objects(manifest, namespace)


def _api_versions(api: "Api") -> Iterator[str]:
    """What a chart may ask of `.Capabilities` beyond the built-in kinds."""
    for group in api.request("GET", "/apis")["groups"]:
        for version in group["versions"]:
            yield version["groupVersion"]
    for crd in api.list(CRD):
        for version in crd["spec"]["versions"]:
            yield f"{crd['spec']['group']}/{version['name']}/{crd['spec']['names']['kind']}"


class AppChartSettings(HelmSettings):
    registry: str | None = None
    """Behind an air gap, where every image must come from."""
    inside: list[str] = []


class AppChartLifecycle(HelmLifecycle):
    settings: AppChartSettings

    def assess(self, change: Change[AppChartSettings]) -> Iterator[Consequence]:
        if not self.online:
            return
        yield from harvester.upgrade_refusals(self.api)
        if (new := change.new) is None:
            return
        try:
            objects = rendered(self.api, new.release, new.namespace, new.location(), new.version, new.values)
        except Failure:
            # A chart may look for what an earlier workload has yet to make, or for a value that only `up` knows.
            if new.registry or (change.old and MASK not in json.dumps(new.values)):
                raise
            return
        yield from self._lost_claims(objects)
        yield from self.inspect(objects, change)

    def _lost_claims(self, objects: list[Object]) -> Iterator[Consequence]:
        from metalfleet.kube.apply.release_drift import objects_in

        own, staying = self.settings, {Ref.of(obj): obj for obj in objects}
        for record in history(self.api, own.namespace, own.release)[-1:]:
            for ref in (ref for ref in map(Ref.of, objects_in(record)) if ref.type == STATEFUL_SET):
                if live := self.api.get(ref):
                    yield from claims_lost_with(live, own.subject, staying.get(ref))

    def inspect(self, objects: list[Object], change: Change[AppChartSettings]) -> Iterator[Consequence]:
        if registry := self.settings.registry:
            yield from images.outside_images(self.settings.subject, objects, registry, self.settings.inside)
