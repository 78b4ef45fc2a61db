"""What a user does with the wheel alone: start a project, and embed the API."""

import shlex
import subprocess

import pytest

from metalfleet.automation.project import examples, init
from metalfleet.base.errors import Failure
from metalfleet.catalog.programs import KUBERNETES_PROVIDER
from metalfleet.cli.main import main
from metalfleet.components.bare_metal.kinds import OUR_IRONIC
from metalfleet.kube.objects import dig
from metalfleet.stacks.environment import Environment
from support import installing
from support.settings import ROOT


def run(*command, sandbox, venv, cwd, stdin="", **variables):
    env = sandbox.environment() | variables
    # This checkout's environment must not answer for the wheel's.
    env["PATH"] = ":".join(
        [str(venv / "bin"), *(each for each in env["PATH"].split(":") if str(ROOT) not in each)]
    )
    return subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True)


@pytest.mark.parametrize("example", examples())
def test_every_example_starts_a_project_that_needs_nothing_outside_it(example, tmp_path):
    init(tmp_path, example, "prod")
    assert Environment.from_file(tmp_path / "Pulumi.prod.yaml").components


def test_a_new_project_pins_what_the_lock_file_has(tmp_path):
    init(tmp_path, "bare-metal-production", "prod")
    pins = [line for line in (tmp_path / "requirements.txt").read_text().splitlines() if line[0] not in "#."]
    assert pins == installing.locked("--no-dev").splitlines(), "run `make examples/pins.txt`"


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "__main__.py").write_text("mine")
    with pytest.raises(Failure, match=r"has __main__\.py already"):
        init(tmp_path, "bare-metal-production", "prod")
    assert [file.name for file in tmp_path.iterdir()] == ["__main__.py"]


def test_a_misspelt_example_gets_the_nearest(tmp_path, capsys):
    assert main(["init", str(tmp_path), "--example=bare-metal-productoin"]) == 1
    assert "did you mean bare-metal-production?" in capsys.readouterr().err


def test_a_new_project_installs_from_its_own_requirements_and_previews(
    installed_wheel, sandbox, cluster, tmp_path
):
    started = run("metalfleet", "init", "fleet", sandbox=sandbox, venv=installed_wheel, cwd=tmp_path)
    assert started.returncode == 0, started.stderr
    project = tmp_path / "fleet"
    (project / ".venv").symlink_to(installing.install_requirements(project))
    frozen = run("python", "-m", "pip", "freeze", sandbox=sandbox, venv=project / ".venv", cwd=project).stdout
    assert f"pulumi_kubernetes=={KUBERNETES_PROVIDER.version[1:]}\n" in frozen
    file = project / "Pulumi.prod.yaml"
    text = file.read_text().replace("mgmt-1", cluster.name)
    text = text.replace("~/.kube/config", str(cluster.kubeconfig)).replace("context: mgmt", "")
    file.write_text(f"{text}  metalfleet:bundle: {sandbox.bundle}\n")

    there = {"sandbox": sandbox, "venv": project / ".venv", "cwd": project}
    for line in started.stdout.splitlines():
        if line.strip().startswith(("pulumi stack", "pulumi config")):
            result = run(*shlex.split(line), stdin="typed-in", **there)
            assert result.returncode == 0, result.stderr
    review = run("metalfleet", "review", **there)
    assert review.returncode == 3, review.stderr
    assert "`rack1-n05`: its root disk is overwritten" in review.stdout


@pytest.mark.long
def test_the_waves_example_halts_at_an_unhealthy_wave(
    installed_wheel, sandbox, cluster, start_cluster, tmp_path
):
    sites = {"oslo": cluster, "bergen": start_cluster()}
    for number, name in enumerate(("oslo", "bergen", "narvik")):
        if name in sites:
            (tmp_path / f"{name}.kubeconfig").write_text(sites[name].kubeconfig.read_text())
        address = f"redfish-virtualmedia://{name}.example.com/redfish/v1/Systems/1"
        (tmp_path / f"{name}.csv").write_text(
            f"name,bootMACAddress,bmc.address\n{name},52:54:00:00:00:0{number},{address}\n"
        )
    [script] = installed_wheel.glob("lib/*/site-packages/metalfleet/examples/edge_waves.py")

    def roll(version, *waves):
        command = [
            "python",
            script,
            tmp_path,
            f"--ironic={version}",
            f"--bundle={sandbox.bundle}",
            "--waves",
            *waves,
        ]
        return run(
            *command, sandbox=sandbox, venv=installed_wheel, cwd=tmp_path.parent, BMC_PASSWORD="edge-pw"
        )

    def version(name):
        return dig(sites[name].api.get(OUR_IRONIC), "spec", "version")

    first = roll("37.0", "oslo,bergen")
    assert first.stdout.splitlines() == ["wave 1, oslo: healthy", "wave 1, bergen: healthy"], first.stderr
    # Narvik has no kubeconfig, so it fails beside Oslo, which goes on.
    second = roll("38.0", "narvik,oslo", "bergen")
    assert second.returncode == 1
    assert second.stdout.splitlines()[-2:] == [
        "wave 1, oslo: healthy",
        "halted after wave 1; not touched: bergen",
    ]
    assert (version("oslo"), version("bergen")) == ("38.0", "37.0")
    assert "edge-pw" not in first.stderr + second.stderr + second.stdout
