"""Guests are upgraded and rebuilt a few at a time. The tests build on each other."""

import pytest

from metalfleet.base.errors import Failure
from metalfleet.kube.objects import label
from metalfleet.review.revisions import compare
from support.harvester_mcm import guest, pool, provisioning_cluster, settings
from support.rancher import eventually, run_rancher
from support.reviews import Repository
from support.settings import on

pytestmark = pytest.mark.long

NAMES, OLD, NEW = ("ant", "bee", "cat"), "v1.35.8+rke2r1", "v1.35.9+rke2r1"


def guests(version=OLD, **fields):
    return [guest(name, kubernetesVersion=version, **fields) for name in NAMES]


def versions(rancher):
    return [provisioning_cluster(rancher, name)["spec"]["kubernetesVersion"] for name in NAMES]


def test_an_upgrade_stops_at_the_guest_that_fails_and_goes_on_later(stack, config, rancher, capfd):
    stack.up(config(settings(*guests())))
    added = stack.preview(config(settings(*guests(), guest("dog"))))
    assert added["harvester-mcm-guest-dog-cluster"] == "create", "though its logins are not known yet"
    upgraded = config(settings(*guests(NEW), timeout=6))
    stack.preview(upgraded)
    assert "notice: guest bee: goes in wave 2 of 3" in capfd.readouterr().err
    rancher.set_fault("RKEControlPlane/bee", "stall")
    with pytest.raises(
        Failure, match=r"done \(1\): guest ant\nfailed \(1\): guest bee\nuntouched \(1\): guest cat"
    ):
        stack.up(upgraded)
    with pytest.raises(Failure, match=r"failed \(1\): guest bee\nuntouched \(1\): guest cat"):
        stack.up(upgraded)
    assert versions(rancher) == [NEW, NEW, OLD]
    rancher.set_fault("RKEControlPlane/bee", None)
    stack.up(config(settings(*guests(NEW))))
    assert versions(rancher) == [NEW] * 3
    assert stack.preview(config(settings(*guests(NEW)))) == {}


def test_reverting_a_stopped_rebuild_rolls_back_only_the_guests_that_it_reached(
    stack, config, rancher, capfd
):
    def rebuilds():
        return [len(rancher.events(f"guest/{name}")) for name in NAMES]

    def generations():
        return [provisioning_cluster(rancher, name)["metadata"]["generation"] for name in NAMES]

    larger = [guest(name, pool(cpuCount=8), kubernetesVersion=NEW) for name in NAMES]
    larger[2] = guest("cat", kubernetesVersion=NEW, labels={"tier": "gold"})
    before = rebuilds()
    rancher.set_fault("MachineDeployment/ant-all", "stall")
    with pytest.raises(Failure, match=r"failed \(1\): guest ant\nuntouched \(1\): guest bee"):
        stack.up(config(settings(*larger, timeout=3)))
    assert label(provisioning_cluster(rancher, "cat"), "tier") == "gold", "a harmless edit is not held back"
    untouched = generations()[1]
    rancher.set_fault("MachineDeployment/ant-all", None)
    eventually(lambda: rebuilds()[0] > before[0])
    capfd.readouterr()
    stack.up(config(settings(*guests(NEW))))
    said = capfd.readouterr().err
    assert ("destructive: guest ant" in said, "guest bee" in said) == (True, False)
    assert (rebuilds()[1:], generations()[1]) == (before[1:], untouched)
    assert label(provisioning_cluster(rancher, "cat"), "tier") is None
    assert stack.preview(config(settings(*guests(NEW)))) == {}


def test_a_guest_that_is_down_takes_room_until_it_is_named(stack, config, rancher):
    rancher.set_fault("Cluster/cat", "no capacity")
    scaled = guest("cat", pool(quantity=3), kubernetesVersion=NEW)
    with pytest.raises(Failure, match="no capacity"):
        stack.up(config(settings(*guests(NEW)[:2], scaled, timeout=3)))
    newer = [guest("ant", kubernetesVersion="v1.35.10+rke2r1"), guests(NEW)[1], scaled]
    with pytest.raises(Failure, match=r"refused: .* are already: guest cat \(not ready\)"):
        stack.preview(config(settings(*newer)))
    stack.up(config(settings(*newer, timeout=20, rollout={"down": ["cat"]})))
    assert versions(rancher) == ["v1.35.10+rke2r1", NEW, NEW]


def test_a_new_name_for_the_component_is_no_way_past_the_waves(stack, config):
    # As Pulumi's aliases do.
    stack.state = {urn.replace("::harvester-mcm", "::hv"): each for urn, each in stack.state.items()}
    listed = [
        guest("ant", kubernetesVersion="v1.35.10+rke2r1"),
        guests(NEW)[1],
        guest("cat", pool(quantity=3), kubernetesVersion=NEW),
    ]
    renamed = {"name": "hv", "renamedFrom": "harvester-mcm", "rollout": {"down": ["cat"]}}
    assert stack.preview(config(settings(*listed, **renamed)))["hv-guests"] == "update"
    listed[1]["kubernetesVersion"] = "v1.35.10+rke2r1"
    with pytest.raises(Failure, match="the guests of hv: cannot go in waves during a rename"):
        stack.preview(config(settings(*listed, **renamed)))


def test_a_review_of_revisions_lists_the_waves_by_label(tmp_path):
    def written(version):
        listed = [
            each | {"labels": {"zone": zone}} for each, zone in zip(guests(version), "xyx", strict=True)
        ]
        clusters = {name: {"kubeconfig": name} for name in ("mgmt", "harvester")}
        return {
            "clusters": clusters,
            "harvesterMcm": settings(*listed, rollout={"maxUnavailable": 3, "by": "zone"}),
        }

    repository = Repository(tmp_path)
    repository.commit(written(OLD))
    repository.write(written(NEW))
    found = [f"{each.subject} {each.effect}" for each in compare(repository.file, "HEAD").consequences]
    assert [each for each in found if "wave" in each] == [
        "guest ant goes in wave 1 of 2",
        "guest cat goes in wave 1 of 2",
        "guest bee goes in wave 2 of 2",
    ]


@pytest.mark.long
def test_a_new_guest_is_made_although_the_rollout_stops(new_project, sandbox, start_cluster):
    home, project = start_cluster(), new_project()
    run_rancher(home)
    where = on(sandbox, harvester=start_cluster("harvester"), mgmt=home)
    project.up(where | {"harvesterMcm": settings(*guests()[:2])})
    home.set_fault("RKEControlPlane/ant", "stall")
    edited = [*guests(NEW)[:2], guests()[2]]
    assert "untouched (1): guest bee" in project.up(
        where | {"harvesterMcm": settings(*edited, timeout=20)}, fails=True
    )
    assert versions(home) == [NEW, OLD, OLD]
    home.set_fault("RKEControlPlane/ant", None)
    project.up(where | {"harvesterMcm": settings(*edited)})
    assert (versions(home), project.changes()) == ([NEW, NEW, OLD], [])
