from contextlib import closing

import pytest

from support.released import Release
from support.upgrade import Upgrade


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def stack(release, sandbox, tmp_path_factory):
    """An empty stack of the release's. Its clusters go when the test ends."""
    with closing(Upgrade(release, sandbox, tmp_path_factory.mktemp("project"))) as stack:
        yield stack
