import gc
import itertools
import re

import pytest

from metalfleet.sandbox.sandbox import Sandbox
from support import installing
from support.direct import DirectStack
from support.project import Project

_numbers = itertools.count(1)


_ENGINE = {"new_project", "new_stack", "release", "installed_wheel"}


def pytest_itemcollected(item):
    """A test's fixtures tell its tier, unless it says so itself."""
    if item.get_closest_marker("engine") or item.get_closest_marker("every_key"):
        return
    fixtures = set(item.fixturenames)
    item.add_marker("engine" if fixtures & _ENGINE else "apiserver" if "sandbox" in fixtures else "unit")


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no worker is left to finish one alone."""
    slowest = ("test_whole_site", "test_resume", "test_suite", "test_released_datacenter", "test_every_key")
    items.sort(key=lambda item: item.path.stem not in slowest)


def pytest_collection_finish():
    """Thousands of tests and their modules last the whole run, so the garbage collector need not visit them."""
    gc.freeze()


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"))
    sandbox.prepare(lag=0.25)
    yield sandbox
    sandbox.down()


@pytest.fixture(scope="module")
def start_cluster(sandbox):
    """Starts clusters. They, and any that their simulators start, last until the module's last test."""
    before = {cluster.name for cluster in sandbox.clusters()}
    yield lambda flavour="mgmt", **options: sandbox.start(f"{flavour}-{next(_numbers)}", **options)
    for cluster in sandbox.clusters():
        if cluster.name not in before:
            sandbox.remove(cluster.name)


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture
def unique(request):
    """A name for this test's own namespace or objects."""
    return f"{re.sub('[^a-z]+', '-', request.node.originalname[5:25]).strip('-')}-{next(_numbers)}"


@pytest.fixture
def direct(sandbox):
    """A stack that is applied without the Pulumi CLI."""
    return DirectStack(sandbox)


@pytest.fixture(scope="module")
def new_project(sandbox, tmp_path_factory):
    """Makes a Pulumi project with an empty stack, for the real CLI."""
    return lambda **options: Project(sandbox, tmp_path_factory.mktemp("project"), **options)


@pytest.fixture(scope="session")
def installed_wheel(tmp_path_factory):
    """An environment that has metalfleet from a wheel built here."""
    folder = tmp_path_factory.mktemp("wheel")
    return installing.install(installing.build_wheel(folder), folder)
