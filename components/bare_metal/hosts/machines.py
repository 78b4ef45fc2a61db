"""The Cluster API Machines of claimed hosts, and the way to their clusters."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from metalfleet.base.errors import Failure
from metalfleet.components.bare_metal.hosts.marks import spec
from metalfleet.components.common.metal3 import MAINTENANCE
from metalfleet.kube.objects import SECRET, Kind, Object, Ref, annotation, dig, label, secret_text

if TYPE_CHECKING:
    from metalfleet.kube.client.api import Api

_VERSIONS = ("v1beta2", "v1beta1")
_KINDS = [Kind(f"cluster.x-k8s.io/{version}", "Machine") for version in _VERSIONS]
_REMEDIATIONS = [
    Kind(f"infrastructure.cluster.x-k8s.io/{version}", "Metal3Remediation") for version in _VERSIONS
]
_SKIP_REMEDIATION = "cluster.x-k8s.io/skip-remediation"
_OURS = "metalfleet"
"""Our value of that annotation. One that somebody else has put there stays."""


def node_name(machine: Object) -> str:
    return str(dig(machine, "status", "nodeRef", "name", default=""))


class Machines:
    """Lists those of a namespace once, and only if a host there is claimed."""

    def __init__(self, api: "Api") -> None:
        self._api = api
        self._by_consumer: dict[str, dict[tuple[str, str], Object]] = {}
        self._control_planes = defaultdict[tuple[str, str], list[Object]](list)

    def of(self, host: Object | None) -> Object | None:
        if not (host and (user := spec(host, "consumerRef"))):
            return None
        namespace = user.get("namespace") or host["metadata"]["namespace"]
        if namespace not in self._by_consumer:
            self._list(namespace)
        return self._by_consumer[namespace].get((user.get("kind"), user.get("name")))

    def _list(self, namespace: str) -> None:
        found = self._by_consumer[namespace] = {}
        for machine in next(
            (self._api.list(kind, namespace) for kind in _KINDS if self._api.serves(kind)), []
        ):
            found[spec(machine, "infrastructureRef", "kind"), spec(machine, "infrastructureRef", "name")] = (
                machine
            )
            if label(machine, "cluster.x-k8s.io/control-plane") is not None:
                self._control_planes[namespace, spec(machine, "clusterName")].append(machine)

    def control_plane(self, machine: Object) -> list[Object]:
        """Of that Machine's cluster."""
        return self._control_planes[machine["metadata"]["namespace"], spec(machine, "clusterName")]

    def access(self, machine: Object) -> Mapping[str, str]:
        """For `connection.client`."""
        from metalfleet.kube.client import kubeconfig

        ref = SECRET.ref(f"{spec(machine, 'clusterName')}-kubeconfig", machine["metadata"]["namespace"])
        if not (text := secret_text(self._api.get(ref), "value")):
            raise Failure(f"{ref} is missing")
        kubeconfig.self_contained(text := f"{text}\n", ref)
        return {"kubeconfig": text}

    def spare(self, machine: Object, *, maintained_host: str | None = None) -> None:
        """Keep a health check from replacing the Machine, which would deprovision its host."""
        marks = {_SKIP_REMEDIATION: _OURS} if annotation(machine, _SKIP_REMEDIATION) is None else {}
        self._annotate(machine, marks | ({MAINTENANCE: maintained_host} if maintained_host else {}))
        # A health check no longer looks at it, so would never withdraw a request that reboots it again and again.
        if kind := next(filter(self._api.serves, _REMEDIATIONS), None):
            self._api.delete(kind.ref(machine["metadata"]["name"], machine["metadata"]["namespace"]))

    def hand_back(self, machine: Object) -> None:
        ours = [MAINTENANCE, *[_SKIP_REMEDIATION] * (annotation(machine, _SKIP_REMEDIATION) == _OURS)]
        self._annotate(machine, dict.fromkeys(ours))

    def _annotate(self, machine: Object, marks: Mapping[str, str | None]) -> None:
        if any(annotation(machine, key) != value for key, value in marks.items()):
            self._api.patch(Ref.of(machine), {"metadata": {"annotations": marks}})
