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
from metalfleet.cli import promote
from metalfleet.cli.main import main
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
  */commits/main) echo '{"sha": "abc"}' ;;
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
        env |= {"PATH": f"{tmp_path}{os.pathsep}{programs}", "GITHUB_OUTPUT": str(output)}
        env |= {"GITHUB_REPOSITORY": "o/r", "GITHUB_SHA": "abc", "RUNNER_TEMP": str(tmp_path), **variables}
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
    assert list(trusted) == ["preview", "promote", "drift"]
    assert "head.repo.full_name == github.repository" in trusted["preview"]["if"]
    assert "pull_request" not in trusted["promote"]["if"] + trusted["drift"]["if"]
    assert [job["environment"] for job in trusted.values()] == ["preview", "apply", "preview"]
    assert trusted["promote"]["concurrency"]["cancel-in-progress"] is False
    for step in (step for job in JOBS.values() for step in job["steps"]):
        assert "${{" not in step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            assert "ref" not in step["with"]
            assert step["with"]["persist-credentials"] is False


def test_a_forks_edit_of_a_shared_file_lists_the_stacks_that_include_it(run_step, repository):
    (shared := repository.folder / "shared.yaml").write_text("config: {}")
    for name in ("dev", "edge", "no good"):
        (repository.folder / f"Pulumi.{name}.yaml").write_text(
            f"config: {{include: {['shared.yaml'] * (name != 'edge')}}}"
        )
    base = repository.commit({"include": ["shared.yaml"]})
    shared.write_text("config: {airGapped: false}")
    head = repository.commit()
    repository.git("checkout", "--quiet", base)
    repository.git("update-ref", "refs/remotes/origin/main", base)
    (repository.folder / ".venv").symlink_to(sys.prefix)
    assert run_step("stacks", "list", folder=repository.folder, HEAD_SHA=head) == (
        0,
        {"names": '["dev", "prod"]'},
    )


def test_each_stack_that_is_reached_has_one_comment(run_step, tmp_path):
    others = [
        comment(WIPE, by="somebody"),
        comment(Review("prod-eu"), number=2),
        comment(WIPE, number=9) | {"body": "Hello"},
    ]
    assert run_step("comment", "comment", comments=others, NUMBER="7", NAMES='["prod", "prod-eu"]')[0] == 0
    assert (
        run_step(
            "comment", "comment", comments=[comment(WIPE, number=3), *others], NUMBER="7", NAMES='["prod"]'
        )[0]
        == 0
    )
    assert run_step("comment", "comment", NUMBER="7", NAMES="[]")[0] == 0
    assert [" ".join(line.split()[3:]) for line in (tmp_path / "calls").read_text().splitlines()] == [
        "POST repos/o/r/issues/7/comments --field body=@prod.md",
        "PATCH repos/o/r/issues/comments/2 --field body=@prod-eu.md",
        "PATCH repos/o/r/issues/comments/3 --field body=@prod.md",
        "DELETE repos/o/r/issues/comments/2",
    ]
    assert (tmp_path / "prod.md").read_text().startswith("<!-- metalfleet stack=prod reviewed=failed -->\n")


def test_an_old_run_cannot_be_repeated(run_step):
    assert [run_step("promote", "latest", GITHUB_SHA=sha)[0] for sha in ("abc", "old")] == [0, 1]


@pytest.mark.parametrize(
    ("only", "reviewed", "passed"),
    [("", "", "--"), ("dev edge", "a=1 b=2", "--reviewed=a=1 --reviewed=b=2 -- dev edge")],
)
def test_a_manual_run_passes_on_what_was_typed(run_step, tmp_path, only, reviewed, passed):
    (command := tmp_path / ".venv/bin/metalfleet").parent.mkdir(parents=True)
    command.write_text('#!/bin/sh\nshift 3; echo "words=$*" >> "$GITHUB_OUTPUT"')
    command.chmod(0o755)
    assert run_step("promote", "promote", ONLY=only, REVIEWED=reviewed) == (0, {"words": passed})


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
def test_a_merge_accepts_only_what_the_comment_said_before_it(
    run_step, tmp_path, monkeypatch, comments, merged, fingerprint
):
    pulls = [{"number": 7, "merged_at": merged}]
    assert run_step("promote", "reviews", comments=comments, pulls=pulls)[0] == 0
    (tmp_path / "Pulumi.prod.yaml").touch()
    monkeypatch.chdir(tmp_path)
    given = {}
    monkeypatch.setattr(promote, "promote", lambda **options: given.update(options) or [])
    assert main(["promote", "--reviews", "reviews", "--"]) == 0
    assert given["reviewed"] == ({} if fingerprint == "none" else {"prod": fingerprint})


def test_a_fork_is_reviewed_without_being_checked_out(run_step, repository, tmp_path):
    machine = host("a")
    base = repository.commit({"bareMetal": fleet(machine)})
    head = repository.commit({"bareMetal": fleet(machine | {"cleaning": True})})
    repository.git("checkout", "--quiet", base)
    (repository.folder / ".venv").symlink_to(sys.prefix)
    for gate, status in (("destructive", 1), ("refused", 0)):
        assert run_step("fork", "review", folder=repository.folder, HEAD_SHA=head, FAIL_ON=gate)[0] == status
        assert "every disk is wiped" in (tmp_path / "prod.md").read_text()
