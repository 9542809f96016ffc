"""For the pytest inside the namespace: a head and two workers, and a kernelspec that uses them."""

import json
import os

import pytest

from cellwall.store.home import Home
from support.kernels import SANDBOX, cellwall
from support.ray_cluster import Cluster

PROFILE = json.loads(os.environ["CELLWALL_TEST_CLUSTER"])


@pytest.fixture(scope="session", autouse=True)
def cluster(tmp_path_factory):
    (folder := Home.current().path.with_name("nodes")).mkdir()
    # So that the programs that ask for the kernel by its name get it on the cluster.
    os.environ["JUPYTER_DATA_DIR"] = os.environ["JUPYTER_PATH"] = str(folder / "jupyter")
    flags = [f"--{key}={value}" for key, value in PROFILE.items()]
    cellwall("install", "--name", SANDBOX, *flags)
    Home.current().path.mkdir(exist_ok=True)
    started = Cluster(folder, hidden=[Home.current().path, tmp_path_factory.getbasetemp()])
    try:
        started.add("one", "two")
        cellwall("setup", *flags)
        yield started
    finally:
        started.close()
