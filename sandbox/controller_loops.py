"""Runs the simulated controllers of one cluster."""

import sys
import threading
import time
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import httpx2

from metalfleet.base.errors import Failure
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import CRD, MANAGER, Kind, Object, Ref, is_true
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.go_type import GoType
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import Controller, all_systems

_RETRY = 0.3


class _Loop:
    """Watches one kind, and hands the newest version of each object to its controllers."""

    def __init__(
        self,
        simulator: Simulator,
        kind: Kind,
        changed: Sequence[Controller],
        deleted: Sequence[Controller] = (),
        go_type: GoType | None = None,
    ) -> None:
        self.simulator, self.kind, self.go_type = simulator, kind, go_type
        self.controllers = {False: changed, True: deleted}
        self.lag = simulator.cluster.lag
        self.due: dict[Ref, tuple[float, bool, Object]] = {}
        self.noticed: dict[Ref, tuple[object, float]] = {}
        """By object: the edit that was seen last, and when its controllers get to it."""
        self.wake = threading.Condition()
        for target in (self.watch, self.work):
            threading.Thread(target=target, daemon=True).start()

    def watch(self) -> None:
        while True:
            with suppress(Failure, httpx2.HTTPError):
                for event, obj in self.simulator.api.watch(self.kind):
                    with self.wake:
                        self.due[Ref.of(obj)] = self.notices_at(obj), event == "DELETED", obj
                        self.wake.notify()
            time.sleep(_RETRY)

    def notices_at(self, obj: Object) -> float:
        """Lag follows an edit of an object that metalfleet writes, and not its creation or a new status."""
        applied = [
            each for each in obj["metadata"].get("managedFields", ()) if each["manager"].startswith(MANAGER)
        ]
        edit = applied and (applied, obj["metadata"].get("generation"))
        before, at = self.noticed.get(Ref.of(obj), (edit, 0.0))
        self.noticed[Ref.of(obj)] = edit, (at := at if edit == before else time.monotonic() + self.lag)
        return at

    def work(self) -> None:
        while True:
            with self.wake:
                self.wake.wait_for(lambda: self.due)
                ready = [ref for ref, (at, _, _) in self.due.items() if at <= time.monotonic()]
                if not ready:
                    self.wake.wait(min(at for at, _, _ in self.due.values()) - time.monotonic())
            for ref in ready:
                with self.wake:
                    if self.due[ref][0] > time.monotonic():
                        continue
                    _, gone, obj = self.due.pop(ref)
                if not self.reconcile(obj, gone):
                    with self.wake:
                        self.due.setdefault(ref, (time.monotonic() + _RETRY, gone, obj))

    def reconcile(self, obj: Object, gone: bool) -> bool:
        """False to be called again shortly."""
        if self.simulator.cluster.is_asleep(obj["kind"]):
            return False
        if self.go_type and not gone and not self.attempt(self.write_back, obj):
            return False
        outcomes = [self.attempt(controller, obj) for controller in self.controllers[gone]]
        return all(outcomes)

    def write_back(self, simulator: Simulator, obj: Object) -> None:
        assert self.go_type
        obj.update(simulator.write_back(obj, self.go_type))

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
    go_types = {kind: go_type for system in systems for kind, go_type in system.written_back.items()}
    unwatched = {kind for system in systems for kind in (*system.controllers, *system.on_delete, *go_types)}
    unwatched -= {
        kind for kind in unwatched if f"{kind.api_version}/{kind.kind}" in simulator.cluster.unsimulated
    }

    def start(kinds: Iterable[Kind]) -> None:
        for kind in list(kinds):
            unwatched.remove(kind)
            changed = [system.controllers[kind] for system in systems if kind in system.controllers]
            deleted = [system.on_delete[kind] for system in systems if kind in system.on_delete]
            _Loop(simulator, kind, changed, deleted, go_types.get(kind))

    def on_crd(_: Simulator, crd: Object) -> None:
        group, named = f"{crd['spec']['group']}/", crd["spec"]["names"]["kind"]
        if is_true(crd, "Established"):
            start(kind for kind in unwatched if kind.kind == named and kind.api_version.startswith(group))

    start(kind for kind in unwatched if simulator.api.serves(kind))
    _Loop(simulator, CRD, [on_crd])
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
