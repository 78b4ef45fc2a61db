import pytest

from support.rancher import run_rancher


@pytest.fixture(scope="module")
def home(start_cluster):
    """A cluster with a Rancher that no test's stack installed."""
    cluster = start_cluster()
    cluster.url = run_rancher(cluster)
    return cluster
