"""When a Git repository counts as deployed."""

import threading

import pytest

from metalfleet.base.errors import Failure
from metalfleet.components.rancher import kinds
from metalfleet.components.rancher.content import git_repos
from metalfleet.kube.objects import is_true
from support.rancher import eventually, fails_until_woken, program


@pytest.fixture
def up(home, direct, unique):
    repo = {"name": unique, "repo": "https://example.com/x", "selector": {}, "keepResources": False}
    yield lambda **fields: direct.up(program(home, content={"gitRepos": [repo | {"wait": True} | fields]}))
    direct.destroy()


def test_the_old_commit_does_not_pass_for_a_new_branch(home, direct, up):
    up()
    for stage in ("GitRepo", "GitPolling", "Job", "Bundle"):
        fails_until_woken(home.asleep(stage), lambda stage=stage: up(branch=stage), "repository")
    direct.refresh()
    assert up(branch="Bundle") == {}


def test_one_failed_poll_is_not_the_end(home, up, unique):
    def mend():
        ref = kinds.GIT_REPO.ref(unique, kinds.FLEET_DEFAULT)
        eventually(lambda: is_true(home.api.get(ref), "Stalled"))
        home.set_fault(f"GitRepo/{unique}", None)

    home.set_fault(f"GitRepo/{unique}", "connection reset")
    threading.Thread(target=mend, daemon=True).start()
    up()


@pytest.mark.parametrize("kind", ["GitRepo", "Bundle"])
def test_polls_that_go_on_failing_and_a_failed_job_end_in_fleets_words(home, up, unique, monkeypatch, kind):
    monkeypatch.setattr(git_repos, "_POLLING_PATIENCE", 1, raising=False)
    home.set_fault(f"{kind}/{unique}", "authentication required")
    with pytest.raises(Failure, match=r"1 failed.*\n.*authentication required"):
        up()
