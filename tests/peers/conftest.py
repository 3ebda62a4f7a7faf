import pytest

from tests.building import copy_programs
from tests.harness import Shoal


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    return copy_programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def shoal(programs, tmp_path):
    with Shoal(programs, tmp_path) as started:
        yield started
