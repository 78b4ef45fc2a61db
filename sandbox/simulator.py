"""What a simulated controller reads and writes its cluster with."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from metalfleet.kube.client.api import ApiError
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import DEPLOYMENT, Object, Ref, condition, dig, is_true, merge
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.served import Served

_MANAGER = "simulator"
_CONFLICT = 409


class Simulator:
    """What a controller has to work with."""

    def __init__(self, cluster: ControlPlane) -> None:
        self.cluster = cluster
        self.api = cluster.api

    def fault(self, obj: Object) -> str | None:
        """The message with which a test wants this object to fail. One that is to stall is retried."""
        fault = self.cluster.faults().get(f"{obj['kind']}/{obj['metadata']['name']}")
        if fault == "stall":
            raise Pending("stalled")
        return fault

    def require(self, name: str, namespace: str) -> Object:
        """Hold a controller back until the Deployment that it stands for is running."""
        found = self.api.get(DEPLOYMENT.ref(name, namespace))
        if not (found and has_rolled_out(found)):
            raise Pending(f"{name} is not running")
        return found

    def apply(self, obj: Object, owner: Object | None = None) -> Object:
        if owner:
            reference = {key: owner[key] for key in ("apiVersion", "kind")}
            reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
            obj = merge(obj, {"metadata": {"ownerReferences": [reference]}})
        return self.api.apply(obj, manager=_MANAGER)

    def patch(self, obj: Object, changes: Object) -> Object | None:
        return self.api.patch(Ref.of(obj), changes, manager=_MANAGER)

    def write_back(self, obj: Object, go_type: GoType) -> Object:
        """Update the object through a controller's own type, as adding a finalizer does."""
        typed = go_type.written_back(obj)
        if typed == obj or dig(obj, "metadata", "deletionTimestamp"):
            return obj
        try:
            return self.api.update(typed, manager=_MANAGER) or obj
        except ApiError as error:
            if error.status == _CONFLICT:
                raise Pending("it has changed again") from None
            raise

    def set_status(self, obj: Object, **status: Any) -> None:
        """Merge into the status subresource, unless that would change nothing."""
        if merge(obj.get("status", {}), status) != obj.get("status"):
            self.api.patch(Ref.of(obj), {"status": status}, status=True, manager=_MANAGER)

    def set_finalizer(self, obj: Object, finalizer: str, wanted: bool) -> None:
        current = dig(obj, "metadata", "finalizers", default=[])
        if (finalizer in current) != wanted:
            others = [each for each in current if each != finalizer]
            version = obj["metadata"]["resourceVersion"]
            finalizers = [*others, finalizer] if wanted else others
            self.patch(obj, {"metadata": {"finalizers": finalizers, "resourceVersion": version}})

    def serve(self, table: Iterable[Served]) -> None:
        """Install CRDs as a controller would at start-up, and wait until they are established."""
        refs = [Ref.of(self.apply(served.crd())) for served in table]

        def established() -> None:
            if not all(is_true(self.api.get(ref), "Established") for ref in refs):
                raise Pending("not established")

        until("CRDs", 120, established)


def has_rolled_out(workload: Object) -> bool:
    """Whether a Deployment or StatefulSet runs its present template, and only that."""
    status, wanted = workload.get("status", {}), dig(workload, "spec", "replicas", default=1)
    return status.get("observedGeneration") == workload["metadata"]["generation"] and all(
        status.get(count, 0) == wanted for count in ("replicas", "updatedReplicas", "availableReplicas")
    )


def status_condition(obj: Object, type_: str, holds: bool, reason: str, message: str = "") -> Object:
    """A standard condition for the object's present generation. Its time moves only with its status."""
    status, before = str(holds), condition(obj, type_)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    return {
        "type": type_,
        "status": status,
        "reason": reason,
        "message": message,
        "observedGeneration": obj["metadata"].get("generation"),
        "lastTransitionTime": since or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
