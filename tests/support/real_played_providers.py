"""Plays the RKE2 and Docker providers, and the Nodes, for Cluster API's real core manager.

They keep to Cluster API's contracts and no more: a control plane is made, never scaled down or rolled.
What happens to machines is recorded on the workload cluster, as events about `machines`.
"""

import secrets
import threading
import time

from metalfleet.base.console import say
from metalfleet.base.errors import Failure
from metalfleet.kube.objects import NODE, SECRET, Ref, dig, is_true, merge
from metalfleet.sandbox.simulator import Simulator, status_condition
from support.real_cluster_api import KINDS, port_of

AUTHORITIES = ("ca", "cca", "etcd", "peer-etcd")
_SECONDS_TO_BOOT_OR_STOP = 2
_NODE_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")
_FINALIZER = "played.cluster.x-k8s.io/cleanup"


def _name(obj):
    return obj["metadata"]["name"]


def _is_going(obj):
    return "deletionTimestamp" in obj["metadata"]


def _owner(obj, kind):
    owners = dig(obj, "metadata", "ownerReferences", default=[])
    return next((each["name"] for each in owners if each["kind"] == kind), None)


def _owned(owner, controller=True):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": _name(owner), "uid": owner["metadata"]["uid"], "controller": controller}
    return {"metadata": {"ownerReferences": [reference]}}


def _reference(obj):
    return {"apiGroup": obj["apiVersion"].partition("/")[0], "kind": obj["kind"], "name": _name(obj)}


class PlayedProviders:
    """For the Clusters on `manager`, whose machines become Nodes of `workload`."""

    def __init__(self, manager, workload):
        self.sim, self.api, self.workload = Simulator(manager), manager.api, workload
        self.since, self.stopped = {}, threading.Event()
        self.thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.thread.join()

    def _run(self):
        while not self.stopped.wait(0.3):
            try:
                for cluster in self.api.list(KINDS["Cluster"]):
                    if not cluster["spec"].get("paused"):
                        self._reconcile(cluster)
            except Failure as failure:  # Mostly a conflict with the manager, so the next pass tries again.
                say(f"the played providers: {failure}")

    def _reconcile(self, cluster):
        self.cluster, self.namespace = cluster, cluster["metadata"]["namespace"]
        self.labels = {"cluster.x-k8s.io/cluster-name": _name(self.cluster)}
        self.machines = {_name(each): each for each in self.api.list(KINDS["Machine"], self.namespace)}
        for kind, owner, controller in (
            ("DevCluster", "Cluster", self._load_balancer),
            ("RKE2ControlPlane", "Cluster", self._control_plane),
            ("RKE2Config", "Machine", self._bootstrap),
            ("DevMachine", "Machine", self._machine),
        ):
            # A provider waits until the core manager has claimed its object.
            for obj in self.api.list(KINDS[kind], self.namespace):
                if _owner(obj, owner):
                    controller(obj)

    def _secret(self, name, value, owner):
        """Whatever is missing is made anew, as upstream does."""
        if not self.api.get(SECRET.ref(name, self.namespace)):
            content = {"type": "cluster.x-k8s.io/secret", "stringData": {"value": value}}
            self.sim.apply(
                merge(SECRET.new(name, self.namespace, labels=self.labels, **content), _owned(owner))
            )

    def _load_balancer(self, balancer):
        if "controlPlaneEndpoint" not in balancer["spec"]:
            endpoint = {"host": "127.0.0.1", "port": port_of(self.workload)}
            self.sim.patch(balancer, {"spec": {"controlPlaneEndpoint": endpoint}})
        self._provisioned(balancer)

    def _provisioned(self, obj):
        ready = status_condition(obj, "Ready", True, "Ready")
        self.sim.set_status(obj, initialization={"provisioned": True}, conditions=[ready])

    def _control_plane(self, group):
        members = [each for each in self.machines.values() if _owner(each, group["kind"])]
        if _is_going(group):
            for each in members:
                self.api.delete(Ref.of(each))
            self.sim.set_finalizer(group, _FINALIZER, bool(members))
            return
        self.sim.set_finalizer(group, _FINALIZER, True)
        if not dig(self.cluster, "status", "initialization", "infrastructureProvisioned"):
            return
        for purpose in AUTHORITIES:
            self._secret(f"{_name(self.cluster)}-{purpose}", secrets.token_hex(), group)
        self._secret(f"{_name(self.cluster)}-kubeconfig", self.workload.kubeconfig.read_text(), group)
        if len(members) < group["spec"]["replicas"]:
            self._add_server(group)
        for each in members:
            if not is_true(each, "UpToDate"):
                self._mark_up_to_date(each)
        counts = {
            f"{type_[0].lower()}{type_[1:]}Replicas": sum(is_true(each, type_) for each in members)
            for type_ in ("Ready", "Available", "UpToDate")
        }
        runs = any(each["spec"].get("providerID") for each in members)
        self.sim.set_status(
            group,
            observedGeneration=group["metadata"]["generation"],
            replicas=len(members),
            initialization={"controlPlaneInitialized": runs},
            conditions=[status_condition(group, "Available", runs, "Available")],
            **counts,
            **({"version": members[0]["spec"]["version"]} if runs else {}),
        )

    def _mark_up_to_date(self, machine):
        others = [
            each for each in dig(machine, "status", "conditions", default=[]) if each["type"] != "UpToDate"
        ]
        status = {"conditions": [*others, status_condition(machine, "UpToDate", True, "UpToDate")]}
        seen = {"resourceVersion": machine["metadata"]["resourceVersion"]}
        self.api.patch(Ref.of(machine), {"metadata": seen, "status": status}, status=True)

    def _add_server(self, group):
        name, wanted = f"{_name(group)}-{secrets.token_hex(3)}", group["spec"]["machineTemplate"]["spec"]
        template = self.api.get(
            KINDS["DevMachineTemplate"].ref(wanted["infrastructureRef"]["name"], self.namespace)
        )
        self.sim.patch(template, _owned(self.cluster, controller=False))
        labels = self.labels | {
            "cluster.x-k8s.io/control-plane": "",
            "cluster.x-k8s.io/control-plane-name": _name(group),
        }

        def create(kind, spec, controller=False):
            obj = KINDS[kind].new(name, self.namespace, labels=labels, spec=spec)
            return _reference(self.sim.apply(merge(obj, _owned(group, controller))))

        spec = {
            "clusterName": _name(self.cluster),
            "version": group["spec"]["version"],
            "infrastructureRef": create("DevMachine", template["spec"]["template"]["spec"]),
            "bootstrap": {"configRef": create("RKE2Config", {"gzipUserData": False})},
        }
        create("Machine", spec, controller=True)

    def _bootstrap(self, config):
        if not dig(config, "status", "dataSecretName"):
            self._secret(_name(config), "#cloud-config", config)
            self.sim.set_status(
                config,
                dataSecretName=_name(config),
                initialization={"dataSecretCreated": True},
                conditions=[status_condition(config, "Ready", True, "Ready")],
            )

    def _has_taken_long_enough(self, event):
        return time.monotonic() - self.since.setdefault(event, time.monotonic()) > _SECONDS_TO_BOOT_OR_STOP

    def _machine(self, container):
        name = _owner(container, "Machine")
        if _is_going(container):
            if self._has_taken_long_enough(event := f"destroyed {name}"):
                self.sim.patch(container, {"metadata": {"finalizers": None}})
                self.workload.record("machines", event)
        elif container["spec"].get("providerID"):
            self._provisioned(container)
        elif dig(
            self.machines.get(name), "spec", "bootstrap", "dataSecretName"
        ) and self._has_taken_long_enough(event := f"created {name}"):
            identity = {"spec": {"providerID": f"docker:////{name}"}}
            node = self.workload.api.apply(NODE.new(name, **identity))
            healthy = [{"type": type_, "status": str(type_ == "Ready")} for type_ in _NODE_CONDITIONS]
            self.workload.api.patch(Ref.of(node), {"status": {"conditions": healthy}}, status=True)
            self.sim.patch(container, identity | {"metadata": {"finalizers": [_FINALIZER]}})
            self.workload.record("machines", event)
