"""Helm releases through the real provider, and what the claim and the receipt add."""

import subprocess

import pytest

from metalfleet.base.errors import Failure
from metalfleet.catalog import artifacts
from metalfleet.catalog.sources import Sources
from metalfleet.components.common.cert_manager import CertManagerArgs, cert_manager
from metalfleet.kube import Cluster
from metalfleet.kube.apply.ownership import ADOPTED, OWNER
from metalfleet.kube.client.helm_records import history
from metalfleet.kube.objects import DEPLOYMENT, Ref
from metalfleet.sandbox import bundle
from metalfleet.sandbox.system import deployment
from support.direct import DirectStack
from support.estate import state_lost
from support.leaks import leaked

PROGRAM = """
import pulumi
from pydantic import SecretStr
from metalfleet.catalog.sources import Sources
from metalfleet.components.common.cert_manager import CertManagerArgs
from metalfleet.components.common.cert_manager import cert_manager
from metalfleet.kube import Cluster

given = pulumi.Config().require_object("given")
cluster = Cluster("mgmt", kubeconfig=given["kubeconfig"], sources=Sources(given["bundle"]))
values = {"podLabels": {"hidden": SecretStr("in-the-values")}}
cert_manager(cluster, CertManagerArgs(version=given["version"], values=values))
"""
CONTROLLER = DEPLOYMENT.ref("cert-manager", "cert-manager")


@pytest.fixture(scope="module", autouse=True)
def _older_charts(sandbox):
    for version in ("v1.19.0", "v1.20.0"):
        bundle.write(sandbox.bundle, artifacts.CERT_MANAGER.at(version))


@pytest.fixture
def installing(sandbox, cluster):
    def installing(**args):
        def program():
            target = Cluster("mgmt", kubeconfig=cluster.kubeconfig, sources=Sources(sandbox.bundle))
            cert_manager(target, CertManagerArgs(**args))

        return program

    return installing


def latest(cluster):
    return history(cluster.api, "cert-manager", "cert-manager")[-1]


def helm(sandbox, cluster, *arguments):
    command = ["helm", *arguments, "--namespace=cert-manager", f"--kubeconfig={cluster.kubeconfig}"]
    subprocess.run(command, env=sandbox.environment(), check=True, capture_output=True)


def test_an_existing_cert_manager_must_exist(direct, installing):
    with pytest.raises(Failure, match="the cluster has no cert-manager"):
        direct.up(installing(existing=True))


def test_a_release_that_a_killed_run_left_behind_is_finished_by_the_next(new_project, sandbox, cluster):
    project = new_project(program=PROGRAM)

    def at(version):
        return {
            "given": {
                "kubeconfig": str(cluster.kubeconfig),
                "bundle": str(sandbox.bundle),
                "version": version,
            }
        }

    # Pulumi has no record of an install that it was killed in.
    project.up(at("v1.19.0"))
    assert leaked(["in-the-values"], project.state()) == []
    release = next(
        line for line in project.run("stack", "--show-urns").split() if "helm.sh/v3:Release::" in line
    )
    project.run("state", "delete", release, "--target-dependents", "--yes")
    latest(cluster).rewrite(cluster.api, {"info": {"status": "pending-install"}})
    latest(cluster).mark(cluster.api, {"metalfleet.io/finished": None})
    project.up()
    assert (latest(cluster).revision, latest(cluster).status) == ("2", "deployed")

    # Nor of an upgrade, even if the edit was reverted since.
    latest(cluster).rewrite(cluster.api, {"info": {"status": "pending-upgrade"}})
    project.up()
    assert (latest(cluster).revision, latest(cluster).status) == ("3", "deployed")

    output = project.up(at("v1.21.1"), "--target", release, fails=True)
    assert "has not checked this change; run without --target" in output
    assert latest(cluster).revision == "3"
    project.destroy()
    assert cluster.api.get(CONTROLLER) is None


def test_versions_go_forward_one_minor_at_a_time_and_only_when_named(direct, installing):
    direct.up(installing(version="v1.19.0"))
    with pytest.raises(
        Failure, match=r"certManager\.version: v1\.19\.0 to v1\.21\.1 skips a minor.*1\.20 first"
    ):
        direct.preview(installing(version="v1.21.1"))
    direct.up(installing(version="v1.20.0"))
    with pytest.raises(Failure, match="is a downgrade"):
        direct.preview(installing(version="v1.19.0"))
    with pytest.raises(Failure, match=r"v1\.20\.0 is installed, but the default is now"):
        direct.preview(installing())
    direct.destroy()


def test_a_release_that_exists_is_refused_then_adopted_and_stays(
    direct, installing, sandbox, cluster, capsys
):
    chart = sandbox.bundle / artifacts.CERT_MANAGER.bundle_path
    helm(sandbox, cluster, "install", "cert-manager", chart, "--create-namespace")
    uid = cluster.api.get(CONTROLLER)["metadata"]["uid"]
    with pytest.raises(
        Failure, match=r"Helm release cert-manager/cert-manager: exists already; .*certManager\.adopt"
    ):
        direct.preview(installing())
    direct.up(installing(existing=True))
    direct.up(installing(adopt=True))
    assert "is adopted by an upgrade, which changes its values crds.enabled" in capsys.readouterr().err
    direct.destroy()
    assert cluster.api.get(CONTROLLER)["metadata"]["uid"] == uid
    helm(sandbox, cluster, "uninstall", "cert-manager")
    assert cluster.api.get(CONTROLLER) is None


@pytest.mark.parametrize("first", ["adopted", "adopted long ago", "our own, failed"])
def test_after_a_lost_state_only_a_release_that_was_adopted_stays(
    direct, installing, sandbox, cluster, first
):
    chart = sandbox.bundle / artifacts.CERT_MANAGER.bundle_path
    helm(sandbox, cluster, "install", "cert-manager", chart, "--create-namespace")
    oldest = latest(cluster)
    direct.up(installing(adopt=True))
    if first == "adopted long ago":
        cluster.api.delete(Ref.of(oldest.secret))
    else:
        latest(cluster).mark(cluster.api, {ADOPTED: None})
    if first == "our own, failed":
        oldest.rewrite(
            cluster.api, {"info": {"status": "failed", "description": "Release failed: timed out"}}
        )
    with state_lost(direct):
        direct.up(installing())
    direct.destroy()
    assert bool(cluster.api.get(CONTROLLER)) == first.startswith("adopted")


def test_a_cert_manager_installed_another_way_is_refused(direct, installing, cluster):
    cluster.api.apply(deployment("theirs", "default", "image", {"app.kubernetes.io/name": "cert-manager"}))
    with pytest.raises(
        Failure, match="Deployment default/theirs: is a cert-manager that was installed another way"
    ):
        direct.preview(installing())
    cluster.api.delete(DEPLOYMENT.ref("theirs", "default"))


def test_another_stacks_release_is_refused_with_a_way_out_that_works(direct, installing, sandbox, cluster):
    direct.up(installing())
    other = DirectStack(sandbox)
    with pytest.raises(Failure, match=r"another stack.*metalfleet reclaim"):
        other.preview(installing(adopt=True))
    for record in history(cluster.api, "cert-manager", "cert-manager"):
        record.mark(cluster.api, {OWNER: None})
    other.up(installing(adopt=True))
