"""What Helm's record holds of the controller's chart, and restoring from it what went with a Hub."""

import base64
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml

from metalfleet.catalog.sources import read_objects
from metalfleet.components.ocm_fleet.kinds import ADD_ON, ADD_ON_TEMPLATE, RELEASE
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import Object, Ref, dig, merge

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api


def recorded_release(api: "Api", namespace: str) -> dict[str, Any]:
    """The content of Helm's last record, if there is one."""
    return next((record.content() for record in history(api, namespace, RELEASE)[-1:]), {})


def chart_crds(release: dict[str, Any], named: str = "") -> Iterator[Object]:
    for file in dig(release, "chart", "files", default=[]):
        if file["name"].startswith("crds/") and named in file["name"]:
            yield from read_objects(base64.b64decode(file["data"]), file["name"])


def lost_objects(api: "Api", namespace: str) -> list[Object]:
    """Deleting a Hub deletes the chart's CRDs of OCM, and so the agent's add-on. Helm brings back neither."""
    release = recorded_release(api, namespace)
    helms = {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": RELEASE, "meta.helm.sh/release-namespace": namespace},
    }
    agent = [
        merge(obj, {"metadata": helms})
        for obj in yaml.load_all(release.get("manifest", ""), yaml.CSafeLoader)
        if obj and obj["kind"] in (ADD_ON.kind, ADD_ON_TEMPLATE.kind)
    ]
    lost = [obj for obj in agent if not api.get(Ref.of(obj))]
    return [*(crd for crd in chart_crds(release) if not api.get(Ref.of(crd))), *lost]


def restore(api: "Api", namespace: str) -> None:
    for obj in lost_objects(api, namespace):
        api.apply(obj, manager="helm")
