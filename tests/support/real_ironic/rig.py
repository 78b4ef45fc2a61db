"""One machine with a stack of its own. Every run is previewed first, and then held to what the preview said."""

from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import merge
from support.bare_metal import fleet
from support.direct import DirectStack
from support.real_ironic import product
from support.real_ironic.announcements import disagreements, work_in
from support.real_ironic.driver import HOST, Driver
from support.real_ironic.firmware import COMPONENTS, POLICY, SETTINGS
from support.real_ironic.machines import Room
from support.real_ironic.server import ironic
from support.settings import on

_TIMEOUT = 300


@contextmanager
def site(sandbox, cluster, stacks):
    """Metal3 on a cluster whose hosts the driver looks after, and not the simulator."""
    with ExitStack() as held:
        for kind in (HOST, SETTINGS, COMPONENTS, POLICY):
            held.enter_context(cluster.asleep(kind.kind))
        metal3, base = DirectStack(sandbox), on(sandbox, mgmt=cluster)
        metal3.up(base | {"bareMetal": fleet()})
        client = held.enter_context(ironic(sandbox))
        yield SimpleNamespace(
            sandbox=sandbox,
            api=cluster.api,
            base=base,
            metal3=metal3,
            ironic=client,
            room=held.enter_context(closing(Room(client.folder, client))),
            driver=held.enter_context(closing(Driver(cluster.api, client))),
            workers=held.enter_context(product.pool(stacks)),
        )


class Rig:
    """An edit is merged into `host`. What is done to the machine comes back as the list of the agent's work."""

    def __init__(self, site, name):
        self.site, self.api, self.namespace = site, site.api, name
        self.stack, self.machine = DirectStack(site.sandbox), site.room.machine()
        self.agent = self.machine.agent
        bmc = self.bmc(site.room.address) | {"password": SecretStr(self.machine.password)}
        self.host = {"name": name, "bootMACAddress": self.machine.mac, "bmc": bmc}
        self.story = []
        """Everything that was said and done, for the report of a failure."""
        self.actions = []
        """The machine's whole log of the last run."""
        self._said, self._was_on, self._verified = [], True, 0

    def bmc(self, address, scheme="redfish+http"):
        return {"address": f"{scheme}://{address}/redfish/v1/Systems/{self.machine.uuid}"}

    def image(self, name):
        return {
            "url": f"http://{self.site.room.address}/images/{name}",
            "checksum": "0" * 64,
            "format": "raw",
        }

    @property
    def ref(self):
        return HOST.ref(self.host["name"], self.namespace)

    @property
    def live(self):
        return self.api.get(self.ref)

    def config(self, *hosts, **settings):
        settings = {"mode": "existing", "namespace": self.namespace, "timeoutSeconds": _TIMEOUT} | settings
        return self.site.base | {"bareMetal": fleet(*hosts, **settings)}

    def run(self, config):
        """A preview and then the run, with no check of the machine."""
        printed = product.run(self.site.workers, self.stack, config, preview=True)
        rows = [each for line in printed if len(each := line.split(": ", 2)) == 3]
        self._said += [(level, effect) for level, _, effect in rows]
        self.story += printed
        product.run(self.site.workers, self.stack, config, preview=False)

    def verify(self, *, failed=False):
        """Of all runs since the last time. The agent's work must have ended with them, and a change of power soon after."""
        at_return = work_in(self.machine.log[self._verified :])
        said, was_on = self._said, self._was_on
        log = self.meanwhile()
        assert [*disagreements(said, log, was_on=was_on, is_on=self.machine.is_on, failed=failed)] == []
        assert work_in(log) == at_return, "the run ended before the work"
        return at_return

    def meanwhile(self):
        """What has been done to the machine since the last look, once the operator has come to rest."""
        self.site.driver.settle(self.ref)
        self.actions, self._verified = self.machine.log[self._verified :], len(self.machine.log)
        self.story.append(f"done: {self.actions}")
        self._said, self._was_on = [], self.machine.is_on
        return self.actions

    def edited(self, edit):
        self.story.append(f"edit: {edit}")
        return merge(self.host, edit)

    def up(self, **edit):
        self.host = self.edited(edit)
        self.run(self.config(self.host))
        return self.verify()

    def fails(self, reason, **edit):
        self.host = self.edited(edit)
        with pytest.raises(Failure, match=reason):
            self.run(self.config(self.host))
        return self.verify(failed=True)

    def begin(self, work, **edit):
        """An `up` that does not wait, after which the agent stays in the middle of `work`."""
        self.host, self.agent.stalls = self.edited(edit), True
        self.run(self.config(self.host, waitForHosts=False))
        self.wait(work, lambda: self.agent.work == work)

    def remove(self):
        self.run(self.config(removingHosts=1))
        return self.verify()

    def destroy(self):
        self.run(None)
        return self.verify()

    def refuses(self, reason, **edit):
        self.refuses_run(reason, self.config(self.edited(edit)))

    def refuses_run(self, reason, config):
        """In the preview, and without one."""
        before = len(self.machine.log)
        for preview in (True, False):
            with pytest.raises(Failure, match=reason):
                product.run(self.site.workers, self.stack, config, preview=preview)
        if not self.agent.stalls:
            self.site.driver.settle(self.ref)
        assert self.machine.log[before:] == []

    def press_button(self, *, on):
        self.machine.switch(on=on)
        self._was_on = on

    def wait(self, what, holds):
        def probe():
            if not holds():
                raise Pending("not yet")

        until(f"{self.namespace}: {what}", _TIMEOUT, probe)

    def close(self):
        """Spares Ironic from watching the power of a machine that nobody looks at any more."""
        self.site.driver.abandon(self.namespace)
        self.site.ironic.put(f"nodes/{self.namespace}~{self.host['name']}/maintenance", json={})

    def report(self):
        status = (self.live or {}).get("status", {})
        shown = {key: status.get(key) for key in ("provisioning", "operationalStatus", "errorMessage")}
        last = [f"since: {self.machine.log[self._verified :]}", f"status: {shown}"]
        return "\n".join([*self.story, *last, *self.site.driver.errors(self.ref)[-1:]])
