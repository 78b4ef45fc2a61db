"""The `dev` stack's whole life on the oldest Pulumi that is supported."""

import shutil
import subprocess

import pytest

from metalfleet.catalog import versions
from metalfleet.components.common.metal3 import HOST
from metalfleet.sandbox.sandbox import Sandbox
from support.project import oldest_pulumi
from support.settings import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.long]


def test_the_dev_stack_comes_up_is_reviewed_and_goes(tmp_path):
    for name in ("Pulumi.yaml", "Pulumi.dev.yaml", "__main__.py"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    sandbox = Sandbox(tmp_path / ".sandbox")
    sandbox.prepare()
    # That folder comes first on the sandbox's path.
    (sandbox.folder / "bin" / "pulumi").symlink_to(oldest_pulumi())

    def shell(command):
        environment = sandbox.environment()
        result = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    try:
        assert versions.OLDEST_PULUMI in shell("pulumi version")
        shell("metalfleet sandbox up --stack dev")
        assert f'"version": "v{versions.OLDEST_PULUMI}"' in shell("pulumi stack export").replace(
            '"3.', '"v3.'
        )
        assert "no changes" in shell("metalfleet review dev --refresh").lower()
        shell("metalfleet status dev")
        shell("pulumi destroy --yes --skip-preview")
        assert sandbox.cluster("mgmt").api.list(HOST) == []
    finally:
        sandbox.down()
