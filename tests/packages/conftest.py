import pytest

from tests.building import emulated_gpus


@pytest.fixture(scope="session")
def two_emulated_gpus(tmp_path_factory):
    return emulated_gpus(tmp_path_factory.mktemp("plugin"), 2)
