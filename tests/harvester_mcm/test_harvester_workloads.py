"""Containers on the hosts, and the versions that must match."""

import shutil
import subprocess

import pytest
import yaml

from metalfleet.base.errors import Failure
from metalfleet.components.harvester_mcm.kinds import BUDGET
from metalfleet.components.rancher import harvester as harvesters
from metalfleet.kube.objects import CONFIG_MAP, DEPLOYMENT, VOLUME_CLAIM, annotation
from support.harvester_mcm import PASSWORD, budget, deployment, settings

CLAIM = VOLUME_CLAIM.new(
    "data",
    spec={
        "storageClassName": "harvester-longhorn",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    },
)
TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: dashboards, namespace: {{ .Values.dashboards | default .Release.Namespace }} }
"""


@pytest.fixture(scope="module")
def release(sandbox, tmp_path_factory, config):
    folder = tmp_path_factory.mktemp("chart")
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: shop, version: 1.0.0}")
    (folder / "templates/objects.yaml").write_text(
        yaml.safe_dump_all([deployment(), budget(minAvailable=1), CLAIM])
    )
    (folder / "templates/dashboards.yaml").write_text(TEMPLATE)
    helm = shutil.which("helm", path=sandbox.environment()["PATH"])
    subprocess.run(
        [helm, "package", folder, "-d", sandbox.bundle / "charts"], check=True, capture_output=True
    )
    chart = {"name": "shop", "repository": "https://charts.example.com", "version": "1.0.0"}
    return lambda namespace="shop", **values: config(
        settings(workloads=[{"name": "shop", "namespace": namespace, "chart": chart, "values": values}])
    )


def test_a_chart_that_would_write_to_a_system_namespace_is_refused_before_it_is_installed(
    stack, release, harvester
):
    with pytest.raises(Failure, match="ConfigMap harvester-system/dashboards would touch harvester-system"):
        stack.up(release(dashboards="harvester-system"))
    assert harvester.api.get(CONFIG_MAP.ref("dashboards", "harvester-system")) is None


def test_a_release_runs_its_budget_is_pointed_out_and_its_volume_outlives_it(
    stack, release, config, harvester, capfd
):
    stack.up(release(password=PASSWORD))
    assert "PodDisruptionBudget shop/app: allows no eviction" in capfd.readouterr().err
    assert PASSWORD.get_secret_value() not in "".join(
        each.inputs.get("record", "") for each in stack.state.values()
    )
    assert harvester.api.get(DEPLOYMENT.ref("app", "shop"))["status"]["availableReplicas"] == 1
    claim = harvester.api.get(VOLUME_CLAIM.ref("data", "shop"))
    assert annotation(claim, "helm.sh/resource-policy") == "keep"

    stack.up(config(settings()))
    assert harvester.api.get(DEPLOYMENT.ref("app", "shop")) is None
    left = harvester.api.get(VOLUME_CLAIM.ref("data", "shop"))
    assert (left["metadata"]["uid"], left["metadata"].get("deletionTimestamp")) == (
        claim["metadata"]["uid"],
        None,
    )


def test_a_release_that_changes_namespace_leaves_its_volume(stack, release, harvester):
    stack.up(release("before"))
    stack.up(release("after"))
    assert harvester.api.get(DEPLOYMENT.ref("app", "before")) is None
    assert "deletionTimestamp" not in harvester.api.get(VOLUME_CLAIM.ref("data", "before"))["metadata"]


def test_a_budget_that_somebody_else_made_is_pointed_out_unless_it_guards_a_vm(
    stack, config, harvester, capfd
):
    owner = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "name": "vm", "uid": "1"}
    for name, owners in {"theirs": [], "of-a-vm": [owner]}.items():
        harvester.api.apply(
            {
                **budget(minAvailable=1),
                "metadata": {"name": name, "namespace": "default", "ownerReferences": owners},
            }
        )
        harvester.api.patch(BUDGET.ref(name, "default"), {"status": {"expectedPods": 1}}, status=True)
    stack.preview(config(settings()))
    assert "notice: PodDisruptionBudget default/theirs: allows no eviction" in capfd.readouterr().err


def test_rancher_is_upgraded_first_then_the_extension_matches_the_new_harvester(stack, config, harvester):
    stack.up(config(settings()))
    version = harvesters.SETTING.ref("server-version")
    harvester.api.patch(version, {"value": "v1.9.0"})
    with pytest.raises(Failure, match=r"1.8.2 is older than Harvester v1.9.0; set it to 1.9.0"):
        stack.preview(config(settings()))
    harvester.api.patch(version, {"value": "v1.10.0"})
    with pytest.raises(Failure, match=r"needs Rancher 2.16, and this is v2.15.0; upgrade Rancher first"):
        stack.up(config(settings(uiExtension={"existing": True})))
    harvester.api.patch(version, {"value": "v1.8.3"})
    stack.up(config(settings()))
    assert stack.outputs["harvester-mcm"]["version"] == "v1.8.3"
    assert harvester.events("registration") == ["verified"], "the import is left as it is"
