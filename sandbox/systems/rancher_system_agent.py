"""From 2.15, Rancher installs its system agent on the nodes of each imported RKE2 or K3s cluster.

It notes `installed` and `uninstalled` under the subject `system-agent/<cluster's name in Rancher>`. The fault
`Beacon/<cluster's id>` holds an installation half-way.
"""

from metalfleet.base.versions import numbers
from metalfleet.kube.objects import Kind, Object, Ref, annotation, dig
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.rancher_kinds import MANAGEMENT_CLUSTER, SETTING, setting

_BEACON = Kind("plan.cattle.io/v1alpha1", "Beacon")
_HASH = "management.cattle.io/applied-system-agent-upgrader-hash"
_DEFAULT = "imported-cluster-day2-ops-enabled"


def reconcile(sim: Simulator, seen: Object) -> None:
    if dig(seen, "status", "driver") not in ("rke2", "k3s"):
        return
    cluster = sim.api.get(Ref.of(seen))
    if cluster is None or numbers(setting(sim.api, "server-version")) < (2, 15):
        return
    id_, subject = cluster["metadata"]["name"], f"system-agent/{cluster['spec']['displayName']}"
    choice = annotation(cluster, "rancher.io/operations-enabled") or setting(sim.api, _DEFAULT) or "true"
    beacon = sim.api.get(_BEACON.ref(id_, id_))
    if choice != "true" and (beacon or annotation(cluster, _HASH)):
        sim.cluster.record(subject, "uninstalled")
        sim.api.delete(_BEACON.ref(id_, id_))
        sim.patch(cluster, {"metadata": {"annotations": {_HASH: None}}})
    elif choice == "true" and not annotation(cluster, _HASH):
        if beacon is None:
            sim.serve([Served(_BEACON, "beacons")])
            beacon = sim.apply(_BEACON.new(id_, id_), cluster)
            sim.cluster.record(subject, "installed")
        sim.fault(beacon)
        sim.patch(cluster, {"metadata": {"annotations": {_HASH: "0" * 64}}})


def on_setting(sim: Simulator, changed: Object) -> None:
    if changed["metadata"]["name"] in ("server-version", _DEFAULT):
        for cluster in sim.api.list(MANAGEMENT_CLUSTER):
            reconcile(sim, cluster)


SYSTEM = System(controllers={MANAGEMENT_CLUSTER: reconcile, SETTING: on_setting})
