import pytest

from metalfleet.catalog import tools
from metalfleet.catalog.programs import CLUSTERCTL


@pytest.fixture(scope="module")
def pivoting(sandbox, start_cluster):
    """The sandbox with the real clusterctl. Clusters that steps start last until the module's last test."""
    tools.install([CLUSTERCTL])
    return sandbox
