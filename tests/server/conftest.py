import pytest

from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from server.rest import Sandbox, running_server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    store = Checkpoints(Home.current())
    with running_server(tmp_path_factory.mktemp("server")) as started:
        yield started
    for manifest in store.scan()[0]:
        if manifest.owner.startswith(str(started.root)) or manifest.sandbox in started.log:
            store.delete(manifest)


@pytest.fixture
def server(shared_server):
    logged = len(shared_server.log)
    yield shared_server
    shared_server.policy()
    for kernel_id in shared_server.kernel_ids():
        shared_server.jupyter("DELETE", f"api/kernels/{kernel_id}")
    assert "Uncaught exception" not in shared_server.log[logged:]


@pytest.fixture
def sandbox(server):
    """A notebook's kernel, started through Jupyter's own API."""
    return Sandbox(server, server.ok("GET", f"sandboxes/{server.open(server.notebook())}"))
