"""One stack on the real engine, from its first `up` to `destroy`. The tests run in this order."""

import json
import re
import subprocess
import threading

import pytest

from metalfleet.automation import (
    CancelledError,
    Level,
    LockedError,
    RefusedError,
    RunFailedError,
    StoppedError,
    markdown,
)
from metalfleet.cli.main import main
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.client.polling import Pending, until
from metalfleet.kube.objects import DEPLOYMENT, dig, label
from support.bare_metal import IMAGED, PASSWORD, fleet, host
from support.project import write_stack_file
from support.reviews import assert_found
from support.settings import on

A, B = host("a", labels={"rack": "r1"}), host("b", onRemove="deprovision", **IMAGED)
C = host("c")
OTHER = {"name": "manager", "image": "example.com/by-hand"}
CERT_MANAGER = DEPLOYMENT.ref("cert-manager", "cert-manager")


@pytest.fixture(scope="module")
def stack(new_stack, sandbox, cluster):
    return new_stack({**on(sandbox, mgmt=cluster), "bareMetal": fleet(A, B)})


@pytest.fixture
def configure(stack, sandbox, cluster):
    return lambda *hosts: write_stack_file(
        stack.file, {**on(sandbox, mgmt=cluster), "bareMetal": fleet(*hosts)}
    )


def live(cluster, name):
    return cluster.api.get(HOST.ref(name, "metal3"))


def test_up_stops_at_a_level_before_anything_exists_and_goes_on_once_reviewed(stack, cluster):
    with pytest.raises(StoppedError) as stopped:
        stack.up(stop_at=Level.DISRUPTIVE)
    assert {each.subject for each in stopped.value.consequences} == {"a", "b"}
    assert cluster.api.get(CERT_MANAGER) is None

    events = []
    result = stack.up(reviewed=stopped.value.review, on_event=events.append)
    assert result.outputs["bare-metal"]["hosts"] == 2
    assert list(result.steps) == ["create"]
    of_hosts = [each.kind for each in events if (each.operation, each.resource) == ("up", "bare-metal-hosts")]
    assert of_hosts == ["started", "finished"]
    assert PASSWORD not in f"{events}{result}{markdown(result.review)}"


def test_status_shows_hand_edits_and_a_refreshing_up_repairs_them(stack, cluster, in_sandbox, capsys):
    assert main(["status", str(stack.file)]) == 0
    assert "1 available, 1 provisioned" in capsys.readouterr().out
    cluster.api.patch(HOST.ref("a", "metal3"), {"metadata": {"labels": {"rack": "r9"}}}, manager="kubectl")
    cluster.api.patch(
        CERT_MANAGER, {"spec": {"template": {"spec": {"containers": [OTHER]}}}}, manager="kubectl"
    )

    main(["status", str(stack.file), "--json"])
    drift = {
        key: where
        for row in json.loads(capsys.readouterr().out)["rows"]
        for key, where in row["drift"].items()
    }
    assert drift.keys() == {"a", str(CERT_MANAGER)}
    assert drift["a"].endswith("differs at metadata.labels.rack")
    assert label(live(cluster, "a"), "rack") == "r9"

    assert stack.refresh().drift == drift
    with pytest.raises(StoppedError) as stopped:
        stack.up(refresh=True)
    assert [each.effect for each in stopped.value.consequences] == [
        "is upgraded to undo hand edits, which may restart it"
    ]
    assert "undoes a hand edit" in markdown(stack.up(refresh=True, reviewed=stopped.value.review).review)
    assert label(live(cluster, "a"), "rack") == "r1"
    status = stack.status()
    assert (status.healthy, status.drifted) == (True, False)


def test_a_failure_is_printed_once_and_status_gives_it(stack, cluster, configure, in_sandbox, capsys):
    configure(A, B, host("broken"))
    cluster.set_fault("BareMetalHost/broken", "no route to host")
    assert main(["up", str(stack.file), "--stop-at=destructive"]) == 1
    said = capsys.readouterr().err
    assert said.count("1 of 1 failed in bare-metal-hosts") == 1
    assert re.search(rf"^{stack.name}: bare-metal \(\d+s\): failed while waiting for hosts: 1 \w", said, re.M)
    assert not re.search(r"Failure|metalfleet: |activity|\x1b", said)
    assert f"run `metalfleet up {stack.file} --stop-at destructive` again" in said.splitlines()[-1]

    assert main(["status", str(stack.file)]) == 4
    verdict = capsys.readouterr().out.partition("The last `up` failed")[2]
    assert "1 of 1 failed in bare-metal-hosts" in verdict
    assert PASSWORD not in said + verdict
    configure(A, B)
    cluster.set_fault("BareMetalHost/broken", None)
    stack.up(stop_at=Level.REFUSED)


def test_consequences_that_were_not_reviewed_halt_the_command(stack, cluster, configure, in_sandbox, capsys):
    configure(A | {"cleaning": True}, B)
    assert main(["up", str(stack.file), "--reviewed=none"]) == 4
    assert "not those that were reviewed" in capsys.readouterr().err
    assert dig(live(cluster, "a"), "spec", "automatedCleaningMode") == "disabled"


def test_a_consequence_that_arises_after_the_preview_is_stopped_too(stack, cluster, configure):
    def edit_meanwhile(event):
        # The preview has read its configuration by the time it reports a step.
        if event.operation == "preview":
            configure(A | {"cleaning": True}, B)

    configure(A | {"description": "harmless"}, B)
    with pytest.raises(RunFailedError, match="this run stops at disruptive"):
        stack.up(reviewed="none", on_event=edit_meanwhile)
    assert dig(live(cluster, "a"), "spec", "automatedCleaningMode") == "disabled"


def test_a_refusal_that_only_the_cluster_knows_holds_before_anything_is_deleted(stack, sandbox, cluster):
    consumer = {"kind": "Metal3Machine", "name": "worker", "namespace": "metal3"}
    cluster.api.patch(HOST.ref("a", "metal3"), {"spec": {"consumerRef": consumer}}, manager="capm3")
    write_stack_file(stack.file, {**on(sandbox, mgmt=cluster), "bareMetal": fleet(removingHosts=2)})
    before = stack._runner.state()["deployment"]["resources"]
    for operation in (stack.up, stack.destroy):
        with pytest.raises(RefusedError) as refused:
            operation()
        assert_found(refused.value.review, Level.REFUSED, "is in use by", "a")
        assert_found(refused.value.review, Level.DESTRUCTIVE, "deprovisioned", "b")
    assert stack._runner.state()["deployment"]["resources"] == before
    assert "powered off" not in cluster.events("b")
    cluster.api.patch(HOST.ref("a", "metal3"), {"spec": {"consumerRef": None}}, manager="capm3")


def test_a_run_can_be_cancelled_and_leaves_no_lock(stack, cluster, configure, monkeypatch):
    monkeypatch.setattr("metalfleet.automation.supervisor.GRACE", 2)
    configure(A, B, C)
    cluster.set_fault("BareMetalHost/c", "stall")
    cancel = threading.Event()

    def on_event(event):
        if (event.operation, event.resource) == ("up", "bare-metal-hosts"):
            until("host c", 120, lambda: live(cluster, "c") or pending())
            cancel.set()

    with pytest.raises(CancelledError):
        stack.up(stop_at=Level.REFUSED, on_event=on_event, cancel=cancel)
    status = stack.status()
    assert not status.healthy
    assert "has not finished" in status.as_json()
    assert (status.last_up.state, status.last_up.error) == ("failed", "it was cancelled")


def pending():
    raise Pending("not yet")


def test_recover_refuses_while_the_run_lives_and_clears_up_once_it_is_killed(
    stack, sandbox, cluster, configure
):
    configure(A, B, C, host("d"))
    command = ["pulumi", "up", "--yes", "--skip-preview", "--stack", stack.name]
    with subprocess.Popen(
        command, cwd=stack.project, env=sandbox.environment(), stdout=subprocess.DEVNULL
    ) as run:
        try:
            until("host d", 120, lambda: live(cluster, "d") or pending())
            with pytest.raises(LockedError, match=f"still alive as process {run.pid}"):
                stack.recover(force=True)
            assert stack.status().last_up.state == "under way"
        finally:
            run.kill()
    with pytest.raises(LockedError, match="metalfleet recover"):
        stack.refresh()
    done = stack.recover()
    assert "cleared the lock" in done
    assert "cleared the pending operation: updating bare-metal-hosts" in done
    assert any("outlived" in line for line in done)
    cluster.set_fault("BareMetalHost/c", None)


def test_destroy_stops_at_a_level_and_finishes_after_an_unrecorded_uninstall(stack, sandbox, cluster):
    with pytest.raises(StoppedError):
        stack.destroy(stop_at=Level.DESTRUCTIVE)
    # What a kill leaves between Helm's uninstall and Pulumi's note of it.
    state = stack._runner.state(secrets=False)
    [receipt] = [each["urn"] for each in state["deployment"]["resources"] if each["type"].endswith("Receipt")]
    stack._runner.command("destroy", "--yes", "--skip-preview", "--target-dependents", f"--target={receipt}")
    assert "powered off" in cluster.events("b")
    helm = [
        "helm",
        "uninstall",
        "cert-manager",
        "--namespace=cert-manager",
        f"--kubeconfig={cluster.kubeconfig}",
    ]
    subprocess.run(helm, env=sandbox.environment(), check=True, capture_output=True)

    assert stack.recover() == [
        "forgot the Helm release mgmt/cert-manager/cert-manager, whose uninstall had finished"
    ]
    assert list(stack.destroy().steps) == ["delete"]
    assert stack.status().rows == ()
