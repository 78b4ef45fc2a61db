import itertools

import pytest

from metalfleet.automation import Stack
from support.project import write_stack_file

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def new_stack(sandbox, tmp_path_factory):
    """Makes a stack from a file, in a folder that is no project yet."""

    def make(config):
        file = tmp_path_factory.mktemp("project") / f"Pulumi.auto{next(_numbers)}.yaml"
        write_stack_file(file, config)
        return Stack.from_file(file, env=sandbox.environment())

    return make


@pytest.fixture
def in_sandbox(sandbox, monkeypatch):
    """Points this process at the sandbox, for commands that are called in it."""
    for key, value in sandbox.environment().items():
        monkeypatch.setenv(key, value)
