"""The example workflow: actionlint, and its scripts against a stand-in for GitHub's `gh`."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
import rattler
import yaml
from filelock import FileLock

from metalfleet.base.consequence import Consequence, Level
from metalfleet.catalog.cache import cache_folder
from metalfleet.review.markdown import markdown
from metalfleet.review.model import Review
from support.bare_metal import fleet, host
from support.settings import ROOT

FILE = ROOT / "examples" / "github-workflow.yml"
JOBS = yaml.safe_load(FILE.read_text())["jobs"]
BOT, MERGED = "github-actions[bot]", "2027-01-01T12:00:00Z"
WIPE = Review("prod", (Consequence(Level.DESTRUCTIVE, "is wiped", "a"),))
GH = """#!/bin/sh
case "$*" in
  *--method*) echo "$*" >> calls ;;
  */pulls) cat pulls.json ;;
  */comments) cat comments.json ;;
esac
"""


@pytest.fixture(scope="module")
def programs():
    prefix = cache_folder() / "test-tools" / "workflow"

    async def install():
        wanted = ["actionlint ==1.7.12", "shellcheck", "jq"]
        records = await rattler.solve(
            ["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, cache_dir=prefix.parent / "packages", show_progress=False)

    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / "complete").exists():
            asyncio.run(install())
            (prefix / "complete").touch()
    return f"{os.environ['PATH']}{os.pathsep}{prefix / 'bin'}"


@pytest.fixture
def run_step(programs, tmp_path):
    """Runs a step's script as GitHub does, and returns its exit status and outputs."""
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)

    def run(job, step_id, *, folder=tmp_path, comments=(), pulls=(), **variables):
        [step] = [each for each in JOBS[job]["steps"] if each.get("id") == step_id]
        # With `--paginate`, each page is an array of its own.
        (tmp_path / "comments.json").write_text("".join(json.dumps([each]) for each in comments) or "[]")
        (tmp_path / "pulls.json").write_text(json.dumps(pulls))
        (output := tmp_path / "output").write_text("")
        env = {key: value.replace("${{ matrix.stack }}", "prod") for key, value in step["env"].items()}
        env |= {"PATH": f"{tmp_path}{os.pathsep}{programs}", "GITHUB_OUTPUT": str(output), **variables}
        env |= {"GITHUB_REPOSITORY": "o/r", "GITHUB_SHA": "abc", "RUNNER_TEMP": str(tmp_path)}
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", step["run"]], cwd=folder, env=os.environ | env
        )
        return result.returncode, dict(line.split("=", 1) for line in output.read_text().splitlines())

    return run


def comment(review, *, by=BOT, at="2027-01-01T11:00:00Z", number=1):
    return {"id": number, "user": {"login": by}, "updated_at": at, "body": markdown(review)}


def test_it_passes_actionlint_with_shellcheck(programs):
    result = subprocess.run(["actionlint", FILE], env={"PATH": programs}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_credentials_go_only_to_jobs_that_run_no_fork_and_take_turns():
    trusted = {name: job for name, job in JOBS.items() if "secrets." in str(job) or "environment" in job}
    assert list(trusted) == ["preview", "up"]
    assert "head.repo.full_name == github.repository" in trusted["preview"]["if"]
    assert "pull_request" not in trusted["up"]["if"]
    assert trusted["preview"]["concurrency"] == trusted["up"]["concurrency"]
    for step in (step for job in JOBS.values() for step in job["steps"]):
        assert "${{" not in step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            assert "ref" not in step["with"]
            assert step["with"]["persist-credentials"] is False


@pytest.mark.parametrize(("only", "names"), [("", ["dev", "prod"]), ("prod", ["prod"])])
def test_the_stacks_are_those_that_have_a_file(run_step, tmp_path, only, names):
    for name in ("Pulumi.yaml", "Pulumi.dev.yaml", "Pulumi.prod.yaml", "Pulumi.no good.yaml"):
        (tmp_path / name).touch()
    assert json.loads(run_step("stacks", "list", ONLY=only)[1]["names"]) == names


def test_one_comment_is_kept_up_to_date(run_step, tmp_path):
    others = [comment(WIPE, by="somebody"), comment(Review("prod-eu"), number=2)]
    assert run_step("comment", "comment", comments=others, NUMBER="7")[0] == 0
    assert run_step("comment", "comment", comments=[comment(WIPE, number=3), *others], NUMBER="7")[0] == 0
    first, second = (tmp_path / "calls").read_text().splitlines()
    assert "POST repos/o/r/issues/7/comments" in first
    assert "PATCH repos/o/r/issues/comments/3" in second
    assert (tmp_path / "review.md").read_text().startswith("<!-- metalfleet stack=prod reviewed=failed -->\n")


@pytest.mark.parametrize(
    ("comments", "merged", "fingerprint"),
    [
        ([comment(WIPE), comment(Review("prod-eu"))], MERGED, WIPE.fingerprint),
        ([comment(WIPE, by="somebody")], MERGED, "none"),
        ([comment(WIPE, at="2027-01-01T12:00:01Z")], MERGED, "none"),
        ([comment(Review("prod", error="no"))], MERGED, "failed"),
        ([comment(WIPE)], None, "none"),
        ([], MERGED, "none"),
    ],
)
def test_a_merge_accepts_only_what_the_comment_said_before_it(run_step, comments, merged, fingerprint):
    pulls = [{"number": 7, "merged_at": merged}]
    assert run_step("up", "reviewed", comments=comments, pulls=pulls) == (0, {"fingerprint": fingerprint})


def test_a_fork_is_reviewed_without_being_checked_out(run_step, repository, tmp_path):
    machine = host("a")
    base = repository.commit({"bareMetal": fleet(machine)})
    head = repository.commit({"bareMetal": fleet(machine | {"cleaning": True})})
    repository.git("checkout", "--quiet", base)
    (repository.folder / ".venv").symlink_to(sys.prefix)
    for gate, status in (("destructive", 1), ("refused", 0)):
        assert run_step("fork", "review", folder=repository.folder, HEAD_SHA=head, FAIL_ON=gate)[0] == status
        assert "every disk is wiped" in (tmp_path / "review.md").read_text()
