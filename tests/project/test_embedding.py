"""metalfleet leaves the interpreter's settings alone in a process that it shares with somebody's code."""

import subprocess
import sys

import pytest

from metalfleet.automation import Failure, compare
from support.bare_metal import fleet, host
from support.reviews import Repository
from support.settings import on

EMBEDDING = """
import gc, os, signal, sys
from pathlib import Path
from pulumi import automation

hooks = []
sys.addaudithook(lambda event, _: hooks.append(event) if event == "sys.addaudithook" else None)

def settings():
    handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    limits = gc.get_threshold(), getattr(sys, "tracebacklimit", None), sys.getrecursionlimit()
    return limits, handlers, sys.excepthook, os.getcwd(), len(hooks)

before = settings()
from metalfleet.automation import Stack, compare
from metalfleet.stacks.program import main

file = Path("Pulumi.prod.yaml")
assert compare(file, "HEAD").changed
assert Stack.from_file(file).preview().changed
inline = automation.select_stack("prod", "metalfleet", main, opts=automation.LocalWorkspaceOptions(work_dir="."))
assert inline.preview().change_summary["create"] > 3
file.write_text(file.read_text().replace("metalfleet:bareMetal", "metalfleet:baremetal"))
try:
    inline.preview()
except automation.CommandError as error:
    print(error)
assert settings() == before, (before, settings())
"""
BESIDE_OURS = """
import gc
import pulumi
from pulumi import dynamic
from metalfleet.kube import Cluster

class Buggy(dynamic.ResourceProvider):
    def create(self, props):
        raise KeyError(f"threshold {gc.get_threshold()[0]}")

class Own(dynamic.Resource):
    pass

cluster = Cluster("mgmt", kubeconfig=pulumi.Config().require("kubeconfig"))
Own(Buggy(), "own", {}, pulumi.ResourceOptions(depends_on=[cluster]))
"""
FAILING_FIRST = """
import traceback
from metalfleet.base.errors import Failure
from metalfleet.kube.resources.provider import BaseProvider

class Provider(BaseProvider):
    def delete(self, id_, props):
        raise props["error"]

provider = Provider()
provider.configure(None)
for sort in (Failure, KeyError):
    try:
        provider.delete("", {"error": sort("words")})
    except Exception:
        print(traceback.format_exc(), end="")
"""


@pytest.mark.engine
def test_the_python_api_and_an_inline_program_change_no_setting(sandbox, cluster, tmp_path):
    repository = Repository(tmp_path)
    repository.commit({"bareMetal": fleet(host("a"))})
    repository.write({**on(sandbox, mgmt=cluster), "bareMetal": fleet(host("a"), host("b"))})
    done = subprocess.run(
        [sys.executable, "-c", EMBEDDING],
        cwd=tmp_path,
        env=sandbox.environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "metalfleet:baremetal: unknown key" in done.stdout


def test_a_bug_in_a_users_own_provider_has_its_traceback(new_project, cluster):
    output = new_project(program=BESIDE_OURS).up({"kubeconfig": str(cluster.kubeconfig)}, fails=True)
    assert "line 9, in create" in output
    assert "threshold 200000" not in output


def test_a_failure_has_no_traceback_and_the_next_bug_has_one():
    first, second, *_ = subprocess.check_output([sys.executable, "-c", FAILING_FIRST], text=True).splitlines()
    assert (first, second) == ("metalfleet: words", "Traceback (most recent call last):")


def test_the_apis_comparison_is_fenced_and_imports_nothing_of_the_repository(tmp_path, monkeypatch):
    repository, outside = Repository(tmp_path / "repository"), tmp_path / "outside.csv"
    outside.write_text("name\nn1\n")
    (repository.folder / "yaml.py").write_text("raise SystemExit(1)")
    repository.commit({"bareMetal": fleet() | {"hosts": str(outside)}})
    monkeypatch.chdir(repository.folder)
    with pytest.raises(Failure, match="outside the repository"):
        compare(repository.file, "HEAD")
