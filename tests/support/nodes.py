"""Plays the kubelets of hosts that are nodes."""

import threading
from contextlib import contextmanager
from uuid import uuid4

from metalfleet.kube.objects import NAMESPACE, NODE, POD, Kind, Ref, dig

ETCD = "node-role.kubernetes.io/etcd"


class PlayedNodes:
    """The Nodes of some hosts, each with a pod. A pod ends when it is told to, and a Node reboots when a test says."""

    def __init__(self, cluster, namespace, hosts, etcd=()):
        self.api, self.namespace, self.kubeconfig = cluster.api, namespace, cluster.kubeconfig.read_text()
        self.api.apply(NAMESPACE.new(namespace))
        self.api.apply(Kind("v1", "ServiceAccount").new("default", namespace))
        for each in hosts:
            name = each["name"]
            self.api.apply(NODE.new(name, labels={ETCD: "true"} if each in etcd else None))
            self.boot(name)
            spec = {
                "nodeName": name,
                "containers": [{"name": "app", "image": "app"}],
                "terminationGracePeriodSeconds": 0,
            }
            pod = self.api.apply(POD.new(name, namespace, labels={"app": name}, spec=spec))
            ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.api.patch(Ref.of(pod), {"status": ready}, status=True)

    def boot(self, name, ready="True"):
        status = {"nodeInfo": {"bootID": uuid4().hex}, "conditions": [{"type": "Ready", "status": ready}]}
        self.api.patch(NODE.ref(name), {"status": status}, status=True)

    def is_cordoned(self, name):
        return bool(dig(self.api.get(NODE.ref(name)), "spec", "unschedulable"))

    def has_pod(self, name):
        return self.api.get(POD.ref(name, self.namespace)) is not None

    @contextmanager
    def following_power(self, rack, hosts, look=lambda name: None):
        """A Node boots when its machine is powered on. Yields each boot's host, if it was drained, and `look`."""
        over, boots = threading.Event(), []
        seen = {each["name"]: rack.events(each).count("powered on") for each in hosts}

        def follow():
            while not over.wait(0.05):
                for each in hosts:
                    name, now = each["name"], rack.events(each).count("powered on")
                    if now > seen[name]:
                        seen[name] = now
                        boots.append((name, self.is_cordoned(name) and not self.has_pod(name), look(name)))
                        self.boot(name)

        (thread := threading.Thread(target=follow)).start()
        try:
            yield boots
        finally:
            over.set()
            thread.join()

    def delete(self, hosts):
        for each in hosts:
            self.api.delete(NODE.ref(each["name"]))
