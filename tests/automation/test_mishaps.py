"""One stack of hosts on the real engine, behind a proxy that is slow or wrong. The tests run in this order."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from metalfleet.automation import Level, Stack, StoppedError
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import label
from support.bare_metal import fleet, host
from support.direct import DirectStack
from support.relay import HTML_404, Relay
from support.settings import on

pytestmark = pytest.mark.long

HOSTS = [host() for _ in range(24)]
LEAVING = host("leaving")


@pytest.fixture(scope="module")
def relay(sandbox, cluster):
    DirectStack(sandbox).up({**on(sandbox, mgmt=cluster), "bareMetal": fleet()})
    with Relay(cluster) as relay:
        yield relay


@pytest.fixture(scope="module")
def config(sandbox, relay):
    def make(*hosts, **settings):
        return {
            **on(sandbox, mgmt=relay),
            "bareMetal": fleet(*hosts, mode="existing", namespace="rack", **settings),
        }

    return make


@pytest.fixture(scope="module")
def project(new_project, config):
    project = new_project()
    project.up(config(*HOSTS, LEAVING))
    return project


def test_one_404_from_a_proxy_does_not_power_off_a_host_that_is_being_detached(
    project, config, relay, cluster
):
    methods = []

    def once_after_the_patch(method, path):
        if path.endswith("/baremetalhosts/leaving"):
            methods.append(method)
            if methods[-2:] == ["PATCH", "GET"]:
                return HTML_404
            if "PATCH" in methods[:-4]:
                cluster.set_fault("BareMetalHost/leaving", None)
        return None

    cluster.set_fault("BareMetalHost/leaving", "stall")
    relay.intercept = once_after_the_patch
    project.up(config(*HOSTS))
    assert methods.index("DELETE") > methods.index("PATCH") + 4
    assert cluster.api.get(HOST.ref("leaving", "rack")) is None
    assert cluster.events("leaving") == ["inspected"]


def python(statement):
    prelude = "import sys; from metalfleet.automation import *; stack = Stack(sys.argv[1])"
    return [sys.executable, "-c", f"{prelude}; {statement}"]


class Interrupted:
    """Runs a command, and signals it while the proxy holds back the first writes to hosts."""

    def __init__(self, project, relay, command, number):
        self.project, self.writes, held, release = project, [], threading.Event(), threading.Event()

        def hold(method, path):
            if method != "GET" and "/baremetalhosts/" in path:
                held.set()
                release.wait(120)
                time.sleep(0.3)
                self.writes.append(path)

        relay.intercept = hold
        with subprocess.Popen(
            [*command, project.stack],
            cwd=project.folder,
            env=project.sandbox.environment(),
            # A shell starts its background jobs with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as run:
            while not held.wait(0.1):
                assert run.poll() is None
            run.send_signal(number)
            time.sleep(1)
            release.set()
        self.status, self.written_by_then = run.returncode, len(self.writes)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process.cmdline()] if process.cwd() == str(self.project.folder) else []
        return found

    def assert_left_nothing(self):
        assert self.processes() == []
        assert not list(
            self.project.sandbox.folder.glob(f"state/.pulumi/locks/**/{self.project.stack}/*.json")
        )
        assert not json.loads(self.project.state())["deployment"].get("pending_operations")
        assert 0 < len(self.writes) < len(HOSTS)


def labelled(value):
    return [{**each, "labels": {"round": value}} for each in HOSTS]


@pytest.mark.parametrize(
    ("command", "number", "status"),
    [
        pytest.param(["metalfleet", "up"], signal.SIGTERM, 130, id="command"),
        pytest.param(python("stack.up()"), signal.SIGTERM, 143, id="up"),
        pytest.param(python("run_all([stack], Stack.up)"), signal.SIGINT, -signal.SIGINT, id="many"),
    ],
)
def test_a_signal_stops_the_writes_and_leaves_nothing_to_recover(
    project, config, relay, unique, command, number, status
):
    project.configure(config(*labelled(unique)))
    run = Interrupted(project, relay, command, number)
    run.assert_left_nothing()
    assert (run.status, len(run.writes)) == (status, run.written_by_then)


def test_a_run_ends_by_itself_when_its_caller_is_killed(project, config, relay):
    project.configure(config(*labelled("killed")))
    run = Interrupted(project, relay, ["metalfleet", "up"], signal.SIGKILL)

    def ended():
        if left := run.processes():
            raise Pending(str(left))

    until("Pulumi to end", 60, ended)
    run.assert_left_nothing()


def test_up_finishes_the_job_but_by_default_stops_at_a_disruption(project, config, relay, cluster, sandbox):
    relay.intercept = lambda method, path: None
    stack = Stack(project.stack, project.folder, env=sandbox.environment())
    project.configure(config(*labelled("done"), host("added")))
    with pytest.raises(StoppedError, match="stops at disruptive"):
        stack.up()
    assert cluster.api.get(HOST.ref("added", "rack")) is None
    stack.up(stop_at=Level.REFUSED)
    assert [label(each, "round") for each in cluster.api.list(HOST, "rack")] == [None, *["done"] * len(HOSTS)]


def test_ctrl_c_stops_a_destroy(project, relay, cluster):
    run = Interrupted(project, relay, python("stack.destroy()"), signal.SIGINT)
    run.assert_left_nothing()
    assert len(run.writes) == run.written_by_then
    assert len(cluster.api.list(HOST, "rack")) == len(HOSTS) + 1
