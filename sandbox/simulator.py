"""Runs the simulated controllers of one cluster."""

import sys
import threading
import time
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx2

from metalfleet.catalog.failure import Failure
from metalfleet.kube.objects import CRD, DEPLOYMENT, Kind, Object, Ref, condition, dig, is_true, merge
from metalfleet.kube.polling import Pending, until
from metalfleet.kube.rules import rollout
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.system import Controller, Served, all_systems

_MANAGER = "simulator"
_RETRY = 0.3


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
        if not (found and rollout(found).done):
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


class _Loop:
    """Watches one kind, and hands the newest version of each object to its controllers."""

    def __init__(
        self, simulator: Simulator, kind: Kind, changed: Sequence[Controller], deleted: Sequence[Controller]
    ) -> None:
        self.simulator, self.kind = simulator, kind
        self.controllers = {False: changed, True: deleted}
        self.due: dict[Ref, tuple[float, bool, Object]] = {}
        self.wake = threading.Condition()
        for target in (self.watch, self.work):
            threading.Thread(target=target, daemon=True).start()

    def watch(self) -> None:
        while True:
            with suppress(Failure, httpx2.HTTPError):
                for event, obj in self.simulator.api.watch(self.kind):
                    with self.wake:
                        self.due[Ref.of(obj)] = 0, event == "DELETED", obj
                        self.wake.notify()
            time.sleep(_RETRY)

    def work(self) -> None:
        while True:
            with self.wake:
                self.wake.wait_for(lambda: self.due)
                ready = [ref for ref, (at, _, _) in self.due.items() if at <= time.monotonic()]
                if not ready:
                    self.wake.wait(_RETRY)
            for ref in ready:
                with self.wake:
                    _, gone, obj = self.due.pop(ref)
                outcomes = [self.attempt(controller, obj) for controller in self.controllers[gone]]
                if not all(outcomes):
                    with self.wake:
                        self.due.setdefault(ref, (time.monotonic() + _RETRY, gone, obj))

    def attempt(self, controller: Controller, obj: Object) -> bool:
        try:
            controller(self.simulator, obj)
        except Pending:
            return False
        except Exception:
            traceback.print_exc()
            return False
        return True


def main(sandbox: str, name: str) -> None:
    simulator = Simulator(ControlPlane(Path(sandbox), name))
    systems = all_systems()
    unwatched = {kind for system in systems for kind in (*system.controllers, *system.on_delete)}

    def start(kinds: Iterable[Kind]) -> None:
        for kind in list(kinds):
            unwatched.remove(kind)
            changed = [system.controllers[kind] for system in systems if kind in system.controllers]
            deleted = [system.on_delete[kind] for system in systems if kind in system.on_delete]
            _Loop(simulator, kind, changed, deleted)

    def on_crd(_: Simulator, crd: Object) -> None:
        group, named = f"{crd['spec']['group']}/", crd["spec"]["names"]["kind"]
        if is_true(crd, "Established"):
            start(kind for kind in unwatched if kind.kind == named and kind.api_version.startswith(group))

    start(kind for kind in unwatched if simulator.api.serves(kind))
    _Loop(simulator, CRD, [on_crd], [])
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
