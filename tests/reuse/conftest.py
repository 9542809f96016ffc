import pytest

from support.reuse import Runs


@pytest.fixture
def run(kernels, own_home):
    return Runs(kernels)
