"""Which relabelled hosts Cluster API becomes free to claim. See `chooseHost` in cluster-api-provider-metal3."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from metalfleet.base.consequence import Consequence
from metalfleet.components.bare_metal.hosts.marks import cleans, consumer, spec
from metalfleet.components.common.metal3 import HOST, may_be_taken
from metalfleet.kube.lifecycle import MemberChange
from metalfleet.kube.objects import Kind, Object, dig
from metalfleet.kube.selectors import selects

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_TEMPLATES = [
    Kind(f"infrastructure.cluster.x-k8s.io/{version}", "Metal3MachineTemplate")
    for version in ("v1beta2", "v1beta1")
]


def newly_selected(api: "Api", changes: Sequence[MemberChange]) -> Iterator[Consequence]:
    selectors = None
    for change in changes:
        old, new, live = change.of(HOST)
        if not (new and live) or consumer(live) or spec(new, "externallyProvisioned"):
            continue
        before, ours = _labels(live), _labels(old)
        after = {key: value for key, value in before.items() if key not in ours} | _labels(new)
        if before != after:
            selectors = _selectors(api, live["metadata"]["namespace"]) if selectors is None else selectors
            was, now = (any(selects(each, labels) for each in selectors) for labels in (before, after))
            if now and not was:
                yield may_be_taken(change.key, is_cleaned=cleans(new))


def _labels(host: Object | None) -> dict[str, str]:
    return dict(dig(host, "metadata", "labels", default={}))


def _selectors(api: "Api", namespace: str) -> list[Object]:
    templates: list[Object] = next((api.list(kind, namespace) for kind in _TEMPLATES if api.serves(kind)), [])
    return [dig(each, "spec", "template", "spec", "hostSelector", default={}) for each in templates]
