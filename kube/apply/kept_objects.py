"""Keeps Helm from deleting a release's volumes, claims, namespaces and CRDs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import yaml

from metalfleet.kube.client.helm_records import HelmRecord
from metalfleet.kube.manifests import KEPT, helm_objects
from metalfleet.kube.objects import Object, Ref

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def _objects(record: HelmRecord) -> list[Object]:
    content = record.content()
    return helm_objects(content.get("manifest", ""), content["namespace"])


def keep_on_upgrade(api: "Api", records: Iterable[HelmRecord]) -> None:
    """Helm's upgrade spares an object that has left the chart if the live one says so."""
    for ref in {Ref.of(obj) for record in records for obj in _objects(record) if obj["kind"] in KEPT}:
        api.patch(ref, {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})


def keep_on_uninstall(api: "Api", record: HelmRecord) -> None:
    """Helm's uninstall asks only its own record, and removes only what that lists."""
    objects = _objects(record)
    if len(rest := [obj for obj in objects if obj["kind"] not in KEPT]) < len(objects):
        record.rewrite(api, {"manifest": yaml.safe_dump_all(rest)})
