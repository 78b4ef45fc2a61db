import argparse
from pathlib import Path

import pytest
from pydantic import ValidationError

from metalfleet.base.model import problems_in
from metalfleet.cli import inventory
from metalfleet.components.bare_metal.host_list import HostList

DEFAULTS = {"state": "new", "bmc": {"username": "metal", "password": "shared-secret"}}


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "examples" / "inventories"


@pytest.fixture(scope="session")
def mistakes():
    """Calls something that must fail validation, and gives its problems as text."""

    def run(build, *args, **keywords):
        with pytest.raises(ValidationError) as caught:
            build(*args, **keywords)
        return [str(problem) for problem in problems_in(caught.value)]

    return run


@pytest.fixture(scope="session")
def refusals():
    """Loads a fleet, and gives what `check` refuses in its inventory, whether the fleet loads or not."""

    def run(build, *args, **keywords):
        try:
            problems = build(*args, **keywords).doubts
        except ValidationError as error:
            problems = problems_in(error)
        assert problems
        return [str(problem) for problem in problems]

    return run


@pytest.fixture
def load(tmp_path):
    """The fleet in a file with this content, under a default state and login."""

    def run(content, name="hosts.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        written = {"hosts": name, "hostDefaults": DEFAULTS, **settings}
        return HostList.model_validate(written, context={"base": tmp_path})

    return run


@pytest.fixture
def command(capsys):
    """Runs `metalfleet inventory`, and gives its exit code, output and notes."""

    def run(*words):
        parser = argparse.ArgumentParser()
        inventory.arguments(parser)
        code = inventory.run(parser.parse_args([str(word) for word in words]))
        return code, *capsys.readouterr()

    return run
