"""Plays Bare Metal Operator on an API server: decides when each host gets a pass."""

import threading
import time
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import SECRET, Kind, Ref
from support.real_ironic.firmware import COMPONENTS, SETTINGS
from support.real_ironic.reconcile import Next, Pass

HOST = Kind("metal3.io/v1alpha1", "BareMetalHost")
_SECONDS = {Next.AT_ONCE: 0, Next.SOON: 10, Next.AT_LEISURE: 60, Next.AFTER_BACKING_OFF: 3600}


@dataclass
class _Turn:
    """What a host's last pass began with, and how it ended."""

    edit: object = None
    node: object = None
    began: float = 0
    next: Next | None = Next.AT_ONCE
    """None while it is running."""
    due: float = 0
    errors: list[str] = field(default_factory=list)


class Driver:
    """It looks sooner than the operator when a node changes. A host that has failed waits for an edit, as there."""

    def __init__(self, api, ironic):
        self._api, self._ironic = api, ironic
        self._turns, self._abandoned = defaultdict(_Turn), set()
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()

    def abandon(self, namespace):
        self._abandoned.add(namespace)

    def errors(self, ref):
        """What the operator would only have logged."""
        return self._turns[ref].errors

    def look_at(self, ref, outcomes=(Next.SOON, Next.AT_LEISURE)):
        """Wait for a pass that begins after now and has one of these outcomes, unless the host has failed or gone."""
        asked, turn = time.monotonic(), self._turns[ref]

        def probe():
            if self._api.get(ref) is None or turn.next is Next.AFTER_BACKING_OFF:
                return
            if turn.next in outcomes:
                if turn.began > asked:
                    return
                turn.due = 0
            raise Pending("it is busy")

        until(f"the operator to finish with {ref.name}", 300, probe)

    def settle(self, ref):
        """Wait until there is nothing left to do."""
        self.look_at(ref, [Next.AT_LEISURE])

    def _watch(self):
        with ThreadPoolExecutor(3) as pool:
            while not self._stop.wait(0.5):
                secrets = {
                    Ref.of(each): each["metadata"]["resourceVersion"]
                    for each in self._api.list(SECRET, labels="environment.metal3.io", metadata_only=True)
                }
                generations = {
                    Ref.of(each): each["metadata"]["generation"]
                    for kind in (SETTINGS, COMPONENTS)
                    for each in self._api.list(kind, metadata_only=True)
                }
                for host in self._api.list(HOST):
                    ref, turn = Ref.of(host), self._turns[Ref.of(host)]
                    if ref.namespace in self._abandoned:
                        continue
                    login = SECRET.ref(host["spec"]["bmc"]["credentialsName"], ref.namespace)
                    edit = [
                        secrets.get(login),
                        [generations.get(ref._replace(kind=kind.kind)) for kind in (SETTINGS, COMPONENTS)],
                        *map(host["metadata"].get, ("uid", "generation", "annotations", "finalizers")),
                    ]
                    node = self._ironic.glance(host["spec"]["bootMACAddress"])
                    # Nothing comes of a pass while Ironic works on the node or waits for its agent.
                    is_free = not node.get("reservation") and "wait" not in node.get("provision_state", "")
                    stirred = is_free and node != turn.node and turn.next is not Next.AFTER_BACKING_OFF
                    if turn.next and (edit != turn.edit or stirred or time.monotonic() >= turn.due):
                        turn.edit, turn.node, turn.next = edit, node, None
                        pool.submit(self._reconcile, ref, turn)

    def _reconcile(self, ref, turn):
        outcome = Next.AT_ONCE
        try:
            while outcome is Next.AT_ONCE:
                turn.began = time.monotonic()
                host = self._api.get(ref)
                outcome = Pass(self._api, self._ironic, host).run() if host else Next.AT_LEISURE
        except Exception:
            outcome = Next.SOON
            turn.errors.append(traceback.format_exc(limit=-3))
        turn.due, turn.next = time.monotonic() + _SECONDS[outcome], outcome
