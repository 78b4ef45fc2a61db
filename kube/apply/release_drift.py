"""Finds hand edits to the objects of a Helm release."""

import yaml

from metalfleet.base.consequence import abbreviate
from metalfleet.kube.apply.drift import differing_paths
from metalfleet.kube.apply.lifecycle import State, rollout
from metalfleet.kube.client.api import Api, ApiError
from metalfleet.kube.client.helm_records import HelmRecord
from metalfleet.kube.client.polling import fetch
from metalfleet.kube.objects import CRD, DEPLOYMENT, STATEFUL_SET, Object, Ref

_NOT_KEPT_UP = (CRD.kind, "Job", "Pod", "Secret")
"""Controllers rewrite or remove these as a matter of course."""


def objects_in(record: HelmRecord) -> list[Object]:
    """Those that an upgrade puts right. Helm compares a custom resource only with its own last version."""
    content = record.content()
    documents = yaml.load_all(content.get("manifest", ""), yaml.CSafeLoader)
    return [
        obj | {"metadata": {"namespace": content["namespace"], **obj["metadata"]}}
        for obj in documents
        if obj and "metadata" in obj and obj["kind"] not in _NOT_KEPT_UP and _is_built_in(obj["apiVersion"])
    ]


def _is_built_in(api_version: str) -> bool:
    group = api_version.rpartition("/")[0]
    return "." not in group or group.endswith(".k8s.io")


def workload_states(api: Api, record: HelmRecord) -> dict[str, State]:
    """Of the release's Deployments and StatefulSets."""
    refs = [Ref.of(obj) for obj in objects_in(record) if obj["kind"] in (DEPLOYMENT.kind, STATEFUL_SET.kind)]
    live = fetch(api, refs)
    return {str(ref): rollout(live[ref]) if ref in live else State("missing") for ref in refs}


def release_drift(api: Api, record: HelmRecord) -> dict[str, str]:
    """For each object that differs from the release's manifest, where. It names fields, never values."""
    found = {}
    for obj in objects_in(record):
        ref = Ref.of(obj)
        if (live := api.get(ref)) is None:
            found[str(ref)] = f"{ref} is missing"
        elif paths := _edited(api, obj, live):
            found[str(ref)] = f"{ref} differs at {abbreviate(paths, 5)}"
    return found


def _edited(api: Api, obj: Object, live: Object) -> list[str]:
    if not (suspects := set(differing_paths(obj, live))):
        return []
    try:
        # The server normalises quantities and fills in defaults, so it has the last word.
        repaired = api.apply(obj, manager="helm", dry_run=True)
    except ApiError:
        return []
    changed = {*differing_paths(repaired, live), *differing_paths(live, repaired)}
    # A chart leaves `caBundle` empty for a controller to fill in.
    return sorted(path for path in suspects & changed if not path.endswith("caBundle"))
