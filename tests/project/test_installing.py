"""metalfleet as a dependency of somebody else's Pulumi project, and `make up` in a fresh clone."""

import os
import subprocess

import pytest

from metalfleet.components.common.metal3 import HOST
from metalfleet.sandbox import processes
from support import installing
from support.leaks import leaked

pytestmark = pytest.mark.engine

PROGRAM = """
import pulumi
from metalfleet.catalog.sources import Sources
from metalfleet.components import BareMetalOperator
from metalfleet.components import BareMetalOperatorArgs
from metalfleet.kube import Cluster

config = pulumi.Config()
cluster = Cluster("mgmt", kubeconfig=config.require("kubeconfig"), sources=Sources(config.require("charts")))
bmc = {"address": "redfish-virtualmedia://192.0.2.1", "username": "metal", "password": "in-the-program"}
args = BareMetalOperatorArgs(hosts=[{"name": "first", "state": "new", "bmc": bmc}])
BareMetalOperator("metal", args, cluster=cluster)
"""


@pytest.fixture
def installed_from_git(tmp_path):
    return installing.install(f"git+{installing.clone(tmp_path / 'repository').as_uri()}", tmp_path)


@pytest.mark.parametrize("route", ["installed_wheel", "installed_from_git"])
def test_a_short_program_outside_the_checkout_brings_a_component_up(
    request, route, new_project, sandbox, cluster
):
    project = new_project(program=PROGRAM, venv=request.getfixturevalue(route))
    project.up({"kubeconfig": str(cluster.kubeconfig), "charts": str(sandbox.bundle)})
    assert cluster.api.get(HOST.ref("first", "metal3"))["status"]["provisioning"]["state"] == "available"
    assert leaked(["in-the-program"], project.state()) == []
    project.destroy()


@pytest.mark.long
def test_make_up_in_a_fresh_clone_and_nothing_is_left_after_down(tmp_path):
    clone, home = installing.clone(tmp_path / "a clone"), tmp_path / "home"
    folder = clone / ".sandbox"
    environment = {
        **{
            key: value
            for key, value in os.environ.items()
            if key not in ("VIRTUAL_ENV", "METALFLEET_UPSTREAM")
        },
        "KUBECONFIG": str(home / "kubeconfig"),
        "PULUMI_HOME": str(home / "pulumi"),
    }

    def shell(command):
        result = subprocess.run(
            command, shell=True, cwd=clone, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    try:
        output = shell("make up")
        assert "hosts: 11 available, 1 externally provisioned" in output
        assert "OCM spokes: edge-1, edge-2, hub-as-spoke" in output
        assert "Rancher's clusters: harvester, shop" in output
        assert ". .sandbox/env" in output
        shell(". .sandbox/env && pulumi preview --expect-no-changes && metalfleet sandbox status")
        listening = [
            connection.laddr.ip
            for process in processes.running(folder).values()
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        ]
        assert listening
        assert all(address.startswith("127.") for address in listening)
        started = list(processes.running(folder).values())
        assert (shell("git status --porcelain"), home.exists()) == ("", False)
        assert "Installing" not in shell(".venv/bin/metalfleet tools 2>&1")
    finally:
        shell("make down")
    assert not [process for process in started if process.is_running() and process.status() != "zombie"]
    assert not folder.exists()
