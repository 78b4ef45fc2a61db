"""What `metalfleet check` says when the datacenter's components get in each other's way."""

import pytest
from pydantic import SecretStr

from metalfleet.cli.main import main
from metalfleet.kube.objects import merge
from support.datacenter import PASSWORD, example
from support.project import write_stack_file

OPERATOR = {"username": "operator", "password": SecretStr(PASSWORD)}
LAB = {"cluster": "harvester-lab", "harvester": True}
CONFLICTS = {
    "two cert-managers": (
        {"ocmFleet": {"certManager": {"version": "v1.19.0"}}},
        "components on cluster rancher disagree about certManager",
    ),
    "one hostname": (
        {"rancherVcluster": {"hostname": "rancher.example.com"}},
        "selfManagedRancher.rancher.hostname: lab-rancher has it too",
    ),
    "one name": ({"rancherVcluster": {"name": "shop"}}, "makes a cluster shop, but that name is taken"),
    "one user": ({"harvesterMcm": {"content": {"users": [OPERATOR]}}}, "both declare User"),
    "a managed Harvester under a second Rancher": (
        {"rancherVcluster": {"cluster": "harvester-a"}},
        "lab-rancher imports harvester-a, which takes one Rancher",
    ),
    "an imported Harvester under a second Rancher": (
        {"selfManagedRancher": {"content": {"imports": [LAB]}}},
        "selfManagedRancher: imports harvester-lab, which lab-rancher imports",
    ),
    "a guest under a second Rancher": (
        {"rancherVcluster": {"content": {"imports": ["shop"]}}},
        "rancherVcluster: imports shop, which harvester-mcm provisions",
    ),
    "a guest that manages its maker": (
        {"harvesterMcm": {"manager": "shop"}},
        "harvester-mcm needs harvester-mcm",
    ),
    "a Rancher that Harvester cannot use": (
        {"selfManagedRancher": {"rancher": {"features": {"harvester": False}}}},
        "self-managed turns harvester off",
    ),
    "a hub that is its own spoke": ({"ocmFleet": {"cluster": "shop"}}, "shop is the hub"),
    "hosts that cannot move": ({"bareMetal": {"mode": "production"}}, "set `mode: pivot` there"),
}


@pytest.mark.parametrize(("edit", "message"), CONFLICTS.values(), ids=CONFLICTS)
def test_check_names_the_conflict(edit, message, tmp_path, capsys):
    write_stack_file(tmp_path / "Pulumi.site.yaml", merge(example(), edit))
    assert main(["check", str(tmp_path / "Pulumi.site.yaml")]) == 1
    assert message in capsys.readouterr().err
