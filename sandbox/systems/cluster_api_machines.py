"""Cluster API's controllers, for any provider. A Cluster's first Machine starts another API server.

That cluster records what happens to its machines as events about `machines`. The fault `Machine/<group>`
keeps the new Machines of a control plane or MachineDeployment from getting a node.
"""

import hashlib
import json
import secrets
import threading
from collections.abc import Iterator

from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.components.self_managed_rancher import kinds
from metalfleet.components.self_managed_rancher.machines import is_paused, machines
from metalfleet.components.self_managed_rancher.pivot.credentials import token_kubeconfig
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import SECRET, Kind, Object, Ref, annotation, dig, label, secret_text
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.cluster_api import WORKLOAD

_FINALIZER = "cluster.cluster.x-k8s.io"
_REVISION = "sandbox.metalfleet.io/revision"
_one_at_a_time = threading.Lock()


def _referred(sim: Simulator, reference: Object, namespace: str) -> Object | None:
    from metalfleet.components.self_managed_rancher.infrastructure import PROVIDERS

    versions = (each.api_version for each in PROVIDERS if reference["kind"].startswith(each.prefix))
    return sim.api.get(
        Kind(next(versions, kinds.CONTROL_PLANE.api_version), reference["kind"]).ref(
            reference["name"], namespace
        )
    )


class _Reconcile:
    """One pass over an unpaused Cluster. It raises `Pending` while there is more to do."""

    def __init__(self, sim: Simulator, cluster: Object) -> None:
        from metalfleet.sandbox.sandbox import Sandbox

        self.sim, self.api, self.cluster = sim, sim.api, cluster
        self.name, self.namespace = cluster["metadata"]["name"], cluster["metadata"]["namespace"]
        self.sandbox: Sandbox = Sandbox(sim.cluster.sandbox)
        self.machines = machines(sim.api, Ref.of(cluster))
        self.workload = secret_text(self.api.get(SECRET.ref(f"{self.name}-ca", self.namespace)), "sandbox")

    def happens(self, event: str) -> None:
        self.sandbox.cluster(str(self.workload)).record("machines", event)

    def adopt(self, obj: Object) -> None:
        if not dig(obj, "metadata", "ownerReferences"):
            owner = {key: self.cluster[key] for key in ("apiVersion", "kind")}
            owner |= {"name": self.name, "uid": self.cluster["metadata"]["uid"]}
            self.sim.patch(obj, {"metadata": {"ownerReferences": [owner]}})

    def run(self) -> None:
        spec, selector = self.cluster["spec"], f"{kinds.CLUSTER_NAME}={self.name}"
        self.sim.set_finalizer(self.cluster, _FINALIZER, True)
        control_plane, infrastructure = (
            _referred(self.sim, spec[key], self.namespace) for key in ("controlPlaneRef", "infrastructureRef")
        )
        if not (control_plane and infrastructure):
            raise Pending("it is incomplete")
        self.adopt(infrastructure)
        self.start_workload(control_plane)
        groups = [control_plane, *self.api.list(kinds.MACHINE_DEPLOYMENT, self.namespace, labels=selector)]
        names = [group["metadata"]["name"] for group in groups]
        for machine in self.machines:
            if machine["metadata"]["ownerReferences"][0]["name"] not in names:
                self.destroy(machine)
        at_rest = all([self.roll(group) for group in groups])  # noqa: C419  # Every group takes its turn.
        self.sim.set_status(
            self.cluster,
            initialization={"infrastructureProvisioned": True, "controlPlaneInitialized": True},
            conditions=[
                status_condition(self.cluster, "ControlPlaneInitialized", True, "Initialized"),
                status_condition(
                    self.cluster, "Available", at_rest, "Available" if at_rest else "NotAvailable"
                ),
            ],
        )
        if not at_rest:
            raise Pending("it is rolling")

    def start_workload(self, control_plane: Object) -> None:
        """A cluster that lost its CA in a move gets a new one, as a real one would."""
        if not self.workload:
            self.workload = f"{WORKLOAD}{self.name}-{secrets.token_hex(3)}"
            self.sim.apply(
                SECRET.new(f"{self.name}-ca", self.namespace, stringData={"sandbox": self.workload}),
                self.cluster,
            )
        if not self.api.get(SECRET.ref(f"{self.name}-kubeconfig", self.namespace)):
            started = self.sandbox.start(self.workload)
            admin = token_kubeconfig(
                started.api, kubeconfig.select(started.kubeconfig.read_text(), None)[0], "rke2-admin"
            )
            self.sim.apply(
                SECRET.new(f"{self.name}-kubeconfig", self.namespace, stringData={"value": admin}),
                self.cluster,
            )

    def roll(self, group: Object) -> bool:
        """One step towards the wanted machines. Returns whether there was none to take."""
        self.adopt(group)
        spec, name = group["spec"], group["metadata"]["name"]
        shape = {
            key: value for key, value in spec.items() if key not in ("replicas", "rollout", "rolloutStrategy")
        }
        revision = hashlib.sha256(json.dumps(shape, sort_keys=True).encode()).hexdigest()[:8]
        surge = dig(
            spec.get("rolloutStrategy") or dig(spec, "rollout", "strategy"), "rollingUpdate", "maxSurge"
        )
        members = [each for each in self.machines if each["metadata"]["ownerReferences"][0]["name"] == name]
        stale = [each for each in members if annotation(each, _REVISION) != revision]
        ready = [each for each in members if self.join(each, name)]
        counts = {
            "replicas": len(members),
            "readyReplicas": len(ready),
            "upToDateReplicas": len(members) - len(stale),
        }
        self.sim.set_status(group, observedGeneration=group["metadata"]["generation"], **counts)
        stuck = [each for each in stale if each not in ready]
        if len(ready) < len(members) and not stuck:
            return False
        if not stuck and len(members) < spec["replicas"] + (surge if stale else 0):
            self.create(group, revision)
        elif stale or len(members) > spec["replicas"]:
            self.destroy((stuck or stale or members)[0])
        else:
            return True
        return False

    def create(self, group: Object, revision: str) -> None:
        wanted = dig(group, "spec", "template", "spec") or {
            **group["spec"],
            **group["spec"]["machineTemplate"]["spec"],
        }
        template = _referred(self.sim, wanted["infrastructureRef"], self.namespace)
        if template is None:
            raise Pending("its template is missing")
        name = f"{group['metadata']['name']}-{secrets.token_hex(3)}"
        kind = Kind(template["apiVersion"], template["kind"].removesuffix("Template"))
        labels = {
            kinds.CLUSTER_NAME: self.name,
            **dig(group, "spec", "template", "metadata", "labels", default={}),
        }
        spec = {
            "clusterName": self.name,
            "version": wanted["version"],
            "bootstrap": {"dataSecretName": name},
            "infrastructureRef": {"apiGroup": kinds.INFRASTRUCTURE, "kind": kind.kind, "name": name},
        }
        machine = kinds.MACHINE.new(
            name, self.namespace, labels=labels, annotations={_REVISION: revision}, spec=spec
        )
        machine["metadata"]["finalizers"] = ["machine.cluster.x-k8s.io"]
        machine = self.sim.apply(machine, group)
        self.sim.apply(SECRET.new(name, self.namespace, stringData={"value": "cloud-init"}), machine)
        self.sim.apply(kind.new(name, self.namespace, spec=template["spec"]["template"]["spec"]), machine)
        self.happens(f"created {name}")
        self.sandbox.cluster(str(self.workload)).record("upgrades", f"{group['kind']} {wanted['version']}")

    def hosts_of(self, machine: Object) -> Iterator[Object]:
        hosts = self.api.list(HOST, self.namespace)
        return (
            host for host in hosts if dig(host, "spec", "consumerRef", "name") == machine["metadata"]["name"]
        )

    def join(self, machine: Object, group: str) -> bool:
        """Whether it has a node. After a move it has lost its status, and finds its node again."""
        name = machine["metadata"]["name"]
        if dig(machine, "status", "nodeRef"):
            return True
        if not machine["spec"].get("providerID"):
            problem = self.sim.cluster.faults().get(f"Machine/{group}") or self.provision(machine)
            if problem:
                waiting = [status_condition(machine, "Ready", False, "NotReady", problem)]
                self.sim.set_status(machine, phase="Provisioning", conditions=waiting)
                return False
            self.sim.patch(machine, {"spec": {"providerID": f"sandbox://{secrets.token_hex(4)}"}})
        self.sim.set_status(machine, phase="Running", nodeRef={"name": name}, conditions=None)
        return True

    def provision(self, machine: Object) -> str | None:
        """For Metal3, claim a host and have it imaged. Returns what it is waiting for."""
        if machine["spec"]["infrastructureRef"]["kind"] != "Metal3Machine":
            return None
        if host := next(self.hosts_of(machine), None):
            return None if phase(host) == "provisioned" else "its host is being imaged"
        wanted = dig(_referred(self.sim, machine["spec"]["infrastructureRef"], self.namespace), "spec")
        for host in self.api.list(HOST, self.namespace):
            matches = all(
                label(host, key) == value for key, value in wanted["hostSelector"]["matchLabels"].items()
            )
            if matches and not host["spec"].get("consumerRef") and phase(host) == "available":
                consumer = {
                    "kind": "Metal3Machine",
                    "name": machine["metadata"]["name"],
                    "namespace": self.namespace,
                }
                image = {key: wanted["image"][key] for key in ("url", "checksum")}
                self.sim.patch(host, {"spec": {"consumerRef": consumer, "image": image, "online": True}})
                return "its host is being imaged"
        return "no available host matches"

    def destroy(self, machine: Object) -> None:
        for host in self.hosts_of(machine):
            self.sim.patch(host, {"spec": {"image": None}})
            if phase(host) != "available":
                raise Pending("its host is being deprovisioned")
            self.sim.patch(host, {"spec": {"consumerRef": None}})
        # The garbage collector takes up to half a minute to notice a new kind.
        if infrastructure := _referred(self.sim, machine["spec"]["infrastructureRef"], self.namespace):
            self.api.delete(Ref.of(infrastructure))
        self.api.delete(SECRET.ref(machine["metadata"]["name"], self.namespace))
        self.sim.patch(machine, {"metadata": {"finalizers": None}})
        self.api.delete(Ref.of(machine))
        self.happens(f"destroyed {machine['metadata']['name']}")

    def delete(self) -> None:
        for machine in self.machines:
            self.destroy(machine)
        if self.workload:
            self.sandbox.remove(self.workload)
        for purpose in ("ca", "kubeconfig"):
            self.api.delete(SECRET.ref(f"{self.name}-{purpose}", self.namespace))
        self.sim.set_finalizer(self.cluster, _FINALIZER, False)


def reconcile(sim: Simulator, changed: Object) -> None:
    with _one_at_a_time:
        for cluster in sim.api.list(kinds.CLUSTER, changed["metadata"]["namespace"]):
            if (
                is_paused(cluster)
                or dig(cluster, "spec", "controlPlaneRef", "kind") != kinds.CONTROL_PLANE.kind
            ):
                continue
            sim.fault(cluster)
            work = _Reconcile(sim, cluster)
            work.delete() if dig(cluster, "metadata", "deletionTimestamp") else work.run()


_WATCHED = (kinds.CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT, kinds.MACHINE)
SYSTEM = System(
    controllers=dict.fromkeys(_WATCHED, reconcile), on_delete=dict.fromkeys(_WATCHED[2:], reconcile)
)
