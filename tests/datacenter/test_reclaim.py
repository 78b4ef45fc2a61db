"""`metalfleet reclaim` on a small stack, through the real Pulumi CLI. The tests run in order."""

import pytest

from metalfleet.components.cluster_api.built_versions import versions_in
from metalfleet.components.cluster_api.login import other_tokens, token_kubeconfig
from metalfleet.components.common.metal3 import HOST
from metalfleet.kube.client import kubeconfig
from metalfleet.kube.client.polling import until
from metalfleet.kube.objects import Ref, merge
from metalfleet.stacks.declarations import objects_of
from metalfleet.stacks.rendering import declared_by
from support.bare_metal import fleet, host
from support.datacenter import example
from support.estate import lose_state, metalfleet, workloads
from support.settings import ROOT, environment, on

HOSTS = [host("kept"), host("edited", description="as declared")]


@pytest.fixture(scope="module")
def config(sandbox, cluster):
    return {**on(sandbox, mgmt=cluster), "bareMetal": fleet(*HOSTS)}


@pytest.fixture(scope="module")
def project(new_project, config):
    project = new_project()
    project.up(config)
    return project


def test_a_stack_that_has_a_state_is_refused(project):
    assert "has a state, which holds cluster mgmt" in metalfleet(project, "reclaim", project.stack, status=1)


@pytest.mark.long
def test_a_living_stacks_objects_are_not_taken(project, new_project, config):
    other = new_project()
    other.configure(config)
    assert f"{project.stack}, whose state is not lost" in metalfleet(other, "reclaim", other.stack, status=4)


def test_a_file_that_differs_from_what_was_applied_is_refused(project, config):
    (project.folder / "lost.json").write_text(project.state())
    lose_state(project)
    project.configure(config | {"bareMetal": fleet(HOSTS[0])})
    assert "has edited, which the stack file lacks" in metalfleet(project, "reclaim", project.stack, status=4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"hosts": [HOSTS[0] | {"online": False}, HOSTS[1]]}, "kept: is powered off"),
        ({"name": "renamed"}, "bare-metal-hosts: is the same stack's, and is not in the stack file"),
    ],
)
def test_it_makes_no_edit_and_takes_no_part_of_a_stack(project, config, edit, reason):
    project.configure(merge(config, {"bareMetal": edit}))
    assert reason in metalfleet(project, "reclaim", project.stack, status=4)


@pytest.mark.long
def test_it_takes_nothing_unless_the_name_or_the_fingerprint_is_given(project, config):
    project.configure(config)
    for reason, given in {"not the stack's name": [], "not what was reviewed": ["--reviewed=none"]}.items():
        assert reason in metalfleet(project, "reclaim", project.stack, *given, typed="yes", status=4)
    assert "metalfleet:" not in project.state()


def test_it_writes_no_object_and_leaves_a_hand_edit_to_the_next_up(project, config, cluster):
    project.configure(config)
    edited = HOST.ref("edited", "metal3")
    cluster.api.patch(edited, {"spec": {"description": "by hand"}})
    before = workloads(cluster.api)
    shown = metalfleet(project, "reclaim", project.stack, typed=project.stack)
    assert "takes back edited, kept" in shown
    assert "Helm release cert-manager/cert-manager: is installed again" in shown
    assert workloads(cluster.api) == before


@pytest.mark.long
def test_a_second_reclaim_asks_nothing_and_leaves_the_hand_edit_too(project, cluster):
    edited = HOST.ref("edited", "metal3")
    assert f"{project.stack}: reclaimed." in metalfleet(project, "reclaim", project.stack)
    assert cluster.api.get(edited)["spec"]["description"] == "by hand"
    project.up()
    assert cluster.api.get(edited)["spec"]["description"] == "as declared"


@pytest.mark.long
def test_a_second_reclaim_removes_nothing(project, config):
    project.configure(config | {"bareMetal": fleet(HOSTS[0])})
    assert "a reclaim removes nothing" in metalfleet(project, "reclaim", project.stack, status=4)
    project.configure(config)


def test_the_lost_state_is_locked_out_if_it_turns_up_and_the_new_one_destroys(project, cluster):
    (project.folder / "new.json").write_text(project.state())
    project.run("stack", "import", "--file=lost.json")
    assert "so another state has it now" in project.up(fails=True)
    assert "so another state has it now" in project.destroy(fails=True)
    assert len(cluster.api.list(HOST)) == len(HOSTS)
    project.run("stack", "import", "--file=new.json")
    project.destroy()
    assert cluster.api.list(HOST) == []


def test_a_token_that_only_the_lost_state_could_revoke_is_refused(cluster):
    def refused(rotation):
        return [each.effect for each in other_tokens(cluster.api, "shop", rotation)]

    login = kubeconfig.select(cluster.kubeconfig.read_text(), None)
    until("a token", 30, lambda: token_kubeconfig(*login, 2))
    assert refused(2) == []
    assert refused(0) == refused(3) == ["is 2 on the cluster; reclaim with that, and raise it afterwards"]
    until("a token", 30, lambda: token_kubeconfig(*login))
    [unfinished] = refused(2)
    assert "a rotation did not finish; delete Secret kube-system/metalfleet-token to" in unfinished


@pytest.mark.parametrize("provider", ["aws", "docker", "metal3", "vsphere"])
def test_each_version_that_is_built_into_machines_is_read_from_the_objects(provider):
    site = environment(example(ROOT / f"examples/self-managed-{provider}.yaml"))
    objects = {Ref.of(obj): obj for each in declared_by(site) for obj in objects_of(each)}
    [control_plane] = [obj for ref, obj in objects.items() if ref.kind == "RKE2ControlPlane"]
    used = control_plane["spec"]["machineTemplate"]["spec"]["infrastructureRef"]
    [template] = [obj for ref, obj in objects.items() if (ref.kind, ref.name) == (used["kind"], used["name"])]
    [args] = site.of_key("selfManagedRancher")
    expected = {each.setting: each.value for each in args.infrastructure.versions()}
    assert versions_in(control_plane, template) == expected | {"kubernetesVersion": args.kubernetes}
