"""Hosts on a real API server with the simulated operator, and a hand on their machines."""

import io
from contextlib import redirect_stderr
from uuid import uuid4

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.common.metal3 import HOST, phase
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import NAMESPACE, SECRET, dig
from metalfleet.sandbox.systems import metal3_hosts
from support.bare_metal import PASSWORD, fleet
from support.direct import DirectStack
from support.settings import on

MACHINE_IMAGE = {"url": "https://images.example.com/node.qcow2", "checksum": "1" * 64}


class Rack:
    """A stack of hosts alone, in a namespace of its own."""

    def __init__(self, sandbox, cluster, namespace):
        self.cluster, self.api, self.namespace = cluster, cluster.api, namespace
        self.stack, self.base = DirectStack(sandbox), on(sandbox, mgmt=cluster)

    def config(self, hosts, settings):
        return {
            **self.base,
            "bareMetal": fleet(*hosts, mode="existing", namespace=self.namespace, **settings),
        }

    def up(self, *hosts, **settings):
        return self.stack.up(self.config(hosts, settings))

    def says(self, *hosts, **settings):
        """What a preview prints."""
        with redirect_stderr(io.StringIO()) as printed:
            self.stack.preview(self.config(hosts, settings))
        return printed.getvalue()

    def drift(self):
        self.stack.refresh()
        return [each.inputs["drift"] for each in self.stack.state.values() if "drift" in each.inputs]

    def since(self, machine):
        """A function that gives the events from now on."""
        before = len(self.events(machine))
        return lambda: self.events(machine)[before:]

    def refuses(self, reason, *hosts, **settings):
        """At preview, and without one; and nothing is written."""
        before = {each["metadata"]["uid"]: each["spec"] for each in self.api.list(HOST, self.namespace)}
        for run in (self.stack.preview, self.stack.up):
            with pytest.raises(Failure, match=reason):
                run(self.config(hosts, settings))
        assert {
            each["metadata"]["uid"]: each["spec"] for each in self.api.list(HOST, self.namespace)
        } == before

    def ref(self, machine):
        return HOST.ref(machine["name"], self.namespace)

    def live(self, machine):
        return self.api.get(self.ref(machine))

    def events(self, machine):
        return self.cluster.events(machine["name"])

    def reaches(self, machine, state):
        def probe():
            if phase(self.live(machine)) != state:
                raise Pending(phase(self.live(machine)))

        until(state, 60, probe)

    def claim(self, machine, name="worker-1"):
        consumer = {"kind": "Metal3Machine", "name": name, "namespace": self.namespace}
        spec = {
            "consumerRef": consumer,
            "image": MACHINE_IMAGE,
            "online": True,
            "automatedCleaningMode": "metadata",
        }
        self.api.patch(self.ref(machine), {"spec": spec}, manager="capm3")
        self.reaches(machine, "provisioned")

    def enrol_by_hand(self, machine, **spec):
        self.api.apply(NAMESPACE.new(self.namespace))
        login = {"username": "metal", "password": PASSWORD}
        self.api.apply(SECRET.new("by-hand", self.namespace, stringData=login), manager="kubectl")
        bmc = {"address": machine["bmc"]["address"], "credentialsName": "by-hand"}
        spec = {"online": True, "bmc": bmc, "bootMACAddress": machine["bootMACAddress"], **spec}
        self.api.apply(HOST.new(machine["name"], self.namespace, spec=spec), manager="kubectl")

    def shows(self, machine, *path, value):
        def probe():
            if (found := dig(self.live(machine), *path)) != value:
                raise Pending(str(found))

        until(".".join(path), 60, probe)

    def switch(self, machine, *, on):
        """Press the power button, and wake the operator, which would otherwise look within a minute."""
        metal3_hosts.switch(self.cluster, machine["name"], on=on)
        self.api.patch(
            self.ref(machine), {"metadata": {"annotations": {"woken": uuid4().hex}}}, manager="kubectl"
        )

    def is_on(self, machine):
        return metal3_hosts.is_on(self.cluster, machine["name"])

    def agent(self, machine, fault):
        """Make the work on the machine `stall`, fail with a message, or with None go on."""
        self.cluster.set_fault(f"Agent/{machine['name']}", fault)
