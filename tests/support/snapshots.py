"""All that some clusters hold at one moment, and what happened between two such moments."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from metalfleet.kube.objects import Kind, Ref

_RESTLESS = {"ComponentStatus", "Endpoints", "Event", "Lease"}
_ROLLS_ON_A_CHANGE = re.compile(
    r"Deployment|StatefulSet|DaemonSet|ReplicaSet|Pod|Job|HelmChart|Addon|VirtualMachine|CAPIProvider|Ironic"
    r"|HarvesterConfig|RKE2Config|RKE2ControlPlane|MachineDeployment|\w*Machine|\w*Template"
)
"""A change to one of these, other than to its metadata, restarts a process or rebuilds a machine."""


class Snapshot(NamedTuple):
    objects: dict[tuple[str, Ref], dict]
    """By cluster and address, without what only a controller or the API server writes."""
    events: dict[str, list[str]]
    """By cluster, what its simulators did to machines and data."""


class Difference(NamedTuple):
    cluster: str
    ref: Ref
    verb: str
    """`created`, `deleted`, `replaced` or `changed`."""
    paths: tuple[str, ...] = ()

    def __str__(self):
        return f"{self.ref} on {self.cluster} was {self.verb} {' '.join(self.paths)}".strip()


def take(clusters):
    with ThreadPoolExecutor(4) as pool:
        held = list(pool.map(_objects, clusters))
    files = {cluster.name: cluster.folder / "events.tsv" for cluster in clusters}
    return Snapshot(
        {key: obj for each in held for key, obj in each.items()},
        {name: file.read_text().splitlines() if file.exists() else [] for name, file in files.items()},
    )


def settled(clusters):
    """A snapshot, once the controllers have nothing left to do."""
    last, deadline = take(clusters), time.monotonic() + 120
    while True:
        time.sleep(1)
        if (now := take(clusters)) == last:
            return now
        assert time.monotonic() < deadline, [*map(str, differences(last, now))]
        last = now


def _objects(cluster):
    api, found = cluster.api, {}
    groups = [each["preferredVersion"]["groupVersion"] for each in api.request("GET", "/apis")["groups"]]
    for version in ("v1", *groups):
        for each in api.request("GET", "/api/v1" if version == "v1" else f"/apis/{version}")["resources"]:
            if "list" in each["verbs"] and each["kind"] not in _RESTLESS:
                # A CRD is large, and its generation tells of any change.
                brief = each["kind"] == "CustomResourceDefinition"
                for obj in api.list(Kind(version, each["kind"]), metadata_only=brief):
                    for key in ("resourceVersion", "managedFields"):
                        obj["metadata"].pop(key, None)
                    obj.pop("status", None)
                    found[cluster.name, Ref.of(obj)] = obj
    return found


def _paths(old, new, path=""):
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for key in sorted({*old, *new}):
            yield from _paths(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif old != new:
        yield path


def differences(before, after):
    for key in sorted({*before.objects, *after.objects}, key=str):
        old, new = before.objects.get(key), after.objects.get(key)
        if not (old and new):
            yield Difference(*key, "created" if new else "deleted")
        elif old["metadata"].get("uid") != new["metadata"].get("uid"):
            yield Difference(*key, "replaced")
        elif paths := tuple(_paths(old, new)):
            yield Difference(*key, "changed", paths)


def is_ledger(ref):
    return ref.kind == "Secret" and ref.namespace == "kube-system" and ref.name.startswith("metalfleet.")


def _is_helm_record(ref):
    return ref.kind == "Secret" and ref.name.startswith("sh.helm.release.")


def _only_marks(difference):
    marks = ("metadata.labels.", "metadata.annotations.")
    return difference.verb == "changed" and all(path.startswith(marks) for path in difference.paths)


def _is_new_template(difference):
    """It builds nothing until a control plane or a pool names it, which is a change to that."""
    return difference.verb == "created" and difference.ref.kind.endswith("Template")


def _is_named(ref, review):
    return any(ref.name in re.split(r"[\s/,]+", each["subject"]) for each in review["consequences"])


def harm(before, after, review):
    """A line for whatever was lost, restarted or rebuilt, and for any other change that no consequence names.

    :param review: As `metalfleet review --json` prints it.
    """
    for cluster in sorted({*before.events, *after.events}):
        for event in after.events.get(cluster, [])[len(before.events.get(cluster, [])) :]:
            yield f"on {cluster}: {event.replace(chr(9), ' ')}"
    for each in differences(before, after):
        if is_ledger(each.ref) or (_is_helm_record(each.ref) and _only_marks(each)):
            continue  # metalfleet's own books.
        if _is_helm_record(each.ref):
            yield f"a Helm revision: {each}"
        elif each.verb in ("deleted", "replaced"):
            yield f"lost: {each}"
        elif _ROLLS_ON_A_CHANGE.fullmatch(each.ref.kind) and not (
            _only_marks(each) or _is_new_template(each)
        ):
            yield f"restarted or rebuilt: {each}"
        elif not _is_named(each.ref, review):
            yield f"not in the review: {each}"
