"""The tutorial and the tasks that go on from it, followed as a reader would.

A `diff` block edits the stack file, and an `sh` block is run. So is each command of a `console` block: it must print
the lines that follow it, or succeed if none do.
"""

import re
import shutil
import subprocess
import textwrap

import pytest

from metalfleet.cli.main import main
from metalfleet.sandbox.sandbox import Sandbox
from support.settings import ROOT

PAGES = ("tutorial.md", "add-a-rack.md", "roll-an-image.md")
START = "make up\n. .sandbox/env\n"


def blocks():
    for page in PAGES:
        text = (ROOT / "docs" / page).read_text()
        for kind, block in re.findall(r"(?ms)^ *```(\w+)\n(.*?^ *```)", text):
            yield kind, textwrap.dedent(block).removesuffix("```")


@pytest.fixture
def file(tmp_path):
    for name in ("Pulumi.yaml", "Pulumi.dev.yaml", "__main__.py"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    return tmp_path / "Pulumi.dev.yaml"


def edit(file, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    text = file.read_text()
    assert text.count(old) == 1, diff
    file.write_text(text.replace(old, new))


def test_the_edits_fit_the_dev_stack_and_pass_check(file, capsys):
    for kind, block in blocks():
        if kind == "diff":
            edit(file, block)
        elif written := re.match(r"(?s)cat > (\S+) <<END\n(.*)END\n", block):
            file.with_name(written[1]).write_text(written[2])
    assert "reimage:" in file.read_text()
    assert main(["check", str(file)]) == 0, capsys.readouterr().err


@pytest.mark.engine
@pytest.mark.long
def test_the_commands_print_what_the_pages_show(file):
    sandbox = Sandbox(file.with_name(".sandbox"))
    sandbox.prepare()

    def run(command, shown=""):
        result = subprocess.run(
            ["sh", "-ec", command],
            cwd=file.parent,
            env=sandbox.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert shown or result.returncode == 0, result.stdout
        assert re.search(".*".join(map(re.escape, shown.split("...\n"))), result.stdout, re.S), result.stdout

    try:
        for kind, block in blocks():
            if kind == "diff":
                edit(file, block)
            elif kind == "sh":
                run(block.replace(START, "metalfleet sandbox up --stack dev"))
            else:
                for step in re.split(r"(?m)^\$ ", block)[1:]:
                    run(*step.split("\n", 1))
    finally:
        sandbox.down()
