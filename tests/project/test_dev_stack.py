"""The `dev` stack's whole life, through the real Pulumi CLI. The tests are steps, and run in order."""

import json
import re
import shutil
import signal

import pytest
import yaml
from pydantic import SecretStr

from metalfleet.components.bare_metal.kinds import OPERATOR, OUR_IRONIC
from metalfleet.components.common.cert_manager import CERTIFICATE
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.objects import CLUSTER_ROLE_BINDING, CRD, DEPLOYMENT, SERVICE_ACCOUNT, merge
from metalfleet.sandbox import processes
from support.bare_metal import PASSWORD, fleet, host
from support.direct import DirectStack
from support.leaks import leaked
from support.settings import ROOT, on

INVENTORY = "examples/inventories/rack1.csv"
IN_VALUES = "secret-in-chart-values"


@pytest.fixture(scope="module")
def config():
    written = yaml.safe_load((ROOT / "Pulumi.dev.yaml").read_text())["config"]
    secrets = {
        "hostDefaults": {"bmc": {"password": SecretStr(PASSWORD)}},
        "certManager": {"values": {"podLabels": {"team": SecretStr(IN_VALUES)}}},
        "ironic": {"spec": {"deployRamdisk": {"sshKey": SecretStr(IN_VALUES)}}},
    }
    config = {key: written[f"metalfleet:{key}"] for key in ("bundle", "clusters", "bareMetal")}
    return merge(config, {"bareMetal": secrets})


@pytest.fixture(scope="module")
def project(new_project, sandbox, cluster, config):
    project = new_project()
    (project.folder / ".sandbox").mkdir()
    (project.folder / ".sandbox/bundle").symlink_to(sandbox.bundle)
    shutil.copy(cluster.kubeconfig, project.folder / ".sandbox/mgmt.kubeconfig")
    (project.folder / INVENTORY).parent.mkdir(parents=True)
    shutil.copy(ROOT / INVENTORY, project.folder / INVENTORY)
    project.configure(config)
    return project


def assert_no_secret_in(*texts):
    assert leaked([PASSWORD, IN_VALUES], *texts) == []


def test_a_host_that_fails_to_register_ends_the_first_run_with_its_name_and_the_message(project, cluster):
    preview = project.preview(None, "--diff")
    assert re.search("disruptive: rack1-n01, .*rack1-n11: is rebooted into the agent", preview)
    cluster.set_fault("BareMetalHost/rack1-n07", f"cannot log in as metal:{PASSWORD}")
    output = project.up(fails=True)
    assert "rack1-n07: registration error: cannot log in as metal:[secret]" in output
    assert "Traceback" not in output
    assert_no_secret_in(preview, output)


def test_up_creates_everything_and_leaks_no_secret(project, cluster):
    cluster.set_fault("BareMetalHost/rack1-n07", None)
    output = project.up()
    states = [each["status"]["provisioning"]["state"] for each in cluster.api.list(HOST)]
    assert states == ["available"] * 11 + ["externally provisioned"]
    assert len(cluster.api.list(DEPLOYMENT)) == 4
    assert cluster.api.get(OUR_IRONIC)["spec"]["deployRamdisk"]["sshKey"] == IN_VALUES
    assert_no_secret_in(output, project.state(), json.dumps(project.outputs()))


def test_nothing_changes_after_a_refresh_from_another_path_or_as_a_named_list(project, config, tmp_path):
    assert_no_secret_in(project.run("refresh", "--yes", "--skip-preview", "--diff"), project.state())
    project.folder = shutil.move(project.folder, tmp_path.with_name("moved"))
    project.file = project.folder / project.file.name
    project.up(None, "--expect-no-changes")
    named = {**config, "bareMetal": [{**config["bareMetal"], "name": "rack1"}]}
    assert {step["op"] for step in project.changes(named)} == {"update"}
    project.configure(config)


def test_editing_one_host_previews_as_that_hosts_one_field(project):
    file = project.folder / INVENTORY
    original = file.read_text()
    file.write_text(re.sub("(rack1-n03.*)rack=r1", r"\1rack=r2", original))
    preview = project.preview(None, "--diff")
    file.write_text(original)
    assert re.findall(r"[~+-] (\S+) *: .*=>.*", preview) == ["rack"]
    assert re.findall(r"~ (rack1-\S+):", preview) == ["rack1-n03"]
    assert "~ 1 to update" in preview


def test_a_rotated_password_previews_as_that_host(project, config):
    override = {"hostOverrides": {"rack1-n04": {"bmc": {"password": SecretStr("rotated-pw")}}}}
    preview = project.preview(merge(config, {"bareMetal": override}), "--diff")
    assert {*re.findall(r"rack1-n\d+", preview)} == {"rack1-n04"}
    assert "rotated-pw" not in preview


def test_a_mistake_is_one_error_that_quotes_no_secret(project, config):
    wrong = merge(config, {"bareMetal": {"hostDefaults": {"bmc": {"pasword": SecretStr(PASSWORD)}}}})
    output = project.preview(wrong, fails=True)
    assert "pasword: unknown key; did you mean password?" in output
    assert "Traceback" not in output
    assert_no_secret_in(output)


def test_rotating_the_kubeconfigs_credentials_replaces_nothing(project, cluster, config):
    api = cluster.api
    api.apply(SERVICE_ACCOUNT.new("rotated", "default"))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": "rotated", "namespace": "default"}
    api.apply(CLUSTER_ROLE_BINDING.new("rotated", roleRef=role, subjects=[subject]))
    token = api.request("POST", "/api/v1/namespaces/default/serviceaccounts/rotated/token", body={})[
        "status"
    ]["token"]
    text = kubeconfig.for_token(api.server.replace("127.0.0.1", "localhost"), cluster.ca, token)
    rotated = merge(config, {"clusters": {"mgmt": {"kubeconfig": SecretStr(text)}}})
    assert {step["op"] for step in project.changes(rotated)} == {"update"}
    project.up()
    assert leaked([token], project.state()) == []


def test_a_cluster_that_does_not_answer_gives_one_error_and_leaves_state_alone(project, sandbox, cluster):
    before = json.loads(project.state())["deployment"]["resources"]
    server = processes.running(sandbox.folder)[f"{cluster.name}/kube-apiserver"]
    server.send_signal(signal.SIGSTOP)
    try:
        output = project.up(fails=True)
    finally:
        server.send_signal(signal.SIGCONT)
    errors = [line for line in output.partition("Diagnostics:")[2].splitlines() if "error:" in line]
    errors = [line for line in errors if "Resource monitor has terminated" not in line]  # Pulumi's own.
    assert len(errors) == 1, output
    assert "cluster mgmt: cannot reach https://localhost" in errors[0]
    after = json.loads(project.state())["deployment"]["resources"]
    assert {each["urn"]: each.get("modified") for each in after} == {
        each["urn"]: each.get("modified") for each in before
    }


def test_destroy_leaves_another_stacks_hosts_their_crd_and_their_operator_working(project, sandbox, cluster):
    other, first, second = DirectStack(sandbox), host(), host()
    other.up({**on(sandbox, mgmt=cluster), "bareMetal": fleet(first, mode="existing")})
    assert "stays on the cluster" in project.destroy()
    assert [each["metadata"]["name"] for each in cluster.api.list(HOST)] == [first["name"]]
    assert all(map(cluster.api.get, (CRD.ref("baremetalhosts.metal3.io"), OPERATOR, OUR_IRONIC)))
    assert cluster.api.get(DEPLOYMENT.ref("cert-manager", "cert-manager"))
    assert cluster.api.list(CERTIFICATE)
    other.up({**on(sandbox, mgmt=cluster), "bareMetal": fleet(first, second, mode="existing")})
    assert cluster.events(second["name"]) == ["inspected"]
    assert (cluster.events("rack1-n01"), cluster.events("rack1-n12")) == (["inspected"], [])
