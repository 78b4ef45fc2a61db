import pytest

from support.direct import DirectStack
from support.rancher import run_rancher
from support.settings import on


@pytest.fixture(scope="module")
def harvester(start_cluster):
    return start_cluster("harvester")


@pytest.fixture(scope="module")
def rancher(start_cluster):
    """A cluster with a Rancher that somebody else installed."""
    cluster = start_cluster()
    cluster.url = run_rancher(cluster)
    return cluster


@pytest.fixture(scope="module")
def config(sandbox, harvester, rancher):
    return lambda value: {**on(sandbox, harvester=harvester, mgmt=rancher), "harvesterMcm": value}


@pytest.fixture(scope="module")
def stack(sandbox):
    """One stack for a module's tests, each of which brings it to the state that it needs."""
    return DirectStack(sandbox)
