"""A file within the stated size is read, or refused in words, within a gigabyte of memory."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

STACK = """config:
  clusters: {mgmt: {kubeconfig: mgmt.kubeconfig}}
  bareMetal:
    hosts: %s
    hostDefaults: {state: new, bmc: {username: u, password: {secure: x}}, description: "%s"}
"""
LONG = "x" * 400_000


def aliased_hosts():
    rows = "".join(f"- {{name: n{n}, bmc: {{address: b{n}}}, userData: *a}}\n" for n in range(19_000))
    return f"x-a: &a {LONG}\nhosts:\n{rows}"


def json_cells():
    cell = '"[' + "{}," * 40_000 + '{}]"'
    return "name,bmc,networkData.links\n" + "".join(f"n{n},ipmi://b{n},{cell}\n" for n in range(270))


CASES = {
    "Pulumi.prod.yaml": (lambda: f"a: &a {LONG}\nconfig: {{b: [{'*a, ' * 20_000}]}}", "aliases stand for over 16 MiB"),
    "aliases.yaml": (aliased_hosts, "aliases stand for more than 64 MiB"),
    "numbers.json": (lambda: "[" + "1," * 16_000_000 + "1]", "more than 2,000,000 values"),
    "maps.json": (lambda: "[" + "{}," * 11_000_000 + "{}]", "more than 2,000,000 values"),
    "fewer.json": (lambda: '[{"taints": [' + "1," * 1_900_000 + "1]}]", "the limit for a host"),
    "cells.csv": (json_cells, "more than 2,000,000 values"),
    "many.csv": (lambda: "name,bmc\n" + "".join(f"n{n},ipmi://b{n}\n" for n in range(20_000)), "hostDefaults: for 20,000 hosts"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_file_that_would_blow_up_names_its_limit(tmp_path, name):
    content, limit = CASES[name]
    (tmp_path / "Pulumi.prod.yaml").write_text(STACK % (name, "x" * 100_000 * (name == "many.csv")))
    (tmp_path / name).write_text(content())
    done = subprocess.run(
        [Path(sys.executable).with_name("metalfleet"), "check", tmp_path / "Pulumi.prod.yaml"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr[-500:]
    assert limit in done.stderr
