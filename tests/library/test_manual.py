"""Runs the manual's code. `test_with_pulumi` runs its two programs."""

import inspect
import os
import re
import subprocess
import sys
from types import ModuleType

import pulumi
import pytest

from metalfleet import components
from metalfleet.catalog.sources import Sources
from metalfleet.kube import Cluster
from metalfleet.kube.resources.component import Exported
from metalfleet.stacks.mock_run import run_with_mocks
from metalfleet.stacks.policy import objects_in
from support import library
from support.ocm_fleet import kubeconfig
from support.settings import ROOT

SECRETS = {"metalfleet:bmcPassword": "s3cret-of-the-bmc", "metalfleet:adminPassword": "s3cret-of-the-admin"}


def test_every_constructor_is_wired_as_the_manual_says(tmp_path, monkeypatch):
    library.write(tmp_path)
    monkeypatch.chdir(tmp_path)
    made = []

    def program():
        pulumi.runtime.set_all_config(SECRETS)
        infra, sources = ModuleType("infra"), Sources(fetch=False)
        exec(library.files()["infra.py"], vars(infra))
        infra.label_everything()
        mgmt, edge, one, two = (
            Cluster(name, kubeconfig=name, sources=sources) for name in ("mgmt", "edge", "one", "two")
        )
        rancher = infra.rancher(mgmt, edge, pulumi.Output.from_input("rancher.example.com"))
        manager = infra.self_managed(sources)
        shop = infra.shop(manager)
        hub = infra.hub(
            mgmt,
            pulumi.Output.from_input("https://hub.example.com"),
            pulumi.Output.secret(kubeconfig("edge")),
        )
        made.extend([infra.bare_metal(mgmt), rancher, manager, shop, hub, infra.virtual_rancher(one)])
        made.extend([infra.virtual_machines(two, rancher), infra.apps([edge, shop.cluster], rancher.url)])
        for component in made:
            row = re.search(rf"^\| `{type(component).__name__}` \| (.*)", library.PAGE, re.M)[1]
            listed = re.findall(r"`(\w+)`", row)
            assert all(isinstance(getattr(component, name), pulumi.Output) for name in listed)
            typed = dict(inspect.getmembers_static(type(component), lambda each: isinstance(each, Exported)))
            assert typed.keys() <= {*listed}
            assert component.outputs.keys() <= {each._key for each in typed.values()} | {*listed}

    resources = run_with_mocks(program)
    assert {type(each).__name__ for each in made} == components._PACKAGES.keys()
    sets = [each for each in resources if each.type.endswith(":ObjectSet")]
    for each in sets:
        for obj in objects_in(each.type, each.inputs):
            assert (
                obj["metadata"]["labels"]["example.com/cost-centre"] == f"platform-{each.inputs['cluster']}"
            )
    [bootstrap] = [each for each in resources if each.name == "self-managed-bootstrap"]
    assert "platform-rancher" in bootstrap.inputs["stdin"]
    releases = [
        obj
        for each in resources
        for obj in objects_in(each.type, each.inputs)
        if obj["kind"] == "HelmRelease"
    ]
    assert [
        each["spec"]["values"]["hostname"] for each in releases if each["metadata"]["name"] == "rancher"
    ] == ["rancher.example.com"] * 3
    assert not [secret for secret in SECRETS.values() if secret in repr(resources) + repr(releases)]


def test_its_unit_test_passes(tmp_path):
    library.write(tmp_path)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_infra.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout, result.stdout


TYPED = """
from typing import assert_type
import pulumi
from metalfleet.components import RancherVcluster, RancherVclusterArgs
from metalfleet.kube import Cluster

text = pulumi.Config().require_secret("text")
args = RancherVclusterArgs(hostname=text, bootstrap_password=text, ingress_address=text)
made = RancherVcluster("a", args, cluster=Cluster("b", kubeconfig=text))
assert_type(made.url, pulumi.Output[str | None])
RancherVclusterArgs(hostname="c", bootstrap_password="d", route=text)  # type: ignore[arg-type]
"""


@pytest.mark.long
@pytest.mark.parametrize("plugins", ["pydantic.mypy", ""])
def test_a_users_strict_mypy_passes(tmp_path, plugins):
    library.write(tmp_path)
    (tmp_path / "typed.py").write_text(TYPED)
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nexplicit_package_bases = True\nplugins = {plugins}\n"
    )
    (package := tmp_path / "site/metalfleet").mkdir(parents=True)
    for folder in ("base", "catalog", "components", "kube", "stacks"):
        (package / folder).symlink_to(ROOT / folder)
    command = [sys.executable, "-m", "mypy", *(library.files() if plugins else ["typed.py"])]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"MYPYPATH": "site"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
