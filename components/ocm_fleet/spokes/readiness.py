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
    MANAGED_CLUSTER,
)
from metalfleet.components.ocm_fleet.removal import cluster_name
from metalfleet.components.ocm_fleet.values import values_of, without_zeros
from metalfleet.kube.objects import Kind, Object, Ref, condition, dig

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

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
