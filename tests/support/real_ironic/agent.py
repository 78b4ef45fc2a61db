"""Stands in for ironic-python-agent: it talks to Ironic as that does, and only logs the work."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

# With the real agent's priorities. Ironic's settings override the first two.
_STEPS = {
    "clean": [
        ("deploy", "erase_devices", 10),
        ("deploy", "erase_devices_metadata", 99),
        ("raid", "delete_configuration", 0),
        ("raid", "create_configuration", 0),
    ],
    "service": [],
    "deploy": [("deploy", "write_image", 0)],
}


class Agent:
    def __init__(self, machine, ironic):
        self.machine, self._ironic = machine, ironic
        self.stalls = False
        """Makes its work last until this is unset."""
        self.failure = None
        """Makes its steps fail with this message."""
        self.work = None
        """What it is doing now."""
        self._boot, self._commands = None, []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.agent = self

    @property
    def is_running(self):
        return self._boot is not None

    def start(self):
        self._boot, self._commands = object(), []
        threading.Thread(target=self._run, args=(self._boot,), daemon=True).start()

    def stop(self):
        if self.work:
            self.machine.log.append(f"cut off: {self.work}")
        self._boot = self.work = None

    def _run(self, boot):
        """The real one calls every so often. This one waits until Ironic waits for it."""
        found = None
        while time.sleep(0.3) or self._boot is boot:
            self._finish_step()
            node = self._ironic.glance(self.machine.mac)
            if node.get("reservation") or (self.work and self.stalls):
                continue
            with suppress(httpx2.TransportError):
                if node.get("provision_state") == "inspect wait":
                    self._inspect()
                elif node.get("provision_state") in ("clean wait", "service wait", "wait call-back"):
                    found = found or self._look_up()
                    if found:
                        self._heartbeat(found)

    def _inspect(self):
        self.work = "inspection"
        if self.stalls:
            return
        inventory = {
            "interfaces": [{"name": "eth0", "mac_address": self.machine.mac, "ipv4_address": None}],
            "cpu": {"architecture": "x86_64"},
        }
        self.work = None  # Ironic may power it off before it has the answer.
        if self._ironic.post("continue_inspection", json={"inventory": inventory}).is_success:
            self.machine.log.append("inspection")

    def _look_up(self):
        answer = self._ironic.get("lookup", params={"addresses": self.machine.mac})
        return answer.json() if answer.is_success else None

    def _heartbeat(self, found):
        beat = {
            "callback_url": f"http://127.0.0.1:{self.server.server_address[1]}",
            "agent_token": found["config"]["agent_token"],
            "agent_version": "11.0.0",
        }
        self._ironic.post(f"heartbeat/{found['node']['uuid']}", json=beat)

    def _finish_step(self):
        if not self.stalls and self._commands and self._commands[-1]["command_status"] == "RUNNING":
            self.machine.log.append(f"failed: {self.work}" if self.failure else self.work)
            self.work, error = None, self.failure and {"type": "CleaningError", "details": self.failure}
            self._commands[-1].update(command_error=error, command_status="FAILED" if error else "SUCCEEDED")

    def commands(self):
        return {"commands": self._commands}

    def execute(self, name, params):
        name, status, result = name.partition(".")[2], "SUCCEEDED", {}
        match name.split("_"):
            case ["get", kind, "steps"]:
                steps = [
                    {"interface": interface, "step": step, "priority": priority, "abortable": True}
                    for interface, step, priority in _STEPS[kind]
                ]
                result = {f"{kind}_steps": {"generic": steps}, "hardware_manager_version": {"generic": "1"}}
            case ["execute", kind, "step"]:
                step, status = params["step"], "RUNNING"
                urls = step.get("args", {}).get("image_info", {}).get("urls", [])
                self.work = " ".join([step["step"], *urls])
                result = {f"{kind}_step": step, f"{kind}_result": params["node"]["target_raid_config"]}
            case ["power", "off"]:
                self.machine.log.append("poweroff")
                self.machine.switch(on=False)
            case ["lockdown"]:
                self.stop()
            case _:
                assert name in ("sync", "get_partition_uuids", "install_bootloader"), name
        command = {
            "command_name": name,
            "command_status": status,
            "command_result": result,
            "command_error": None,
        }
        self._commands.append(command)
        return command


class _Handler(BaseHTTPRequestHandler):
    """Hangs up while the agent is not running."""

    def do_GET(self):
        if self.server.agent.is_running:
            self._answer(self.server.agent.commands())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.agent.is_running:
            self._answer(self.server.agent.execute(**body))

    def _answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
