"""`metalfleet status --hosts`, on the real engine."""

import json
import re

import pytest

from metalfleet.cli.main import main
from metalfleet.components.bare_metal.hosts.firmware.objects import COMPONENTS
from metalfleet.kube.objects import SECRET, dig
from support.bare_metal import IMAGE, IMAGED, PASSWORD, host
from support.rancher import eventually

pytestmark = pytest.mark.engine


def test_status_lists_each_host_and_those_that_ironic_cannot_manage(
    rack, new_project, sandbox, monkeypatch, capsys
):
    update = {"updates": {"bios": {"url": "https://firmware.example.com/bios-2.0.exe", "version": "2.0"}}}
    claimed, dead = host("claimed"), host("dead")
    hosts = [claimed, dead, host("imaged", firmware=update, **IMAGED), host("off", online=False)]
    project = new_project()
    project.up(rack.config([*hosts, host("out", maintenance=True), host("running", state="running")], {}))
    rack.claim(claimed)
    rack.shows(claimed, "status", "poweredOn", value=True)
    eventually(
        lambda: all(
            dig(rack.api.get(COMPONENTS.ref(each["name"], rack.namespace)), "status") for each in hosts
        )
    )
    rack.cluster.set_fault("BareMetalHost/dead", "no route")
    rack.switch(dead, on=True)
    eventually(lambda: "PowerFailure" in json.dumps(rack.live(dead)["status"]))
    for name, value in sandbox.environment().items():
        monkeypatch.setenv(name, value)

    secret = dig(rack.live(hosts[3]), "spec", "bmc", "credentialsName")
    rack.api.delete(SECRET.ref(secret, rack.namespace))
    assert main(["status", str(project.file), "--hosts"]) == 4
    said = capsys.readouterr().out
    rows = {cells[0]: cells[1:] for line in said.splitlines() if len(cells := re.split("  +", line)) == 6}
    assert rows["imaged"] == ["provisioned", "on", IMAGE["url"], "bios 2.0, bmc 1.0", "-"]
    assert rows["off"] == ["incomplete", "off", "-", "bios 1.0, bmc 1.0", "-"]
    assert (rows["claimed"][-1], rows["dead"][:2]) == ("Metal3Machine worker-1", ["power failure", "unknown"])
    unmanaged = said.split("Ironic cannot manage:\n")[1].split("\n\n")[0]
    assert re.findall(r"(?m)^  (\S+): ", unmanaged) == ["dead", "out", "running"]
    assert PASSWORD not in said
    assert f"off: incomplete: Secret {rack.namespace}/{secret} is missing" in said
