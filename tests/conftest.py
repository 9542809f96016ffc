"""One state folder and one sealed image for the whole run, and kernels that are always shut down."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from support.kernels import Kernels

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    scratch = Path(tempfile.mkdtemp(prefix="cellwall-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    # CELLWALL_TEST_HOME keeps the image between runs.
    os.environ["CELLWALL_HOME"] = os.environ.get("CELLWALL_TEST_HOME") or str(scratch / "home")
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        os.environ[name] = str(scratch / name.lower())
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ.pop("JPY_SESSION_NAME", None)
    if set(config.args) != {"tests/unit"} and not config.option.collectonly and not config.option.help:
        done = subprocess.run(["cellwall", "setup"], capture_output=True, text=True)
        if done.returncode:
            raise pytest.UsageError(f"cellwall setup failed:\n{done.stderr}")


@pytest.fixture
def folder(tmp_path):
    """The notebook's folder."""
    (path := tmp_path / "project").mkdir()
    return path


@pytest.fixture
def kernels(folder):
    with Kernels(folder) as started:
        yield started


@pytest.fixture
def kernel(kernels):
    return kernels.start()
