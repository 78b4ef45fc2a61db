"""`kube.Step` under the real engine: updates, Pulumi's flags, and the environment that it runs in."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pulumi
import pytest
import yaml

from metalfleet.base.errors import Failure
from metalfleet.components import SelfManagedRancher
from metalfleet.kube.resources.launcher import interpreter_for
from metalfleet.stacks.mock_run import run_with_mocks
from support.self_managed_rancher import config
from support.settings import ROOT, environment

PROGRAM = """
import pulumi
from metalfleet.kube import Guard
from metalfleet.kube import Step
from metalfleet.kube.resources import launcher
from metalfleet.kube.resources import flags
from support import step_actions

given = pulumi.Config("metalfleet")
if given.get("blind"):
    # As an inline program, which cannot see the command line.
    flags.running_engine = lambda: None
if given.get("later"):
    # As a later release might.
    usual = launcher.interpreter
    launcher.interpreter = lambda: ["env", "LATER=1", *usual()]

parent = pulumi.ComponentResource("test:index:Parent", "parent")
plan = step_actions.Plan(log="log", word=given.get("later") or "first", chatter=100)
shapes = {
    "both": {"create": step_actions.make, "delete": step_actions.unmake},
    "create": {"create": step_actions.make},
    "delete": {"delete": step_actions.unmake},
}
for name, actions in shapes.items():
    step = Step(name, plan, owner=name, timeout=120, parent=parent, **actions)
    if "create" in actions:
        pulumi.export(name, step.secret("key"))
Guard("other", step_actions.RefusesRemoval, step_actions.Flag(flag="in-use"), parent=parent)
"""


def test_no_update_or_flag_repeats_a_step_or_loses_its_result(new_project, sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    project = new_project(program=PROGRAM)
    folder, variables = project.folder, sandbox.environment()
    # The environment has another name, and is not activated.
    (folder / ".venv").rename(folder / "my venv")
    settings = folder / "Pulumi.yaml"
    settings.write_text(settings.read_text().replace(".venv", "my venv"))
    path = [each for each in variables["PATH"].split(os.pathsep) if not Path(each, "metalfleet").exists()]
    project.sandbox = SimpleNamespace(environment=lambda: variables | {"PATH": os.pathsep.join(path)})

    def log():
        return (folder / "log").read_text().split()

    project.up()
    results = project.outputs()
    project.up({"later": "second"})
    assert project.outputs() == results

    assert "a step cannot be replaced" in project.preview(None, "--replace", "**::both", fails=True)
    everything = ["--replace", "**:Command::*", "--continue-on-error"]
    shown = project.up({"later": "second", "blind": "yes"}, *everything, fails=True)
    assert [name for name in ("both", "create", "delete") if f"refused: {name}: a step" not in shown] == []
    state = json.loads(project.state())
    steps = [each for each in state["deployment"]["resources"] if each["type"] == "command:local:Command"]
    assert [each.get("delete") for each in steps] == [None] * 3
    assert not [each for each in steps if str(folder) in str(each) or sys.prefix in str(each)]

    # The first release let a replacement through, and could leave the old copy waiting to be deleted.
    [both] = [each for each in steps if each["urn"].endswith("::both")]
    state["deployment"]["resources"].append(both | {"id": "old", "delete": True})
    (tmp_path / "state").write_text(json.dumps(state))
    project.run("stack", "import", "--file", str(tmp_path / "state"))
    assert "deleted original" in project.up({"later": "second"})
    assert (project.outputs(), log()) == (results, ["made", "made"])

    (folder / "in-use").touch()
    assert "the other: is in use" in project.destroy("--continue-on-error", fails=True)
    assert log() == ["made", "made"]
    (folder / "in-use").unlink()
    project.destroy()
    assert log() == ["made", "made", "unmade", "unmade"]


@pytest.mark.parametrize(
    ("options", "program", "scripts", "place"),
    [
        ({"virtualenv": ".venv"}, ".", "project/.venv/bin", ".venv/bin"),
        ({"virtualenv": "venv"}, "src", "project/venv/bin", "../venv/bin"),
        ({"virtualenv": "../shared"}, ".", "shared/bin", "../shared/bin"),
        ({"virtualenv": "it's $HOME \\here"}, ".", "project/it's $HOME \\here/bin", None),
        ({"toolchain": "uv"}, ".", ".venv/bin", "../.venv/bin"),
        ({"toolchain": "poetry"}, ".", "project/.venv/bin", ".venv/bin"),
        ({}, ".", "project/env/bin", "env/bin"),
    ],
)
def test_a_step_runs_the_command_of_the_programs_environment(tmp_path, options, program, scripts, place):
    folder, command = tmp_path / "project" / program, tmp_path / scripts / "metalfleet"
    for each in (folder, command.parent):
        each.mkdir(parents=True, exist_ok=True)
    runtime = {"runtime": {"name": "python", "options": options}}
    (tmp_path / "project/Pulumi.yaml").write_text(yaml.safe_dump(runtime))
    command.write_text('#!/bin/sh\necho found "$@"\n')
    command.chmod(0o755)
    found = interpreter_for(folder, command.parent)
    assert subprocess.check_output([*found, "an action"], cwd=folder) == b"found step an action\n"
    assert str(tmp_path) not in str(found)
    assert place is None or found[-1] == f"PATH={place}:${{PATH}} metalfleet step"


def test_an_environment_outside_the_project_is_poetrys_or_on_the_path(tmp_path, monkeypatch):
    file, elsewhere = tmp_path / "Pulumi.yaml", Path(sys.executable).parent
    file.write_text("runtime: {name: python, options: {toolchain: poetry}}")
    assert interpreter_for(tmp_path, elsewhere) == ["poetry", "run", "metalfleet", "step"]
    file.write_text("runtime: python")
    monkeypatch.setenv("PATH", str(elsewhere))
    assert interpreter_for(tmp_path, elsewhere)[0] == "env"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Failure, match=r"`runtime\.options\.virtualenv`, or activate"):
        interpreter_for(tmp_path, elsewhere)


@pytest.mark.parametrize("option", ["protect", "retain_on_delete"])
def test_the_callers_options_reach_every_resource(option):
    [args] = environment(config(deletionProtection=False)).of_key("selfManagedRancher")

    def program():
        SelfManagedRancher("ours", args, opts=pulumi.ResourceOptions(**{option: True}))

    ours = [each for each in run_with_mocks(program) if "SelfManagedRancher$" in each.urn and each.inputs]
    assert {"ours-teardown", "ours-machines", "ours-return", "ours-removal"} <= {each.name for each in ours}
    # A rotation revokes the old token by deleting its resource, so that one goes only with the cluster.
    [token] = [each for each in ours if not getattr(each, option)]
    assert token.name == "ours-token-0"
    assert token.deleted_with.endswith("::ours-bootstrap")
