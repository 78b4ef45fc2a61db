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
from metalfleet.kube.objects import CRD, Kind, Object, Ref, is_true
from metalfleet.sandbox.control_plane import ControlPlane
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import Controller, all_systems

_RETRY = 0.3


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
