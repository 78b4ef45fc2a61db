"""Stands in for ironic-python-agent: it talks to Ironic as that does, and only logs the work."""

import json
import threading
import time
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
        self._boot, self._commands, self._heard = None, [], 0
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
        found, beaten = None, 0
        while time.sleep(1) or self._boot is boot:
            try:
                if not found:
                    found, self._heard = self._introduce(), time.monotonic()
                    continue
                finished = self._finish_step()
                # Ironic drops a heartbeat while it holds the node's lock, so they come often while it is talking.
                pause = 2 if time.monotonic() - self._heard < 8 else 8
                if finished or time.monotonic() - beaten > pause:
                    self._heartbeat(found)
                    beaten = time.monotonic()
            except httpx2.TransportError:
                continue

    def _introduce(self):
        """The node and its token. Ironic's kernel arguments say whether to send an inventory first."""
        mac = self.machine.mac
        if not self._is_to_inspect():
            answer = self._ironic.get("lookup", params={"addresses": mac})
            return answer.json() if answer.is_success else None
        self.work = "inspection"
        if self.stalls:
            return None
        inventory = {
            "interfaces": [{"name": "eth0", "mac_address": mac, "ipv4_address": None}],
            "cpu": {"architecture": "x86_64"},
        }
        answer = self._ironic.post("continue_inspection", json={"inventory": inventory})
        if not answer.is_success:
            return None
        self.machine.log.append(self.work)
        self.work = None
        return answer.json()

    def _is_to_inspect(self):
        script = self._ironic.http_root / "pxelinux.cfg" / self.machine.mac.replace(":", "-")
        return script.exists() and "ipa-inspection-callback-url" in script.read_text()

    def _heartbeat(self, found):
        beat = {
            "callback_url": f"http://127.0.0.1:{self.server.server_address[1]}",
            "agent_token": found["config"]["agent_token"],
            "agent_version": "11.0.0",
        }
        self._ironic.post(f"heartbeat/{found['node']['uuid']}", json=beat)

    def _finish_step(self):
        running = [each for each in self._commands if each["command_status"] == "RUNNING"]
        if self.stalls or not running:
            return False
        self.machine.log.append(f"failed: {self.work}" if self.failure else self.work)
        self.work, self._heard = None, time.monotonic()
        error = self.failure and {"type": "CleaningError", "details": self.failure}
        running[0].update(command_error=error, command_status="FAILED" if error else "SUCCEEDED")
        return True

    def commands(self):
        return {"commands": self._commands}

    def execute(self, name, params):
        name, status, result = name.partition(".")[2], "SUCCEEDED", {}
        self._heard = time.monotonic()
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
