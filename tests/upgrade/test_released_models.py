"""Settings files and a bundle that the release wrote."""

import io
import json
import pickle
from collections import OrderedDict
from dataclasses import replace

import pytest
from pydantic import SecretStr

from metalfleet.components.common.metal3 import HOST
from metalfleet.stacks import settings_file
from metalfleet.stacks.environment import Environment
from support import air_gap, examples
from support.bare_metal import IMAGED, fleet, host

FREEZE = """
import pickle, sys
from pathlib import Path
from metalfleet.stacks import stored
from metalfleet.stacks.environment import Environment

for name, config in pickle.loads(Path(sys.argv[1], "configs").read_bytes()).items():
    environment = Environment.from_config(config, Path("examples").absolute())
    stored.write(Path(sys.argv[1], name), sys.argv[2], stored.freeze(environment))
"""
BRING_UP_FROM_MODELS = """
import json, sys
from pathlib import Path
from metalfleet.automation import ClusterArgs, Environment, Stack, component
from metalfleet.components import BareMetalOperatorArgs
from metalfleet.stacks.environment import RegistryArgs

given = json.load(sys.stdin)
cluster = given["bareMetal"].pop("cluster")
environment = Environment(
    [component(BareMetalOperatorArgs(**given["bareMetal"]), cluster=cluster)],
    clusters={cluster: ClusterArgs(kubeconfig=sys.argv[2])},
    base=Path.cwd(),
    bundle=given["bundle"],
    bundle_url=given["bundleUrl"],
    registry=RegistryArgs(**given["registry"]),
    air_gapped=True,
    inside=given["inside"],
)
Stack.from_environment(sys.argv[1], environment).up()
"""


def test_the_models_of_every_example_mean_what_its_file_does(release, tmp_path):
    folder, key = release.source / "examples", settings_file.new_key()
    configs = {file.stem: examples.decrypted(file) for file in folder.glob("*.yaml")}
    assert len(configs) == 21
    (tmp_path / "noted.csv").write_text(
        "name,bmc,mac,price\nn1,redfish-virtualmedia://bmc,52:54:00:00:00:01,9\n"
    )
    metal = fleet(hostDefaults=IMAGED, hostOverrides={"n1": {"image": None}}, hosts=tmp_path / "noted.csv")
    configs["noted"] = {
        "metalfleet:clusters": {"mgmt": {"kubeconfig": "mgmt.kubeconfig"}},
        "metalfleet:bareMetal": metal | {"certManager": {"values": {"a": OrderedDict(b=SecretStr("c"))}}},
    }
    (tmp_path / "configs").write_bytes(pickle.dumps(configs))
    release.run("python", "-c", FREEZE, tmp_path, key, cwd=release.source)
    for name, config in configs.items():
        opened = replace(settings_file.read(tmp_path / name, key), base=folder)
        assert opened == Environment.from_config(config, folder), name


@pytest.fixture
def config(stack, release, tmp_path):
    """That of an air-gapped site. The release makes its bundle, and today's code verifies and loads that."""
    config = {**air_gap.mirror(), "bareMetal": fleet(host("new"), host("in-use", state="running"))}
    file, folder = air_gap.stack_file(tmp_path, config), f"--folder={stack.folder / 'bundle'}"
    with air_gap.Web() as web, air_gap.registry() as images, air_gap.machine(tmp_path / "cache") as patch:
        air_gap.stock(web, images, file, tmp_path / "scratch")
        route = f"--files-from={web.url}", f"--images-from={images}"
        release.run("metalfleet", "bundle", "create", file, folder, *route)
        assert air_gap.command("bundle", "verify", file, folder) == 0
        with air_gap.registry() as behind, air_gap.guarded(behind) as site:
            file = air_gap.stack_file(tmp_path, {**config, **air_gap.mirror(site.host)})
            patch.setattr("sys.stdin", io.StringIO(air_gap.PASSWORD))
            assert air_gap.command("bundle", "load", file, folder, "--username", air_gap.USER) == 0
    return config


def test_a_stack_from_models_goes_on_with_its_settings_file_and_its_bundle(stack, config, release, sandbox):
    cluster = stack.start_clusters("mgmt")["mgmt"]
    release.run(
        *("python", "-c", BRING_UP_FROM_MODELS, stack.stack, cluster.kubeconfig),
        input=json.dumps(config, default=SecretStr.get_secret_value),
        cwd=stack.folder,
        env=sandbox.environment(),
    )
    stack.hand_over()
    settings = settings_file.location(stack.folder, stack.stack)
    written = settings.read_bytes()

    # With a registry's login, the release took the manifests' labels off the operators' namespaces.
    stack.check_refresh(
        but=[f"Namespace {each}-operator-system" for each in ("baremetal", "ironic-standalone")]
    )
    stack.check_up()
    stack.check_refresh()
    stack.check_second_up()
    assert settings.read_bytes() == written
    stack.check_destroy()
    assert cluster.api.list(HOST) == []
    assert (cluster.events("new"), cluster.events("in-use")) == (["inspected"], [])
