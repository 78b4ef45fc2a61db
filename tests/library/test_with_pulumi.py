"""Programs of a user's own, through the real `pulumi`."""

import json
import shutil
import site
import subprocess
import sys
import venv

import pytest
from pydantic import SecretStr

from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.objects import CONFIG_MAP, SECRET, label, secret_text
from metalfleet.sandbox.simulator import Simulator
from metalfleet.sandbox.systems import metal3_hosts
from support import library
from support.bare_metal import fleet, host
from support.settings import ROOT, on

PREAMBLE = """
import pulumi
from pulumi import Alias, ResourceOptions
from metalfleet.components import Apps, AppsArgs, BareMetalOperator, BareMetalOperatorArgs
from metalfleet.kube import Cluster, register_object_transform
from metalfleet.kube.objects import CONFIG_MAP, NAMESPACE
from metalfleet.stacks.removal import RemovalCheck

mgmt = Cluster("mgmt", kubeconfig="mgmt.kubeconfig")

def metal(name, password="plain-password", **options):
    args = BareMetalOperatorArgs(
        mode="existing", wait_for_hosts=False, hosts="hosts.csv",
        host_defaults={"state": "running", "bmc": {"username": "metal", "password": password}},
    )
    return BareMetalOperator(name, args, cluster=mgmt, opts=ResourceOptions(**options))

def team(**options):
    return pulumi.ComponentResource("example:index:Team", "team", None, ResourceOptions(**options))
"""


@pytest.fixture
def bare(start_cluster):
    cluster = start_cluster(simulate=False)
    Simulator(cluster).serve([metal3_hosts.HOST])
    return cluster


@pytest.fixture
def project(new_project, bare):
    project = new_project()
    library.write(project.folder, without=["__main__.py"])
    shutil.copy(bare.kubeconfig, project.folder / "mgmt.kubeconfig")
    return project


def running(project, code, preamble=PREAMBLE):
    (project.folder / "__main__.py").write_text(preamble + code)
    return project


def resources(project):
    return json.loads(project.state())["deployment"]["resources"]


def test_a_secret_that_only_up_knows_is_checked_first_and_stays_secret(project, bare):
    code = """
register_object_transform(lambda obj, cluster: obj["metadata"].setdefault("labels", {}).update(site=cluster))
first = mgmt.objects("first", [CONFIG_MAP.new("first", "default")], parent=mgmt)
made = metal("metal", pulumi.Output.secret(first.applied.apply(lambda _: PASSWORD)))
pulumi.export("hosts", made.host_count)
"""
    assert "metal-hosts" in running(project, code, PREAMBLE + "PASSWORD = ' '").preview()
    output = project.up(fails=True)
    assert "metal: hosts[0].bmc.password: " in output
    assert "Traceback" not in output
    assert not [each for each in resources(project) if "BareMetalOperator" in each["urn"]]

    output = running(project, code, PREAMBLE + "PASSWORD = 'qu\"ote\\\\-s3cret'").up()
    [live] = bare.api.list(HOST)
    login = bare.api.get(SECRET.ref(live["spec"]["bmc"]["credentialsName"], live["metadata"]["namespace"]))
    assert (secret_text(login, "password"), label(live, "site")) == ('qu"ote\\-s3cret', "mgmt")
    state = project.state()
    assert "s3cret" not in output + state
    assert ".invalid" not in state
    assert project.outputs() == {"hosts": 1}
    assert project.changes() == []


def test_options_do_what_they_do_elsewhere_and_a_rename_needs_an_alias(project, bare):
    first = 'first = mgmt.objects("first", [CONFIG_MAP.new("first", "default")], parent=mgmt)\n'
    running(project, first + 'metal("a", depends_on=[first], protect=True, retain_on_delete=True)').up()
    saved = resources(project)
    [component] = [each for each in saved if each["type"].endswith("BareMetalOperator")]
    assert {urn.rpartition("::")[2] for urn in component["dependencies"]} >= {"first"}
    children = [each for each in saved if each.get("parent") == component["urn"]]
    assert min(map(saved.index, children)) > saved.index(
        next(each for each in saved if each["urn"].endswith("::first"))
    )
    assert all(each["protect"] and each["retainOnDelete"] for each in children)
    assert "protect" in project.destroy(fails=True)
    [before] = bare.api.list(HOST)

    output = running(project, first + 'metal("b")').up(fails=True)
    assert 'give it `aliases=[pulumi.Alias(name="a")]`' in output
    assert [each["urn"] for each in resources(project)] == [each["urn"] for each in saved]
    assert "its former parent" in running(project, first + 'metal("a", parent=team())').preview(fails=True)

    moved = 'metal("b", parent=team(), retain_on_delete=True, aliases=[Alias(name="a", parent=pulumi.ROOT_STACK_RESOURCE)])'
    output = running(project, first + moved).up()
    assert "delet" not in output
    assert any("Team$metalfleet:index:BareMetalOperator$" in each["urn"] for each in resources(project))
    project.destroy()
    [after] = bare.api.list(HOST)
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert bare.api.get(CONFIG_MAP.ref("first", "default")) is None


def test_a_program_adds_to_its_stack_file_and_its_removals_are_judged(project, bare, sandbox):
    config = {**on(sandbox, mgmt=bare), "bareMetal": fleet(host(), mode="existing", waitForHosts=False)}
    running(project, library.files()["__main__.py"], "").up(config)
    assert bare.api.get(CONFIG_MAP.ref("rack", "default"))["data"] == {"hosts": "1"}
    assert project.outputs()["hostsAreIn"] == project.outputs()["bare-metal"]["namespace"]
    output = running(project, (ROOT / "__main__.py").read_text(), "").preview()
    assert "ConfigMap default/rack" in output


def test_the_manuals_own_program_previews(project):
    output = running(project, library.files()["own_program.py"], "").preview(
        {"bmcPassword": SecretStr("s3cret-pw")}
    )
    assert "metal-hosts" in output
    assert "s3cret-pw" not in output


def test_the_policy_pack_reads_the_objects(project, tmp_path):
    """Pulumi's policy SDK needs an older protobuf than the lock file has, so the pack gets an environment of its own."""
    pack = shutil.copytree(ROOT / "examples/policy", tmp_path / "policy")
    venv.create(pack / "venv", symlinks=True)
    install = [
        "pip",
        "--python",
        pack / "venv/bin/python",
        "install",
        "-q",
        "--no-compile",
        "-r",
        pack / "requirements.txt",
    ]
    subprocess.run([sys.executable, "-m", *install], check=True)
    [packages] = pack.glob("venv/lib/*/site-packages")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    code = """
unknown = mgmt.objects("first", [CONFIG_MAP.new("first", "default")], parent=mgmt).applied
pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": IMAGE, "args": [unknown]}]}}
Apps("apps", AppsArgs(workloads=[{"name": "web", "namespace": "default", "manifest": [pod]}]), clusters=[mgmt])
bmc = {"username": "metal", "password": unknown, "disableCertificateVerification": LAX}
args = BareMetalOperatorArgs(mode="existing", hosts="hosts.csv", host_defaults={"state": "running", "bmc": bmc})
BareMetalOperator("metal", args, cluster=mgmt)
"""
    output = running(project, "IMAGE, LAX = 'nginx', True" + code).preview(
        None, "--policy-pack", pack, fails=True
    )
    assert "Pod default/web runs nginx; name a version" in output
    assert "/n1 does not verify its BMC's certificate" in output
    output = running(project, "IMAGE, LAX = 'nginx:1.29', False" + code).preview(None, "--policy-pack", pack)
    assert "Policies" in output
    assert "advisory" not in output


MOVE = """
import asyncio
from pulumi.runtime.sync_await import _sync_await as block  # All that a blocking invoke does to other tasks.
from metalfleet.kube.resources import declared

def holding(name, *held):
    return mgmt.objects(name, [CONFIG_MAP.new(each, "default") for each in held], parent=mgmt)
"""


def test_an_object_that_moves_past_a_pause_or_an_error_of_the_program_is_not_deleted(project, bare):
    def up(code, fails=False):
        return running(project, MOVE + code).up(None, "--skip-preview", fails=fails)

    def uid():
        return (bare.api.get(CONFIG_MAP.ref("data", "default")) or {}).get("metadata", {}).get("uid")

    up('holding("a", "data", "other")')
    assert (before := uid())
    assert "a: loses ConfigMap default/data" in up('holding("a", "other"); holdng("b", "data")', fails=True)
    assert uid() == before
    # The pause waits for the very set that waits for the program.
    stuck = 'declared._PATIENCE = 1; block(holding("a", "other").urn.future()); holding("b", "data")'
    assert "a: loses ConfigMap default/data" in up(stuck, fails=True)
    assert uid() == before
    up(
        'a = holding("a", "other"); block(asyncio.wait([asyncio.ensure_future(a.urn.future())], timeout=8)); holding("b", "data")'
    )
    assert uid() == before
