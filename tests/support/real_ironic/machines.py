"""Servers behind sushy-tools' Redfish emulator. Each logs what is done to its power and its disks."""

import importlib.util
import itertools
import logging
import ssl
import threading
from contextlib import ExitStack
from uuid import uuid4

import flask
import trustme
from sushy_tools import error
from sushy_tools.emulator.resources.systems.fakedriver import FakeDriver
from werkzeug.serving import WSGIRequestHandler, make_server

from support.real_ironic.agent import Agent

_numbers = itertools.count(1)


class Machine:
    def __init__(self, ironic):
        self.uuid, self.password = str(uuid4()), "first-password"
        self.record = {"uuid": self.uuid, "name": self.uuid, "power_state": "On"}
        self.replace_board()
        self.log = []
        """Redfish's reset types, and the agent's work."""
        self.logins = set()
        """The addresses and passwords with which its BMC has let somebody in."""
        self.agent = Agent(self, ironic)
        self.firmware, self.pending = {}, {}
        """Its `bios` and `versions`, if it has any; and what it takes over at its next boot."""

    @property
    def is_on(self):
        return self.record["power_state"] == "On"

    @property
    def mac(self):
        return self.record["nics"][0]["mac"]

    def replace_board(self):
        self.record["nics"] = [{"mac": f"52:54:00:01:{next(_numbers).to_bytes(2).hex(':')}"}]

    def switch(self, *, on):
        """By itself, as with the power button, this is not logged."""
        self.agent.stop()
        self.record["power_state"] = "On" if on else "Off"
        for part in [*self.pending] if on else ():
            self.firmware[part] |= self.pending.pop(part)
            self.log.append("BIOS set" if part == "bios" else "flashed")
        # Ironic asks for a network boot once at a time.
        if on and self.record.pop("boot_device", None) == "Pxe":
            self.agent.start()


class _Systems(FakeDriver):
    """Changes the power at once, where the original takes up to 11 seconds."""

    def __init__(self):
        self.machines, self._systems, self._by_name = {}, {}, {}

    def add(self, machine):
        self.machines[machine.uuid], self._systems[machine.uuid] = machine, machine.record

    def _firmware(self, identity, part):
        if part not in self.machines[identity].firmware:
            raise error.NotSupportedError(part)
        return self.machines[identity].firmware[part]

    def get_bios(self, identity):
        # The emulator would list every setting as pending for ever, and Ironic waits until none is.
        if flask.request.path.endswith("/Settings"):
            return self.machines[identity].pending.get("bios", {})
        return self._firmware(identity, "bios")

    def get_versions(self, identity):
        return self._firmware(identity, "versions")

    def set_bios(self, identity, attributes):
        self.machines[identity].pending["bios"] = attributes

    def set_versions(self, identity, firmware_versions):
        self.machines[identity].pending["versions"] = firmware_versions

    def set_power_state(self, identity, state):
        machine = self.machines[identity]
        machine.log.append(state)
        if not (state == "On" and machine.is_on):
            machine.switch(on=state not in ("ForceOff", "GracefulShutdown"))


def _with_boot_progress(response):
    """Without it, this Ironic never sees a BIOS setting take effect."""
    if flask.request.endpoint == "system_resource" and (system := response.get_json(silent=True)):
        response.set_data(flask.json.dumps(system | {"BootProgress": {"LastState": "OSRunning"}}))
    return response


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Room:
    """Every BMC answers at `address`, at `other_address`, and with a certificate that nobody trusts at `tls_address`."""

    def __init__(self, folder, ironic):
        self._ironic, self._systems, self._servers = ironic, _Systems(), ExitStack()
        # The module is its application, which other tests configure in their own way.
        spec = importlib.util.find_spec("sushy_tools.emulator.main")
        spec.loader.exec_module(emulator := importlib.util.module_from_spec(spec))
        emulator.Application.systems = self._systems
        app = emulator.app
        app.configure(extra_config={"SUSHY_EMULATOR_STATE_DIR": str(folder)})
        app.logger.setLevel(logging.ERROR)
        app.before_request(self._check_login)
        app.after_request(_with_boot_progress)
        app.add_url_rule(
            "/images/<name>", "image", lambda name: flask.Response(name, mimetype="application/octet-stream")
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
        self.address, self.other_address, self.tls_address = (
            self._serve(make_server("127.0.0.1", 0, app, True, request_handler=_Quiet, ssl_context=context))
            for context in (None, None, tls)
        )

    def machine(self):
        self._systems.add(machine := Machine(self._ironic))
        self._serve(machine.agent.server)
        self._servers.callback(machine.agent.stop)
        return machine

    def _serve(self, server):
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        self._servers.callback(server.server_close)
        self._servers.callback(server.shutdown)
        return f"127.0.0.1:{server.server_address[1]}"

    def _check_login(self):
        request = flask.request
        if machine := self._systems.machines.get((request.view_args or {}).get("identity")):
            if not (request.authorization and request.authorization.password == machine.password):
                return {"error": {"message": "The password is wrong"}}, 401
            machine.logins.add((request.host, machine.password))
        return None

    def close(self):
        self._servers.close()
