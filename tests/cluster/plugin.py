"""For the pytest inside the namespace: a head and two workers, and a kernelspec that uses them."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from cellwall.store.home import Home
from support.kernels import SANDBOX, cellwall
from support.ray_cluster import ADDRESS, Cluster


@pytest.fixture(scope="session", autouse=True)
def cluster(tmp_path_factory):
    folder = Path(tempfile.mkdtemp(prefix="cw-"))
    # So that the programs that ask for the kernel by its name get it on the cluster.
    os.environ["JUPYTER_DATA_DIR"] = os.environ["JUPYTER_PATH"] = str(folder / "jupyter")
    cellwall("install", "--name", SANDBOX, "--backend", "ray", "--cluster", ADDRESS)
    started = Cluster(folder, hidden=[Home.current().path, tmp_path_factory.getbasetemp()])
    try:
        started.add("one", "two")
        yield started
    finally:
        started.close()
        shutil.rmtree(folder, ignore_errors=True)
