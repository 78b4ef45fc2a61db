"""Cluster API's controllers, for any provider. A Cluster's first Machine starts another API server.

That cluster records what happens to its machines as events about `machines`. The fault `Machine/<group>`
keeps the new Machines of a control plane or MachineDeployment from getting a node. With `asleep("Machine")`,
a group reports each new generation, and nothing else follows. The fault `Cloud/aws` lifts EC2's own rules.
"""

import hashlib
import json
import secrets
import threading
from collections.abc import Iterator

import yaml

from metalfleet.kube.accounts import binding, token_secret
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.objects import (
    SECRET,
    SERVICE_ACCOUNT,
    Object,
    Ref,
    annotation,
    dig,
    is_true,
    label,
    secret_text,
)
from metalfleet.sandbox.simulator import Simulator, status_condition
from metalfleet.sandbox.system import System
from metalfleet.sandbox.systems.cluster_api import (
    CLUSTER,
    CONFIG_TEMPLATE,
    CONTROL_PLANE,
    HOST,
    MACHINE,
    MACHINE_DEPLOYMENT,
    MACHINE_SET,
    WORKLOAD,
    infrastructure_kind,
)

_FINALIZER = "cluster.cluster.x-k8s.io"
_CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
_REVISION, _GROUP = "sandbox.metalfleet.io/revision", "sandbox.metalfleet.io/group"
_IN_PLACE = ("replicas", "rollout", "rolloutStrategy", "remediationStrategy", "machineTemplate")
_DELETE_FIRST = "cluster.x-k8s.io/delete-machine"
_FAILURE_DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"
_one_at_a_time = threading.Lock()


def _referred(sim: Simulator, reference: Object, namespace: str) -> Object | None:
    known = {each.kind: each for each in (CONTROL_PLANE, CONFIG_TEMPLATE)}
    kind = known.get(reference["kind"]) or infrastructure_kind(reference["kind"])
    return sim.api.get(kind.ref(reference["name"], namespace))


def _state(host: Object) -> object:
    return dig(host, "status", "provisioning", "state")


class _Reconcile:
    """One pass over an unpaused Cluster. It raises `Pending` while there is more to do."""

    def __init__(self, sim: Simulator, cluster: Object) -> None:
        from metalfleet.sandbox.sandbox import Sandbox

        self.sim, self.api, self.cluster = sim, sim.api, cluster
        self.name, self.namespace = cluster["metadata"]["name"], cluster["metadata"]["namespace"]
        self.sandbox: Sandbox = Sandbox(sim.cluster.sandbox)
        self.selector = f"{_CLUSTER_NAME}={self.name}"
        self.machines = self.api.list(MACHINE, self.namespace, labels=self.selector)
        self.is_lenient = "Cloud/aws" in sim.cluster.faults()
        self.workload = secret_text(self.api.get(SECRET.ref(f"{self.name}-ca", self.namespace)), "sandbox")

    def happens(self, event: str) -> None:
        self.sandbox.cluster(str(self.workload)).record("machines", event)

    def adopt(self, obj: Object) -> None:
        if not dig(obj, "metadata", "ownerReferences"):
            owner = {key: self.cluster[key] for key in ("apiVersion", "kind")}
            owner |= {"name": self.name, "uid": self.cluster["metadata"]["uid"]}
            self.sim.patch(obj, {"metadata": {"ownerReferences": [owner]}})

    def run(self) -> None:
        spec = self.cluster["spec"]
        self.sim.set_finalizer(self.cluster, _FINALIZER, True)
        control_plane, infrastructure = (
            _referred(self.sim, spec[key], self.namespace) for key in ("controlPlaneRef", "infrastructureRef")
        )
        if not (control_plane and infrastructure):
            raise Pending("it is incomplete")
        self.adopt(infrastructure)
        rules = dig(infrastructure, "spec", "controlPlaneLoadBalancer", "ingressRules", default=[])
        # The provider adds that rule itself, and EC2 takes no permission twice.
        repeats = any(each.get("natGatewaysIPsSource") and each["fromPort"] == 6443 for each in rules)
        if repeats and not (self.workload or self.is_lenient):
            raise Pending("the same permission must not appear multiple times")
        self.start_workload()
        groups = [control_plane, *self.api.list(MACHINE_DEPLOYMENT, self.namespace, labels=self.selector)]
        names = [group["metadata"]["name"] for group in groups]
        for machine in self.machines:
            if annotation(machine, _GROUP) not in names:
                self.destroy(machine)
        at_rest = all([self.roll(group) for group in groups])  # noqa: C419  # Every group takes its turn.
        available = at_rest or is_true(self.cluster, "Available")  # A rollout leaves it so.
        self.sim.set_status(
            self.cluster,
            initialization={"infrastructureProvisioned": True, "controlPlaneInitialized": True},
            conditions=[
                status_condition(self.cluster, "ControlPlaneInitialized", True, "Initialized"),
                status_condition(self.cluster, "Available", available, "Replicas"),
            ],
        )
        if not at_rest:
            raise Pending("it is rolling")

    def start_workload(self) -> None:
        """A cluster that lost its CA in a move gets a new one, as a real one would."""
        if not self.workload:
            self.workload = f"{WORKLOAD}{self.name}-{secrets.token_hex(3)}"
            self.sim.apply(
                SECRET.new(f"{self.name}-ca", self.namespace, stringData={"sandbox": self.workload}),
                self.cluster,
            )
        if not self.api.get(SECRET.ref(f"{self.name}-kubeconfig", self.namespace)):
            started = self.sandbox.start(self.workload)
            account = Ref.of(started.api.apply(SERVICE_ACCOUNT.new("rke2-admin", "kube-system")))
            started.api.apply(binding(account.name, account, "cluster-admin"))
            if not (token := secret_text(started.api.apply(token_secret(account)), "token")):
                raise Pending("the cluster has issued no token yet")
            server = kubeconfig.select(started.kubeconfig.read_text(), None)[0]
            admin = yaml.safe_dump(kubeconfig.single(server, {"token": token}))
            self.sim.apply(
                SECRET.new(f"{self.name}-kubeconfig", self.namespace, stringData={"value": admin}),
                self.cluster,
            )

    def roll(self, group: Object) -> bool:
        """One step towards the wanted machines. Returns whether there was none to take."""
        if self.sim.cluster.is_asleep(group["kind"]):
            return False
        self.adopt(group)
        spec, name, generation = group["spec"], group["metadata"]["name"], group["metadata"]["generation"]
        # The counters follow the Machines' conditions, which come later.
        if dig(group, "status", "observedGeneration") != generation or self.sim.cluster.is_asleep("Machine"):
            self.sim.set_status(group, observedGeneration=generation)
            return False
        shape = {key: value for key, value in spec.items() if key not in _IN_PLACE}
        shape["infrastructureRef"] = dig(spec, "machineTemplate", "spec", "infrastructureRef")
        revision = hashlib.sha256(json.dumps(shape, sort_keys=True).encode()).hexdigest()[:8]
        surge = dig(
            spec.get("rolloutStrategy") or dig(spec, "rollout", "strategy"), "rollingUpdate", "maxSurge"
        )
        members = [each for each in self.machines if annotation(each, _GROUP) == name]
        stale = [each for each in members if annotation(each, _REVISION) != revision]
        ready = [each for each in members if self.join(each, group)]
        counts = {
            "replicas": len(members),
            "readyReplicas": len(ready),
            "upToDateReplicas": len(members) - len(stale),
        }
        inspected = [status_condition(group, "ControlPlaneComponentsHealthy", True, "Healthy")]
        is_pool = group["kind"] == MACHINE_DEPLOYMENT.kind
        self.sim.set_status(group, **counts, conditions=None if is_pool else inspected)
        stuck = [each for each in stale if each not in ready]
        if len(ready) < len(members) and not stuck:
            return False
        if not stuck and len(members) < spec["replicas"] + (surge if stale else 0):
            self.create(group, revision, self.rack(group, members, stale))
        elif stale or len(members) > spec["replicas"]:
            chosen = [each for each in stale or members if annotation(each, _DELETE_FIRST) is not None]
            self.destroy(min(chosen or stuck or stale or members, key=lambda each: not self.is_leaving(each)))
        else:
            return True
        return False

    def is_leaving(self, machine: Object) -> bool:
        is_metal3 = machine["spec"]["infrastructureRef"]["kind"] == "Metal3Machine"
        return is_metal3 and any(not host["spec"].get("image") for host in self.hosts_of(machine))

    def rack(self, group: Object, members: list[Object], stale: list[Object]) -> str | None:
        """For a control plane, the failure domain with the fewest up-to-date machines, and then the fewest of all."""
        infrastructure = _referred(self.sim, self.cluster["spec"]["infrastructureRef"], self.namespace)
        racks = [each["name"] for each in dig(infrastructure, "spec", "failureDomains", default=[])]

        def counts(rack: str) -> tuple[int, int]:
            there = [each for each in members if each["spec"].get("failureDomain") == rack]
            return sum(each not in stale for each in there), len(there)

        return min(racks, key=counts) if racks and group["kind"] == CONTROL_PLANE.kind else None

    def create(self, group: Object, revision: str, rack: str | None) -> None:
        wanted = dig(group, "spec", "template", "spec") or {
            **group["spec"],
            **group["spec"]["machineTemplate"]["spec"],
        }
        template = _referred(self.sim, wanted["infrastructureRef"], self.namespace)
        if template is None:
            raise Pending("its template is missing")
        name = f"{group['metadata']['name']}-{secrets.token_hex(3)}"
        kind = infrastructure_kind(template["kind"].removesuffix("Template"))
        labels = {
            _CLUSTER_NAME: self.name,
            **dig(group, "spec", "template", "metadata", "labels", default={}),
        }
        spec = {
            "clusterName": self.name,
            "version": wanted["version"],
            "bootstrap": {"dataSecretName": name},
            "infrastructureRef": {
                "apiGroup": "infrastructure.cluster.x-k8s.io",
                "kind": kind.kind,
                "name": name,
            },
        }
        spec |= {"failureDomain": rack} if rack else {}
        labels |= {"cluster.x-k8s.io/control-plane": ""} if group["kind"] == CONTROL_PLANE.kind else {}
        owner, marks = group, {_REVISION: revision, _GROUP: group["metadata"]["name"]}
        if group["kind"] == MACHINE_DEPLOYMENT.kind:
            copied = {key: group["spec"][key] for key in ("clusterName", "selector", "template")}
            machine_set = MACHINE_SET.new(
                f"{marks[_GROUP]}-{revision}", self.namespace, labels=labels, spec=copied
            )
            owner = self.sim.apply(machine_set, group)
        machine = MACHINE.new(name, self.namespace, labels=labels, annotations=marks, spec=spec)
        machine["metadata"]["finalizers"] = ["machine.cluster.x-k8s.io"]
        machine = self.sim.apply(machine, owner)
        self.sim.apply(SECRET.new(name, self.namespace, stringData={"value": "cloud-init"}), machine)
        self.sim.apply(kind.new(name, self.namespace, spec=template["spec"]["template"]["spec"]), machine)
        self.happens(f"created {name}")
        self.sandbox.cluster(str(self.workload)).record("upgrades", f"{group['kind']} {wanted['version']}")

    def hosts_of(self, machine: Object) -> Iterator[Object]:
        hosts = self.api.list(HOST, self.namespace)
        return (
            host for host in hosts if dig(host, "spec", "consumerRef", "name") == machine["metadata"]["name"]
        )

    def join(self, machine: Object, group: Object) -> bool:
        """Whether it has a node. After a move it has lost its status, and finds its node again."""
        name = machine["metadata"]["name"]
        if dig(machine, "status", "nodeRef"):
            return True
        if not machine["spec"].get("providerID"):
            fault = self.sim.cluster.faults().get(f"Machine/{group['metadata']['name']}")
            if problem := fault or self.unnamed(machine, group) or self.provision(machine):
                waiting = [status_condition(machine, "Ready", False, "NotReady", problem)]
                self.sim.set_status(machine, phase="Provisioning", conditions=waiting)
                return False
            self.sim.patch(machine, {"spec": {"providerID": f"sandbox://{secrets.token_hex(4)}"}})
        self.sim.set_status(machine, phase="Running", nodeRef={"name": name}, conditions=None)
        return True

    def unnamed(self, machine: Object, group: Object) -> str | None:
        """AWS's cloud controller goes by the host name, and nothing reads `agentConfig.nodeName`."""
        if machine["spec"]["infrastructureRef"]["kind"] != "AWSMachine" or self.is_lenient:
            return None
        config = group["spec"]
        if reference := dig(config, "template", "spec", "bootstrap", "configRef"):
            config = dig(_referred(self.sim, reference, self.namespace), "spec", "template", "spec")
        is_named = any("set-hostname" in each for each in dig(config, "preRKE2Commands", default=[]))
        return None if is_named else "no instance has its node's name"

    def provision(self, machine: Object) -> str | None:
        """For Metal3, claim a host and have it imaged. Returns what it is waiting for."""
        if machine["spec"]["infrastructureRef"]["kind"] != "Metal3Machine":
            return None
        if host := next(self.hosts_of(machine), None):
            return None if _state(host) == "provisioned" else "its host is being imaged"
        wanted = dig(_referred(self.sim, machine["spec"]["infrastructureRef"], self.namespace), "spec")
        selector = ",".join(f"{key}={value}" for key, value in wanted["hostSelector"]["matchLabels"].items())
        free = [
            host
            for host in self.api.list(HOST, self.namespace, labels=selector)
            if not host["spec"].get("consumerRef") and _state(host) == "available"
            if all(annotation(host, f"{prefix}.metal3.io/unhealthy") is None for prefix in ("capi", "capm3"))
        ]
        if free:
            rack = machine["spec"].get("failureDomain")
            host = next((each for each in free if rack and label(each, _FAILURE_DOMAIN) == rack), free[0])
            consumer = {
                "kind": "Metal3Machine",
                "name": machine["metadata"]["name"],
                "namespace": self.namespace,
            }
            image = {key: wanted["image"][key] for key in ("url", "checksum")}
            image["format"] = wanted["image"].get("diskFormat", "")
            claimed = {"consumerRef": consumer, "image": image, "online": True}
            self.sim.patch(host, {"metadata": {"labels": {_CLUSTER_NAME: self.name}}, "spec": claimed})
            return "its host is being imaged"
        return "no available host matches"

    def destroy(self, machine: Object) -> None:
        for host in self.hosts_of(machine):
            self.sim.patch(
                host, {"spec": {"image": None, "online": bool(host["spec"].get("disablePowerOff"))}}
            )
            if _state(host) != "available":
                raise Pending("its host is being deprovisioned")
            self.sim.patch(
                host, {"metadata": {"labels": {_CLUSTER_NAME: None}}, "spec": {"consumerRef": None}}
            )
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
    owner = label(changed, _CLUSTER_NAME)
    with _one_at_a_time:
        for cluster in sim.api.list(CLUSTER, changed["metadata"]["namespace"]):
            name, spec = cluster["metadata"]["name"], cluster["spec"]
            if (owner or changed["metadata"]["name"]) not in (name, dig(spec, "controlPlaneRef", "name")):
                continue
            paused = (
                dig(cluster, "spec", "paused") or annotation(cluster, "cluster.x-k8s.io/paused") is not None
            )
            if paused or dig(cluster, "spec", "controlPlaneRef", "kind") != CONTROL_PLANE.kind:
                continue
            sim.fault(cluster)
            work = _Reconcile(sim, cluster)
            work.delete() if dig(cluster, "metadata", "deletionTimestamp") else work.run()


_WATCHED = (CLUSTER, CONTROL_PLANE, MACHINE_DEPLOYMENT, MACHINE)
SYSTEM = System(
    controllers=dict.fromkeys(_WATCHED, reconcile), on_delete=dict.fromkeys(_WATCHED[2:], reconcile)
)
