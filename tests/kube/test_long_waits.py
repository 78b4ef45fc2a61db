"""Waits proceed side by side, and outlast an API server that is away."""

import json
import sys
import threading
import time

import pytest

from metalfleet.base.errors import Failure
from metalfleet.kube import Cluster
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.api import Api
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.lifecycle import Settings
from metalfleet.kube.objects import CONFIG_MAP
from support.relay import DROP, HTML_404, Answer, Relay

BUSY = {"kind": "Status", "status": "Failure", "message": "too many requests"}
TROUBLES = {
    "a dropped connection": DROP,
    "429": Answer.json(429, BUSY),
    "a proxy's 404": HTML_404,
    "a token that has expired": Answer.json(401, BUSY),
    "etcd": Answer.json(500, BUSY | {"message": "etcdserver: leader changed"}),
}
MEETING = """
from pathlib import Path
from metalfleet.kube.client.polling import Pending
from metalfleet.kube.lifecycle import Settings

class Place(Settings):
    folder: str
    name: str

def all_have_come(api, params: Place):
    Path(params.folder, params.name).touch()
    if (count := len([*Path(params.folder).iterdir()])) < 50:
        raise Pending(f"{count} have come")
"""
PROGRAM = """
from meeting import Place, all_have_come
from metalfleet.kube import Cluster

cluster = Cluster("mgmt", kubeconfig={kubeconfig!r})
for n in range(50):
    place = Place(folder={folder!r}, name=str(n))
    cluster.wait(f"w{{n}}", all_have_come, place, what="the others", parent=cluster, timeout=60)
"""


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(simulate=False)


def test_fifty_waits_proceed_at_once(cluster, new_project, tmp_path, monkeypatch):
    """None ends before all have begun."""
    (folder := tmp_path / "arrivals").mkdir()
    (tmp_path / "meeting.py").write_text(MEETING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    project = new_project(program=PROGRAM.format(kubeconfig=str(cluster.kubeconfig), folder=str(folder)))
    project.up(None, "--parallel=64")
    assert len([*folder.iterdir()]) == 50


def is_there(api, params: Settings):
    if not api.get(CONFIG_MAP.ref("signal", "default")):
        raise Pending("not yet")


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_wait_outlasts_what_a_request_does_not(cluster, direct, monkeypatch, trouble):
    monkeypatch.setattr(Api, "patience", 0)
    cluster.api.apply(CONFIG_MAP.new("signal", "default"))
    answers = [TROUBLES[trouble]] * 5
    with Relay(cluster) as relay:
        relay.intercept = lambda method, path: answers.pop() if answers and path.endswith("/signal") else None

        def program():
            target = Cluster("mgmt", kubeconfig=relay.kubeconfig)
            target.wait("signal", is_there, what="the signal", parent=target, timeout=60)

        direct.up(program)
    assert answers == []


def test_an_outage_that_lasts_ends_the_wait_at_its_own_limit(cluster):
    with Relay(cluster) as relay:
        relay.intercept = lambda method, path: DROP
        api = Api(*kubeconfig.select(relay.kubeconfig.read_text(), None)).impatient()
        with pytest.raises(Failure, match="gave up waiting for it after 1 s: cannot reach"):
            until("it", 1, lambda: is_there(api, Settings()))


def test_a_wait_gets_new_credentials_once_the_plugin_works_again(cluster, tmp_path):
    entry, user = kubeconfig.select(cluster.kubeconfig.read_text(), None)
    (tokens := tmp_path / "tokens").write_text(json.dumps([user["token"], None, None, "expired"]))
    script = (
        f"import json, pathlib; f = pathlib.Path({str(tokens)!r}); left = json.loads(f.read_text()); "
        "token = left.pop(); f.write_text(json.dumps(left)); print(json.dumps({'status': {'token': token + ''}}))"
    )
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-Sc", script],
    }
    cluster.api.apply(CONFIG_MAP.new("signal", "default"))
    api = Api(entry, {"exec": plugin})
    until("the signal", 60, lambda: is_there(api, Settings()))
    assert tokens.read_text() == "[]"


@pytest.mark.long
def test_a_wait_outlasts_a_restart_of_the_api_server(cluster, direct, sandbox):
    cluster.api.delete(CONFIG_MAP.ref("signal", "default"))

    def restart():
        time.sleep(2)
        cluster.stop()
        time.sleep(2 * Api.patience)
        sandbox.start(cluster.name, simulate=False).api.apply(CONFIG_MAP.new("signal", "default"))

    def program():
        target = Cluster("mgmt", kubeconfig=cluster.kubeconfig)
        target.wait("signal", is_there, what="the signal", parent=target, timeout=300)

    (restarting := threading.Thread(target=restart)).start()
    assert "signal" in direct.up(program)
    restarting.join()
