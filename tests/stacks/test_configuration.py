"""Where a stack's settings come from, and what happens when they are lost."""

import json

import pytest
import yaml
from pydantic import SecretStr

from metalfleet.automation import ClusterArgs, Environment, Level, Stack, compare, component
from metalfleet.cli.main import main
from metalfleet.components import BareMetalOperatorArgs
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.objects import encode
from metalfleet.stacks import stack_file
from support.bare_metal import PASSWORD, fleet, host
from support.direct import DirectStack
from support.reviews import MGMT, Repository, assert_found
from support.settings import on

PROJECT = """
name: acme
runtime: python
stackConfigDir: stacks
config:
  metalfleet:whole: {value: {project: 1}}
  metalfleet:only: {value: {mac: 52:54:00:12:34:56, word: on, numbers: [0o17, 0b11, 017, 09, 0X1f, 1_0, 0x_]}}
  metalfleet:list: [a, b]
  metalfleet:config:oldStyle: text
  metalfleet:empty: {value: {project: 1}}
  metalfleet:deep.kept: project
  metalfleet:deep.made.flag: "true"
  metalfleet:deep.count: "12"
  metalfleet:deep.serial: "012"
  metalfleet:deep.items[0]: {value: {a: 1}}
  'metalfleet:deep["a.b"]': dotted
  bare: {default: {a: 1}}
  acme:typed: {type: string, default: project}
  overridden: project
"""
OWN = """
config:
  metalfleet:whole: {stack: 2}
  metalfleet:empty:
  metalfleet:deep: {kept: stack}
  metalfleet:asText: '{"a": [1]}'
  metalfleet:notJson: "[prod] a"
  overridden: stack
"""
REPORTING = "import os, pathlib; pathlib.Path('passed.json').write_text(os.environ['PULUMI_CONFIG'])"


def test_the_configuration_that_is_read_is_the_one_that_pulumi_passes(new_project):
    project = new_project(program=REPORTING)
    (project.folder / "Pulumi.yaml").write_text(PROJECT)
    (file := project.folder / "stacks" / project.file.name).parent.mkdir()
    project.file.unlink()
    project.run("stack", "init")
    file.write_text(file.read_text() + OWN)
    project.preview()
    passed = json.loads((project.folder / "passed.json").read_text())
    assert stack_file.read(file)["config"] == {
        key: json.loads(value) if value.startswith(("{", '["')) else value or None
        for key, value in passed.items()
    }
    assert Stack.from_file(file).file == file


def write_project(folder, **config):
    values = {f"metalfleet:{key}": {"value": value} for key, value in config.items()}
    plain = json.loads(json.dumps(values, default=SecretStr.get_secret_value))
    (folder / "Pulumi.yaml").write_text(
        yaml.safe_dump({"name": "metalfleet", "runtime": "python", "config": plain})
    )


def test_every_command_sees_what_the_project_file_declares(tmp_path, capsys):
    repository, machine = Repository(tmp_path), host("db")
    write_project(tmp_path, bareMetal=fleet(machine))
    repository.commit({})
    write_project(tmp_path, bareMetal=fleet(machine | {"cleaning": True}))
    assert_found(compare(repository.file, "HEAD"), Level.DESTRUCTIVE, "wiped", "db")
    for command, expected in (
        ("check", "no mistakes in bare-metal"),
        ("graph", "1 host"),
        ("render", "name: db"),
    ):
        assert main([command, str(repository.file)]) == 0
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("project", "own", "expected"),
    [
        ("name: acme", "bareMetal: {}", "acme:bareMetal: unknown key; did you mean metalfleet:bareMetal?"),
        ("config: {bareMetal: {mode: existing}}", "a: b", "a map belongs under `value:`"),
        ("config: {bareMetal: {value: {a: {secure: x}}}}", "a: b", "only in a stack's own file"),
        ("config: {bundle.x: 1}", "bundle: b", "this path does not fit"),
        ("[]", "a: b", "is not a project's file"),
        ("name: metalfleet", "bundle: a, metalfleet:bundle: b", "twice, in two spellings"),
        ("name: metalfleet", "team:note: a", "run `pulumi destroy`"),
        ("name: metalfleet", "a: !!int abc", "line 1: not valid YAML: this value does not fit its tag"),
        ("name: metalfleet", "a: !!bool maybe", "does not fit its tag"),
        ("name: metalfleet", "a: !!timestamp abc", "does not fit its tag"),
        ("name: metalfleet", "a: !!set {b}", "does not fit its tag"),
        ("name: metalfleet", "a: {{ template }}", "a key must be text"),
        ("name: metalfleet", f"a: {'9' * 5000}", "this number is too large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_either_file_is_named(tmp_path, capsys, project, own, expected):
    (tmp_path / "Pulumi.yaml").write_text(project)
    (tmp_path / "Pulumi.prod.yaml").write_text(f"config: {{{own}}}")
    assert main(["check", str(tmp_path / "Pulumi.prod.yaml")]) == 1
    assert expected in capsys.readouterr().err


def test_a_revision_may_drop_its_last_component_but_not_all_its_settings(tmp_path):
    repository = Repository(tmp_path)
    repository.commit({"bareMetal": fleet(host())})
    repository.write({})
    assert compare(repository.file, "HEAD").at_least(Level.REFUSED) == []
    repository.file.write_text("config: {}")
    assert_found(compare(repository.file, "HEAD"), Level.REFUSED, "pulumi destroy")


def test_check_names_each_secret_that_is_in_clear_and_the_command(tmp_path, capsys):
    repository = Repository(tmp_path)
    metal = fleet(
        host(bmc={"password": "admin"}), host("admin"), ironic={"username": "u", "password": "hunter2"}
    )
    registry = {"host": "registry.example.com", "username": "u", "password": "hunter2"}
    inline = {**MGMT["clusters"], "edge": {"kubeconfig": "token: hunter2\n"}}
    repository.write({"bareMetal": metal, "registry": registry, "clusters": inline})
    assert main(["check", str(repository.file)]) == 0
    said = capsys.readouterr().err
    assert [line.split(": ")[1] for line in said.splitlines()] == [
        "bareMetal.hosts[0].bmc.password",
        "bareMetal.ironic.password",
        "clusters.edge.kubeconfig",
        "registry.password",
    ]
    assert "`pulumi config set --secret --path 'metalfleet:bareMetal.hosts[0].bmc.password'`" in said
    assert "hunter2" not in said


@pytest.fixture(scope="module")
def metal3(sandbox, cluster):
    DirectStack(sandbox).up({**on(sandbox, mgmt=cluster), "bareMetal": fleet()})
    return on(sandbox, mgmt=cluster)


def test_a_lost_stack_file_removes_nothing(new_project, metal3, sandbox, cluster, monkeypatch, capsys):
    project = new_project()
    metal = fleet(host(bmc={"password": "hunter2"}), mode="existing", namespace="lost")
    said = project.up({**metal3, "bareMetal": metal, "team:note": "[prod] team a"})
    assert "--path 'metalfleet:bareMetal.hosts[0].bmc.password'" in said
    for key, value in sandbox.environment().items():
        monkeypatch.setenv(key, value)

    assert "is no longer managed" in project.preview(metal3)  # The last component is removed on purpose.
    assert "`pulumi destroy`" in project.up({}, "--continue-on-error", fails=True)
    project.file.write_text(project.file.read_text().splitlines()[-1])  # Only the salt is left.
    assert main(["up", str(project.file), "--stop-at=refused"]) == 4
    assert "`pulumi destroy`" in capsys.readouterr().err
    project.file.unlink()
    assert main(["up", str(project.file)]) == 1
    assert "`pulumi destroy`" in capsys.readouterr().err
    assert "`pulumi destroy`" in project.up(fails=True)
    assert len(cluster.api.list(HOST, "lost")) == 1

    write_project(
        project.folder, **metal3, bareMetal=fleet(mode="existing", namespace="lost", removingHosts=1)
    )
    project.up({"bareMetal": metal})
    project.file.unlink()
    assert "has lost its `config:`, which held metalfleet:bareMetal" in project.up(fails=True)
    assert len(cluster.api.list(HOST, "lost")) == 1
    project.destroy()
    assert cluster.api.list(HOST, "lost") == []


def test_models_put_no_password_into_the_backend_however_it_was_given(metal3, sandbox, cluster, tmp_path):
    settings = fleet(host(bmc={"password": PASSWORD}), mode="existing", namespace="models")
    metal = BareMetalOperatorArgs.model_validate({key: settings[key] for key in settings if key != "cluster"})
    clusters = {"mgmt": ClusterArgs(kubeconfig=str(cluster.kubeconfig))}
    environment = Environment([component(metal)], clusters, metal3["bundle"], tmp_path)
    Stack.from_environment("models", environment, env=sandbox.environment()).up(stop_at=Level.REFUSED)
    files = [*(sandbox.folder / "state").rglob("*models*"), *tmp_path.iterdir()]
    assert any(file.name.endswith("history.json") for file in files)
    for file in (file for file in files if file.is_file()):
        assert PASSWORD not in file.read_text()
        assert encode(PASSWORD) not in file.read_text()
