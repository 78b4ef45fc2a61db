"""`pulumi up` declared only the SDK's public names, and still refuses what points outside an air gap."""

import json
import re

import pulumi
from pydantic import SecretStr

from metalfleet.components.common.metal3 import HOST
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems import metal3_hosts
from metalfleet.stacks import air_gap
from metalfleet.stacks.builder import StackBuilder
from metalfleet.stacks.declarations import declarations
from support.air_gap import mirror
from support.bare_metal import fleet, host
from support.settings import ROOT, environment, on

DEPLOYING = ("automation", "base", "catalog", "cli", "components", "kube", "review", "stacks")
BY_URN = "from pulumi.resource import DependencyResource\n"
"""The one exception. No exported name depends on a resource without the SDK's quadratic search for cycles."""
SDK_NAME = re.compile(
    r"^\s*(?:from|import) (pulumi\.[\w.]+)|\b(?:pulumi\.)?runtime\.(\w+)(?!\w|\.virtualenv)|\b(pulumi\._\w+)",
    re.M,
)


def test_only_the_offline_mocks_name_an_internal_of_the_sdk():
    """An import contract keeps that file from the program."""
    public = {*pulumi.runtime.__all__, "pulumi.dynamic"} - {"rpc", "run_in_stack"}
    private = {
        str(file.relative_to(ROOT))
        for folder in DEPLOYING
        for file in (ROOT / folder).rglob("*.py")
        for found in SDK_NAME.findall(file.read_text().replace(BY_URN, ""))
        if "".join(found) not in public
    }
    assert private == {"stacks/mock_run.py"}


def test_a_secret_hides_no_value_beside_it_and_is_not_looked_into():
    values = {"hook": SecretStr("https://hooks.example.org/hunter2"), "docs": "https://docs.example.org/"}
    declared = environment({"bareMetal": fleet(host(), certManager={"values": values})})
    found = air_gap.references(declarations(StackBuilder(declared, fetch=False).build))
    assert [each.text for each in found if "example.org" in each.text] == ["https://docs.example.org/"]


def test_an_air_gapped_stack_is_refused_before_anything_changes(new_project, sandbox, start_cluster):
    cluster, project = start_cluster(simulate=False), new_project()
    Simulator(cluster).serve([metal3_hosts.HOST])

    def config(machine):
        site = {**on(sandbox, mgmt=cluster), **mirror(bundle=str(sandbox.bundle))}
        return {**site, "bareMetal": fleet(machine, mode="existing", waitForHosts=False)}

    output = project.up(config(host(description="https://example.org/a")), fails=True)
    assert "https://example.org/a is outside the air gap" in output
    assert "Traceback" not in output
    assert [each["type"] for each in json.loads(project.state())["deployment"]["resources"]] == [
        "pulumi:pulumi:Stack"
    ]
    project.up(config(host()))
    assert len(cluster.api.list(HOST)) == 1
