"""A preview avoids the two places where Pulumi's work grows with the square of the resources."""

import json

from metalfleet.automation import Stack
from support.bare_metal import fleet, host
from support.settings import on

PROGRAM = """
import asyncio, atexit, json, os, pathlib, sys
from metalfleet.stacks.program import main

wait, visited = asyncio.wait, []

def counting(tasks, **options):
    if sys._getframe(1).f_code.co_name == "wait_for_rpcs":
        visited.append(len(tasks))
    return wait(tasks, **options)

def report():
    found = {"visited": sum(visited), "skips": os.environ.get("PULUMI_SKIP_CHECKPOINTS")}
    pathlib.Path("found.json").write_text(json.dumps(found))

asyncio.wait = counting
atexit.register(report)
main()
"""


def test_the_sdk_does_not_revisit_pending_outputs_and_the_engine_builds_no_checkpoints(
    new_project, sandbox, cluster
):
    project = new_project(program=PROGRAM)
    project.configure({**on(sandbox, mgmt=cluster), "bareMetal": fleet(host())})
    assert Stack(project.stack, project.folder, env=sandbox.environment()).preview().changed
    found = json.loads((project.folder / "found.json").read_text())
    assert found["visited"] < 1000
    assert found["skips"] == "true"
    assert "metalfleet:registered" not in project.preview()
