"""Edits that make Fleet delete what it deployed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metalfleet.base.consequence import Level
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content.args import GitRepoArgs
from metalfleet.components.rancher.content.git_repos import (
    GitRepoLifecycle,
    GitRepoSettings,
    git_repo_members,
)
from metalfleet.components.rancher.fleet_targets import label_effects
from metalfleet.kube.apply.ownership import Owner
from metalfleet.kube.lifecycle import Change, MemberChange
from metalfleet.review.revisions import compare
from support import harvester_mcm, rancher_vcluster
from support.harvester_mcm import REPO
from support.rancher import eventually, program, removal_of
from support.reviews import Repository

SHOP, STORE = {"tier": "shop"}, {"tier": "store"}
labels = st.dictionaries(st.sampled_from("ab"), st.sampled_from("xy"))


def term(operator, *values):
    return {"matchExpressions": [{"key": "tier", "operator": operator, "values": [*values]}]}


@pytest.mark.parametrize(
    ("targets", "before", "after", "lost"),
    [
        ([{"clusterSelector": term("In", "shop", "store")}], SHOP, STORE, False),
        ([{"clusterSelector": term("In", "shop")}], SHOP, {}, True),
        ([{"clusterSelector": term("NotIn", "store")}], {}, STORE, True),
        ([{"clusterSelector": term("Exists")}], SHOP, {}, True),
        ([{"clusterSelector": term("DoesNotExist")}], {}, SHOP, True),
        ([{"clusterSelector": {}}], SHOP, {}, False),
        ([{"clusterSelector": {"matchLabels": SHOP}}, {"clusterName": "edge"}], SHOP, STORE, False),
        ([{"clusterSelector": {"matchLabels": SHOP}, "clusterName": "other"}], SHOP, STORE, False),
        ([{"clusterGroupSelector": {"matchLabels": {"team": "a"}}}], SHOP, STORE, True),
        ([{"clusterGroup": "other"}], SHOP, STORE, False),
        ([], SHOP, STORE, True),
    ],
)
def test_targets_match_as_in_fleet(targets, before, after, lost):
    group = {
        "metadata": {"name": "default", "labels": {"team": "a"}},
        "spec": {"selector": {"matchLabels": SHOP}},
    }
    found = label_effects("edge", before, after, {"repository apps": {"targets": targets}}, [group])
    assert [each.level for each in found if each.level > Level.NOTICE] == [Level.DESTRUCTIVE] * lost


@settings(derandomize=True, database=None, deadline=None)
@given(labels, labels)
def test_a_selector_is_destructive_exactly_when_it_could_lose_a_cluster(was, now):
    old, new = (
        git_repo_members([GitRepoArgs(**{**REPO, "selector": each})])["repository apps"]
        for each in (was, now)
    )
    given = GitRepoSettings()
    found = GitRepoLifecycle(given, None, Owner("", "")).judge(
        Change(given, given, [MemberChange("apps", old, new)])
    )
    widens, narrows = now.items() < was.items(), not now.items() <= was.items()
    assert [each.level for each in found] == [Level.DESTRUCTIVE] * narrows + [Level.NOTICE] * widens


def test_an_imports_labels_are_judged_against_the_live_repositories(home, start_cluster, direct, capsys):
    edge = start_cluster("edge")

    def up(labels, *repos):
        capsys.readouterr()
        content = {"imports": [{"cluster": "edge", "labels": labels}], "gitRepos": repos}
        direct.up(program(home, content=content, edge=edge))
        return capsys.readouterr().err

    spec = {"repo": REPO["repo"], "targets": [{"clusterSelector": {"matchLabels": {"zone": "a"}}}]}
    home.api.apply(kinds.GIT_REPO.new("theirs", kinds.FLEET_DEFAULT, spec=spec), manager="somebody")
    keeping = {**REPO, "keepResources": True}
    up({**SHOP, "zone": "a"}, keeping)
    eventually(lambda: home.events("fleet/apps/edge") and home.events("fleet/theirs/edge"))

    said = up({**STORE, "zone": "a"}, keeping)
    assert "notice: cluster edge: stops matching repository apps" in said
    assert "destructive" not in said
    eventually(lambda: home.events("fleet/apps/edge") == ["deployed", "kept"])

    loss = "destructive: cluster edge: stops matching repository theirs, so Fleet deletes"
    assert loss in removal_of(direct, "r-import-edge-cluster", home)
    assert loss in up({}, keeping)
    eventually(lambda: home.events("fleet/theirs/edge") == ["deployed", "deleted"])

    home.api.patch(kinds.GIT_REPO.ref("apps", kinds.FLEET_DEFAULT), {"spec": {"keepResources": False}})
    assert "destructive: repository apps: Fleet deletes" in removal_of(direct, "r-git-repos", home)


@pytest.mark.parametrize("selector", [SHOP, STORE], ids=["the label alone", "the selector with it"])
def test_a_review_sees_a_repository_that_another_component_declares(tmp_path, selector):
    def config(labels, selector):
        content = {"gitRepos": [{**REPO, "selector": selector}]}
        return {
            "clusters": {"harvester": {"kubeconfig": "harvester"}},
            "rancherVcluster": rancher_vcluster.settings(name="rancher", content=content),
            "harvesterMcm": harvester_mcm.settings(harvester_mcm.guest(labels=labels), manager="rancher"),
        }

    repository = Repository(tmp_path)
    repository.commit(config(SHOP, SHOP))
    repository.write(config(STORE, selector))
    found = compare(repository.file, "HEAD").consequences
    assert (Level.DESTRUCTIVE, "cluster web") in [(each.level, each.subject) for each in found]
