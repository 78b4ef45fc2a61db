import pytest

from support.reviews import Repository


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")
