"""What shows that the hub's controller has acted on a Spoke as it is now, and that its add-ons work."""

import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from metalfleet.components.ocm_fleet.kinds import (
    ADD_ON_CONFIG,
    AGENT,
    ANNOTATION_PREFIX,
    AVAILABLE,
    CLUSTER_ADD_ON,
    HUB_AS_SPOKE,
    MANAGED_CLUSTER,
    SPOKE,
)
from metalfleet.components.ocm_fleet.removal import cluster_name
from metalfleet.components.ocm_fleet.values import unapplied, values_of
from metalfleet.kube.apply.ownership import OWNER, Owner
from metalfleet.kube.objects import Kind, Object, Ref, condition, dig, is_true, without_zeros
from metalfleet.kube.resources.object_set import OwnedSet
from metalfleet.kube.resources.sites import DEFERRED, DOWN

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_NOT_JOINED = "has not joined the hub (`metalfleet status` has the controller's reason)"
_OFFLINE = "is offline, as the hub sees it"
_FRESH = 0.5
"""Seconds for which one list serves every spoke."""


def _prefixed(key: str) -> str:
    """What upstream makes of a key in `klusterlet.annotations`."""
    return key if key.startswith(ANNOTATION_PREFIX) else f"{ANNOTATION_PREFIX}/{key}"


class SpokeProgress:
    def __init__(self, api: "Api", other_add_ons: Collection[str]) -> None:
        self._api, self._others = api, other_add_ons
        self._lists: dict[Kind, tuple[float, dict[Ref, Object]]] = {}

    def _get(self, ref: Ref) -> Object | None:
        if ref.type not in self._lists or time.monotonic() - self._lists[ref.type][0] > _FRESH:
            found = {Ref.of(each): each for each in self._api.list(ref.type)}
            self._lists[ref.type] = time.monotonic(), found
        return self._lists[ref.type][1].get(ref)

    def absence(self, spoke: Object) -> str | None:
        """Why a remote spoke can act on nothing, if it cannot."""
        if spoke["metadata"]["name"] == HUB_AS_SPOKE:
            return None
        if not is_true(spoke, "SpokeJoined"):
            return _NOT_JOINED
        available = condition(self._get(MANAGED_CLUSTER.ref(cluster_name(spoke))), AVAILABLE)
        return _OFFLINE if available.get("status") in ("False", "Unknown") else None

    def outstanding(self, spoke: Object) -> Iterator[str]:
        cluster = self._get(MANAGED_CLUSTER.ref(name := cluster_name(spoke)))
        wanted = dig(spoke, "spec", "klusterlet", "annotations", default={}) | dig(
            values_of(spoke), "klusterlet", "registrationConfiguration", "clusterAnnotations", default={}
        )
        held = dig(cluster, "metadata", "annotations", default={})
        if {_prefixed(key): value for key, value in wanted.items()} != {
            key: value for key, value in held.items() if key.startswith(f"{ANNOTATION_PREFIX}/")
        }:
            yield "its ManagedCluster has other annotations than `klusterlet.annotations`"
        listed = {each["configName"]: each for each in dig(spoke, "spec", "addOns", default=[])}
        for add_on in sorted(listed.keys() ^ {*dig(spoke, "status", "enabledAddons", default=[])}):
            yield f"add-on {add_on} is not {'enabled' if add_on in listed else 'disabled'} yet"
        is_offline = condition(cluster, AVAILABLE).get("status") in ("False", "Unknown")
        # The agent shows in the Spoke's own conditions.
        for add_on in sorted(listed.keys() - {AGENT}):
            live = self._get(CLUSTER_ADD_ON.ref(add_on, name))
            if not (live and self._is_configured(live, listed[add_on])):
                yield f"add-on {add_on} has not got its settings yet"
            elif not self._works(live, is_offline=is_offline):
                yield f"add-on {add_on} is not available: {condition(live, 'Available').get('message', 'no report')}"

    def _is_configured(self, live: Object, wanted: Object) -> bool:
        ref, configs = Ref.of(live), dig(live, "spec", "configs", default=[])
        is_linked = any(each.get("resource") == "addondeploymentconfigs" for each in configs)
        config = dig(self._get(ADD_ON_CONFIG.ref(ref.name, ref.namespace)), "spec") if is_linked else None
        annotations = dig(live, "metadata", "annotations", default={})
        return bool(
            without_zeros(config or {}) == without_zeros(wanted.get("deploymentConfig", {}))
            and wanted.get("annotations", {}).items() <= annotations.items()
        )

    def _works(self, live: Object, *, is_offline: bool) -> bool:
        """One that was installed another way may never report. One on a dead spoke cannot, so it need only be there."""
        silent = "True" if live["metadata"]["name"] in self._others else "Unknown"
        signal = condition(live, "ManifestApplied" if is_offline else "Available")
        return bool(signal.get("status", silent) == "True")


def absent_spokes(api: "Api", params: OwnedSet) -> dict[str, dict[str, str]]:
    """Those that are down, and those of them that a join or an edit has yet to reach."""
    progress, down, deferred = SpokeProgress(api, ()), {}, {}
    for spoke in api.list(SPOKE, labels=f"{OWNER}={Owner(params.owner, params.set).mark}"):
        if why := progress.absence(spoke):
            down[name := spoke["metadata"]["name"]] = why
            if why == _NOT_JOINED or unapplied(spoke) or any(progress.outstanding(spoke)):
                deferred[name] = why
    return {DOWN: down, DEFERRED: deferred}
