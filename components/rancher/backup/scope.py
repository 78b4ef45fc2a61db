"""Which objects a backup holds, and so which a restore overwrites and prunes."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from metalfleet.components.rancher.backup.objects import RESOURCE_SET
from metalfleet.components.rancher.kinds import PROVISIONING_CLUSTER
from metalfleet.kube.client.polling import Pending, concurrently
from metalfleet.kube.objects import CRD, Kind, Object, Ref, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

UPSTREAMS = RESOURCE_SET.ref("rancher-resource-set-full")
OURS = RESOURCE_SET.ref("metalfleet")
CLUSTER_API = "cluster.x-k8s.io"
_OPERATORS = {"In": "{0} in ({1})", "NotIn": "{0} notin ({1})", "Exists": "{0}", "DoesNotExist": "!{0}"}


def our_resource_set(api: "Api") -> Object:
    """The chart's, less the Cluster API objects that are not Rancher's own.

    The chart's takes every Machine and every provider's CRDs. Restoring those, or pruning them, would rebuild the
    machines of a self-managed cluster and of its workload clusters.
    """
    if (full := api.get(UPSTREAMS)) is None:
        raise Pending(f"the chart has not made {UPSTREAMS}")
    workspaces = {
        each["metadata"]["namespace"] for each in api.list(PROVISIONING_CLUSTER, metadata_only=True)
    }
    others = sorted(name for name in workspaces if not name.startswith("fleet-"))
    namespaces = "|".join(["^fleet-", *(f"^{name}$" for name in others)])

    def narrowed(selector: Object) -> Object:
        if selector["apiVersion"].startswith(f"{CLUSTER_API}/"):
            return selector | {"namespaceRegexp": namespaces}
        if selector["apiVersion"] == CRD.api_version and (names := selector.get("resourceNameRegexp")):
            core = f"^[a-z]+[.]{CLUSTER_API}$"
            parts = (core if each == f"{CLUSTER_API}$" else each for each in names.split("|"))
            return selector | {"resourceNameRegexp": "|".join(parts)}
        return selector

    return RESOURCE_SET.new(
        OURS.name,
        resourceSelectors=[*map(narrowed, full["resourceSelectors"])],
        controllerReferences=full.get("controllerReferences"),
    )


def covered(api: "Api", resource_set: Object | None) -> dict[Ref, Object]:
    """The metadata of each live object that it selects, as upstream's pkg/resourcesets/collector.go does."""
    served = cache(partial(_served, api))
    wanted = [
        (selector, Kind(selector["apiVersion"], resource["kind"]))
        for selector in dig(resource_set, "resourceSelectors", default=[])
        for resource in served(selector["apiVersion"])
        if _selects_kind(selector, resource["kind"], resource["name"])
    ]
    found = concurrently(lambda each: [*_selected(api, *each)], wanted)
    return {Ref.of(obj): obj for objects in found for obj in objects}


def _served(api: "Api", api_version: str) -> list[Object]:
    path = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    resources = dig(api.request("GET", path, absent=lambda _: True), "resources", default=[])
    return [each for each in resources if "list" in each["verbs"] and "/" not in each["name"]]


def _selects_kind(selector: Object, *names: str) -> bool:
    pattern, listed = selector.get("kindsRegexp"), selector.get("kinds") or ()
    if not (pattern or listed) or {*names} & {*listed}:
        return True
    is_excluded = {*names} & {*(selector.get("excludeKinds") or ())}
    return bool(pattern and not is_excluded and any(re.search(pattern, name) for name in names))


def _selects(name: str, listed: Any, pattern: Any, excluded: Any = None) -> bool:
    if not (listed or pattern or excluded) or name in (listed or ()):
        return True
    is_included = (pattern or excluded) and re.search(pattern or "", name)
    return bool(is_included and not (excluded and re.search(excluded, name)))


def _selected(api: "Api", selector: Object, kind: Kind) -> Iterator[Object]:
    labels = [
        *map("=".join, dig(selector, "labelSelectors", "matchLabels", default={}).items()),
        *(
            _OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values") or ()))
            for each in dig(selector, "labelSelectors", "matchExpressions", default=[])
        ),
    ]
    fields = map("=".join, dig(selector, "fieldSelectors", default={}).items())
    names = [*map(selector.get, ("resourceNames", "resourceNameRegexp", "excludeResourceNameRegexp"))]
    namespaces = [*map(selector.get, ("namespaces", "namespaceRegexp"))]
    for obj in api.list(kind, labels=",".join(labels), fields=",".join(fields), metadata_only=True):
        ref = Ref.of(obj)
        if _selects(ref.name, *names) and (not ref.namespace or _selects(ref.namespace, *namespaces)):
            yield obj
