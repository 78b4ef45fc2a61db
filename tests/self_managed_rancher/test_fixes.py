"""A cluster that exists takes a change to how nodes are built only with a rollout that was asked for."""

import base64

import pulumi
import pytest
import yaml
from pydantic import SecretStr

from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import fixes, kinds
from metalfleet.components.cluster_api.infrastructure.harvester import Harvester
from metalfleet.components.cluster_api.infrastructure.vsphere import VSphere
from metalfleet.components.cluster_api.machines import MachineLifecycle
from metalfleet.components.cluster_api.objects import day_two_objects
from metalfleet.kube import Cluster
from metalfleet.kube.objects import NAMESPACE, SECRET, merge, secret_text
from metalfleet.sandbox.served import Served
from metalfleet.sandbox.simulator import Simulator
from support.self_managed_rancher import CLOUD_SECRET, config
from support.settings import ROOT, environment

GROUPS = (kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)
SWAP = fixes.Fix("no-swap", "they swap")
RELEASES = {"first": [], "today": [*fixes.FIXES], "next": [*fixes.FIXES, SWAP]}
PROGRAM = """
import pulumi
from metalfleet.catalog.sources import Sources
from metalfleet.components.cluster_api import fixes
from metalfleet.components.cluster_api import machines
from metalfleet.components.cluster_api import objects
from metalfleet.kube import Cluster
from support.self_managed_rancher import config
from support.settings import environment

given = pulumi.Config("metalfleet")
if given.get("asReleased"):
    fixes.FIXES.clear()
[args] = environment(config("vsphere")).of_key("selfManagedRancher")
final = Cluster("final", kubeconfig=given.require("kubeconfig"))
members = objects.day_two_objects(args, Sources()).control_plane
final.objects("control-plane", members, parent=final, lifecycle=machines.MachineLifecycle)
"""


@pytest.fixture(scope="module")
def cluster(start_cluster):
    """With the kinds and no controller."""
    cluster = start_cluster(simulate=False)
    served = [
        *GROUPS,
        kinds.CLUSTER,
        kinds.CONFIG_TEMPLATE,
        *map(VSphere.kind, ("Cluster", "MachineTemplate")),
    ]
    Simulator(cluster).serve(Served(kind, f"{kind.kind.lower()}s") for kind in served)
    return cluster


@pytest.fixture
def up(cluster, direct, monkeypatch, capsys, unique):
    """Applies a vSphere cluster's objects as a release of metalfleet would, and returns what it said."""
    api, parts = cluster.api, VSphere.parts

    def with_swap_off(self, place):
        found = parts(self, place)
        more = {"preRKE2Commands": ["swapoff -a"]} if SWAP in place.fixes else {}
        return found._replace(nodes=found.nodes | more)

    monkeypatch.setattr(VSphere, "parts", with_swap_off)
    api.apply(NAMESPACE.new(unique))

    def run(release, *, preview=False, **settings):
        monkeypatch.setattr(fixes, "FIXES", RELEASES[release])
        base = {
            "namespace": unique,
            "workers": [{"name": "apps", "replicas": 1}],
            "controlPlane": {"spec": {"postRKE2Commands": [SecretStr(f"register {CLOUD_SECRET}")]}},
        }
        [args] = environment(config("vsphere", **merge(base, settings))).of_key("selfManagedRancher")

        def program():
            final = Cluster("final", kubeconfig=cluster.kubeconfig)
            parent = pulumi.ComponentResource("test:index:Parent", "parent")
            for role, members in day_two_objects(args, Sources())._asdict().items():
                final.objects(role, members, parent=parent, lifecycle=MachineLifecycle)

        capsys.readouterr()
        run.changed = direct.up(program, preview=preview)
        return capsys.readouterr().err

    run.groups = lambda: [api.list(kind, unique)[0] for kind in GROUPS]
    run.generations = lambda: [each["metadata"]["generation"] for each in run.groups()]
    return run


def test_upgrading_rebuilds_nothing_and_a_requested_rollout_brings_every_fix(up, direct):
    up("first")
    said = up("today")
    assert "control plane: takes the fix vsphere-login with the next rollout that you ask for" in said
    assert "worker pool" not in said
    said = up("next")
    assert said.count("takes the fix no-swap") == 2
    assert "destructive" not in said
    assert up.generations() == [1, 1]
    assert CLOUD_SECRET not in str([each.inputs.get("members") for each in direct.state.values()])
    direct.refresh()
    up("next", preview=True)
    assert up.changed == {}

    before = [each["spec"] for each in up.groups()]
    assert "destructive" not in up("next", controlPlane={"replicas": 5})
    assert [each["spec"] for each in up.groups()] == [before[0] | {"replicas": 5}, before[1]]

    larger = {"controlPlane": {"replicas": 5, "machine": {"cpus": 8}}}
    said = up("next", **larger)
    assert "control plane: this rollout also brings the fix no-swap" in said
    assert "destructive: control plane" in said
    assert up.generations() == [3, 1]
    control_plane = up.groups()[0]
    assert control_plane["spec"]["preRKE2Commands"] == ["swapoff -a"]
    assert control_plane["metadata"]["annotations"] == {"metalfleet.io/fixes": "vsphere-login,no-swap"}
    direct.refresh()
    assert "fix" not in up("next", **larger)
    assert up.changed == {}


def test_an_edit_that_comes_with_the_upgrade_rolls_once(up):
    up("first")
    said = up("next", infrastructure={"machine": {"cpus": 8}})
    assert "worker pool apps: this rollout also brings the fix no-swap" in said
    assert up.generations() == [2, 2]
    assert "swapoff" in str(up.groups()[0])


def test_a_fix_that_these_settings_do_not_need_goes_unmentioned(up):
    up("first", workers=[{"name": "apps", "replicas": 1, "spec": {"preRKE2Commands": ["swapoff -a"]}}])
    said = up("next", workers=[{"name": "apps", "replicas": 1, "spec": {"preRKE2Commands": ["swapoff -a"]}}])
    assert "control plane: takes the fix no-swap" in said
    assert "worker pool" not in said


def test_harvesters_server_is_left_to_the_provider(cluster, direct, unique):
    kind = Harvester.kind("Cluster")
    Simulator(cluster).serve([Served(kind, "harvesterclusters")])
    cluster.api.apply(NAMESPACE.new(unique))
    [args] = environment(config("harvester", namespace=unique)).of_key("selfManagedRancher")

    def program():
        final = Cluster("final", kubeconfig=cluster.kubeconfig)
        members = {"cluster": day_two_objects(args, Sources()).control_plane["cluster"]}
        final.objects("control-plane", members, parent=final, lifecycle=MachineLifecycle)

    direct.up(program)
    cluster.api.patch(
        kind.ref("rancher", unique), {"spec": {"server": "https://other.example.com"}}, manager="caphv"
    )
    direct.refresh()
    assert direct.preview(program) == {}


def test_a_new_cluster_has_every_fix_at_once(up):
    assert "fix" not in up("next")
    assert "swapoff" in str(up.groups()[0])
    assert "earlier" not in str(up.groups())


def test_the_engine_tells_an_existing_vsphere_cluster_and_rolls_nothing(new_project, cluster, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    api, project = cluster.api, new_project(program=PROGRAM)
    api.apply(NAMESPACE.new("self-managed"))
    project.up({"kubeconfig": str(cluster.kubeconfig), "asReleased": "yes"})
    project.configure({"kubeconfig": str(cluster.kubeconfig)})
    shown = project.run("up", "--yes", "--diff")
    assert "notice: control plane: takes the fix vsphere-login with the next rollout" in shown
    assert CLOUD_SECRET not in shown + project.state()
    [control_plane] = api.list(kinds.CONTROL_PLANE, "self-managed")
    assert control_plane["metadata"]["generation"] == 1
    files = api.get(SECRET.ref("rancher-files", "self-managed"))
    manifest = yaml.safe_load_all(base64.b64decode(secret_text(files, "metalfleet-cloud-controller.yaml")))
    assert [obj["kind"] for obj in manifest if CLOUD_SECRET in str(obj)] == ["Secret"]
