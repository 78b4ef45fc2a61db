"""What commands and settings take, and that a mistake's message points the right way."""

import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import trustme
import yaml

from metalfleet.base.model import nearest
from metalfleet.cli.main import main
from metalfleet.stacks.includes.layered import read
from metalfleet.stacks.settings_file import environment_of
from support.settings import ROOT, environment, mistakes

CA = trustme.CA().cert_pem.bytes().decode()


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"metalfleet {version('metalfleet')}\n"


@pytest.mark.parametrize("command", ["check", "config", "render", "graph", "bundle list"])
def test_a_command_takes_a_stacks_name_its_file_or_the_only_stack(command, capsys):
    shutil.copy(ROOT / "examples" / "bare-metal-developer.yaml", "Pulumi.lab.yaml")
    outputs = set()
    for stack in (["lab"], ["Pulumi.lab.yaml"], []):
        assert main([*command.split(), *stack]) == 0
        outputs.add(capsys.readouterr().out)
    assert len(outputs) == 1


def test_bundle_verify_takes_a_name_for_the_stack_and_not_for_the_folder_beside_it(capsys):
    shutil.copy(ROOT / "examples" / "bare-metal-developer.yaml", "Pulumi.lab.yaml")
    Path("lab").mkdir()
    said = [
        (main(["bundle", "verify", each]), capsys.readouterr().err)
        for each in ("lab", "Pulumi.lab.yaml", "./lab")
    ]
    assert said[0] == said[1] != said[2]


def test_promote_takes_a_stacks_file_but_not_one_of_another_project(monkeypatch, capsys):
    asked = []
    monkeypatch.setattr("metalfleet.cli.promote.promote", lambda only, **_: asked.extend(only) or [])
    assert main(["promote", "Pulumi.lab.yaml", "canary"]) == 0
    assert asked == ["lab", "canary"]
    assert main(["promote", "other/Pulumi.lab.yaml"]) == 1
    assert "run this command there" in capsys.readouterr().err


def test_a_word_that_is_no_slip_of_another_gets_the_whole_list():
    assert nearest("firmware", ["image", "name"]) == "use one of: image, name"
    assert nearest("imgae", ["image", "name"]) == "did you mean image?"


def hub(ca):
    return {"ocmFleet": {"hub": {"apiServer": "https://hub.example.com:6443", "ca": ca}}}


def test_a_certificate_may_be_a_path_from_the_file_that_names_it(tmp_path):
    Path("shared").mkdir()
    Path("shared/ca.pem").write_text(CA)
    shared = {**hub("ca.pem"), "registry": {"host": "registry.example.com", "ca": "ca.pem"}}
    shared["ocmFleet"] |= {"spokeDefaults": {"proxyUrl": "https://proxy.example.com", "proxyCa": "ca.pem"}}
    own = {"include": ["shared/base.yaml"], "clusters": {"mgmt": {"kubeconfig": "k"}}}
    for name, config in (("shared/base.yaml", shared), ("Pulumi.dev.yaml", own)):
        Path(name).write_text(
            yaml.safe_dump({"config": {f"metalfleet:{key}": config[key] for key in config}})
        )
    file = tmp_path / "Pulumi.dev.yaml"
    assert tmp_path / "shared/ca.pem" in [*read(file).named_paths()]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        found = environment_of(file)
    assert (
        found.registry.ca == found.components[0].hub.ca == found.components[0].spoke_defaults.proxy_ca == CA
    )
    assert environment(hub("shared/ca.pem"), tmp_path).components == environment(hub(CA)).components


def test_a_path_to_no_certificate_is_a_mistake_that_quotes_nothing(tmp_path):
    key = tmp_path / "key.pem"
    trustme.CA().private_key_pem.write_to_path(key)
    assert "holds a private key" in mistakes(hub(str(key)))[0]
    for value in ("hunter2" * 100, "/dev/zero", "~nobody-at-all/hunter2"):
        [said] = mistakes(hub(value))
        assert "nor the path of a PEM file" in said
        assert "hunter2" not in said


@pytest.mark.parametrize(
    ("hostname", "spoke", "is_refused"),
    [
        ("rancher.localhost", {}, True),
        ("rancher.localhost", {"server": "https://192.0.2.9"}, False),
        ("rancher.example.com", {}, False),
    ],
)
def test_a_guest_that_is_reached_by_loopback_cannot_be_a_spoke(hostname, spoke, is_refused):
    pools = [{"name": "all", "image": "default/ubuntu", "network": "default/lan", "sshUser": "ubuntu"}]
    config = {
        "clusters": {name: {"kubeconfig": name} for name in ("mgmt", "harvester")},
        "rancherVcluster": {"name": "rancher", "cluster": "harvester", "hostname": hostname, "bootstrapPassword": "long-enough-password", "splitDns": True},
        "harvesterMcm": {"cluster": "harvester", "manager": "rancher", "guests": [{"name": "shop", "kubernetesVersion": "v1.35.7+rke2r1", "pools": pools}]},
        "ocmFleet": {**hub(CA)["ocmFleet"], "cluster": "mgmt", "spokes": [{"name": "shop", "cluster": "shop", **spoke}]},
    }  # fmt: skip
    assert ["give Rancher a routable hostname" in each for each in mistakes(config)] == [True] * is_refused
