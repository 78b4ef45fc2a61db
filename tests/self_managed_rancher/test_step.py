"""`kube.Step` by itself, with the actions of `support.step_actions`."""

import json
import secrets
import threading

import pulumi
import pytest
from pydantic import SecretStr

from metalfleet.base.errors import Failure
from metalfleet.components.self_managed_rancher.pivot.plan import Plan
from metalfleet.kube import Step
from metalfleet.sandbox import command_plugin
from support import step_actions
from support.rancher import eventually
from support.settings import ROOT


@pytest.fixture
def up(direct, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))

    def run(plan, timeout=120, **actions):
        def program():
            parent = pulumi.ComponentResource("test:index:Parent", "parent")
            Step(
                "step",
                step_actions.Plan(log=str(tmp_path / "log"), **plan),
                owner="owner",
                timeout=timeout,
                parent=parent,
                **actions,
            )

        return direct.up(program)

    return run


def test_an_edit_runs_nothing_and_delete_gets_the_latest_plan(up, direct, tmp_path):
    for word in ("first", "second"):
        up({"word": SecretStr(word)}, create=step_actions.note, delete=step_actions.note)
    direct.destroy()
    assert (tmp_path / "log").read_text().split() == ["first", "second"]


def test_a_step_without_delete_ignores_edits(up):
    up({"word": "first"}, create=step_actions.note)
    assert up({"word": "second"}, create=step_actions.note) == {}


def test_large_secrets_arrive_and_are_hidden_from_the_programs_that_it_runs(up, direct):
    large = secrets.token_hex(200_000)
    up({"word": SecretStr(large)}, create=step_actions.look_around)
    [step] = direct.state.values()
    found = json.loads(step.outputs["stdout"])
    assert found["word"] == large
    assert large not in step.inputs["stdin"]
    assert "METALFLEET_STEP_SECRETS" not in found["environment"]
    assert "PULUMI_CONFIG_PASSPHRASE" not in found["environment"]


def test_a_failure_does_not_quote_a_secret(up):
    with pytest.raises(Failure, match=r"wrong login \[secret\]"):
        up({"word": SecretStr("s3cret-word")}, create=step_actions.fail)


def test_it_is_stopped_at_its_time_limit(up):
    with pytest.raises(Failure, match="step was stopped after 1 s"):
        up({}, timeout=1, create=step_actions.hang)


def test_ctrl_c_kills_it_and_leaves_no_login_on_disk(up, sandbox, tmp_path):
    login, copy = "apiVersion: v1\nusers: [s3cret-login]\n", tmp_path / "log"

    def interrupt():
        eventually(lambda: copy.exists() and copy.read_text() == login)
        command_plugin.cancel()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(Failure, match="exit status -9"):
        up({"word": SecretStr(login)}, create=step_actions.hang_with_a_login)
    assert list((sandbox.folder / "steps/owner/scratch").iterdir()) == []


def test_docker_desktop_is_reached_by_the_published_port(cluster):
    from metalfleet.components.self_managed_rancher.pivot import actions
    from metalfleet.components.self_managed_rancher.pivot.pivot_cluster import PivotCluster
    from metalfleet.kube.client.api import connect
    from metalfleet.kube.client.polling import until
    from metalfleet.kube.objects import SECRET, encode

    port = cluster.api.server.rpartition(":")[2]

    class Bench:
        def run(self, *command):
            assert command == ("docker", "port", "rancher-lb", "6443/tcp")
            return f"0.0.0.0:{port}\n[::]:{port}\n"

    inside = cluster.kubeconfig.read_text().replace(cluster.api.server, "https://container.invalid:6443")
    cluster.api.apply(SECRET.new("rancher-kubeconfig", "default", data={"value": encode(inside)}))
    plan = Plan(name="rancher", namespace="default", published_by="rancher-lb")
    side = PivotCluster("temporary", str(cluster.kubeconfig), None, "owner", 60)
    assert connect(until("a login", 120, lambda: actions._login(plan, Bench(), side))).list(SECRET, "default")
