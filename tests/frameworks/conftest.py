import pytest

from cellwall import Sandbox


@pytest.fixture(scope="module")
def shared():
    with Sandbox.create(preload=[]) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"
