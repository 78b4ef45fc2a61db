"""Settings files and a bundle that the release wrote."""

import io
import json
from dataclasses import replace

import pytest
from pydantic import SecretStr

from metalfleet.components.common.metal3 import HOST
from metalfleet.stacks import released_classes, settings_file
from metalfleet.stacks.environment import Environment
from metalfleet.stacks.rendering import render
from support import air_gap
from support.bare_metal import fleet, host

FREEZE_THE_EXAMPLES = """
import sys
from pathlib import Path
from metalfleet.stacks import stored
from metalfleet.stacks.environment import Environment

stored.Sealed = type("Nothing", (), {})  # An example's secrets are placeholders.
for file in Path("examples").glob("*.yaml"):
    stored.write(Path(sys.argv[1], file.stem), sys.argv[2], stored.freeze(Environment.from_file(file)))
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


def test_the_models_of_every_example_mean_what_its_file_does(release, tmp_path, monkeypatch):
    # Only this test's files hold placeholders.
    monkeypatch.setitem(
        released_classes._CLASSES, "components.common.fields:Sealed", "components.common.fields:Ciphertext"
    )
    key = settings_file.new_key()
    release.run("python", "-c", FREEZE_THE_EXAMPLES, tmp_path, key, cwd=release.source)
    files = sorted(release.source.glob("examples/*.yaml"))
    assert len(files) == 21
    for file in files:
        opened = replace(settings_file.read(tmp_path / file.stem, key), base=file.parent)
        assert sorted(render(opened)) == sorted(render(Environment.from_file(file))), file.name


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

    stack.check_refresh()
    stack.check_up()
    stack.check_second_up()
    assert settings.read_bytes() == written
    stack.check_destroy()
    assert cluster.api.list(HOST) == []
    assert (cluster.events("new"), cluster.events("in-use")) == (["inspected"], [])
