import pytest

from support.bare_metal import fleet
from support.direct import DirectStack
from support.rack import Rack
from support.settings import on


@pytest.fixture(scope="module")
def metal3(sandbox, cluster):
    DirectStack(sandbox).up({**on(sandbox, mgmt=cluster), "bareMetal": fleet()})


@pytest.fixture
def rack(sandbox, cluster, metal3, unique):
    return Rack(sandbox, cluster, unique)


@pytest.fixture(scope="module")
def apps(start_cluster):
    return start_cluster("apps", simulate=False)
